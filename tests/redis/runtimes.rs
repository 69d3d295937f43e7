//! A store is shared by runtimes that block, idle and end.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use futures_util::FutureExt;
use repeat_submit::{Call, Guard, Reason};
use testbed::{PATIENCE, Redis, wait_until};
use tokio::runtime::{Builder, Runtime};

use crate::support::{HOUR, calls_of, claim, eventually, guard, impatient_guard, submit};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn a_guard_works_while_its_first_runtime_stands_still_and_after_it_ends() {
    let redis = Redis::start();
    let first = runtime();
    let guard = first.block_on(guard(&redis.url()));
    assert_eq!(runtime().block_on(submit(&guard, 1)), Ok(()));
    drop(first);
    assert_eq!(runtime().block_on(submit(&guard, 2)), Ok(()));
}

#[test]
fn a_record_is_written_after_its_runtime_has_gone() {
    let redis = Redis::start();
    let first = runtime().block_on(async {
        let guard = guard(&redis.url()).await;
        drop(claim(&guard, 1).await.unwrap().succeed());
        guard
    });
    runtime().block_on(async {
        first.drain().await;
        assert_eq!(submit(&guard(&redis.url()).await, 1).await, Err(Reason::Completed));
    });
}

#[tokio::test]
async fn a_claim_is_renewed_while_its_runtime_is_blocked() {
    let redis = Redis::start();
    let builder = Guard::builder().lease(Duration::from_secs(2)).timeout(PATIENCE);
    let first = builder.connect(redis.url()).await.unwrap();
    let _permit = claim(&first, 1).await.unwrap();
    wait_until("a whole lease is renewed", || calls_of(&redis, "pexpire") >= 5);
    assert_eq!(submit(&guard(&redis.url()).await, 1).await, Err(Reason::InFlight));
}

#[test]
fn no_connection_outlives_its_guard_or_its_runtime() {
    let redis = Redis::start();
    let connections = || redis.command(&["CLIENT", "LIST"]).lines().count() - 1;
    let lasting = Runtime::new().unwrap();
    let guard = lasting.block_on(guard(&redis.url()));
    thread::scope(|threads| {
        for order in 0..8 {
            let guard = &guard;
            threads.spawn(move || runtime().block_on(async { claim(guard, order).await.unwrap().fail().await }));
        }
    });
    lasting.block_on(async {
        Call::named("short").guard(&guard).claim().await.unwrap().succeed().await;
        guard.drain().await;
    });
    wait_until("only those of the lasting runtime and the background are left", || connections() == 2);
    drop(guard);
    wait_until("none is left", || connections() == 0 && lasting.metrics().num_alive_tasks() == 0);
}

#[test]
fn a_record_can_be_waited_for_on_a_thread_that_blocks_its_runtime() {
    let redis = Redis::start();
    let (url, (done, is_done)) = (redis.url(), mpsc::channel());
    thread::spawn(move || {
        runtime().block_on(async {
            let guard = impatient_guard(&url).await;
            let mut settling = claim(&guard, 1).await.unwrap().succeed();
            // As `futures::executor::block_on` would in a function that is not async.
            while (&mut settling).now_or_never().is_none() {
                thread::sleep(Duration::from_millis(1));
            }
            done.send(())
        })
    });
    assert_eq!(is_done.recv_timeout(PATIENCE), Ok(()));
}

#[test]
fn a_record_can_be_waited_for_on_a_runtime_without_timers() {
    let redis = Redis::start();
    let permit = runtime().block_on(async { claim(&guard(&redis.url()).await, 1).await.unwrap() });
    Builder::new_current_thread().build().unwrap().block_on(permit.succeed());
    assert_eq!(runtime().block_on(async { submit(&guard(&redis.url()).await, 1).await }), Err(Reason::Completed));
}

#[tokio::test]
async fn an_awaited_record_is_stored_if_its_runtime_then_blocks() {
    let redis = Redis::start();
    let first = Guard::builder().timeout(HOUR).lease(HOUR / 2).connect(redis.url()).await.unwrap();
    let permit = claim(&first, 1).await.unwrap();
    let scripts = calls_of(&redis, "evalsha");
    let mut settling = permit.succeed();
    _ = (&mut settling).now_or_never();
    wait_until("the record is sent", || calls_of(&redis, "evalsha") > scripts);
}

#[tokio::test]
async fn a_forgotten_record_stays_forgotten_if_its_caller_never_read_the_reply() {
    let redis = Redis::start();
    let (first, second) = (guard(&redis.url()).await, guard(&redis.url()).await);
    let mut settling = claim(&first, 1).await.unwrap().succeed();
    _ = (&mut settling).now_or_never();
    let call = || Call::named("order").guard(&second).interval_ms(3_600_000).key(&1_u64);
    eventually("it is forgotten", async || second.forget(call()).await.unwrap().then_some(())).await;
    drop(settling);
    first.drain().await;
    assert_eq!(submit(&second, 1).await, Ok(()));
}
