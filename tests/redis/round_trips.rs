//! What a call costs, counted by a proxy.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use repeat_submit::store::Ticket;
use repeat_submit::{Call, Reason, Store};
use testbed::{PATIENCE, Proxy, Redis};

use crate::support::{HOUR, calls_of, claim, eventually, guard, key_of, store, submit, ticket};

async fn count_round_trips(redis: &Redis) {
    let (proxy, url) = Proxy::before(&redis.url());
    let (first, second) = (guard(&url).await, guard(&url).await);
    // Opens the connection that carries the records for which nobody waits.
    Call::named("opening").guard(&first).claim().await.unwrap().succeed().await;
    first.drain().await;
    let mut counted = proxy.round_trips();
    let mut since = || proxy.round_trips() - std::mem::replace(&mut counted, proxy.round_trips());

    let permit = claim(&first, 1).await.unwrap();
    assert_eq!(since(), 1, "a first call");
    assert_eq!(submit(&first, 1).await, Err(Reason::InFlight));
    assert_eq!(since(), 0, "a duplicate on the same node");
    assert_eq!(submit(&second, 1).await, Err(Reason::InFlight));
    assert_eq!(since(), 1, "a duplicate on another node");

    let ended = Instant::now();
    // On a busy machine a copy may grow old enough to be checked against the store.
    let reviews = || usize::from(ended.elapsed() >= Duration::from_millis(900));
    permit.succeed().await;
    assert_eq!(since(), 1, "the record of a long window");
    assert_eq!(submit(&first, 1).await, Err(Reason::Completed));
    assert!(since() <= reviews(), "a later duplicate on the same node");
    assert_eq!(submit(&second, 1).await, Err(Reason::Completed));
    assert_eq!(submit(&second, 1).await, Err(Reason::Completed));
    assert!((1..=1 + reviews()).contains(&since()), "two later duplicates on another node");

    let permit = Call::named("short").guard(&first).claim().await.unwrap();
    assert_eq!(since(), 1, "a first call with a short window");
    proxy.go_silent();
    assert!(permit.succeed().now_or_never().is_some(), "its caller does not wait for the record");
    proxy.resume();
    first.drain().await;
    assert_eq!(since(), 1, "its record");
}

#[tokio::test]
async fn a_first_call_waits_for_one_and_a_duplicate_for_at_most_one() {
    count_round_trips(&Redis::start()).await;
}

#[tokio::test]
async fn a_replica_adds_none() {
    let redis = Redis::start();
    let _replica = redis.replica();
    count_round_trips(&redis).await;
}

#[tokio::test]
async fn simultaneous_claims_share_a_script_and_a_wait() {
    let redis = Redis::start();
    let _replica = redis.replica();
    let guard = guard(&redis.url()).await;
    redis.command(&["CONFIG", "RESETSTAT"]);
    let permits = join_all((0..20).map(|order| claim(&guard, order))).await;
    assert!(permits.iter().all(Result::is_ok));
    assert_eq!((calls_of(&redis, "evalsha"), calls_of(&redis, "wait")), (1, 1));
}

#[tokio::test]
async fn a_replica_that_confirms_is_not_asked_about_with_every_claim() {
    let redis = Redis::start();
    let _replica = redis.replica();
    let (store, start) = (store(&redis.url()).await, Instant::now());
    redis.command(&["CONFIG", "RESETSTAT"]);
    for _ in 0..200 {
        assert_eq!(store.claim(&ticket(PATIENCE), HOUR).await.unwrap(), None);
    }
    assert_eq!(calls_of(&redis, "wait"), 200);
    assert!(calls_of(&redis, "info") as u128 <= 2 + start.elapsed().as_millis() / 10);
}

#[tokio::test]
async fn claims_that_go_as_plain_commands_are_answered_as_the_script_would() {
    static PLAIN: AtomicUsize = AtomicUsize::new(0);
    let redis = Redis::start();
    let count_plain = |command: &[String]| {
        PLAIN.fetch_add(usize::from(command[0] == "SET"), Relaxed);
        None
    };
    let counter = redis.imitate(count_plain, |line| Some(line));
    let store = store(&counter.url()).await;
    eventually("all four have gone plain", async || {
        let [alone, free, ours, theirs, foreign] = [(); 5].map(|()| ticket(PATIENCE));
        redis.command(&["LPUSH", &key_of(&foreign), "item"]);
        store.claim(&ours, Duration::from_secs(60)).await.unwrap();
        store.claim(&Ticket::new(theirs.key, *b"rival", PATIENCE), HOUR).await.unwrap();

        PLAIN.store(0, Relaxed);
        let answers = join_all([&alone, &free, &ours, &theirs, &foreign].map(|ticket| store.claim(ticket, HOUR))).await;
        let [Ok(None), Ok(None), Ok(None), Ok(Some(held)), Err(_)] = &answers[..] else { panic!("{answers:?}") };
        assert!(held.value == b"rival" && held.remaining > HOUR / 2, "{held:?}");
        for granted in [free, ours] {
            let held = store.peek(&granted.key, PATIENCE).await.unwrap().unwrap();
            assert!(*held.value == *granted.owner && held.remaining > HOUR / 2 && held.remaining <= HOUR, "{held:?}");
        }
        (PLAIN.load(Relaxed) == 4).then_some(())
    })
    .await;
}

#[tokio::test]
async fn once_a_duplicate_has_come_a_crowd_of_them_takes_one_round_trip() {
    let redis = Redis::start();
    let (proxy, url) = Proxy::before(&redis.url());
    let (first, second) = (guard(&redis.url()).await, guard(&url).await);
    let _running = join_all((0..20).map(|order| claim(&first, order))).await;
    for round_trips in [2, 1] {
        let before = proxy.round_trips();
        assert_eq!(join_all((0..20).map(|order| submit(&second, order))).await, [Err(Reason::InFlight); 20]);
        assert_eq!(proxy.round_trips() - before, round_trips);
    }
}

#[tokio::test]
async fn a_claim_does_not_wait_for_the_batch_before_it() {
    let redis = Redis::start();
    let (proxy, url) = Proxy::before(&redis.url());
    let store = store(&url).await;
    proxy.delay(HOUR);
    for sent in 1..=20 {
        let store = store.clone();
        tokio::spawn(async move { store.claim(&ticket(HOUR), HOUR).await });
        eventually("the claim arrives", async || (redis.command(&["DBSIZE"]) == sent.to_string()).then_some(())).await;
    }
}

#[tokio::test]
async fn a_crowd_is_split_into_batches_and_each_caller_gets_its_own_answer() {
    let redis = Redis::start();
    let store = store(&redis.url()).await;
    let tickets: Vec<_> = (0..10_000).map(|_| ticket(PATIENCE)).collect();
    join_all(tickets.iter().step_by(3).map(async |ticket| {
        store.claim(ticket, HOUR).await.unwrap();
        store.complete(ticket, &ticket.key, HOUR).await.unwrap();
    }))
    .await;
    let answers = join_all(tickets.iter().map(|ticket| store.claim(ticket, HOUR))).await;
    for (index, (ticket, answer)) in tickets.iter().zip(answers).enumerate() {
        assert_eq!(answer.unwrap().map(|held| held.value), (index % 3 == 0).then(|| ticket.key.to_vec()));
    }
}
