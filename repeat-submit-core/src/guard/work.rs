//! Counts background work, for [`Guard::drain`](super::Guard::drain).

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Work(Arc<Tally>);

#[derive(Default)]
struct Tally {
    jobs: AtomicUsize,
    idle: Notify,
}

/// Counts as unfinished work until it is dropped.
pub(crate) struct Job(Arc<Tally>);

impl Work {
    pub(crate) fn begin(&self) -> Job {
        self.0.jobs.fetch_add(1, Ordering::SeqCst);
        Job(Arc::clone(&self.0))
    }

    pub(super) async fn finished(&self) {
        // Created first, so that it hears of a job that ends just after the count is read.
        let idle = self.0.idle.notified();
        if self.0.jobs.load(Ordering::SeqCst) > 0 {
            idle.await;
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.0.jobs.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.0.idle.notify_waiters();
        }
    }
}
