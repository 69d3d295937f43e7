//! Deletes expired rows, and starts the windows of claims that were committed in a transaction.

use std::sync::Arc;
use std::time::Duration;

use sqlx::Error;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use super::dialect::Dialect;
use super::sender::Sender;
use crate::observe;
use crate::store::runtime::BACKGROUND;

const ROWS_AT_ONCE: u16 = 1000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);

/// Sweeps until it is dropped.
pub(super) struct Sweeper {
    commit_expected: Arc<Notify>,
    task: AbortHandle,
}

impl Sweeper {
    pub(super) fn start<DB: Dialect>(sender: Arc<Sender<DB>>) -> Self {
        let commit_expected = Arc::new(Notify::new());
        let task = BACKGROUND.spawn(keep_sweeping(sender, Arc::clone(&commit_expected))).abort_handle();
        Self { commit_expected, task }
    }

    /// Makes it look soon, and then less and less often, so that a window starts shortly after its commit.
    pub(super) fn expect_commit(&self) {
        self.commit_expected.notify_one();
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn keep_sweeping<DB: Dialect>(sender: Arc<Sender<DB>>, commit_expected: Arc<Notify>) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        match sweep(&sender).await {
            Ok(Some(swept)) if swept >= usize::from(ROWS_AT_ONCE) => {
                // Lets other writers have SQLite's one lock.
                sleep(if DB::EMBEDDED { SHORTEST_PAUSE } else { Duration::ZERO }).await;
                continue;
            }
            Ok(Some(_)) => {}
            Ok(None) => pause = SHORTEST_PAUSE,
            Err(error) => observe::warn("SqlStore", "sweep_failed", &error),
        }
        sleep(SHORTEST_PAUSE).await;
        if timeout(pause.saturating_sub(SHORTEST_PAUSE), commit_expected.notified()).await.is_ok() {
            pause = SHORTEST_PAUSE;
        } else {
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
        }
    }
}

/// Returns `None` if it is worth trying again soon.
async fn sweep<DB: Dialect>(sender: &Sender<DB>) -> Result<Option<usize>, Error> {
    let started = Instant::now();
    let swept = match sender.links.borrow(TIMEOUT).await? {
        Some(link) if !sender.leases_are_overdue() => {
            link.run(TIMEOUT, &(), |session, ()| Box::pin(DB::sweep(session, ROWS_AT_ONCE))).await?
        }
        _ => None,
    };
    if swept.is_none() && started.elapsed() >= TIMEOUT { Err(Error::PoolTimedOut) } else { Ok(swept) }
}
