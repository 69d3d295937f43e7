//! `wait_ms` across nodes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use repeat_submit::Reason::{Completed, InFlight, Interrupted};
use repeat_submit::{Rejection, repeat_submit};
use tokio::time::sleep;

use crate::harness::Verdict::{Ran, Refused};
use crate::harness::*;

#[repeat_submit(interval_ms = LONG, wait_ms = LONG)]
async fn order(body: Body) -> Answer {
    body.run().await
}

/// Ten waiters on each node, which have had time to meet the running call.
async fn waiters(nodes: [&Node; 2]) -> Vec<Call> {
    let waiters = nodes.iter().cycle().take(20).map(|node| node.spawn(order)).collect();
    sleep(MOMENT).await;
    waiters
}

#[test]
fn waiters_learn_of_a_success() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        let (first, waiters) = (a.begin(order).await, waiters([&a, &b]).await);
        first.succeed().await;
        assert_eq!(Call::verdicts(waiters).await, [Refused(Completed); 20]);
    });
}

#[test]
fn waiters_learn_of_an_interruption() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        let (first, waiters) = (a.begin(order).await, waiters([&a, &b]).await);
        first.cancel().await;
        assert_eq!(Call::verdicts(waiters).await, [Refused(Interrupted); 20]);
    });
}

#[test]
fn after_each_failure_exactly_one_waiter_runs() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        let (mut running, mut waiters) = (a.begin(order).await, waiters([&a, &b]).await);
        for _ in 0..3 {
            running.fail().await;
            eventually("a waiter runs", async || waiters.iter().any(Call::has_begun)).await;
            running = waiters.swap_remove(waiters.iter().position(Call::has_begun).unwrap());
            sleep(MOMENT).await;
            assert!(!waiters.iter().any(Call::has_begun));
        }
        assert_eq!(running.succeed().await, Ran);
        assert_eq!(Call::verdicts(waiters).await, [Refused(Completed); 17]);
    });
}

#[test]
fn the_others_go_on_waiting_when_the_first_in_line_leaves() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        let (first, mut waiters) = (a.begin(order).await, waiters([&a, &b]).await);
        for waiter in waiters.drain(..18) {
            waiter.cancel().await;
        }
        first.succeed().await;
        assert_eq!(Call::verdicts(waiters).await, [Refused(Completed); 2]);
    });
}

#[test]
fn a_wait_that_runs_out_is_in_flight() {
    #[repeat_submit(interval_ms = LONG, wait_ms = SHORT)]
    async fn hasty(body: Body) -> Answer {
        body.run().await
    }

    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        let _first = a.begin(hasty).await;
        for node in [&a, &b] {
            let start = Instant::now();
            assert_eq!(node.call(hasty).await, Refused(InFlight));
            assert!(start.elapsed() >= MOMENT);
        }
    });
}

#[test]
fn a_key_has_one_poller_on_each_other_node_and_none_on_its_own() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        let _calls = (a.begin(order).await, waiters([&a, &b]).await);
        // By then each waiter has had its first answer, and the poller has backed off to 100 ms.
        eventually("the poller has backed off", async || b.link.applied(Step::Claim) > 18).await;
        let (start, before) = (Instant::now(), b.link.sent(Step::Claim));
        sleep(MOMENT * 2).await;
        let polls = b.link.sent(Step::Claim) - before;
        assert!(polls as u128 <= 1 + start.elapsed().as_millis() / 100, "{polls} polls");
        assert_eq!(a.link.sent(Step::Claim), 1);
    });
}

#[test]
fn with_no_window_it_is_a_lock() {
    #[repeat_submit(interval_ms = 0, wait_ms = LONG, ignore = [balance])]
    async fn deposit(balance: Arc<AtomicU32>) -> Result<(), Rejection> {
        let before = balance.load(SeqCst);
        sleep(Duration::from_millis(2)).await;
        balance.store(before + 1, SeqCst);
        Ok(())
    }

    on_every_store(async |site| {
        let (nodes, balance) = ([site.node().await, site.node().await, site.node().await], Arc::default());
        let deposits = nodes.iter().cycle().take(60).map(|node| node.guard.scope(deposit(Arc::clone(&balance))));
        try_join_all(deposits).await.unwrap();
        assert_eq!(balance.load(SeqCst), 60);
    });
}
