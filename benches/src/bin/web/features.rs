//! What each web feature adds to a request, on bodies and results of several shapes.

use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use benches::report::{Table, size, whole};
use benches::shop::{Receipt, SMALL};
use repeat_submit::{AsSent, Caller, Credentials, IdempotencyKey, Rejection, RepeatSubmitLayer, repeat_submit};

use crate::bodies::Shape;
use crate::in_process::{Contestant, Traffic, added, plain, receipt, roomy_guard};
use crate::is_chosen;

const REPLAYED: Traffic = Traffic::Duplicate(StatusCode::OK);
const REFUSED: Traffic = Traffic::Duplicate(StatusCode::CONFLICT);

type Reply<T> = Result<Json<T>, Rejection>;

pub async fn run() {
    bodies().await;
    paths().await;
}

fn layer(credentials: Credentials) -> RepeatSubmitLayer {
    RepeatSubmitLayer::new(roomy_guard()).credentials(credentials)
}

fn by_header() -> RepeatSubmitLayer {
    layer(Credentials::header("x-user"))
}

async fn bodies() {
    #[repeat_submit(scope = ())]
    async fn as_sent(_body: AsSent<Bytes>) -> Reply<Receipt> {
        Ok(receipt())
    }

    let mut table = Table::new("web bodies", ["Body", "Size", "`AsSent`", "`identical_posts`", "Its replay"]);
    let orders = [SMALL, 64 << 10].map(|bytes| (Shape::order(bytes), bytes));
    let others = [1 << 10, 64 << 10].into_iter().flat_map(|bytes| Shape::others(bytes).map(|shape| (shape, bytes)));
    for (shape, bytes) in orders.into_iter().chain(others) {
        if is_chosen(&format!("bodies: {}, {}", size(bytes), shape.name)) {
            let whole_requests = || plain().layer(by_header().identical_posts(Duration::from_secs(2)));
            let routes =
                [(post(as_sent), Traffic::First), (whole_requests(), Traffic::First), (whole_requests(), REPLAYED)];
            let mut contestants = routes.map(|(route, traffic)| Contestant::new(route, plain(), traffic));
            let times = added(&mut contestants, &shape).await.into_iter().map(whole);
            table.row([shape.name.into(), size(bytes)].into_iter().chain(times));
        }
    }
    table.publish();
}

async fn paths() {
    #[repeat_submit(scope = ())]
    async fn keyed_by_body(_body: Bytes) -> Reply<Receipt> {
        Ok(receipt())
    }

    #[repeat_submit(scope = caller, ignore = [caller])]
    async fn scoped(caller: Caller, _body: Bytes) -> Reply<Receipt> {
        Ok(receipt())
    }

    #[repeat_submit(name = "one", scope = caller, ignore = [caller], idempotency_key = key, replay)]
    async fn one(caller: Caller, key: IdempotencyKey, _body: Bytes) -> Reply<Receipt> {
        Ok(receipt())
    }

    #[repeat_submit(name = "many", scope = caller, ignore = [caller], idempotency_key = key, replay)]
    async fn many(caller: Caller, key: IdempotencyKey, _body: Bytes) -> Reply<Vec<Receipt>> {
        Ok(receipts())
    }

    fn receipts() -> Json<Vec<Receipt>> {
        Json(vec![receipt().0; 200])
    }

    let plain_many: fn() -> MethodRouter = || post(async |_: Bytes| receipts());
    let by_cookie = layer(Credentials::cookie("session"));
    let keys = || by_header().idempotency_keys();
    let paths = [
        ("The attribute", post(keyed_by_body), plain(), REFUSED),
        ("`Caller` from a header", post(scoped).layer(by_header()), plain(), REFUSED),
        ("`Caller` from a cookie", post(scoped).layer(by_cookie), plain(), REFUSED),
        ("`replay` of one receipt", post(one).layer(by_header()), plain(), REPLAYED),
        ("`replay` of 200 receipts", post(many).layer(by_header()), plain_many(), REPLAYED),
        ("`idempotency_keys`, one receipt", plain().layer(keys()), plain(), REPLAYED),
        ("`idempotency_keys`, 200 receipts", plain_many().layer(keys()), plain_many(), REPLAYED),
    ];
    let mut table = Table::new("web paths", ["Path", "First", "Duplicate"]);
    for (name, guarded, unguarded, duplicates) in paths {
        if is_chosen(&format!("paths: {name}")) {
            let contestant = |traffic| Contestant::new(guarded.clone(), unguarded.clone(), traffic);
            let times = added(&mut [Traffic::First, duplicates].map(contestant), &Shape::order(SMALL)).await;
            table.row([name.into()].into_iter().chain(times.into_iter().map(whole)));
        }
    }
    table.publish();
}
