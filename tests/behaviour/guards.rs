//! Which guard a call uses, the plain API, and what a refusal says.

use std::error::Error;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use repeat_submit::{Call, Guard, Judge, Policy, Reason, Rejection, TestClock, repeat_submit};

use crate::{Result, reason};

#[repeat_submit]
async fn place(id: u8) -> Result<u8> {
    tokio::task::yield_now().await;
    Ok(id)
}

#[tokio::test]
async fn scopes_keep_guards_apart_on_one_thread() {
    let (first, second) = (Guard::memory(), Guard::memory());
    let results = tokio::join!(first.scope(place(1)), second.scope(place(1)), first.scope(place(1)));
    assert_eq!([results.0, results.1, results.2].map(reason), [None, None, Some(Reason::InFlight)]);
}

#[tokio::test]
async fn the_outer_scope_returns_even_after_a_panic() {
    Guard::memory()
        .scope(async {
            assert!(place(1).await.is_ok());
            assert!(Guard::memory().scope(place(1)).await.is_ok());
            let panics = Guard::disabled().scope(async { panic!("in a scope") });
            assert!(AssertUnwindSafe(panics).catch_unwind().await.is_err());
            assert_eq!(reason(place(1).await), Some(Reason::Completed));
        })
        .await;
}

#[tokio::test]
async fn the_guard_option_beats_the_scope() {
    #[repeat_submit(guard = guard, ignore = [guard])]
    async fn place_on(guard: &Guard) -> Result<()> {
        Ok(())
    }

    let guard = Guard::memory();
    assert!(place_on(&guard).await.is_ok());
    assert_eq!(reason(Guard::disabled().scope(place_on(&guard)).await), Some(Reason::Completed));
}

#[tokio::test]
async fn a_disabled_guard_admits_everything() {
    let guard = Guard::disabled();
    let call = || Call::named("f").guard(&guard).scope(&()).token("forged").claim();
    let (first, second) = (call().await.unwrap(), call().await.unwrap());
    first.succeed().await;
    second.fail().await;
    assert!(call().await.is_ok() && guard.issue_token(&(), Duration::MAX).is_ok());
}

#[test]
fn install_fails_once_the_default_was_used() {
    assert!(Call::named("install").claim().now_or_never().unwrap().is_ok());
    assert!(Guard::memory().install().unwrap_err().to_string().contains("before the first guarded call"));
}

#[test]
fn a_memory_guard_needs_no_runtime() {
    #[repeat_submit(guard = guard, ignore = [guard], wait_ms = 5)]
    async fn forever(guard: &Guard) -> Result<()> {
        std::future::pending().await
    }

    let guard = Guard::memory();
    let (mut running, mut waiting) = (Box::pin(forever(&guard)), Box::pin(forever(&guard)));
    assert!((&mut running).now_or_never().is_none());
    let result = std::iter::repeat_with(|| (&mut waiting).now_or_never()).flatten().next();
    assert_eq!(result.and_then(reason), Some(Reason::InFlight));
    assert!(guard.drain().now_or_never().is_some());
}

#[tokio::test]
async fn the_memory_url_needs_no_feature() {
    let guard = Guard::connect("memory:").await.unwrap();
    assert_eq!([guard.scope(place(1)).await, guard.scope(place(1)).await].map(reason), [None, Some(Reason::Completed)]);
    let error = Guard::connect("hunter2:hunter2@example").await.unwrap_err().to_string();
    assert!(error.contains("must start with") && !error.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn each_way_out_of_a_permit() {
    let guard = Guard::memory();
    let claim = |key: u8| Call::named("f").guard(&guard).key(&key).claim();
    let judge = || Judge::<Result<(), ()>>::new(Result::is_err);

    claim(0).await.unwrap().succeed().await;
    claim(1).await.unwrap().fail().await;
    drop(claim(2).await.unwrap());
    drop(claim(3));
    claim(4).await.unwrap().run(async { Ok(()) }, judge()).await.unwrap();
    claim(5).await.unwrap().run(async { Err(()) }, judge()).await.unwrap_err();
    assert!(claim(6).await.unwrap().run(std::future::pending(), judge()).now_or_never().is_none());
    drop(claim(7).await.unwrap().run(async { Ok(()) }, judge()));

    let (completed, interrupted) = (Some(Reason::Completed), Some(Reason::Interrupted));
    for (key, expected) in (0..).zip([completed, None, interrupted, None, completed, None, interrupted, None]) {
        assert_eq!(reason(claim(key).await), expected, "key {key}");
    }
}

#[tokio::test]
async fn a_dropped_body_holds_its_key_until_its_destructors_have_run() {
    struct Check(Guard);

    fn claim(guard: &Guard) -> repeat_submit::Claim {
        Call::named("f").guard(guard).on_interrupt(Policy::Release).claim()
    }

    impl Drop for Check {
        fn drop(&mut self) {
            assert_eq!(claim(&self.0).now_or_never().and_then(reason), Some(Reason::InFlight));
        }
    }

    let guard = Guard::memory();
    let body = async {
        let _check = Check(guard.clone());
        std::future::pending::<()>().await;
    };
    assert!(claim(&guard).await.unwrap().run(body, Judge::new(|()| false)).now_or_never().is_none());
    assert!(claim(&guard).await.is_ok());
}

#[tokio::test]
async fn the_window_is_evaluated_per_call_and_capped() {
    #[repeat_submit(interval_ms = window, guard = guard, ignore = [guard])]
    async fn hold(guard: &Guard, window: u64) -> Result<()> {
        Ok(())
    }

    let clock = TestClock::new();
    let guard = Guard::builder().clock(&clock).memory();
    for (window, left) in
        [(1500, Duration::from_millis(1000)), (u64::MAX, Duration::from_millis(3653 * 86_400_000 - 500))]
    {
        hold(&guard, window).await.unwrap();
        clock.advance(Duration::from_millis(500));
        assert_eq!(hold(&guard, window).await.unwrap_err().retry_after(), Some(left));
    }
}

#[tokio::test]
async fn the_message_is_only_for_duplicates() {
    #[repeat_submit(message = "请勿重复提交")]
    async fn submit(_id: u8) -> Result<()> {
        Ok(())
    }

    let guard = Guard::builder().capacity(1).memory();
    guard.scope(submit(1)).await.unwrap();
    assert_eq!(guard.scope(submit(1)).await.unwrap_err().to_string(), "请勿重复提交");
    let full = guard.scope(submit(2)).await.unwrap_err();
    assert!(full.to_string().contains("was not processed") && full.source().unwrap().to_string().contains("capacity"));
}

#[test]
fn reasons_have_their_statuses_and_names() {
    let table = [
        (Reason::InFlight, 409, "in_flight", true),
        (Reason::Completed, 409, "completed", true),
        (Reason::Interrupted, 409, "interrupted", true),
        (Reason::Mismatch, 422, "mismatch", false),
        (Reason::InvalidKey, 400, "invalid_key", false),
        (Reason::InvalidToken, 400, "invalid_token", false),
        (Reason::Unavailable, 503, "unavailable", false),
    ];
    for (reason, status, name, is_duplicate) in table {
        let refusal = Rejection::from(reason);
        assert_eq!((refusal.status(), reason.as_str(), refusal.is_duplicate()), (status, name, is_duplicate));
    }
}

#[test]
fn a_rejection_is_found_through_its_wrappers() {
    let wrapped = anyhow::Error::new(Rejection::from(Reason::Mismatch)).context("paying").context("checking out");
    assert_eq!(Rejection::find(wrapped.as_ref()).map(Rejection::reason), Some(Reason::Mismatch));
    assert!(Rejection::find(&std::fmt::Error).is_none());
}

#[test]
fn a_builder_does_not_show_its_secret() {
    let shown = format!("{:?}", Guard::builder().namespace("shop").secret("hunter2"));
    assert!(shown.contains("shop") && !shown.contains("secret"));
}
