//! One request's way through the layer, and what the guarded calls in it report meanwhile.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::task::futures::TaskLocalFuture;

use crate::guard::Job;
use crate::{Guard, Rejection, Scoped};

tokio::task_local! {
    static NOTES: Arc<Mutex<Notes>>;
}

#[derive(Default)]
pub(super) struct Notes {
    has_claimed: bool,
    /// The refusal that may be on its way up to the response.
    refusal: Option<Rejection>,
    /// Whether the request is waiting only for a key's release.
    is_settling: bool,
}

#[inline]
fn note(write: impl FnOnce(&mut Notes)) {
    _ = NOTES.try_with(|notes| write(&mut notes.lock()));
}

#[inline]
pub(crate) fn note_claim() {
    note(|notes| (notes.has_claimed, notes.refusal) = (true, None));
}

#[inline]
pub(crate) fn note_refusal(rejection: &Rejection) {
    note(|notes| notes.refusal = Some(rejection.clone()));
}

pub(crate) fn note_settling() {
    note(|notes| notes.is_settling = true);
}

pub(super) type Watched<F> = Pin<Box<Scoped<TaskLocalFuture<Arc<Mutex<Notes>>, F>>>>;

/// Gives the inner service's answer, and the refusal that led straight to it, if one did.
pub(super) struct Visit<F> {
    future: Option<Watched<F>>,
    notes: Arc<Mutex<Notes>>,
    guard: Guard,
    /// Begun before the client goes: a server may report that it has stopped before it drops its requests.
    job: Option<Job>,
    /// Spawns the request if it is abandoned.
    finish: fn(&Guard, Watched<F>),
}

impl<F: Future> Visit<F> {
    pub(super) fn new(guard: &Guard, future: F, finish: fn(&Guard, Watched<F>)) -> Self {
        let notes = Arc::default();
        let future = Box::pin(guard.scope(NOTES.scope(Arc::clone(&notes), future)));
        Self { future: Some(future), notes, guard: guard.clone(), job: None, finish }
    }
}

impl<F: Future> Future for Visit<F> {
    type Output = (F::Output, Option<Rejection>);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        // Taken out meanwhile, so that a request that panics is not spawned afterwards.
        let mut future = this.future.take().expect("a request was polled after it finished");
        let poll = future.as_mut().poll(cx);
        let mut notes = this.notes.lock();
        if let Poll::Ready(answer) = poll {
            this.job = None;
            return Poll::Ready((answer, notes.refusal.take()));
        }
        this.future = Some(future);
        // A request that goes on to other work has dealt with its refusal. To call a later failure "already processed"
        // would lose a submission.
        if !mem::take(&mut notes.is_settling) {
            notes.refusal = None;
        }
        if notes.has_claimed {
            this.job.get_or_insert_with(|| this.guard.state().work.begin());
        }
        Poll::Pending
    }
}

impl<F> Drop for Visit<F> {
    fn drop(&mut self) {
        if let Some(future) = self.future.take().filter(|_| self.job.is_some()) {
            (self.finish)(&self.guard, future);
        }
    }
}
