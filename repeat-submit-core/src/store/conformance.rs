//! Checks that a store keeps the [`Store`] contract.
//!
//! ```
//! use repeat_submit::store::{ReferenceStore, conformance};
//!
//! # #[tokio::main] async fn main() {
//! conformance::check(ReferenceStore::new()).await;
//! # }
//! ```

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Completion, Held, Store, Ticket, Unsupported};
use crate::clock::TEN_YEARS;
use crate::random::random;

const LONG: Duration = Duration::from_secs(60);
const SHORT: Duration = Duration::from_millis(100);

/// Runs the whole suite, in about a second. It uses random keys, so the store need not be empty. It checks
/// [`Store::peek`] and [`Store::complete_all`] only if the store implements them.
///
/// # Panics
///
/// At the first rule that the store breaks, and if any step returns an error.
pub async fn check(store: impl Store) {
    let store = Arc::new(store);
    claim_excludes_others(&*store).await;
    only_the_owner_changes_a_key(&*store).await;
    a_record_is_final(&*store).await;
    values_are_kept_exactly(&*store).await;
    an_expired_value_is_absent(&*store).await;
    steps_set_the_expiry(&*store).await;
    races_have_one_winner(&store).await;
    peek_only_looks(&*store).await;
    records_sent_together_are_answered_one_by_one(&*store).await;
}

/// Two calls on one fresh key. Their tokens differ only by case, to catch a text collation.
fn rivals() -> (Ticket, Ticket) {
    let key = random();
    let ticket = |owner: &[u8]| Ticket::new(key, owner, Duration::from_secs(10));
    (ticket(b"\x00\xff owner"), ticket(b"\x00\xff OWNER"))
}

async fn acquires(store: &impl Store, ticket: &Ticket, ttl: Duration) -> bool {
    store.claim(ticket, ttl).await.expect("claim failed").is_none()
}

async fn renews(store: &impl Store, ticket: &Ticket, ttl: Duration) -> bool {
    store.renew(ticket, ttl).await.expect("renew failed")
}

async fn completes(store: &impl Store, ticket: &Ticket, record: &[u8], ttl: Duration) -> bool {
    store.complete(ticket, record, ttl).await.expect("complete failed")
}

async fn release(store: &impl Store, ticket: &Ticket) {
    store.release(ticket).await.expect("release failed");
}

/// Asserts that `rival` finds `value`, stored for `ttl` a moment ago.
async fn finds(store: &impl Store, rival: &Ticket, value: &[u8], ttl: Duration, rule: &str) {
    let held = store.claim(rival, SHORT).await.expect("claim failed");
    let Some(Held { value: found, remaining }) = held else { panic!("{rule}: the key was free") };
    assert!(found == value, "{rule}: the key held another value");
    assert!(remaining <= ttl && remaining + LONG / 2 > ttl, "{rule}: {remaining:?} remained of {ttl:?}");
}

async fn claim_excludes_others(store: &impl Store) {
    let (first, second) = rivals();
    assert!(acquires(store, &first, LONG).await, "a free key must be claimed");
    assert!(acquires(store, &first, LONG).await, "a repeated claim must recognise its own token");
    finds(store, &second, &first.owner, LONG, "a claimed key must be held").await;
    finds(store, &second, &first.owner, LONG, "a refused claim must change nothing").await;
    assert!(acquires(store, &rivals().0, LONG).await, "another key must be free");
    release(store, &first).await;
    release(store, &first).await;
    assert!(acquires(store, &second, LONG).await, "a released key must be free");
}

async fn only_the_owner_changes_a_key(store: &impl Store) {
    let (first, second) = rivals();
    assert!(!renews(store, &second, LONG).await, "renew must not create a key");
    assert!(!completes(store, &second, b"done", LONG).await, "complete must not create a key");
    assert!(acquires(store, &first, LONG).await, "a free key must be claimed");
    assert!(!renews(store, &second, LONG * 2).await, "renew must check the owner");
    assert!(!completes(store, &second, b"done", LONG).await, "complete must check the owner");
    release(store, &second).await;
    finds(store, &second, &first.owner, LONG, "another call's steps must change nothing").await;
}

async fn a_record_is_final(store: &impl Store) {
    let (first, second) = rivals();
    assert!(acquires(store, &first, LONG * 3).await, "a free key must be claimed");
    assert!(completes(store, &first, b"done", LONG).await, "the owner must complete");
    assert!(completes(store, &first, b"done", LONG).await, "a repeated complete must recognise its own record");
    assert!(!renews(store, &first, LONG * 2).await, "a late renewal must be refused");
    release(store, &first).await;
    finds(store, &first, b"done", LONG, "a late claim must not replace the record").await;
    finds(store, &second, b"done", LONG, "late steps must not touch the record").await;
}

async fn values_are_kept_exactly(store: &impl Store) {
    let large: Vec<u8> = (0..=u8::MAX).cycle().take((1 << 20) + 1024).collect();
    let (first, second) = rivals();
    assert!(acquires(store, &first, TEN_YEARS * 2).await, "the longest ttl must be accepted");
    finds(store, &second, &first.owner, TEN_YEARS * 2, "the longest ttl must be kept").await;
    assert!(completes(store, &first, &large, LONG).await, "the largest record must be accepted");
    finds(store, &second, &large, LONG, "the largest record must come back whole").await;

    // A guard whose claim was lost stores its record by claiming with it.
    let (mut first, second) = rivals();
    first.owner = large.into();
    assert!(acquires(store, &first, LONG).await, "an owner token as large as a record must be accepted");
    finds(store, &second, &first.owner, LONG, "the largest owner token must come back whole").await;
}

async fn an_expired_value_is_absent(store: &impl Store) {
    let (lapsed, successor) = rivals();
    let (finished, repeat) = rivals();
    assert!(
        acquires(store, &lapsed, SHORT).await && acquires(store, &finished, LONG).await,
        "free keys must be claimed"
    );
    assert!(completes(store, &finished, b"done", Duration::from_millis(1)).await, "the owner must complete");
    sleep(SHORT * 2).await;

    assert!(!renews(store, &lapsed, LONG).await, "an expired claim must not be renewed");
    assert!(!completes(store, &lapsed, b"done", LONG).await, "an expired claim must not be completed");
    assert!(acquires(store, &successor, LONG).await, "an expired claim must be taken over");
    release(store, &lapsed).await;
    finds(store, &lapsed, &successor.owner, LONG, "the old owner must not disturb the new one").await;
    assert!(acquires(store, &repeat, LONG).await, "an expired record must be taken over");
}

async fn steps_set_the_expiry(store: &impl Store) {
    let (first, second) = rivals();
    assert!(acquires(store, &first, LONG).await && acquires(store, &first, LONG * 2).await, "the owner must claim");
    finds(store, &second, &first.owner, LONG * 2, "a repeated claim must set the expiry anew").await;
    assert!(renews(store, &first, LONG * 3).await && renews(store, &first, LONG * 3).await, "the owner must renew");
    finds(store, &second, &first.owner, LONG * 3, "renew must set the expiry").await;
}

async fn races_have_one_winner(store: &Arc<impl Store>) {
    for round in 0..20 {
        let (earlier, _) = rivals();
        if round % 2 == 1 {
            assert!(acquires(&**store, &earlier, Duration::from_millis(1)).await, "a free key must be claimed");
            sleep(Duration::from_millis(5)).await;
        }
        let mut racers = JoinSet::new();
        for owner in 0..16 {
            let (store, ticket) = (Arc::clone(store), Ticket::new(earlier.key, [owner], earlier.timeout));
            racers.spawn(async move { acquires(&*store, &ticket, LONG).await });
        }
        let winners = racers.join_all().await.into_iter().filter(|&won| won).count();
        assert_eq!(winners, 1, "simultaneous claims must have one winner");
    }
}

async fn records_sent_together_are_answered_one_by_one(store: &impl Store) {
    let (mut completions, mut others) = (Vec::new(), Vec::new());
    for index in 0..6_u8 {
        let (first, second) = rivals();
        let holder = if index % 3 == 0 { &second } else { &first };
        assert!(acquires(store, holder, LONG).await, "a free key must be claimed");
        others.push(second);
        completions.push(Completion { ticket: first, record: [index].into(), ttl: LONG * (2 + u32::from(index)) });
    }
    let Some(answers) = store.complete_all(&completions).await else { return };
    let answers: Vec<_> = answers.into_iter().map(|answer| answer.expect("complete_all failed")).collect();
    assert_eq!(answers, [false, true, true].repeat(2), "complete_all must check each owner, and answer in order");
    for ((Completion { ticket, record, ttl }, other), is_stored) in completions.iter().zip(others).zip(answers) {
        if is_stored {
            finds(store, &other, record, *ttl, "complete_all must store each record for its own ttl").await;
        } else {
            finds(store, ticket, &other.owner, LONG, "a refused record must change nothing").await;
        }
    }
}

async fn peek_only_looks(store: &impl Store) {
    let (first, second) = rivals();
    let peek = async || store.peek(&first.key, first.timeout).await.expect("peek failed");
    if store.peek(&first.key, first.timeout).await.is_err_and(|cause| cause.is::<Unsupported>()) {
        return;
    }
    assert_eq!(peek().await, None, "peek must find nothing under a free key");
    assert!(acquires(store, &first, LONG).await, "peek must leave a free key free");
    let held = peek().await.expect("peek must find a claim");
    assert!(*held.value == *first.owner, "peek must return the value exactly");
    assert!(held.remaining <= LONG && held.remaining > LONG / 2, "peek found {:?} left of {LONG:?}", held.remaining);
    finds(store, &second, &first.owner, LONG, "peek must change nothing").await;

    release(store, &first).await;
    assert_eq!(peek().await, None, "peek must not find a released claim");
    assert!(acquires(store, &first, Duration::from_millis(1)).await, "a released key must be free");
    sleep(SHORT).await;
    assert_eq!(peek().await, None, "peek must not find an expired value");
}
