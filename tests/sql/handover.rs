//! A caller that sends its own step may stop at any point, and a step may share its batch with any other.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use repeat_submit::KeyState;
use repeat_submit::store::{SqlStore, Store, Ticket};
use tokio::time::sleep;

use crate::support::{Db, Engine, HOUR, order, settings, ticket};

on!([postgres, mysql, sqlite]: [
    a_record_that_was_stored_and_then_replaced_is_reported_as_stored,
    a_record_that_is_resent_for_a_blocked_caller_does_not_undo_a_forget,
]);

/// Over a Unix socket, since the buffers of a loopback connection are larger than any record. With autocommit on,
/// MariaDB lets go of a single row before it sends it.
#[tokio::test]
async fn a_blocked_duplicate_of_a_large_record_locks_no_row() {
    let server = testbed::MariaDb::start_with(&["--autocommit=0"]);
    let url = format!("{}?socket={}socket", server.url(), server.sql("SELECT @@datadir"));
    let connect = async || SqlStore::<sqlx::MySql>::connect(&url).await.unwrap();
    let (other_node, first) = (connect().await, ticket(0, 1));
    other_node.claim(&first, HOUR).await.unwrap();
    other_node.complete(&first, &vec![7; 1 << 20], HOUR).await.unwrap();

    let (store, duplicate) = (connect().await, ticket(0, 2));
    let mut blocked = Box::pin(store.claim(&duplicate, HOUR));
    for polls in 1.. {
        if (&mut blocked).now_or_never().is_some() {
            break;
        }
        sleep(Duration::from_millis(100)).await;
        let answer = other_node.claim(&Ticket::new(first.key, [3], Duration::from_secs(3)), HOUR).await;
        assert!(answer.is_ok(), "after {polls} polls: {:?}", answer.err());
    }
}

async fn a_record_that_was_stored_and_then_replaced_is_reported_as_stored<DB: Engine>(db: &Db<DB>) {
    let (store, other_node) = (db.store().await, Arc::new(db.store().await));
    store.claim(&ticket(0, 1), HOUR).await.unwrap();
    let mut wrong = 0;
    for key in 1..=150 {
        let ours = ticket(key, 1);
        store.claim(&ours, HOUR).await.unwrap();
        // As the next call on a subject does.
        let (node, record) = (Arc::clone(&other_node), Ticket::new(ours.key, *b"done", ours.timeout));
        let takeover = tokio::spawn(async move { while !node.complete(&record, b"next", HOUR).await.unwrap() {} });
        // The first goes alone. The others share a batch, in which a duplicate and a release write nothing.
        let (duplicate, absent) = (ticket(0, 2), ticket(1000 + key, 1));
        let (_, _, _, is_stored) = tokio::join!(
            store.claim(&duplicate, HOUR),
            store.claim(&duplicate, HOUR),
            store.release(&absent),
            store.complete(&ours, b"done", HOUR),
        );
        takeover.await.unwrap();
        wrong += u32::from(!is_stored.unwrap());
    }
    assert_eq!(wrong, 0);
}

async fn a_record_that_is_resent_for_a_blocked_caller_does_not_undo_a_forget<DB: Engine>(db: &Db<DB>) {
    let guard = settings(&db.name).lease(Duration::from_secs(2)).connect(&db.url).await.unwrap();
    let other_node = db.guard().await;
    let mut blocked = Box::pin(order().guard(&guard).claim().await.unwrap().succeed());
    _ = (&mut blocked).now_or_never();
    while !other_node.forget(order()).await.unwrap() {
        sleep(Duration::from_millis(1)).await;
    }
    guard.drain().await;
    assert_eq!(other_node.inspect(order()).await.unwrap(), KeyState::Free);
}
