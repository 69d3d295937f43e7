//! A claim counts only once a replica has it.

use std::time::Duration;

use repeat_submit::store::Ticket;
use repeat_submit::{Guard, Reason, Store};
use testbed::{PATIENCE, Redis};

use crate::counters::Counters;
use crate::support::{BRIEF, HOUR, calls_of, claim, eventually, guard, in_full, key_of, store, submit, ticket};

#[tokio::test]
async fn an_unconfirmed_claim_is_unavailable_and_released() {
    let redis = Redis::start();
    let replica = redis.replica();
    let first = Guard::builder().timeout(BRIEF * 4).connect(redis.url()).await.unwrap();
    replica.freeze();
    let refusal = claim(&first, 1).await.unwrap_err();
    assert_eq!(refusal.reason(), Reason::Unavailable);
    assert!(in_full(&refusal).contains("replica"), "{}", in_full(&refusal));
    first.drain().await;
    assert_eq!(redis.command(&["DBSIZE"]), "0");

    replica.thaw();
    assert_eq!(submit(&guard(&redis.url()).await, 1).await, Ok(()));
}

/// On a new connection, `WAIT` vouches for a write that it never made.
#[tokio::test]
async fn a_claim_resent_on_a_new_connection_is_still_unconfirmed() {
    let redis = Redis::start();
    let replica = redis.replica();
    replica.freeze();
    let ticket = ticket(BRIEF);
    for _ in 0..2 {
        assert!(store(&redis.url()).await.claim(&ticket, HOUR).await.is_err());
    }
}

#[tokio::test]
async fn a_record_is_confirmed_too_and_a_duplicate_needs_no_confirmation() {
    let redis = Redis::start();
    let replica = redis.replica();
    let (store, mut ticket) = (store(&redis.url()).await, ticket(PATIENCE));
    store.claim(&ticket, HOUR).await.unwrap();
    assert_eq!(replica.command(&["EXISTS", &key_of(&ticket)]), "1");

    replica.freeze();
    ticket.timeout = BRIEF * 4;
    assert!(store.complete(&ticket, b"done", HOUR).await.is_err());
    assert_eq!(store.claim(&ticket, HOUR).await.unwrap().unwrap().value, b"done");
}

/// Each `WAIT` takes half of the timeout then, so a duplicate that needed two would be `Unavailable`, or fail open.
#[tokio::test]
async fn beside_a_slow_replica_a_duplicate_in_a_crowd_waits_only_once() {
    let redis = Redis::start();
    let [slow, _quick] = [redis.replica(), redis.replica()];
    let store = store(&redis.url()).await;
    let (running, new) = (ticket(PATIENCE), ticket(BRIEF * 8));
    store.claim(&running, HOUR).await.unwrap();

    slow.freeze();
    redis.command(&["CONFIG", "RESETSTAT"]);
    let duplicate = Ticket::new(running.key, *b"rival", new.timeout);
    let (new, duplicate) = tokio::join!(store.claim(&new, HOUR), store.claim(&duplicate, HOUR));
    assert!(new.unwrap().is_none() && duplicate.unwrap().is_some());
    assert_eq!(calls_of(&redis, "wait"), 1);
}

#[tokio::test]
async fn waiting_can_be_turned_off() {
    let redis = Redis::start();
    let replica = redis.replica();
    replica.freeze();
    assert_eq!(submit(&guard(&format!("{}?wait_for_replica=false", redis.url())).await, 1).await, Ok(()));
    assert_eq!(calls_of(&redis, "wait"), 0);
}

#[tokio::test]
async fn nothing_queues_behind_a_wait() {
    let redis = Redis::start();
    let replica = redis.replica();
    let (store, running) = (store(&redis.url()).await, ticket(PATIENCE));
    store.claim(&running, HOUR).await.unwrap();

    replica.freeze();
    let mut waiting = Vec::new();
    for blocked in 1..=3 {
        let store = store.clone();
        waiting.push(tokio::spawn(async move { store.claim(&ticket(HOUR), HOUR).await.unwrap() }));
        let expected = format!("blocked_clients:{blocked}");
        eventually(&expected, async || redis.command(&["INFO", "clients"]).contains(&expected).then_some(())).await;
    }
    assert!(store.renew(&running, HOUR).await.unwrap());
    store.release(&running).await.unwrap();
    assert!(waiting.iter().all(|claim| !claim.is_finished()));

    replica.thaw();
    for claim in waiting {
        assert_eq!(claim.await.unwrap(), None);
    }
}

/// Without a guard, whose background thread this thread's recorder cannot hear.
#[tokio::test]
async fn replicas_come_and_go_and_their_absence_is_reported() {
    let reports = Counters::new();
    let _recording = metrics::set_default_local_recorder(&reports);
    let redis = Redis::start();
    let (store, running) = (store(&redis.url()).await, ticket(PATIENCE));
    assert_eq!(store.claim(&running, HOUR).await.unwrap(), None);
    assert_eq!(reports.count("", "no_replica"), 1);

    let mut replica = redis.replica();
    // Renewals have a connection of their own, which learns later that the replica has left.
    assert!(store.renew(&running, HOUR).await.unwrap());
    replica.freeze();
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert!(store.claim(&ticket(BRIEF), HOUR).await.is_err());

    replica.kill();
    eventually("a claim counts", async || store.claim(&ticket(BRIEF), HOUR).await.ok()).await;
    eventually("a renewal counts", async || store.renew(&running, HOUR).await.ok()).await;
    assert_eq!(reports.count("", "no_replica"), 2);
}
