//! `detach`: the body outlives its caller.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use repeat_submit::store::ReferenceStore;
use repeat_submit::{Guard, Reason, repeat_submit};
use tokio::time::sleep;

use crate::{Result, Runs, reason};

#[repeat_submit(detach, ignore = [runs])]
async fn place(runs: Arc<Runs>, takes: Duration) -> Result<usize> {
    sleep(takes).await;
    Ok(runs.add())
}

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn a_dropped_call_finishes_and_drain_waits_for_it() {
    for guard in [Guard::memory(), Guard::builder().store(ReferenceStore::new())] {
        let runs = Arc::<Runs>::default();
        let call = || guard.scope(place(runs.clone(), SECOND));
        assert!(call().now_or_never().is_none());
        assert_eq!(reason(call().await), Some(Reason::InFlight));
        guard.drain().await;
        assert_eq!((runs.count(), reason(call().await)), (1, Some(Reason::Completed)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_never_polled_does_not_run() {
    let (guard, runs) = (Guard::memory(), Arc::<Runs>::default());
    drop(guard.scope(place(runs.clone(), SECOND)));
    drop(guard.detach(guard.scope(place(runs.clone(), SECOND))));
    guard.drain().await;
    assert_eq!(guard.scope(place(runs, SECOND)).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_detached_body_is_interrupted_after_the_timeout() {
    let (guard, runs) = (Guard::builder().detach_timeout(SECOND).memory(), Arc::<Runs>::default());
    let call = || guard.scope(place(runs.clone(), SECOND * 2));
    assert!(call().now_or_never().is_none());
    guard.drain().await;
    assert_eq!((runs.count(), reason(call().await)), (0, Some(Reason::Interrupted)));
}

#[tokio::test(start_paused = true)]
async fn a_detached_body_keeps_the_current_guard() {
    #[repeat_submit(detach, ignore = [runs])]
    async fn outer(runs: Arc<Runs>) -> Result<usize> {
        sleep(SECOND).await;
        place(runs, Duration::ZERO).await
    }

    let (guard, runs) = (Guard::memory(), Arc::<Runs>::default());
    assert!(guard.scope(outer(runs.clone())).now_or_never().is_none());
    guard.drain().await;
    assert_eq!(reason(guard.scope(place(runs, Duration::ZERO)).await), Some(Reason::Completed));
}

#[tokio::test]
async fn a_body_that_panics_is_not_started_again() {
    #[repeat_submit(detach, ignore = [runs])]
    async fn panics(runs: Arc<Runs>) -> Result<()> {
        tokio::task::yield_now().await;
        panic!("run {}", runs.add());
    }

    let (guard, runs) = (Guard::memory(), Arc::<Runs>::default());
    assert!(AssertUnwindSafe(guard.scope(panics(runs.clone()))).catch_unwind().await.is_err());
    guard.drain().await;
    assert_eq!((reason(guard.scope(panics(runs.clone())).await), runs.count()), (Some(Reason::Interrupted), 1));
}

#[tokio::test]
async fn other_functions_stop_with_their_caller() {
    #[repeat_submit]
    async fn plain(_id: String) -> Result<()> {
        std::future::pending().await
    }

    let guard = Guard::memory();
    assert!(guard.scope(plain(String::new())).now_or_never().is_none());
    assert_eq!(reason(guard.scope(plain(String::new())).await), Some(Reason::Interrupted));
}
