//! The arguments and error types of existing axum handlers.

use axum::Json;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use repeat_submit::{Guard, Reason, Rejection, TestClock, repeat_submit};

use crate::{Result, reason};

fn guard() -> Guard {
    Guard::builder().clock(&TestClock::new()).memory()
}

#[tokio::test]
async fn a_header_can_be_in_the_key() {
    #[repeat_submit(scope = (), key = [headers.get("filename")])]
    async fn upload(headers: HeaderMap) -> Result<()> {
        Ok(())
    }

    let calls = async {
        for name in [None, Some(&b""[..]), Some(b"a"), Some(b"A"), Some(b"\xfe"), Some(b"\xff")] {
            let header = name.map(|name| (HeaderName::from_static("filename"), HeaderValue::from_bytes(name).unwrap()));
            let headers: HeaderMap = header.into_iter().collect();
            assert_eq!(reason(upload(headers.clone()).await), None, "{name:?}");
            assert_eq!(reason(upload(headers).await), Some(Reason::Completed), "{name:?}");
        }
    };
    guard().scope(calls).await;
}

#[tokio::test]
async fn a_status_with_the_applications_own_json_holds_a_refusal() {
    #[derive(Debug, serde::Serialize)]
    struct Failure(&'static str);

    impl From<Rejection> for Failure {
        fn from(rejection: Rejection) -> Self {
            Self(rejection.reason().as_str())
        }
    }

    #[repeat_submit(name = "pay", scope = (), idempotency_key = key)]
    async fn pay(key: u8, cents: Json<u8>) -> Result<Json<u8>, (StatusCode, Json<Failure>)> {
        Ok(cents)
    }

    let refusal = async |cents| pay(1, Json(cents)).await.err().map(|(status, body)| (status.as_u16(), body.0.0));
    let answers = guard().scope(async { [refusal(5).await, refusal(5).await, refusal(6).await] }).await;
    assert_eq!(answers, [None, Some((409, "completed")), Some((422, "mismatch"))]);
}
