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

use super::Shared;
use super::settle::{FinalWrite, WriteStep, Written};
use crate::store::runtime::{BACKGROUND, timed_out};
use crate::store::{Store, StoreError};

/// A caller's runtime has this long to begin its try, and this long to end it.
const TIME_TO_BEGIN: Duration = Duration::from_millis(1);
const TIME_TO_END: Duration = Duration::from_millis(20);

pub(super) struct FirstTry<S: Store> {
    /// Whoever takes a write out must see it through.
    writes: Mutex<Vec<Option<FinalWrite<S>>>>,
    /// Not Tokio's clock, which a test may have paused on the caller's runtime.
    created: Instant,
    shared: Arc<Shared<S>>,
    has_begun: AtomicBool,
    /// Stops a caller's try.
    moved: Notify,
}

impl<S: Store> FirstTry<S> {
    pub(super) fn new(shared: &Arc<Shared<S>>, writes: impl IntoIterator<Item = FinalWrite<S>>) -> Arc<Self> {
        let writes = Mutex::new(writes.into_iter().map(Some).collect());
        Arc::new(Self {
            writes,
            created: Instant::now(),
            shared: Arc::clone(shared),
            has_begun: false.into(),
            moved: Notify::new(),
        })
    }

    pub(super) fn is_over(&self) -> bool {
        self.writes.lock().iter().all(Option::is_none)
    }

    pub(super) fn is_late(&self) -> bool {
        let limit = if self.has_begun.load(Relaxed) { TIME_TO_END } else { TIME_TO_BEGIN };
        self.created.elapsed() > limit.min(self.shared.timeout / 2)
    }

    /// Has the background thread try the writes that have no answer yet.
    pub(super) fn move_to_background(&self) {
        let mut writes: Vec<_> = self.take_unanswered().collect();
        if writes.is_empty() {
            return;
        }
        for write in &mut writes {
            write.was_taken_over = self.has_begun.load(Relaxed);
        }
        self.moved.notify_one();
        Self::in_background(&self.shared, writes, self.created.elapsed());
    }

    /// Makes the try on the background thread. `spent` of the guard's timeout has passed already.
    pub(super) fn in_background(shared: &Arc<Shared<S>>, writes: Vec<FinalWrite<S>>, spent: Duration) {
        let (this, timeout) = (Self::new(shared, writes), shared.timeout);
        BACKGROUND.spawn(async move {
            _ = tokio::time::timeout(timeout.saturating_sub(spent), this.send()).await;
            this.take_unanswered().for_each(|write| write.follow_up(Err(timed_out(timeout))));
        });
    }

    async fn send(&self) {
        self.has_begun.store(true, Relaxed);
        let only = match &self.writes.lock()[..] {
            [Some(write)] => Some(write.step()),
            _ => None,
        };
        if let Some(step) = only {
            self.send_one(0, &step).await;
        } else if !self.send_together().await {
            let steps = self.steps();
            let all = join_all(steps.iter().enumerate().map(|(index, step)| self.send_one(index, step)));
            // Tokio would otherwise break off after every 128 answers.
            #[allow(deprecated, reason = "its new path needs Tokio 1.44")]
            tokio::task::unconstrained(all).await;
        }
    }

    async fn send_one(&self, index: usize, step: &WriteStep) {
        let answer = unless_it_panics(pin!(step.send(&self.shared.store))).await.and_then(|answer| answer);
        let write = self.writes.lock().get_mut(index).and_then(Option::take);
        if let Some(write) = write {
            write.follow_up(answer);
        }
    }

    /// Returns false, and sends nothing, unless all are records and the store takes them together.
    async fn send_together(&self) -> bool {
        let completion = |step| if let WriteStep::Complete(completion) = step { Some(completion) } else { None };
        let Some(completions) = self.steps().into_iter().map(completion).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let answers = match unless_it_panics(async { self.shared.store.complete_all(&completions).await }).await {
            Ok(None) => return false,
            Ok(Some(answers)) if answers.len() == completions.len() => answers,
            // Each is then retried alone.
            _ => Vec::new(),
        };
        let mut answers = answers.into_iter();
        for write in self.take_unanswered() {
            let answer =
                answers.next().unwrap_or_else(|| Err("the store panicked, or did not answer for each record".into()));
            write.follow_up(answer.map(Written::of_record));
        }
        true
    }

    /// One for each write, or none if they have moved to the background.
    fn steps(&self) -> Vec<WriteStep> {
        self.writes.lock().iter().flatten().map(FinalWrite::step).collect()
    }

    fn take_unanswered(&self) -> impl Iterator<Item = FinalWrite<S>> {
        mem::take(&mut *self.writes.lock()).into_iter().flatten()
    }
}

/// A store that panics must not take writes with it. Our own stores panic on a runtime without timers.
async fn unless_it_panics<T>(step: impl Future<Output = T>) -> Result<T, StoreError> {
    AssertUnwindSafe(step).catch_unwind().await.map_err(|_| "the store panicked".into())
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
