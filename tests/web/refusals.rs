//! What a refused HTTP client sees, and what the layer restores.

use std::fmt;

use repeat_submit::{Guard, Rejection, RepeatSubmitLayer, TestClock, repeat_submit};
use serde_json::json;

use crate::support::shop::{Framework, MESSAGE, Shop};
use crate::support::stores::{Fault, Faulty};
use crate::support::{Ask, Site, client, guard, layer};

const CHROMIUM: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8";

#[tokio::test]
async fn programs_get_a_problem_document_and_browsers_a_page() {
    for framework in [Framework::Axum, Framework::Actix] {
        let clock = TestClock::new();
        let shop = Shop::open(framework, Guard::builder().clock(&clock).memory()).await;
        let (alice, client) = (shop.customer("alice"), client().build().unwrap());
        let accepting = async |accept| alice.request(&client, "orders").header("accept", accept).answer().await;
        assert_eq!(accepting(CHROMIUM).await.body, "1");
        clock.advance(std::time::Duration::from_millis(1500));

        for accept in ["*/*", "application/json", "text/html;q=0", "text/html; q=0.5, application/json", "text/htm"] {
            let answer = accepting(accept).await;
            assert_eq!((&*answer.problem(), answer.header("retry-after")), ("409 completed", Some("599")));
            let document = json!({ "title": "Conflict", "status": 409, "reason": "completed", "detail": MESSAGE });
            assert_eq!(answer.json(), document);
        }
        for accept in [CHROMIUM, "application/json;q=0.1, TEXT/HTML"] {
            let page = accepting(accept).await;
            assert_eq!((page.status, page.header("retry-after")), (409, Some("599")));
            assert_eq!(page.header("content-type"), Some("text/html; charset=utf-8"));
            assert!(page.body.contains("请勿重复提交 &lt;b&gt;&amp;&quot;100%25&quot;&lt;/b&gt;"), "{}", page.body);
        }
        let anonymous = shop.customer("").request(&client, "orders").header("accept", CHROMIUM).answer().await;
        assert!(anonymous.status == 401 && anonymous.body.starts_with("<!doctype html>"));
    }
}

/// The error type that axum's examples teach: everything becomes a 500.
#[derive(Debug)]
struct CatchAll(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for CatchAll {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl fmt::Display for CatchAll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Something went wrong: {:#}", self.0)
    }
}

impl axum::response::IntoResponse for CatchAll {
    fn into_response(self) -> axum::response::Response {
        (axum::http::StatusCode::INTERNAL_SERVER_ERROR, [("x-app", "kept")], self.to_string()).into_response()
    }
}

impl actix_web::ResponseError for CatchAll {
    fn error_response(&self) -> actix_web::HttpResponse {
        actix_web::HttpResponse::InternalServerError().insert_header(("x-app", "kept")).body(self.to_string())
    }
}

type Caught = Result<&'static str, CatchAll>;

#[repeat_submit(600_000)]
async fn step(name: &str) -> anyhow::Result<()> {
    anyhow::ensure!(name != "broken", "the disk is full");
    Ok(())
}

#[repeat_submit(600_000)]
async fn direct() -> Caught {
    Ok("done")
}

/// Its own key is released between the inner refusal and the response.
#[repeat_submit(0)]
async fn nested() -> Caught {
    step("nested").await?;
    Ok("done")
}

async fn fails_after_other_work() -> Caught {
    _ = step("first").await;
    tokio::task::yield_now().await;
    Err(anyhow::anyhow!("the disk is full").into())
}

async fn fails_in_another_call() -> Caught {
    _ = step("second").await;
    step("broken").await?;
    Ok("done")
}

async fn carries_on() -> &'static str {
    _ = step("third").await;
    "done"
}

async fn sites(layer: impl Fn() -> RepeatSubmitLayer) -> [Site; 2] {
    macro_rules! serve {
        ($($handler:ident),*) => {[
            Site::axum(layer(), axum::Router::new()
                $(.route(concat!("/", stringify!($handler)), axum::routing::post($handler)))*).await,
            Site::actix(layer(), |app| _ = app
                $(.route(concat!("/", stringify!($handler)), actix_web::web::to($handler)))*),
        ]};
    }
    serve!(direct, nested, fails_after_other_work, fails_in_another_call, carries_on)
}

#[tokio::test]
async fn a_refusal_that_became_a_500_is_restored() {
    for new_guard in [guard, || Faulty::that(Fault::ReleasesSlowly).guard()] {
        for site in sites(|| RepeatSubmitLayer::new(new_guard())).await {
            for target in ["/direct", "/nested"] {
                let [first, second] = site.both(target).await;
                assert_eq!((first.status, &*second.problem()), (200, "409 completed"));
                assert_eq!(second.header("x-app"), Some("kept"));
                let page = site.post(target).header("accept", CHROMIUM).answer().await;
                assert!(page.status == 409 && page.body.contains("has already been processed"), "{page:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_restored_refusal_does_not_show_the_stores_error() {
    let broken = || Guard::builder().store(Faulty::that(Fault::Refuses));
    for site in sites(|| RepeatSubmitLayer::new(broken())).await {
        let answer = site.post("/direct").answer().await;
        assert_eq!(answer.problem(), "503 unavailable");
        assert_eq!(answer.json()["detail"], Rejection::from(repeat_submit::Reason::Unavailable).to_string());
    }
}

#[tokio::test]
async fn a_refusal_that_was_dealt_with_does_not_hide_what_came_after() {
    for site in sites(layer).await {
        assert_eq!(site.twice("/fails_after_other_work").await, [500, 500]);
        assert_eq!(site.twice("/fails_in_another_call").await, [500, 500]);
        assert_eq!(site.twice("/carries_on").await, [200, 200]);
    }
}
