//! actix-web's `HeaderValue`, which is not the one that axum uses.

use actix_web::HttpRequest;
use actix_web::test::TestRequest;
use repeat_submit::{Guard, Rejection, TestClock, repeat_submit};

#[repeat_submit(scope = (), key = [request.headers().get("filename")])]
async fn upload(request: HttpRequest) -> Result<(), Rejection> {
    Ok(())
}

#[actix_web::test]
async fn a_header_can_be_in_the_key() {
    let calls = async {
        for name in [&b""[..], b"a", b"A", b"\xfe", b"\xff"] {
            let request = TestRequest::post().insert_header(("filename", name)).to_http_request();
            assert!(upload(request.clone()).await.is_ok(), "{name:?}");
            assert!(upload(request).await.unwrap_err().is_completed(), "{name:?}");
        }
    };
    Guard::builder().clock(&TestClock::new()).memory().scope(calls).await;
}
