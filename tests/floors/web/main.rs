//! The attribute and the layer, on the oldest axum and actix-web.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use repeat_submit::{Caller, Credentials, Guard, RepeatSubmitLayer, repeat_submit};

/// The path, the idempotency key and the body of each request, and the status that it must get.
const REQUESTS: [(&str, Option<&str>, &str, u16); 6] = [
    ("/attribute", None, "1", 200),
    ("/attribute", None, " 1", 409),
    ("/attribute", None, "2", 200),
    ("/layer", Some("key"), "1", 200),
    ("/layer", Some("key"), " 1", 200),
    ("/layer", Some("key"), "2", 422),
];

fn layer() -> RepeatSubmitLayer {
    RepeatSubmitLayer::new(Guard::memory()).credentials(Credentials::header("x-user")).idempotency_keys()
}

fn headers(key: Option<&'static str>) -> impl Iterator<Item = (&'static str, &'static str)> {
    [("x-user", "ada"), ("content-type", "application/json")].into_iter().chain(key.map(|key| ("idempotency-key", key)))
}

#[tokio::test]
async fn axum() {
    use axum::response::IntoResponse;
    use axum::routing::post;
    use axum::{Json, Router, body::Body, http::Request};
    use tower::ServiceExt as _;

    static RUNS: AtomicU32 = AtomicU32::new(0);

    #[repeat_submit]
    async fn guarded(_caller: Caller, _order: Json<u32>) -> impl IntoResponse {}

    let plain = || async { Json(RUNS.fetch_add(1, SeqCst)) };
    let app = Router::new().route("/attribute", post(guarded)).route("/layer", post(plain)).layer(layer());
    for (path, key, body, status) in REQUESTS {
        let request = headers(key).fold(Request::post(path), |request, (name, value)| request.header(name, value));
        let response = app.clone().oneshot(request.body(Body::from(body)).unwrap()).await.unwrap();
        assert_eq!(response.status(), status, "{path} {body}");
    }
    assert_eq!(RUNS.load(SeqCst), 1);
}

#[test]
fn actix_web() {
    use actix_web::test::{TestRequest, call_service, init_service};
    use actix_web::web::{Json, post};
    use actix_web::{App, HttpResponse, Responder, rt::System};

    static RUNS: AtomicU32 = AtomicU32::new(0);

    #[repeat_submit]
    async fn guarded(_caller: Caller, _order: Json<u32>) -> impl Responder {
        HttpResponse::Ok().finish()
    }

    System::new().block_on(async {
        let plain = || async { Json(RUNS.fetch_add(1, SeqCst)) };
        let app = App::new().route("/attribute", post().to(guarded)).route("/layer", post().to(plain)).wrap(layer());
        let app = init_service(app).await;
        for (path, key, body, status) in REQUESTS {
            let request = headers(key).fold(TestRequest::post().uri(path), TestRequest::insert_header);
            let response = call_service(&app, request.set_payload(body).to_request()).await;
            assert_eq!(response.status(), status, "{path} {body}");
        }
    });
    assert_eq!(RUNS.load(SeqCst), 1);
}
