//! When a caller waits for its record, and what becomes of a last write that meets trouble.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use repeat_submit::Reason::Completed;
use repeat_submit::store::{Completion, Held, ReferenceStore, StoreError, Ticket};
use repeat_submit::{Call, Guard, Policy, Store, repeat_submit};
use tokio::time::sleep;

use crate::harness::Verdict::{Ran, Refused, Replayed};
use crate::harness::*;

#[repeat_submit(interval_ms = LONG, scope = (), replay)]
async fn pay(body: Body) -> Answer {
    body.run().await
}

#[test]
fn a_caller_waits_for_its_record_if_the_loss_would_be_felt() {
    on_stores(&[Kind::Reference], async |site| {
        let a = site.node_with(|guard| guard.lease(Duration::from_secs(30))).await;
        a.link.fail(Step::Complete, Fault::Hang);
        let call = |name| Call::named(name).guard(&a.guard).scope(&());
        let token = a.guard.issue_token(&(), PATIENCE).unwrap();
        for (claim, waits) in [
            (call("short").claim(), false),
            (call("as long as the lease").interval_ms(30_000).claim(), false),
            (call("longer than the lease").interval_ms(30_001).claim(), true),
            (call("replay").replay().claim(), true),
            (call("key").idempotency_key("k").interval_ms(1000).claim(), true),
            (call("token").token(&token).claim(), true),
            (call("a claim that lasts the window").on_interrupt(Policy::Release).interval_ms(15_000).claim(), false),
            (call("a claim that may not").on_interrupt(Policy::Release).interval_ms(20_000).claim(), true),
        ] {
            let permit = claim.await.unwrap();
            let name = format!("{permit:?}");
            assert_eq!(permit.succeed().now_or_never().is_none(), waits, "{name}");
        }
    });
}

#[test]
fn a_caller_waits_through_the_retries_of_its_record() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        a.link.fail(Step::Complete, Fault::Refuse);
        let first = a.begin(pay).await;
        let receipt = first.receipt;
        let answered = tokio::spawn(first.verdict());
        eventually("the record is retried", async || a.link.sent(Step::Complete) > 2).await;
        assert!(!answered.is_finished());

        a.link.heal();
        assert_eq!(answered.await.unwrap(), Ran);
        assert_eq!(a.link.applied(Step::Complete), 1);
        assert_eq!(b.ask(pay).await, Replayed(receipt));
    });
}

#[repeat_submit(name = "job", interval_ms = LONG, scope = (), replay)]
async fn job() -> Result<u8, Box<dyn Error>> {
    Ok(7)
}

#[test]
fn a_caller_waits_even_if_its_error_type_is_not_send() {
    on_stores(&[Kind::Reference], async |site| {
        let a = site.node().await;
        a.link.fail(Step::Complete, Fault::Refuse);
        // Spawning shows that waiting has not cost the future its `Send`.
        let answered = tokio::spawn(a.guard.scope(async { job().await.ok() }));
        eventually("the record is retried", async || a.link.sent(Step::Complete) > 2).await;
        assert!(!answered.is_finished());

        a.link.heal();
        assert_eq!(answered.await.unwrap(), Some(7));
        assert_eq!(a.link.applied(Step::Complete), 1);
    });
}

#[test]
fn a_caller_gets_its_result_after_the_timeout_and_the_write_goes_on() {
    on_stores(&[Kind::Reference], async |site| {
        let (a, b) = (site.node_with(|guard| guard.timeout(LEASE)).await, site.node().await);
        for (order, fault) in [Fault::Refuse, Fault::Hang].into_iter().enumerate() {
            let claim = |guard| Call::named("order").guard(guard).interval_ms(LONG * 2).key(&order).claim();
            let (permit, start) = (claim(&a.guard).await.unwrap(), Instant::now());
            a.link.fail(Step::Complete, fault);
            permit.succeed().await;
            assert!(start.elapsed() >= LEASE);
            a.link.heal();
            a.guard.drain().await;
            assert_eq!(claim(&b.guard).await.unwrap_err().reason(), Completed);
        }
    });
}

#[test]
fn a_last_write_is_made_while_its_runtime_stands_still() {
    on_shared_stores(async |site| {
        let a = site.node().await;
        let guard = a.guard.clone();
        let _idle = then_stand_still(async move || {
            let claim = async |name| Call::named(name).guard(&guard).interval_ms(30_000).claim().await.unwrap();
            let (succeeds, fails, is_dropped) = (claim("a").await, claim("b").await, claim("c").await);
            drop((succeeds.succeed(), fails.fail(), is_dropped));
        });
        let applied = || (a.link.applied(Step::Complete), a.link.applied(Step::Release));
        eventually("the store has all three", async || applied() == (2, 1)).await;
    });
}

/// Runs `work` on a runtime that then stands still, and keeps what it gives until the sender is dropped.
fn then_stand_still<F: Future>(work: impl FnOnce() -> F + Send + 'static) -> mpsc::Sender<()> {
    let (stay_idle, idle) = mpsc::channel();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let _kept = runtime.block_on(work());
        _ = idle.recv();
    });
    stay_idle
}

#[test]
fn a_crowd_of_records_is_stored_while_its_runtime_stands_still() {
    const CALLS: usize = 100;
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        let claim =
            |guard: &Guard, order: usize| Call::named("order").guard(guard).interval_ms(30_000).key(&order).claim();
        let guard = a.guard.clone();
        let _idle = then_stand_still(async move || {
            for permit in join_all((0..CALLS).map(|order| claim(&guard, order))).await {
                drop(permit.unwrap().succeed());
            }
        });
        eventually("the store has them all", async || a.link.applied(Step::Complete) >= CALLS).await;
        a.guard.drain().await;
        for order in 0..CALLS {
            assert_eq!(claim(&b.guard, order).await.unwrap_err().reason(), Completed);
        }
    });
}

#[test]
fn a_record_is_stored_if_its_caller_stops_waiting_or_never_begins() {
    on_shared_stores(async |site| {
        let (a, b) =
            (site.node_with(|guard| guard.lease(Duration::from_secs(30)).timeout(LEASE * 2)).await, site.node().await);
        let claim = |guard: &Guard, name| Call::named(name).guard(guard).interval_ms(LONG).claim();
        let guard = a.guard.clone();
        a.link.fail_once(Step::Complete, Fault::Hang);
        let _idle = then_stand_still(async move || {
            let (polled_once, never_polled) = (claim(&guard, "a").await.unwrap(), claim(&guard, "b").await.unwrap());
            let mut polled_once = polled_once.succeed();
            assert!((&mut polled_once).now_or_never().is_none());
            (polled_once, never_polled.succeed())
        });
        eventually("the store has both", async || a.link.applied(Step::Complete) >= 2).await;
        a.guard.drain().await;
        for name in ["a", "b"] {
            assert_eq!(claim(&b.guard, name).await.unwrap_err().reason(), Completed);
        }
    });
}

#[test]
fn a_record_can_be_waited_for_outside_tokio() {
    on_shared_stores(async |site| {
        let a = site.node().await;
        let permit = Call::named("order").guard(&a.guard).scope(&()).replay().claim().await.unwrap();
        let (link, (done, is_done)) = (a.link.clone(), tokio::sync::oneshot::channel());
        std::thread::spawn(move || {
            let mut settling = permit.succeed();
            while (&mut settling).now_or_never().is_none() {
                std::thread::yield_now();
            }
            done.send(link.applied(Step::Complete))
        });
        assert_eq!(is_done.await, Ok(1));
    });
}

#[test]
fn a_store_that_panics_loses_no_record() {
    on_stores(&[Kind::Reference], async |site| {
        let (a, b) = site.pair().await;
        let claim =
            |guard: &Guard, order: u8| Call::named("order").guard(guard).interval_ms(30_000).key(&order).claim();
        let permits = join_all((0..5).map(|order| claim(&a.guard, order))).await;
        a.link.fail_once(Step::Complete, Fault::Panic);
        join_all(permits.into_iter().map(|permit| permit.unwrap().succeed())).await;
        a.guard.drain().await;
        for order in 0..5 {
            assert_eq!(claim(&b.guard, order).await.unwrap_err().reason(), Completed);
        }
    });
}

/// A store whose `complete_all` stores nothing, and takes turns at panicking and at giving too few answers.
struct BadAtCrowds(ReferenceStore, Arc<AtomicUsize>);

impl Store for BadAtCrowds {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        self.0.claim(ticket, ttl).await
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        self.0.renew(ticket, ttl).await
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        self.0.complete(ticket, record, ttl).await
    }

    fn complete_all(&self, _: &[Completion]) -> impl Future<Output = Option<Vec<Result<bool, StoreError>>>> {
        assert!(self.1.fetch_add(1, Relaxed) % 2 == 1, "a planted fault");
        std::future::ready(Some(vec![Ok(true)]))
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        self.0.release(ticket).await
    }
}

#[tokio::test]
async fn a_store_that_fails_to_answer_for_a_crowd_loses_no_record() {
    let (store, crowds) = (ReferenceStore::new(), Arc::new(AtomicUsize::new(0)));
    let builder = || Guard::builder().timeout(PATIENCE);
    let (a, b) = (builder().store(BadAtCrowds(store.clone(), Arc::clone(&crowds))), builder().store(store));
    let claim = |guard, order: (u32, u8)| Call::named("order").guard(guard).interval_ms(30_000).key(&order).claim();
    let mut round = 0;
    eventually("both faults have happened", async || {
        round += 1;
        let permits = join_all((0..10).map(|order| claim(&a, (round, order)))).await;
        join_all(permits.into_iter().map(|permit| permit.unwrap().succeed())).await;
        a.drain().await;
        for order in 0..10 {
            assert_eq!(claim(&b, (round, order)).await.unwrap_err().reason(), Completed);
        }
        crowds.load(Relaxed) >= 2
    })
    .await;
}

#[test]
fn a_record_that_is_sent_again_does_not_undo_forget() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        let call = |guard| Call::named("order").guard(guard).interval_ms(30_000);
        a.link.fail(Step::Complete, Fault::LoseReply);
        call(&a.guard).claim().await.unwrap().succeed().await;
        eventually("it is forgotten", async || b.guard.forget(call(&b.guard)).await.unwrap()).await;

        a.link.heal();
        a.guard.drain().await;
        assert!(call(&b.guard).claim().await.is_ok());
    });
}

#[test]
fn the_retries_of_one_write_back_off() {
    on_stores(&[Kind::Reference], async |site| {
        let a = site.node().await;
        a.link.fail(Step::Complete, Fault::Refuse);
        let start = Instant::now();
        Call::named("order").guard(&a.guard).claim().await.unwrap().succeed().await;
        sleep(Duration::from_secs(2)).await;
        // Eight tries come before the pause has grown to a second.
        let tries = a.link.sent(Step::Complete) as u64;
        assert!(tries <= 8 + start.elapsed().as_secs(), "{tries} tries");
        a.link.heal();
    });
}

#[test]
fn a_record_that_does_not_fit_is_stored_without_its_result() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        a.link.fail_once(Step::Complete, Fault::NoRoom);
        let first = a.begin(pay).await;
        let receipt = first.receipt;
        assert_eq!(first.verdict().await, Ran);
        assert_eq!(b.call(pay).await, Refused(Completed));
        assert_eq!(a.call(pay).await, Replayed(receipt), "its own node still has the result");
    });
}

/// The first copy of the claim got no answer, and reaches the store when its call has left the key free.
async fn a_late_claim_is_taken_back(site: &Site, succeeds: bool) {
    let ((a, b), store) = (site.pair().await, site.store().await);
    let claim = |guard: &Guard| Call::named("order").guard(guard).interval_ms(SHORT).claim();
    a.link.fail_once(Step::Claim, Fault::Refuse);
    let permit = claim(&a.guard).await.unwrap();
    if succeeds { permit.succeed() } else { permit.fail() }.await;
    a.guard.drain().await;

    let (ticket, ttl) = a.link.last_claim();
    eventually("the late claim lands", async || store.claim(&ticket, ttl).await.unwrap().is_none()).await;
    eventually("the key is free again", async || claim(&b.guard).await.is_ok()).await;
}

#[test]
fn a_claim_that_lands_after_a_release_is_taken_back() {
    on_shared_stores(async |site| a_late_claim_is_taken_back(site, false).await);
}

#[test]
fn a_claim_that_lands_after_a_short_window_is_taken_back() {
    on_shared_stores(async |site| a_late_claim_is_taken_back(site, true).await);
}

#[test]
fn a_call_whose_claim_was_answered_releases_once() {
    on_stores(&[Kind::Reference], async |site| {
        let a = site.node().await;
        a.begin(pay).await.fail().await;
        sleep(MOMENT).await;
        assert_eq!(a.link.sent(Step::Release), 1);
    });
}
