//! A call's last write reaches the store, and leaves nothing behind that should not be there.

use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use repeat_submit::{Call, Guard, Reason, Rejection, Store, repeat_submit};
use testbed::{PATIENCE, Proxy, Redis, wait_until};
use tokio::runtime::Builder;
use tokio::sync::Barrier;

use crate::support::{HOUR, calls_of, claim, eventually, guard, store, submit, ticket};

#[repeat_submit(name = "pay", guard = guard, key = [], scope = (), idempotency_key = key, replay, wait_ms = 0)]
async fn pay(guard: &Guard, key: &str, receipt: u32) -> Result<u32, Rejection> {
    Ok(receipt)
}

/// The test starts itself again, as the process that exits.
#[tokio::test]
async fn a_process_may_exit_as_soon_as_a_call_with_an_idempotency_key_returns() {
    const NAME: &str = "records::a_process_may_exit_as_soon_as_a_call_with_an_idempotency_key_returns";
    if let (Ok(url), Ok(key)) = (std::env::var("PAYER_URL"), std::env::var("PAYER_KEY")) {
        assert_eq!(pay(&guard(&url).await, &key, 1).await.unwrap(), 1);
        std::process::exit(0);
    }

    let redis = Redis::start();
    let (survivor, mut answers) = (guard(&redis.url()).await, Vec::new());
    for key in (0..10).map(|run| run.to_string()) {
        let mut payer = Command::new(std::env::current_exe().unwrap());
        payer.args(["--exact", NAME]).env("PAYER_URL", redis.url()).env("PAYER_KEY", &key);
        assert!(payer.output().unwrap().status.success());
        answers.push(pay(&survivor, &key, 2).await.map_err(|refusal| refusal.reason()));
    }
    assert_eq!(answers, [Ok(1); 10]);
}

#[test]
fn a_record_is_written_while_its_runtime_stands_still() {
    let redis = Redis::start();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let guard = runtime.block_on(guard(&redis.url()));
    runtime.block_on(async {
        // A window within the lease, so that the call does not wait for its record.
        Call::named("order").guard(&guard).interval_ms(30_000).claim().await.unwrap().succeed().await;
    });
    wait_until("the record is sent", || calls_of(&redis, "set") == 2);
}

#[tokio::test]
async fn a_late_copy_of_a_record_does_not_lengthen_its_window() {
    let redis = Redis::start();
    let (store, ticket) = (store(&redis.url()).await, ticket(PATIENCE));
    store.claim(&ticket, HOUR * 3).await.unwrap();
    for ttl in [HOUR, HOUR * 2] {
        assert!(store.complete(&ticket, b"done", ttl).await.unwrap());
        let remaining = store.peek(&ticket.key, PATIENCE).await.unwrap().unwrap().remaining;
        assert!(HOUR / 2 < remaining && remaining <= HOUR, "{remaining:?}");
    }
}

#[tokio::test]
async fn a_crowd_of_records_survives_lost_claims_and_a_server_that_refuses_them_at_first() {
    const CALLS: usize = 500;
    let redis = Redis::start();
    let (first, second) = (guard(&redis.url()).await, guard(&redis.url()).await);
    let claim = |guard, order: usize| Call::named("order").guard(guard).interval_ms(30_000).key(&order).claim();
    for (round, refuses) in [false, true].into_iter().enumerate() {
        let orders = round * CALLS..(round + 1) * CALLS;
        let mut permits = join_all(orders.clone().step_by(5).map(|order| claim(&first, order))).await;
        redis.command(&["FLUSHALL"]);
        let others = orders.clone().filter(|order| order % 5 != 0);
        permits.extend(join_all(others.map(|order| claim(&first, order))).await);

        redis.command(&["CONFIG", "RESETSTAT"]);
        redis.command(&["CONFIG", "SET", "min-replicas-to-write", if refuses { "1" } else { "0" }]);
        join_all(permits.into_iter().map(|permit| permit.unwrap().succeed())).await;
        eventually("records are sent", async || (calls_of(&redis, "evalsha") > 0).then_some(())).await;
        redis.command(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
        first.drain().await;
        for duplicate in join_all(orders.map(|order| claim(&second, order))).await {
            assert_eq!(duplicate.unwrap_err().reason(), Reason::Completed);
        }
    }
}

const LARGE: usize = 1_000_000;

#[repeat_submit(guard = guard, key = [number], scope = (), interval_ms = 3_600_000, replay, wait_ms = 0)]
async fn report(guard: &Guard, number: usize, meanwhile: &Barrier) -> Result<String, Rejection> {
    meanwhile.wait().await;
    meanwhile.wait().await;
    Ok("x".repeat(LARGE))
}

#[tokio::test]
async fn a_full_server_gets_each_record_without_its_result() {
    const CALLS: usize = 53;
    let redis = Redis::start();
    let (proxy, url) = Proxy::before(&redis.url());
    let (first, second, meanwhile) = (guard(&url).await, guard(&redis.url()).await, Barrier::new(CALLS + 1));
    let reports = async |guard| join_all((0..CALLS).map(|number| report(guard, number, &meanwhile))).await;

    let (results, ()) = tokio::join!(reports(&first), async {
        meanwhile.wait().await;
        redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
        meanwhile.wait().await;
    });
    assert!(results.into_iter().all(|result| result.unwrap().len() == LARGE));
    first.drain().await;
    assert!(proxy.bytes_sent() < 2 * CALLS * LARGE, "{} bytes were sent", proxy.bytes_sent());
    for duplicate in reports(&second).await {
        assert_eq!(duplicate.unwrap_err().reason(), Reason::Completed);
    }
    assert_eq!(submit(&second, 1).await, Err(Reason::Unavailable), "the server is still full");
}

#[tokio::test]
async fn large_records_that_keep_failing_are_resent_gently() {
    const CALLS: usize = 16;
    let redis = Redis::start();
    let (proxy, url) = Proxy::before(&redis.url());
    let (first, second, meanwhile) = (guard(&url).await, guard(&redis.url()).await, Barrier::new(CALLS + 1));
    let reports = async |guard| join_all((0..CALLS).map(|number| report(guard, number, &meanwhile))).await;

    tokio::join!(reports(&first), async {
        meanwhile.wait().await;
        redis.command(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
        let start = Instant::now();
        meanwhile.wait().await;
        tokio::time::sleep(Duration::from_secs(2)).await;
        // The first tries, and after them one record in each 50 ms.
        let (sent, turns) = (proxy.bytes_sent() / LARGE, usize::try_from(start.elapsed().as_millis() / 50).unwrap());
        redis.command(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
        assert!(sent <= CALLS + turns + 2, "{sent} records were sent in {turns} turns");
    });
    first.drain().await;
    assert!(reports(&second).await.into_iter().all(|replayed| replayed.unwrap().len() == LARGE));
}

#[tokio::test]
async fn a_claim_that_lands_after_its_call_has_released_the_key_is_taken_back() {
    let redis = Redis::start();
    let (proxy, url) = Proxy::before(&redis.url());
    // The guard looks for a late claim for about a lease.
    let first = Guard::builder().timeout(PATIENCE).lease(PATIENCE).connect(url).await.unwrap();
    proxy.stall_request(b"EVALSHA");
    claim(&first, 1).await.unwrap().fail().await;
    assert_eq!(calls_of(&redis, "del"), 1);

    proxy.resume();
    eventually("the late claim is released", async || (calls_of(&redis, "del") == 2).then_some(())).await;
    assert_eq!(submit(&guard(&redis.url()).await, 1).await, Ok(()));
}
