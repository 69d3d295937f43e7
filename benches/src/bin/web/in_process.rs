//! Calls an axum router directly, one request after another, so that no socket hides a small cost.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use axum::{Json, Router};
use benches::median;
use benches::shop::{Order, Receipt, SMALL, place_for_receipt, placed};
use repeat_submit::Guard;
use tower::Service;

use crate::bodies::Shape;

const ROUNDS: usize = 15;
const TURN: Duration = Duration::from_millis(10);
const REQUESTS_A_USER: u64 = 8;

/// With room for all results, so that each is stored.
pub fn roomy_guard() -> Guard {
    Guard::builder().result_capacity(usize::MAX).memory()
}

pub fn receipt() -> Json<Receipt> {
    thread_local!(static ORDER: Order = Order::new(1, SMALL));
    Json(ORDER.with(place_for_receipt))
}

/// A handler that reads the body and does not parse it, since the noise in that would hide what a guard adds.
pub fn plain() -> MethodRouter {
    post(async |_: Bytes| receipt())
}

/// Whether each request is new, or repeats one.
#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    First,
    Duplicate(StatusCode),
}

/// A route with a guard, and the same route without it.
pub struct Contestant {
    guarded: Router,
    unguarded: Router,
    traffic: Traffic,
}

impl Contestant {
    pub fn new(guarded: MethodRouter, unguarded: MethodRouter, traffic: Traffic) -> Self {
        // `with_state` builds each route once, as `axum::serve` does.
        let router = |route| Router::new().route("/orders", route).with_state(());
        Self { guarded: router(guarded), unguarded: router(unguarded), traffic }
    }

    /// Whether a duplicate gets the first response without running the handler.
    pub async fn replays(&mut self, shape: &Shape) -> bool {
        let (number, before) = (fresh_number(), placed());
        let first = send(&mut self.guarded, shape, number).await;
        first == send(&mut self.guarded, shape, number).await && placed() == before + 1
    }
}

/// The nanoseconds that each contestant's guard adds to a request: the median over turns with and without it.
pub async fn added(contestants: &mut [Contestant], shape: &Shape) -> Vec<f64> {
    let mut samples = vec![Vec::new(); contestants.len()];
    for _ in 0..ROUNDS {
        for (contestant, samples) in contestants.iter_mut().zip(&mut samples) {
            let unguarded = turn(&mut contestant.unguarded, shape, Traffic::First).await;
            samples.push(turn(&mut contestant.guarded, shape, contestant.traffic).await - unguarded);
        }
    }
    samples.into_iter().map(median).collect()
}

/// Nanoseconds a request.
async fn turn(router: &mut Router, shape: &Shape, traffic: Traffic) -> f64 {
    let first = fresh_number();
    send(router, shape, first).await;
    let (start, before, mut count) = (Instant::now(), placed(), 0);
    while start.elapsed() < TURN {
        let (number, status) = match traffic {
            Traffic::First => (fresh_number(), StatusCode::OK),
            Traffic::Duplicate(status) => (first, status),
        };
        assert_eq!(send(router, shape, number).await.0, status);
        count += 1;
    }
    assert_eq!(placed() - before, if traffic == Traffic::First { count } else { 0 }, "only first calls run");
    start.elapsed().as_secs_f64() * 1e9 / count as f64
}

fn fresh_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

async fn send(router: &mut Router, shape: &Shape, number: u64) -> (StatusCode, Bytes) {
    let (body, user) = (shape.numbered(number), number / REQUESTS_A_USER);
    let request = Request::post("/orders")
        .header("host", "shop.test")
        .header("user-agent", "shop-client/1.0")
        .header("accept", "application/json, text/plain, */*")
        .header("content-type", shape.content_type)
        .header("content-length", body.len())
        .header("x-user", user)
        // The length of a session id of `ruts`, and that of a UUID.
        .header("cookie", format!("theme=dark; session={user:021}A"))
        .header("idempotency-key", format!("8e03978e-40d5-43e8-bc93-{number:012}"))
        .body(Body::from(body));
    let Ok(response) = router.call(request.expect("the request is valid")).await;
    (response.status(), to_bytes(response.into_body(), usize::MAX).await.expect("the response is whole"))
}
