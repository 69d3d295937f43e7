//! `wait_ms` on one node. The futures are polled by hand, to show who is woken.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use repeat_submit::{Call, Claim, Guard, Permit, Reason, TestClock};

use crate::{Result, Runs, reason};

struct Waiter {
    claim: Claim,
    wakes: Arc<Runs>,
}

impl Wake for Runs {
    fn wake(self: Arc<Self>) {
        self.add();
    }
}

impl Waiter {
    fn new(guard: &Guard) -> Self {
        let mut waiter = Self { claim: call(guard).wait_ms(600_000).claim(), wakes: Arc::default() };
        assert!(waiter.poll().is_pending());
        waiter
    }

    fn poll(&mut self) -> Poll<Result<Permit>> {
        Pin::new(&mut self.claim).poll(&mut Context::from_waker(&Waker::from(self.wakes.clone())))
    }

    #[track_caller]
    fn woken_with(&mut self) -> Result<Permit> {
        assert!(self.wakes.count() > 0, "it was not woken");
        let Poll::Ready(result) = self.poll() else { panic!("it is still waiting") };
        result
    }
}

fn call(guard: &Guard) -> Call<'_> {
    Call::named("f").guard(guard)
}

#[tokio::test]
async fn after_a_failure_one_waiter_runs_and_the_rest_get_its_outcome() {
    let guard = Guard::memory();
    let first = call(&guard).claim().await.unwrap();
    let [mut a, mut b, mut c] = [(); 3].map(|()| Waiter::new(&guard));

    first.fail().await;
    assert_eq!((b.wakes.count(), c.wakes.count()), (0, 0));
    let second = a.woken_with().unwrap();
    assert!(b.poll().is_pending() && c.poll().is_pending());

    second.succeed().await;
    assert_eq!([b.woken_with(), c.woken_with()].map(reason), [Some(Reason::Completed); 2]);
}

#[tokio::test]
async fn a_waiter_that_leaves_passes_on_its_turn() {
    let guard = Guard::memory();
    let first = call(&guard).claim().await.unwrap();
    let [a, mut b] = [(); 2].map(|()| Waiter::new(&guard));
    first.fail().await;
    drop(a);
    assert!(b.woken_with().is_ok());
}

#[tokio::test]
async fn waiters_get_the_outcome_even_if_its_window_passes_before_they_wake() {
    let clock = TestClock::new();
    let guard = Guard::builder().clock(&clock).memory();
    let first = call(&guard).claim().await.unwrap();
    let [mut a, mut b] = [(); 2].map(|()| Waiter::new(&guard));
    drop(first);
    clock.advance(Duration::from_secs(60));
    assert_eq!(reason(a.woken_with()), Some(Reason::Interrupted));

    // This one never met the first call, so that outcome is not its own.
    let second = call(&guard).claim().await.unwrap();
    let mut late = Waiter::new(&guard);
    assert_eq!(reason(b.woken_with()), Some(Reason::Interrupted));
    assert!(late.poll().is_pending());
    second.fail().await;
    assert!(late.woken_with().is_ok());
}

#[tokio::test]
async fn the_wait_is_bounded_anywhere_in_the_line() {
    let guard = Guard::memory();
    let _running = call(&guard).claim().await.unwrap();
    assert_eq!(reason(call(&guard).wait_ms(10).claim().await), Some(Reason::InFlight));
    let _patient = Waiter::new(&guard);
    assert_eq!(reason(call(&guard).wait_ms(10).claim().await), Some(Reason::InFlight));
}

#[tokio::test]
async fn another_payload_does_not_wait() {
    let guard = Guard::memory();
    let pay = |amount| call(&guard).wait_ms(u64::MAX).scope(&()).idempotency_key("k").key(amount).claim();
    let _running = pay(&1).await.unwrap();
    assert_eq!(reason(pay(&2).await), Some(Reason::Mismatch));
}
