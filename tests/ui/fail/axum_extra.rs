use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use axum_extra::TypedHeader;
use axum_extra::either::Either;
use axum_extra::extract::{Cached, CookieJar, OptionalQuery, Query, WithRejection};
use axum_extra::headers::UserAgent;
use repeat_submit::{Caller, repeat_submit};

#[repeat_submit]
async fn place(WithRejection(Json(_order), _): WithRejection<Json<u8>, Response>) -> StatusCode {
    StatusCode::OK
}

#[repeat_submit(ignore = [_jar])]
async fn visit(
    _jar: CookieJar,
    TypedHeader(_agent): TypedHeader<UserAgent>,
    _query: Cached<Either<Query<u8>, OptionalQuery<u8>>>,
) -> StatusCode {
    StatusCode::OK
}

#[repeat_submit(scope = ())]
async fn with_every_cookie(_jar: CookieJar) -> StatusCode {
    StatusCode::OK
}

// Each of these is fine.

#[repeat_submit]
async fn by_caller(_caller: WithRejection<Caller, Response>, _order: Json<u8>) -> StatusCode {
    StatusCode::OK
}

#[repeat_submit]
async fn by_extension(_user: Cached<Extension<u64>>, _order: Json<u8>) -> StatusCode {
    StatusCode::OK
}

fn main() {}
