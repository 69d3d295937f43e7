async fn place(State(shop): State<Shop>, __arg1: Json<Order>) -> impl IntoResponse {
    let __ret = ::repeat_submit::__private::converted(|
        __value: &'static ::core::primitive::str|
    IntoResponse::into_response(__value));
    let __claim = ::repeat_submit::Call::here(|| ()).key(&__arg1).claim();
    let __detach = ::repeat_submit::__private::InPlace;
    let __detach = __detach
        .or(::repeat_submit::__private::argument::<State<Shop>>().detaches());
    let __detach = __detach
        .or(::repeat_submit::__private::argument::<Json<Order>>().detaches());
    __detach
        .for_claim(&__claim)
        .run(async move {
            let __permit = match __claim.await {
                ::core::result::Result::Ok(__permit) => __permit,
                ::core::result::Result::Err(__rejection) => {
                    return __ret.refuse(__rejection);
                }
            };
            let __body = ::repeat_submit::__private::map(
                async move {
                    if let ::core::option::Option::Some(__value) = ::repeat_submit::__private::returns::<
                        _,
                    >()
                        .hint()
                    {
                        return __value;
                    }
                    let shop = shop;
                    let mut __arg1 = __arg1;
                    let Json(Order { sku, .. }) = __arg1;
                    match () {
                        () => shop.place(sku).await,
                    }
                },
                |__value| IntoResponse::into_response(__value),
            );
            __permit.run(__body, __ret.keep_send(__ret.outcome())).await
        })
        .await
}
