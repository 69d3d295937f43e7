//! Counts unfinished work, for [`Guard::drain`](crate::Guard::drain).

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Work(Arc<Tally>);

#[derive(Default)]
struct Tally {
    count: Mutex<Count>,
    idle: Notify,
}

#[derive(Clone, Copy, Default)]
struct Count {
    jobs: usize,
    /// How often `jobs` has fallen to zero.
    times_idle: u64,
    /// Whether anybody is waiting for that. Most of the time nobody is, and a job need not look.
    is_awaited: bool,
}

/// Counts as unfinished work until it is dropped.
pub(crate) struct Job(Arc<Tally>);

impl Work {
    pub(super) fn begin(&self) -> Job {
        self.0.count.lock().jobs += 1;
        Job(Arc::clone(&self.0))
    }

    /// Waits for the first moment, from now on, at which there is no job.
    pub(crate) async fn finished(&self) {
        let start = {
            let mut count = self.0.count.lock();
            count.is_awaited = true;
            *count
        };
        loop {
            // Created before the count is read, so that it is woken by a job that ends just after that.
            let idle = self.0.idle.notified();
            // A wake-up proves nothing: it may come late, from a job that ended before `start`.
            if start.jobs == 0 || self.0.count.lock().times_idle != start.times_idle {
                return;
            }
            idle.await;
        }
    }
}

impl Job {
    #[cfg(feature = "http")]
    pub(super) fn belongs_to(&self, work: &Work) -> bool {
        Arc::ptr_eq(&self.0, &work.0)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut count = self.0.count.lock();
        count.jobs -= 1;
        if count.jobs == 0 {
            count.times_idle += 1;
            if mem::take(&mut count.is_awaited) {
                drop(count);
                self.0.idle.notify_waiters();
            }
        }
    }
}
