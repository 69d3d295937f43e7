async fn publish(
    tx: &mut Transaction<'_, Postgres>,
    user: Uuid,
    key: &str,
    issue: &Issue,
) -> Result<IssueId, AppError> {
    let __returns = ::repeat_submit::__private::returns::<Result<IssueId, AppError>>();
    let __kind = __returns.for_role::<fn(Uuid)>().kind();
    let __claim = ::repeat_submit::Call::named("publish")
        .scope(&user)
        .idempotency_key(&key)
        .replay()
        .argument(&user)
        .argument(&key)
        .argument(&issue)
        .claim();
    let __permit = match __claim.in_transaction(&mut *tx).await {
        ::core::result::Result::Ok(__permit) => __permit,
        ::core::result::Result::Err(__rejection) => {
            if let ::core::option::Option::Some(__value) = __returns
                .success()
                .codec()
                .restore(&__rejection)
            {
                __kind.note_replay();
                return __value;
            }
            return __returns.refuse(__kind.noting(__rejection));
        }
    };
    let __body = {
        let tx = &mut *tx;
        async move {
            if let ::core::option::Option::Some(__value) = ::core::option::Option::None::<
                Result<IssueId, AppError>,
            > {
                return __value;
            }
            let tx = tx;
            let _ = &tx;
            let user = user;
            let _ = &user;
            let key = key;
            let _ = &key;
            let issue = issue;
            match () {
                () => insert_issue(tx, issue).await,
            }
        }
    };
    let __judge = __returns
        .keep_for_record(__returns.success().codec().saving(__returns.judge()));
    let __success = match __permit
        .returned(__body.await)
        .judge(::core::convert::identity, &__judge)
    {
        ::core::ops::ControlFlow::Continue(__success) => __success,
        ::core::ops::ControlFlow::Break(__failure) => return __failure,
    };
    match __success.record(&mut *tx).await {
        ::core::result::Result::Ok(__value) => __value,
        ::core::result::Result::Err(__rejection) => {
            return __returns.refuse(__kind.noting(__rejection));
        }
    }
}
