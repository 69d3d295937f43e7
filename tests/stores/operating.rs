//! `inspect`, `forget`, `check` and `key_id`.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use repeat_submit::Reason::{Completed, InFlight, Interrupted, Mismatch};
use repeat_submit::store::{Held, ReferenceStore, StoreError, Ticket, conformance};
use repeat_submit::{Call, Guard, KeyPart, KeyState, OperationError, Store, TestClock, repeat_submit};
use tokio::time::sleep;

use crate::harness::Verdict::{Ran, Refused, Replayed};
use crate::harness::*;

/// Within this, every node agrees.
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(24 * 3600);

#[repeat_submit(name = "refund", scope = 7, idempotency_key = "key", replay, wait_ms = 0)]
async fn refund_of(body: Body, cents: u64) -> Answer {
    body.run().await
}

async fn refund(body: Body) -> Answer {
    refund_of(body, 500).await
}

fn the_refund() -> Call<'static, impl KeyPart + Send> {
    Call::named("refund").scope(&7).idempotency_key("key")
}

#[repeat_submit(name = "order", interval_ms = LONG)]
async fn order(body: Body) -> Answer {
    body.run().await
}

fn the_order() -> Call<'static> {
    Call::named("order")
}

async fn state(node: &Node) -> KeyState {
    node.guard.inspect(the_refund()).await.unwrap()
}

async fn forgets(node: &Node) -> bool {
    node.guard.forget(the_refund()).await.unwrap()
}

#[test]
fn inspect_shows_each_state_and_only_peeks() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        assert_eq!(state(&b).await, KeyState::Free);
        let running = a.begin(refund).await;
        assert!(matches!(state(&a).await, KeyState::Running { is_here: true, .. }));
        assert!(matches!(state(&b).await, KeyState::Running { is_here, .. } if is_here != site.is_shared()));
        running.cancel().await;
        assert!(matches!(state(&b).await, KeyState::Interrupted { remaining, .. } if remaining > DAY / 2));

        assert!(forgets(&a).await);
        assert_eq!(a.call(refund).await, Ran);
        for node in [&a, &b] {
            let KeyState::Completed { remaining, has_result: true, is_certain: true, .. } = state(node).await else {
                panic!("it is {:?}", state(node).await)
            };
            assert!((DAY / 2..=DAY).contains(&remaining));
        }
        let of_another_user = Call::named("refund").scope(&8).idempotency_key("key");
        assert_eq!(b.guard.inspect(of_another_user).await.unwrap(), KeyState::Free);
        assert_eq!([Step::Claim, Step::Renew, Step::Complete, Step::Release].map(|step| b.link.sent(step)), [0; 4]);
    });
}

#[test]
fn a_running_key_is_never_forgotten() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        assert!(!forgets(&b).await, "a free key");
        let running = a.begin(refund).await;
        assert!(!forgets(&a).await && !forgets(&b).await);
        assert_eq!([a.ask(refund).await, b.ask(refund).await], [Refused(InFlight); 2]);
        let receipt = running.receipt;
        running.succeed().await;
        sleep(SECOND).await;
        assert_eq!([a.call(refund).await, b.call(refund).await], [Replayed(receipt); 2]);
    });
}

#[test]
fn every_node_agrees_within_a_second() {
    on_every_store(async |site| {
        let ((ran_it, copied_it), (slept, operator)) = (site.pair().await, site.pair().await);
        let first = ran_it.begin(refund).await;
        let receipt = first.receipt;
        first.succeed().await;
        assert_eq!([copied_it.call(refund).await, slept.call(refund).await], [Replayed(receipt); 2]);

        assert!(forgets(&operator).await && !forgets(&operator).await);
        assert_eq!([state(&ran_it).await, state(&copied_it).await], [KeyState::Free; 2]);
        sleep(SECOND).await;
        // The fingerprint is forgotten too.
        let corrected = |body| refund_of(body, 900);
        let second = copied_it.begin(corrected).await;
        assert_eq!(ran_it.ask(corrected).await, Refused(InFlight));
        let receipt = second.receipt;
        second.succeed().await;
        for node in [&slept, &ran_it, &copied_it] {
            assert_eq!([node.call(corrected).await, node.call(refund).await], [Replayed(receipt), Refused(Mismatch)]);
        }
    });
}

#[test]
fn the_node_that_forgets_agrees_at_once_even_before_its_record_is_stored() {
    on_shared_stores(async |site| {
        let a = site.node().await;
        for _ in 0..5 {
            assert_eq!(a.ask(order).await, Ran);
            assert!(a.guard.forget(the_order()).await.unwrap());
        }
    });
}

#[test]
fn of_many_who_forget_at_once_one_frees_the_key() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        assert_eq!(a.call(refund).await, Ran);
        let freed = join_all([&b; 8].map(forgets)).await;
        assert_eq!(freed.iter().filter(|&&is_freed| is_freed).count(), 1);
        assert_eq!(b.call(refund).await, Ran);
    });
}

/// Lets something else happen after `forget` has read the record, and before it removes it.
struct Interloper<S>(S, Mutex<Option<BoxFuture<'static, ()>>>);

impl<S: Store> Store for Interloper<S> {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        self.0.claim(ticket, ttl).await
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        self.0.renew(ticket, ttl).await
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        self.0.complete(ticket, record, ttl).await
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        self.0.release(ticket).await
    }

    async fn peek(&self, key: &[u8; 32], timeout: Duration) -> Result<Option<Held>, StoreError> {
        let held = self.0.peek(key, timeout).await;
        let meanwhile = self.1.lock().unwrap().take();
        if let Some(meanwhile) = meanwhile {
            meanwhile.await;
        }
        held
    }
}

async fn forgets_despite(site: &Site, meanwhile: impl Future<Output = ()> + Send + 'static) -> bool {
    let store = Interloper(Link::default().to(site.store().await), Mutex::new(Some(Box::pin(meanwhile))));
    site.builder().store(store).forget(the_refund()).await.unwrap()
}

#[test]
fn a_key_that_is_claimed_again_meanwhile_is_left_alone() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        assert_eq!(a.call(refund).await, Ran);
        let other = a.clone();
        let forgotten_and_run_again = async move {
            assert!(forgets(&other).await);
            assert_eq!(other.call(refund).await, Ran);
        };
        assert!(!forgets_despite(site, forgotten_and_run_again).await);
        assert!(matches!(b.call(refund).await, Replayed(_)));
    });
}

#[test]
fn a_lapsed_claim_is_forgotten_unless_it_is_known_to_be_alive() {
    on_shared_stores(async |site| {
        let ((a, b), store) = (site.pair().await, site.store().await);
        let _stalled = a.begin(refund).await;
        let (ticket, ttl) = a.link.last_claim();
        let lapse = async || store.age(ticket.key, Duration::from_millis(LONG) + SECOND).await;

        lapse().await;
        assert!(matches!(state(&b).await, KeyState::Interrupted { .. }));
        assert!(matches!(state(&a).await, KeyState::Running { is_here: true, .. }) && !forgets(&a).await);
        let (renewer, claim) = (site.store().await, ticket.clone());
        assert!(!forgets_despite(site, async move { assert!(renewer.renew(&claim, ttl).await.unwrap()) }).await);
        assert_eq!(b.ask(refund).await, Refused(InFlight));

        lapse().await;
        assert_eq!(b.ask(refund).await, Refused(Interrupted));
        assert!(forgets(&b).await);
        assert_eq!(b.call(refund).await, Ran);
    });
}

#[test]
fn a_copy_outlives_a_store_that_is_down_or_has_lost_the_record() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        assert_eq!(a.call(order).await, Ran);
        site.store().await.age(a.link.last_claim().0.key, DAY).await;
        a.link.fail_all(Fault::Refuse);
        for _ in 0..2 {
            sleep(SECOND).await;
            assert_eq!(a.ask(order).await, Refused(Completed));
            a.link.heal();
        }
        assert!(matches!(a.guard.inspect(the_order()).await.unwrap(), KeyState::Completed { .. }));

        // Only the node that has the copy can name the record.
        assert!(!b.guard.forget(the_order()).await.unwrap() && a.guard.forget(the_order()).await.unwrap());
        assert_eq!(a.call(order).await, Ran);
    });
}

#[test]
fn a_duplicate_is_refused_even_if_its_window_ends_while_the_store_is_slow() {
    on_stores(&[Kind::Reference], async |site| {
        let clock = TestClock::new();
        let a = site.node_with(|builder| builder.clock(&clock).timeout(SECOND)).await;
        assert_eq!(a.call(order).await, Ran);
        sleep(SECOND).await;
        a.link.fail(Step::Peek, Fault::Hang);
        let end_the_window = async {
            eventually("the duplicate asks the store", async || a.link.sent(Step::Peek) > 0).await;
            clock.advance(DAY);
            site.store().await.age(a.link.last_claim().0.key, DAY).await;
        };
        assert_eq!(tokio::join!(a.ask(order), end_the_window).0, Refused(Completed));
    });
}

#[test]
fn a_duplicate_of_a_call_that_failed_open_does_not_ask_the_store() {
    on_stores(&[Kind::Reference], async |site| {
        let a = site.node_with(repeat_submit::Builder::fail_open).await;
        a.link.fail_all(Fault::Refuse);
        let call = || the_order().guard(&a.guard).interval_ms(LONG).claim();
        call().await.unwrap().succeed().await;
        assert!(call().await.unwrap_err().is_completed());
        assert_eq!(a.link.sent(Step::Peek), 0);
    });
}

#[test]
fn an_earlier_forget_does_not_drop_a_record_that_is_still_on_its_way() {
    on_shared_stores(async |site| {
        let a = site.node().await;
        assert_eq!(a.call(order).await, Ran);
        assert!(a.guard.forget(the_order()).await.unwrap());
        a.link.fail(Step::Complete, Fault::Refuse);
        assert_eq!(a.ask(order).await, Ran);
        sleep(SECOND).await;
        assert_eq!(a.ask(order).await, Refused(Completed));
        a.link.heal();
        a.guard.drain().await;
        assert_eq!(a.ask(order).await, Refused(Completed));
    });
}

#[test]
fn an_earlier_forget_does_not_drop_the_copy_of_a_record_that_the_store_has_lost() {
    on_shared_stores(async |site| {
        let (ran_it, copied_it) = site.pair().await;
        assert_eq!(ran_it.call(order).await, Ran);
        assert!(ran_it.guard.forget(the_order()).await.unwrap());
        assert_eq!([ran_it.call(order).await, copied_it.call(order).await], [Ran, Refused(Completed)]);
        site.store().await.age(ran_it.link.last_claim().0.key, DAY).await;
        sleep(SECOND).await;
        assert_eq!([ran_it.ask(order).await, copied_it.ask(order).await], [Refused(Completed); 2]);
    });
}

#[test]
fn an_earlier_forget_does_not_drop_the_record_of_a_call_that_failed_open() {
    on_shared_stores(async |site| {
        let a = site.node_with(repeat_submit::Builder::fail_open).await;
        assert_eq!(a.call(order).await, Ran);
        assert!(a.guard.forget(the_order()).await.unwrap());
        a.link.fail(Step::Claim, Fault::Refuse);
        assert_eq!(a.call(order).await, Ran);
        a.link.heal();
        sleep(SECOND).await;
        assert_eq!(a.ask(order).await, Refused(Completed));
        assert!(a.guard.forget(the_order()).await.unwrap());
        assert_eq!(a.call(order).await, Ran);
    });
}

#[test]
fn an_earlier_forget_does_not_keep_a_resent_record_from_being_restored() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        assert_eq!(a.call(order).await, Ran);
        assert!(a.guard.forget(the_order()).await.unwrap());
        let second = a.begin(order).await;
        site.store().await.age(a.link.last_claim().0.key, DAY).await;
        a.link.fail_once(Step::Complete, Fault::Refuse);
        assert_eq!([second.succeed().await, b.call(order).await], [Ran, Refused(Completed)]);
    });
}

#[test]
fn a_copy_is_dropped_however_often_its_key_has_been_forgotten_since() {
    on_shared_stores(async |site| {
        let (slept, busy) = site.pair().await;
        assert_eq!(slept.call(order).await, Ran);
        assert!(busy.guard.forget(the_order()).await.unwrap());
        assert_eq!(busy.call(order).await, Ran);
        assert!(busy.guard.forget(the_order()).await.unwrap());
        sleep(SECOND).await;
        assert_eq!(slept.call(order).await, Ran);
    });
}

#[test]
fn forgetting_a_copy_reaches_the_other_copies_of_a_lost_record() {
    on_shared_stores(async |site| {
        let (ran_it, copied_it) = site.pair().await;
        assert_eq!([ran_it.call(order).await, copied_it.call(order).await], [Ran, Refused(Completed)]);
        site.store().await.age(ran_it.link.last_claim().0.key, DAY).await;
        assert!(copied_it.guard.forget(the_order()).await.unwrap());
        sleep(SECOND).await;
        assert_eq!(ran_it.call(order).await, Ran);
    });
}

#[test]
fn a_lost_reply_changes_no_answer() {
    on_shared_stores(async |site| {
        let a = site.node().await;
        for step in [Step::Peek, Step::Claim, Step::Complete, Step::Release] {
            assert_eq!(a.call(refund).await, Ran);
            a.link.fail_once(step, Fault::LoseReply);
            assert!(forgets(&a).await, "{step:?}");
        }
    });
}

#[test]
fn a_forgotten_token_runs_one_more_call() {
    #[repeat_submit(scope = 7, token = token)]
    async fn submit(body: Body, token: String) -> Answer {
        body.run().await
    }
    on_every_store(async |site| {
        let a = site.node().await;
        let token = a.guard.issue_token(&7, DAY).unwrap();
        let (submit, of) = (|body| submit(body, token.clone()), |user| Call::named("any").scope(user).token(&token));
        a.begin(submit).await.cancel().await;
        assert!(matches!(a.guard.forget(of(&8)).await, Err(OperationError::InvalidCall(_))));
        assert!(a.guard.forget(of(&7)).await.unwrap());
        assert_eq!([a.call(submit).await, a.call(submit).await], [Ran, Refused(Completed)]);
    });
}

#[test]
fn a_forgotten_subject_loses_its_latest_call() {
    #[repeat_submit(name = "switch", subject = "porch", scope = 7, interval_ms = LONG)]
    async fn switch(body: Body) -> Answer {
        body.run().await
    }
    on_every_store(async |site| {
        let ((a, b), porch) = (site.pair().await, || Call::named("switch").subject("porch"));
        assert_eq!([a.call(switch).await, a.call(switch).await], [Ran, Refused(Completed)]);
        assert!(matches!(b.guard.inspect(porch()).await.unwrap(), KeyState::Completed { .. }));
        assert!(b.guard.forget(porch()).await.unwrap());
        assert_eq!(a.call(switch).await, Ran);
    });
}

#[test]
fn a_bloom_filter_says_that_it_cannot_forget() {
    on_stores(&[Kind::Bloom], async |site| {
        let a = site.node().await;
        a.begin(order).await.cancel().await;
        assert!(a.guard.forget(the_order()).await.unwrap(), "an interrupted key is in the exact table");
        assert_eq!(a.call(order).await, Ran);
        assert!(matches!(a.guard.inspect(the_order()).await.unwrap(), KeyState::Completed { is_certain: false, .. }));
        let error = a.guard.forget(the_order()).await.unwrap_err();
        assert!(matches!(error, OperationError::InBloomFilter) && error.to_string().contains("cannot forget"));
        assert_eq!(a.call(order).await, Refused(Completed));
    });
}

#[test]
fn an_unreadable_record_is_left_alone() {
    on_shared_stores(async |site| {
        let (a, store) = (site.node().await, site.store().await);
        a.begin(refund).await.fail().await;
        let later_format = Ticket::new(a.link.last_claim().0.key, *b"\x09R", PATIENCE);
        store.claim(&later_format, DAY).await.unwrap();
        assert!(a.guard.forget(the_refund()).await.unwrap_err().to_string().contains("unknown format version 9"));
        assert_eq!(store.read(later_format.key).await.unwrap().value, b"\x09R");
    });
}

#[test]
fn check_follows_the_store_even_when_calls_fail_open() {
    on_shared_stores(async |site| {
        let a = site.node_with(repeat_submit::Builder::fail_open).await;
        a.guard.check().await.unwrap();
        a.link.fail_all(Fault::Refuse);
        let errors = [
            a.guard.check().await.unwrap_err(),
            a.guard.inspect(the_refund()).await.unwrap_err(),
            a.guard.forget(the_refund()).await.unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.to_string()), ["the guard is unavailable: the link is broken"; 3]);
        a.link.heal();
        a.guard.check().await.unwrap();
    });
}

#[test]
fn check_finds_a_full_memory_and_takes_no_room() {
    #[repeat_submit]
    async fn short(body: Body) -> Answer {
        body.run().await
    }
    on_every_store(async |site| {
        let a = site.node_with(|builder| builder.capacity(1)).await;
        a.guard.check().await.unwrap();
        let running = a.begin(short).await;
        assert!(a.guard.check().await.unwrap_err().to_string().contains("capacity"));
        running.fail().await;
        a.guard.check().await.unwrap();
    });
}

/// A store as the first release asked for it.
#[derive(Clone)]
struct FourSteps(ReferenceStore);

impl Store for FourSteps {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        self.0.claim(ticket, ttl).await
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        self.0.renew(ticket, ttl).await
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        self.0.complete(ticket, record, ttl).await
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        self.0.release(ticket).await
    }
}

#[tokio::test]
async fn a_store_without_peek_works_and_says_what_it_does_not_support() {
    let store = FourSteps(ReferenceStore::new());
    conformance::check(store.clone()).await;
    let node = Node { guard: Guard::builder().timeout(PATIENCE).store(store), link: Link::default() };
    assert_eq!(node.call(order).await, Ran);
    node.guard.check().await.unwrap();
    for error in [node.guard.inspect(the_order()).await.unwrap_err(), node.guard.forget(the_order()).await.unwrap_err()]
    {
        assert!(matches!(error, OperationError::Unsupported) && error.to_string().contains("not supported"));
    }
    sleep(SECOND).await;
    assert_eq!(node.call(order).await, Refused(Completed));
}

#[test]
fn a_key_id_is_the_same_on_every_store() {
    on_every_store(async |site| {
        let node = site.node_with(|builder| builder.namespace("shop")).await;
        let in_memory = Guard::builder().namespace("shop").secret("shared").memory();
        assert_eq!(the_refund().guard(&node.guard).key_id().unwrap(), the_refund().guard(&in_memory).key_id().unwrap());
    });
}
