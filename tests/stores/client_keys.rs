//! `idempotency_key` and `token` across nodes.

use std::time::Duration;

use repeat_submit::Reason::{Completed, InFlight, InvalidKey, InvalidToken, Mismatch, Unavailable};
use repeat_submit::{TokenError, repeat_submit};

use crate::harness::Verdict::{Ran, Refused};
use crate::harness::*;

const HOUR: Duration = Duration::from_secs(3600);

#[repeat_submit(name = "pay", scope = "ann", idempotency_key = key)]
async fn pay(body: Body, key: Option<&str>, cents: u32) -> Answer {
    body.run().await
}

#[repeat_submit(interval_ms = 1, scope = user, token = token)]
async fn submit(body: Body, user: &str, token: String, text: &str) -> Answer {
    body.run().await
}

#[test]
fn other_arguments_are_a_mismatch_while_the_call_runs_and_after() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        let check = async |duplicate| {
            for node in [&a, &b, &b] {
                assert_eq!(node.call(|body| pay(body, Some("k"), 6)).await, Refused(Mismatch));
                assert_eq!(node.call(|body| pay(body, Some("k"), 5)).await, Refused(duplicate));
            }
        };
        let first = a.begin(|body| pay(body, Some("k"), 5)).await;
        check(InFlight).await;
        first.succeed().await;
        check(Completed).await;
    });
}

#[test]
fn a_mismatch_is_told_apart_in_a_storm() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        let _first = a.begin(|body| pay(body, Some("k"), 0)).await;
        let storm = (0..20).map(|n| b.spawn(move |body| pay(body, Some("k"), n % 2)));
        assert_eq!(Call::verdicts(storm).await, [Refused(InFlight), Refused(Mismatch)].repeat(10));
    });
}

#[test]
fn another_key_runs_and_a_failed_one_may_be_corrected() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        a.begin(|body| pay(body, Some("k"), 5)).await.fail().await;
        assert_eq!(b.call(|body| pay(body, Some("k"), 6)).await, Ran);
        assert_eq!(a.call(|body| pay(body, Some("K"), 6)).await, Ran);
        assert_eq!(a.call(|body| pay(body, Some(""), 6)).await, Refused(InvalidKey));
    });
}

#[test]
fn a_key_is_kept_for_a_day_and_a_call_without_one_for_five_seconds() {
    on_shared_stores(async |site| {
        let (a, store) = (site.node().await, site.store().await);
        for (key, window) in [(Some("k"), HOUR * 24), (None, Duration::from_secs(5))] {
            a.call(|body| pay(body, key, 5)).await;
            let left = store.read(a.link.last_claim().0.key).await.map(|held| held.remaining).unwrap_or_default();
            assert!(left <= window && left + HOUR > window, "{left:?}");
        }
    });
}

#[test]
fn a_token_from_one_node_runs_one_successful_call_on_any() {
    on_every_store(async |site| {
        let (a, b) = site.pair().await;
        let token = a.guard.issue_token("ann", HOUR).unwrap();
        let form = |user, text| {
            let token = &token;
            move |body| submit(body, user, token.clone(), text)
        };
        assert_eq!(b.call(form("bob", "hello")).await, Refused(InvalidToken));
        a.begin(form("ann", "helo")).await.fail().await;
        let first = b.begin(form("ann", "hello")).await;
        assert_eq!(a.call(form("ann", "hello")).await, Refused(InFlight));
        first.succeed().await;

        // It stays spent long after the function's own window.
        tokio::time::sleep(MOMENT).await;
        for node in [&a, &b] {
            assert_eq!(node.call(form("ann", "hello")).await, Refused(Completed));
            assert_eq!(node.call(form("ann", "goodbye")).await, Refused(Mismatch));
        }
        let other_tab = b.guard.issue_token("ann", HOUR).unwrap();
        assert_eq!(a.call(|body| submit(body, "ann", other_tab.clone(), "hello")).await, Ran);
    });
}

#[test]
fn a_token_needs_the_same_secret_and_namespace() {
    on_shared_stores(async |site| {
        let token = site.node().await.guard.issue_token("ann", HOUR).unwrap();
        let submit = |body| submit(body, "ann", token.clone(), "hello");
        assert_eq!(site.node_with(|guard| guard.secret("another")).await.call(submit).await, Refused(InvalidToken));
        assert_eq!(site.node_with(|guard| guard.namespace("another")).await.call(submit).await, Refused(InvalidToken));

        let without = site.node_with(|guard| guard.secret("")).await;
        assert_eq!(without.guard.issue_token("ann", HOUR), Err(TokenError::NoSecret));
        assert_eq!(without.call(submit).await, Refused(Unavailable));
    });
}
