//! `namespace`, `secret`, `timeout`, `fail_open`, and the node's own memory in front of the store.

use std::error::Error as _;
use std::time::{Duration, Instant};

use repeat_submit::Reason::{Completed, InFlight, Unavailable};
use repeat_submit::{Builder, repeat_submit};
use tokio::time::timeout;

use crate::harness::Verdict::{Ran, Refused};
use crate::harness::*;

#[repeat_submit(interval_ms = LONG)]
async fn order(body: Body) -> Answer {
    body.run().await
}

#[test]
fn another_namespace_or_secret_has_other_keys() {
    on_shared_stores(async |site| {
        let name = unique_name();
        assert_eq!(site.node().await.call(order).await, Ran);
        for wanted in [Ran, Refused(Completed)] {
            assert_eq!(site.node_with(|guard| guard.namespace(&name)).await.call(order).await, wanted);
            assert_eq!(site.node_with(|guard| guard.secret("another")).await.call(order).await, wanted);
        }
    });
}

#[test]
fn the_store_never_sees_an_argument_or_a_clients_key() {
    #[repeat_submit(name = "pay", scope = "4111111111111111", idempotency_key = card)]
    async fn pay(body: Body, card: &str) -> Answer {
        body.run().await
    }

    on_shared_stores(async |site| {
        let (a, store) = (site.node().await, site.store().await);
        a.call(|body| pay(body, "4111111111111111")).await;
        let (ticket, _) = a.link.last_claim();
        let seen = [&ticket.key[..], &ticket.owner, &store.read(ticket.key).await.unwrap().value].concat();
        assert!(!String::from_utf8_lossy(&seen).contains("11111111"));
    });
}

#[test]
fn a_silent_store_is_unavailable_after_the_timeout() {
    on_shared_stores(async |site| {
        let a = site.node_with(|guard| guard.timeout(MOMENT)).await;
        a.link.fail(Step::Claim, Fault::Hang);
        let start = Instant::now();
        let refusal = a.refusal(order).await;
        assert!(start.elapsed() >= MOMENT);
        assert_eq!(refusal.source().unwrap().to_string(), "the store did not answer within 300ms");

        // Duplicates queue up behind one question, and must not each add a timeout of their own.
        let storm = Call::verdicts((0..1000).map(|_| a.spawn(order)));
        assert_eq!(timeout(MOMENT * 200, storm).await.unwrap(), [Refused(Unavailable); 1000]);
    });
}

#[test]
fn duplicates_cost_the_store_little() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair().await;
        let first = a.begin(order).await;
        assert_eq!(a.call(order).await, Refused(InFlight));
        // Otherwise a store may answer each duplicate before the next one arrives.
        b.link.fail(Step::Claim, Fault::Delay);
        assert_eq!(Call::verdicts((0..100).map(|_| b.spawn(order))).await, [Refused(InFlight); 100]);
        b.link.heal();
        first.succeed().await;
        assert_eq!((a.call(order).await, b.call(order).await), (Refused(Completed), Refused(Completed)));

        let asked = b.link.sent(Step::Claim);
        assert_eq!(b.call(order).await, Refused(Completed));
        assert_eq!((a.link.sent(Step::Claim), b.link.sent(Step::Claim)), (1, asked));
        assert!(asked < 10, "{asked} claims");
    });
}

#[test]
fn failing_open_guards_each_node_by_itself() {
    on_shared_stores(async |site| {
        let (a, b) = site.pair_with(Builder::fail_open).await;
        a.link.fail_all(Fault::Refuse);
        let first = a.begin(order).await;
        assert_eq!(a.ask(order).await, Refused(InFlight));
        assert_eq!(first.verdict().await, Ran);
        assert_eq!(a.ask(order).await, Refused(Completed));
        a.link.heal();
        assert_eq!((a.call(order).await, b.call(order).await), (Refused(Completed), Ran));
    });
}

#[test]
fn tokens_and_idempotency_keys_never_fail_open() {
    #[repeat_submit(name = "pay", scope = (), idempotency_key = key)]
    async fn pay(body: Body, key: &str) -> Answer {
        body.run().await
    }

    #[repeat_submit(scope = (), token = token)]
    async fn submit(body: Body, token: String) -> Answer {
        body.run().await
    }

    on_shared_stores(async |site| {
        let a = site.node_with(Builder::fail_open).await;
        let token = a.guard.issue_token(&(), Duration::from_secs(3600)).unwrap();
        a.link.fail_all(Fault::Refuse);
        assert_eq!(a.ask(|body| pay(body, "k")).await, Refused(Unavailable));
        assert_eq!(a.ask(|body| submit(body, token.clone())).await, Refused(Unavailable));
        a.link.heal();
        assert_eq!((a.call(|body| pay(body, "k")).await, a.call(|body| submit(body, token.clone())).await), (Ran, Ran));
    });
}

#[test]
fn a_waiter_that_has_seen_the_key_held_never_fails_open() {
    #[repeat_submit(interval_ms = LONG, wait_ms = LONG)]
    async fn patient(body: Body) -> Answer {
        body.run().await
    }

    on_shared_stores(async |site| {
        let (a, b) = site.pair_with(Builder::fail_open).await;
        let _first = a.begin(patient).await;
        let waiters = [b.spawn(patient), b.spawn(patient), b.spawn(patient)];
        eventually("all wait", async || b.link.applied(Step::Claim) > 5).await;
        b.link.fail(Step::Claim, Fault::Refuse);
        assert_eq!(Call::verdicts(waiters).await, [Refused(Unavailable); 3]);
    });
}
