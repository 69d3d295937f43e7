async fn place_order(db: &Db, user_id: u64, order: Order) -> Result<OrderId, AppError> {
    let __returns = ::repeat_submit::__private::returns::<Result<OrderId, AppError>>();
    let __kind = __returns.for_role::<fn(u64, Order)>().kind();
    __kind.keyed_by::<fn(u64, Order)>().must_say_who_is_asking();
    let __claim = ::repeat_submit::Call::here(|| ())
        .interval_ms(5000)
        .argument(&user_id)
        .argument(&order)
        .claim();
    let __permit = match __claim.await {
        ::core::result::Result::Ok(__permit) => __permit,
        ::core::result::Result::Err(__rejection) => {
            return __returns.refuse(__kind.noting(__rejection));
        }
    };
    let __body = async move {
        if let ::core::option::Option::Some(__value) = ::core::option::Option::None::<
            Result<OrderId, AppError>,
        > {
            return __value;
        }
        let db = db;
        let user_id = user_id;
        let order = order;
        match () {
            () => db.insert(user_id, order).await,
        }
    };
    let __judge = __returns.keep_send(__returns.judge());
    __permit.run(__body, __judge).await
}
