//! Reads keys without writing or locking them. Those that are wanted at the same moment share a statement.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sqlx::Error;
use tokio::time::{sleep, timeout};

use super::dialect::Dialect;
use super::sender::Sender;
use crate::store::batch::{Batch, Batcher};
use crate::store::runtime::BACKGROUND;
use crate::store::{Held, StoreError};

const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone)]
enum Reply {
    Holds(Option<Held>),
    AskAgain,
}

pub(super) struct Peeker<DB: Dialect> {
    /// Lends its connections.
    sender: Arc<Sender<DB>>,
    batcher: Batcher<[u8; 32], Reply>,
}

impl<DB: Dialect> Peeker<DB> {
    pub(super) fn new(sender: Arc<Sender<DB>>) -> Self {
        Self { sender, batcher: Batcher::new(DB::STEPS_PER_STATEMENT) }
    }

    pub(super) async fn peek(&self, key: [u8; 32], limit: Duration) -> Result<Option<Held>, StoreError> {
        let attempts = async {
            loop {
                // While a locked file keeps renewals out, the row of a running call can look as if it had crashed.
                if !self.sender.leases_are_overdue() {
                    let reply = {
                        let _runtime = BACKGROUND.enter();
                        self.batcher.run(key, 0, |batch| send_batch(Arc::clone(&self.sender), batch, limit))
                    };
                    if let Reply::Holds(held) = reply.await? {
                        return Ok(held);
                    }
                }
                sleep(PAUSE).await;
            }
        };
        timeout(limit, attempts).await.map_err(|_| "the database is slow, away or locked")?
    }
}

async fn send_batch<DB: Dialect>(sender: Arc<Sender<DB>>, batch: Batch<[u8; 32], Reply>, limit: Duration) {
    let link = sender.links.borrow(limit).await;
    let (keys, replies) = batch.close().await;
    let rows: Result<_, Error> = match link {
        Ok(Some(link)) if !keys.is_empty() => {
            link.run(limit, &keys[..], |session, keys| Box::pin(DB::peek(session, keys))).await
        }
        link => link.map(|_| None),
    };
    replies.send(match rows {
        Ok(Some(rows)) => {
            let live: HashMap<_, _> = rows.into_iter().filter_map(|(key, row)| Some((key, row.if_live()?))).collect();
            Ok(keys.iter().map(|key| Reply::Holds(live.get(key).cloned())).collect())
        }
        Ok(None) => Ok(vec![Reply::AskAgain; keys.len()]),
        Err(error) => Err(error.into()),
    });
}
