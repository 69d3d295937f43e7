//! axum-extra's extractors, in each version. An impl whose type is misspelled would go to a stand-in unnoticed, so every
//! type is used here.

#![allow(deprecated, reason = "applications still take `Host`, `Scheme` and `OptionalPath`")]

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::extract::{FromRequest, Path, Request};
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json, Router};
use futures_util::FutureExt;
use repeat_submit::{Call, Caller, KeyPart, Rejection, repeat_submit};

use crate::support::{Ask, Site, guard, layer};

type Done = Result<&'static str, Rejection>;
type Fields = BTreeMap<String, Vec<String>>;

/// The application's own answer to a body that does not parse.
struct Malformed;

impl From<axum::extract::rejection::JsonRejection> for Malformed {
    fn from(_: axum::extract::rejection::JsonRejection) -> Self {
        Self
    }
}

impl axum::response::IntoResponse for Malformed {
    fn into_response(self) -> Response {
        axum::http::StatusCode::IM_A_TEAPOT.into_response()
    }
}

/// A header that the application never sends, so it has not bothered with `encode`.
struct ReceivedOnly;

impl axum_extra::headers::Header for ReceivedOnly {
    fn name() -> &'static HeaderName {
        &header::FROM
    }

    fn decode<'a, I: Iterator<Item = &'a HeaderValue>>(_: &mut I) -> Result<Self, axum_extra::headers::Error> {
        Ok(Self)
    }

    fn encode<E: Extend<HeaderValue>>(&self, _: &mut E) {}
}

fn same_key(a: &impl KeyPart, b: &impl KeyPart) -> bool {
    let guard = guard();
    let _running = Call::named("f").guard(&guard).key(a).claim().now_or_never().unwrap().unwrap();
    Call::named("f").guard(&guard).key(b).claim().now_or_never().unwrap().is_err()
}

/// Drops a call in its body. The return type is no response, so only the argument can show that this is a handler.
macro_rules! assert_finishes {
    ($($type:ty = $value:expr;)*) => {$({
        static IS_DONE: AtomicBool = AtomicBool::new(false);

        #[repeat_submit(key = [])]
        async fn handler(_: $type) -> Result<u8, Rejection> {
            tokio::task::yield_now().await;
            IS_DONE.store(true, SeqCst);
            Ok(0)
        }
        let guard = guard();
        let argument = $value;
        assert!(guard.scope(handler(argument)).now_or_never().is_none());
        guard.drain().await;
        assert!(IS_DONE.load(SeqCst), stringify!($type));
    })*};
}

macro_rules! tests {
    ($version:ident, $axum_extra:ident) => {
        mod $version {
            use $axum_extra::TypedHeader;
            use $axum_extra::either::{Either, Either8};
            use $axum_extra::extract::cookie::Key;
            use $axum_extra::extract::{
                Cached, CookieJar, Form, Host, JsonDeserializer, Multipart, OptionalPath, OptionalQuery,
                PrivateCookieJar, Query, Scheme, SignedCookieJar, WithRejection,
            };
            use $axum_extra::headers::{IfMatch, UserAgent};
            use $axum_extra::protobuf::Protobuf;

            use super::*;

            fn agent(name: &'static str) -> TypedHeader<UserAgent> {
                TypedHeader(UserAgent::from_static(name))
            }

            #[test]
            fn a_wrapper_is_keyed_like_its_content() {
                assert!(same_key(&Form(1), &1) && same_key(&Query(1), &1) && same_key(&Protobuf(1), &1));
                assert!(same_key(&OptionalQuery(Some(1)), &Some(1)) && same_key(&OptionalPath(Some(1)), &Some(1)));
                assert!(same_key(&Host("a".into()), &"a") && same_key(&Scheme("a".into()), &"a"));
                assert!(same_key(&WithRejection(Json(1), PhantomData::<Malformed>), &1) && same_key(&Cached(1), &1));
            }

            #[test]
            fn headers_and_eithers_are_written_as_documented() {
                #[derive(KeyPart)]
                enum Sides {
                    E1(u8),
                    E8(u8),
                }

                assert!(same_key(&agent("a"), &[b"a"]) && !same_key(&agent("a"), &agent("b")));
                assert!(same_key(&Either::<u8, u8>::E1(1), &Sides::E1(1)));
                assert!(!same_key(&Either::<u8, u8>::E1(1), &Either::<u8, u8>::E2(1)));
                assert!(same_key(&Either8::<u8, u8, u8, u8, u8, u8, u8, u8>::E8(1), &Sides::E8(1)));
            }

            #[tokio::test]
            async fn a_header_that_encodes_to_nothing_is_refused() {
                #[repeat_submit(scope = ())]
                async fn pay(TypedHeader(_account): TypedHeader<ReceivedOnly>) -> Done {
                    Ok("receipt")
                }

                let refusal = guard().scope(pay(TypedHeader(ReceivedOnly))).await.unwrap_err();
                assert_eq!(refusal.reason(), repeat_submit::Reason::InvalidKey);
            }

            #[tokio::test]
            async fn a_header_has_one_key_with_and_without_a_pattern() {
                #[repeat_submit(name = "visit", scope = ())]
                async fn whole(_agent: TypedHeader<UserAgent>) -> Done {
                    Ok("done")
                }

                #[repeat_submit(name = "visit", scope = ())]
                async fn unwrapped(Cached(TypedHeader(_agent)): Cached<TypedHeader<UserAgent>>) -> Done {
                    Ok("done")
                }

                let guard = guard();
                guard.scope(whole(agent("a"))).await.unwrap();
                assert!(guard.scope(unwrapped(Cached(agent("a")))).await.unwrap_err().is_completed());
                guard.scope(unwrapped(Cached(agent("b")))).await.unwrap();
            }

            #[tokio::test]
            async fn served_handlers() {
                #[repeat_submit(ignore = [_jar])]
                async fn order(
                    _who: Caller,
                    _jar: CookieJar,
                    _version: Option<TypedHeader<IfMatch>>,
                    WithRejection(Json(order), _): WithRejection<Json<String>, Malformed>,
                ) -> Result<String, Rejection> {
                    Ok(order)
                }

                // The wrapped extension says who is asking.
                #[repeat_submit]
                async fn tag(_user: Cached<Extension<u8>>, _query: Query<Fields>, _form: Form<Fields>) -> Done {
                    Ok("done")
                }

                let routes = Router::new().route("/order", post(order)).route("/tag", post(tag));
                let site = Site::axum(layer(), routes.layer(Extension(7_u8))).await;
                for (user, cookie, version, body, status) in [
                    ("ann", "seen=1", "\"1\"", "\"tea\"", 200),
                    ("ann", "seen=2", "\"1\"", " \"tea\"", 409),
                    ("bob", "seen=1", "\"1\"", "\"tea\"", 200),
                    ("ann", "seen=1", "\"2\"", "\"tea\"", 200),
                    ("ann", "seen=1", "\"1\"", "\"milk\"", 200),
                    ("ann", "seen=1", "\"1\"", "{", 418),
                ] {
                    let request = site.post("/order").header("authorization", user).header("cookie", cookie);
                    let request = request.header("if-match", version).header("content-type", "application/json");
                    assert_eq!(request.body(body).answer().await.status, status, "{user} {version} {body}");
                }
                for (target, body, status) in [
                    ("/tag?q=1", "a=1&a=2&b=3", 200),
                    ("/tag?q=1", "b=3&a=1&a=2", 409),
                    ("/tag?q=1", "a=2&a=1&b=3", 200),
                    ("/tag?q=2", "a=1&a=2&b=3", 200),
                ] {
                    let request = site.post(target).header("content-type", "application/x-www-form-urlencoded");
                    assert_eq!(request.body(body).answer().await.status, status, "{target} {body}");
                }
            }

            #[tokio::test]
            async fn each_makes_a_handler_that_finishes_without_its_client() {
                let sent = |media_type| Request::post("/").header("content-type", media_type).body("1".into()).unwrap();
                assert_finishes! {
                    WithRejection<Json<u8>, Malformed> = WithRejection(Json(1), PhantomData);
                    Cached<u8> = Cached(1);
                    Either<Path<u8>, u8> = Either::E2(1);
                    Form<u8> = Form(1);
                    Query<u8> = Query(1);
                    OptionalQuery<u8> = OptionalQuery(None);
                    OptionalPath<u8> = OptionalPath(None);
                    Protobuf<u8> = Protobuf(1);
                    Option<TypedHeader<UserAgent>> = None;
                    Host = Host(String::new());
                    Scheme = Scheme(String::new());
                    CookieJar = CookieJar::new();
                    SignedCookieJar = SignedCookieJar::new(Key::generate());
                    PrivateCookieJar = PrivateCookieJar::new(Key::generate());
                    Multipart = Multipart::from_request(sent("multipart/form-data; boundary=b"), &()).await.unwrap();
                    JsonDeserializer<u8> = JsonDeserializer::from_request(sent("application/json"), &()).await.unwrap();
                }
            }
        }
    };
}
tests!(v0_12, axum_extra);
tests!(v0_10, axum_extra_0_10);
