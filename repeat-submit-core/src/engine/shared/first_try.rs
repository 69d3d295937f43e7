//! The first try at some [last writes](super::settle), made in one task.

use std::mem;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::FutureExt as _;
use futures_util::future::{join_all, select};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::settle::{FinalWrite, WriteStep};
use crate::store::Store;
use crate::store::runtime::{BACKGROUND, timed_out};

/// A caller's runtime has this long to begin its try, and this long to end it.
const TIME_TO_BEGIN: Duration = Duration::from_millis(1);
const TIME_TO_END: Duration = Duration::from_millis(20);

pub(super) struct FirstTry<S: Store> {
    /// Whoever takes a write out must see it through.
    writes: Mutex<Vec<Option<FinalWrite<S>>>>,
    /// Not Tokio's clock, which a test may have paused on the caller's runtime.
    created: Instant,
    timeout: Duration,
    has_begun: AtomicBool,
    /// Stops a caller's try.
    moved: Notify,
}

impl<S: Store> FirstTry<S> {
    pub(super) fn new(writes: impl IntoIterator<Item = FinalWrite<S>>, timeout: Duration) -> Arc<Self> {
        let writes = Mutex::new(writes.into_iter().map(Some).collect());
        Arc::new(Self { writes, created: Instant::now(), timeout, has_begun: false.into(), moved: Notify::new() })
    }

    pub(super) fn is_over(&self) -> bool {
        self.writes.lock().iter().all(Option::is_none)
    }

    pub(super) fn is_late(&self) -> bool {
        let limit = if self.has_begun.load(Relaxed) { TIME_TO_END } else { TIME_TO_BEGIN };
        self.created.elapsed() > limit.min(self.timeout / 2)
    }

    /// Has the background thread try the writes that have no answer yet.
    pub(super) fn move_to_background(&self) {
        let mut writes: Vec<_> = self.take_unanswered().collect();
        if writes.is_empty() {
            return;
        }
        if self.has_begun.load(Relaxed) {
            writes.iter_mut().for_each(|write| write.was_taken_over = true);
        }
        self.moved.notify_one();
        Self::in_background(writes, self.timeout, self.created.elapsed());
    }

    /// Makes the try on the background thread. `spent` of the `timeout` has passed already.
    pub(super) fn in_background(writes: Vec<FinalWrite<S>>, timeout: Duration, spent: Duration) {
        let this = Self::new(writes, timeout);
        BACKGROUND.spawn(async move {
            _ = tokio::time::timeout(timeout.saturating_sub(spent), this.send()).await;
            this.take_unanswered().for_each(|write| write.follow_up(Err(timed_out(timeout))));
        });
    }

    async fn send(&self) {
        let send_one = async |(index, step): (usize, Option<WriteStep<S>>)| {
            let step = step?;
            // A store that panics must not take the other writes with it. Our own stores panic on a runtime without timers.
            let answer = AssertUnwindSafe(step.send()).catch_unwind().await;
            let write = self.writes.lock().get_mut(index)?.take()?;
            write.follow_up(answer.unwrap_or_else(|_| Err("the store panicked".into())));
            Some(())
        };
        self.has_begun.store(true, Relaxed);
        let all =
            join_all(self.writes.lock().iter().map(|write| Some(write.as_ref()?.step())).enumerate().map(&send_one));
        // Tokio would otherwise break off after every 128 answers.
        #[allow(deprecated, reason = "its new path needs Tokio 1.44")]
        tokio::task::unconstrained(all).await;
    }

    fn take_unanswered(&self) -> impl Iterator<Item = FinalWrite<S>> {
        mem::take(&mut *self.writes.lock()).into_iter().flatten()
    }
}

/// A try that is left to a caller's runtime. If it is dropped, the background thread takes over at once.
pub(super) struct CallersTry<S: Store>(pub(super) Arc<FirstTry<S>>);

impl<S: Store> CallersTry<S> {
    /// It needs no timeout, since it ends when the background thread takes over.
    pub(super) async fn make(self) {
        // A store needs Tokio, and a permit may be settled on any executor.
        if Handle::try_current().is_ok() {
            select(pin!(self.0.moved.notified()), pin!(self.0.send())).await;
        }
    }
}

impl<S: Store> Drop for CallersTry<S> {
    fn drop(&mut self) {
        self.0.move_to_background();
    }
}
