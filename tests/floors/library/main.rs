//! What depends most on Tokio: a shared guard's background work, and finishing a dropped call.

use std::time::Duration;

use futures_util::FutureExt as _;
use repeat_submit::store::ReferenceStore;
use repeat_submit::{Guard, Rejection, repeat_submit};

#[repeat_submit(name = "pay", scope = (), idempotency_key = key, replay, detach, ignore = [receipt])]
async fn pay(key: String, receipt: u32) -> Result<u32, Rejection> {
    tokio::time::sleep(Duration::from_millis(20)).await;
    Ok(receipt)
}

#[tokio::test]
async fn a_dropped_call_is_finished_and_replayed_on_another_node() {
    let store = ReferenceStore::new();
    let [first, second] = [store.clone(), store].map(|store| Guard::builder().store(store));

    assert!(first.scope(pay("key".into(), 1)).now_or_never().is_none());
    first.drain().await;
    assert_eq!(second.scope(pay("key".into(), 2)).await.unwrap(), 1);
}
