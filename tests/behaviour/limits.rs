//! Huge input ends in a correct answer or a clear refusal.

use std::collections::HashMap;
use std::sync::Arc;

use repeat_submit::store::ReferenceStore;
use repeat_submit::{Call, Guard, KeyPart, Reason, Serde, repeat_submit};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::{Result, Runs, reason};

async fn claim(guard: &Guard, part: &impl KeyPart) -> Result<()> {
    Call::named("f").guard(guard).interval_ms(3_600_000).key(part).claim().await?.succeed().await;
    Ok(())
}

#[tokio::test]
async fn a_100_megabyte_argument_is_keyed_to_its_last_byte() {
    let mut upload = vec![0_u8; 100_000_000];
    for guard in [Guard::memory(), Guard::builder().store(ReferenceStore::new())] {
        claim(&guard, &upload).await.unwrap();
        assert_eq!(reason(claim(&guard, &upload).await), Some(Reason::Completed));
        *upload.last_mut().unwrap() += 1;
        claim(&guard, &upload).await.unwrap();
    }
}

#[derive(KeyPart, serde::Serialize)]
enum Nest {
    End,
    Boxed(Box<Nest>),
    Listed(Vec<Nest>),
    Mapped(HashMap<u8, Nest>),
}

#[tokio::test]
async fn nesting_is_limited_to_256_levels() {
    let wrappers: [fn(Nest) -> Nest; 3] =
        [|nest| Nest::Boxed(nest.into()), |nest| Nest::Listed(vec![nest]), |nest| Nest::Mapped([(0, nest)].into())];
    for guard in [Guard::memory(), Guard::builder().store(ReferenceStore::new())] {
        for wrap in wrappers {
            let nest = |depth| (0..depth).fold(Nest::End, |nest, _| wrap(nest));
            claim(&guard, &nest(256)).await.unwrap();
            assert_eq!(reason(claim(&guard, &nest(257)).await), Some(Reason::InvalidKey));

            // Leaked, because dropping it would overflow the stack.
            let abyss = &*Box::leak(Box::new(nest(50_000)));
            assert!(claim(&guard, abyss).await.unwrap_err().to_string().contains("nested more than 256"));
            assert_eq!(reason(claim(&guard, &Serde(abyss)).await), Some(Reason::InvalidKey));
        }
    }
}

#[tokio::test]
async fn breadth_is_not_depth() {
    claim(&Guard::memory(), &vec![vec![Box::new(1)]; 1000]).await.unwrap();
}

#[tokio::test]
async fn the_deepest_json_that_parses_has_a_key() {
    let deepest = (0..127).fold(Value::Null, |inner, _| json!({ "a": inner }));
    claim(&Guard::memory(), &(&deepest, Serde(&deepest))).await.unwrap();
}

#[tokio::test]
async fn a_value_that_fails_to_serialize_has_no_key() {
    let cell = std::cell::RefCell::new(1);
    let _borrowed = cell.try_borrow_mut();
    let refusal = claim(&Guard::memory(), &Serde([&cell])).await.unwrap_err();
    assert!(refusal.reason() == Reason::InvalidKey && refusal.to_string().contains("serialized"));
}

const WAITERS: usize = 100_000;

#[derive(Default)]
struct Crowd {
    arrivals: Runs,
    all_here: Notify,
    runs: Runs,
}

/// The first to run waits until everybody else is waiting for it.
async fn storm<F: Future<Output = Result<usize>> + Send + 'static>(call: fn(Arc<Crowd>) -> F) -> Vec<usize> {
    let (guard, crowd) = (Guard::memory(), Arc::<Crowd>::default());
    let mut calls = JoinSet::new();
    for _ in 0..=WAITERS {
        let crowd = crowd.clone();
        calls.spawn(guard.scope(async move {
            if crowd.arrivals.add() > WAITERS {
                crowd.all_here.notify_one();
            }
            call(crowd).await.unwrap()
        }));
    }
    calls.join_all().await
}

async fn run(crowd: &Crowd) -> Result<usize> {
    if crowd.runs.count() == 0 {
        crowd.all_here.notified().await;
    }
    tokio::task::yield_now().await;
    Ok(crowd.runs.add())
}

#[tokio::test]
async fn a_hundred_thousand_waiters_get_one_result() {
    #[repeat_submit(replay, scope = (), wait_ms = 600_000, key = [])]
    async fn pay(crowd: Arc<Crowd>) -> Result<usize> {
        run(&crowd).await
    }

    assert!(storm(pay).await == vec![1; WAITERS + 1]);
}

#[tokio::test]
async fn a_hundred_thousand_waiters_take_a_lock_in_turn() {
    #[repeat_submit(interval_ms = 0, wait_ms = 600_000, key = [])]
    async fn locked(crowd: Arc<Crowd>) -> Result<usize> {
        run(&crowd).await
    }

    assert!(storm(locked).await.into_iter().eq(1..=WAITERS + 1));
}
