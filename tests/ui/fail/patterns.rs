use axum::Json;
use axum::http::StatusCode;
use injector::{inject, reprint};
use repeat_submit::repeat_submit;

struct Checked<T>(T, ());
struct Db;
struct User {
    id: u64,
}

#[repeat_submit(scope = user.id, ignore = [user])]
async fn discards(user: User, Checked(Json(_order), _): Checked<Json<u8>>) -> StatusCode {
    StatusCode::OK
}

#[repeat_submit]
async fn unnamed(_: Db) -> StatusCode {
    StatusCode::OK
}

#[repeat_submit(scope = ())]
async fn binds(Json(_db): Json<Db>) -> StatusCode {
    StatusCode::OK
}

// The user wrote this `_`, although it has been through another macro.
#[reprint]
#[repeat_submit]
async fn reprinted(_: User) -> StatusCode {
    StatusCode::OK
}

// The injected argument is left out of the key, so it does not say who is asking.
#[inject("_: User")]
#[repeat_submit]
async fn injected(_order: Json<u8>) -> StatusCode {
    StatusCode::OK
}

// These follow the errors' advice, and are fine.

#[repeat_submit(key = [order], scope = user.id)]
async fn listed(user: User, Checked(Json(order), _): Checked<Json<u8>>) -> StatusCode {
    StatusCode::OK
}

#[repeat_submit(ignore = [_db])]
async fn named(_db: Db) -> StatusCode {
    StatusCode::OK
}

fn main() {}
