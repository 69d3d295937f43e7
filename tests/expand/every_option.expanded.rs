pub async fn pay(
    &self,
    user: User,
    key: Option<String>,
    order: Order,
    tip: u64,
) -> Result<Receipt, PayError> {
    let __returns = guards::__private::returns::<Result<Receipt, PayError>>();
    let __kind = __returns.for_role::<fn(User, Option<String>, Order, u64)>().kind();
    let __claim = guards::Call::named("pay")
        .guard(&self.guard)
        .interval_ms(self.window_ms)
        .wait_ms(3000)
        .on_error(guards::Policy::Hold)
        .on_interrupt(guards::Policy::Release)
        .scope(&user.id)
        .idempotency_key(&key)
        .replay()
        .key(&order.id)
        .key(&(order.total + tip))
        .claim();
    let __permit = match __claim.await {
        ::core::result::Result::Ok(__permit) => __permit,
        ::core::result::Result::Err(__rejection) => {
            if let ::core::option::Option::Some(__value) = __returns
                .success()
                .codec()
                .restore_value(&__rejection)
            {
                __kind.note_replay();
                return __value.pass_to_closure(|receipt| receipt.marked_as_copy());
            }
            let __rejection = __rejection.with_message("Already paid.");
            return __returns
                .refuse_with(
                    __kind.noting_response(__rejection),
                    |refusal| Err(PayError::Refused(order.id, refusal)),
                );
        }
    };
    let __body = async move {
        if let ::core::option::Option::Some(__value) = ::core::option::Option::None::<
            Result<Receipt, PayError>,
        > {
            return __value;
        }
        let user = user;
        let _ = &user;
        let key = key;
        let _ = &key;
        let order = order;
        let _ = &order;
        let mut tip = tip;
        let _ = &tip;
        match () {
            () => self.charge(user, order, &mut tip).await,
        }
    };
    let __judge = __returns
        .keep_send(__returns.success().codec().saving(__returns.judge()));
    __permit
        .run(__body, __judge)
        .failing_if(|result| !matches!(result, Ok(Receipt::Paid(_))))
        .await
}
