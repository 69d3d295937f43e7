//! Tells whoever polls a future what the guarded calls inside it did. The layer wraps each request in this.

use std::cell::RefCell;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::Engine;
use super::current::with_thread_local;
use super::work::Job;
use crate::rejection::Rejection;

thread_local! {
    /// The notes of the innermost [`Noting`] future that this thread is polling.
    static NOTES: RefCell<Option<Notes>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Notes {
    /// One for each guard that was asked for a key, so that its `drain` waits for the whole future. Most requests ask
    /// only one, and need no allocation.
    jobs: SmallVec<[Job; 1]>,
    last_call: LastCall,
}

/// What the latest guarded call returned, if the future's output follows directly from that.
#[derive(Default)]
pub(crate) enum LastCall {
    /// There was none, it ran, or the future has gone on to other work since.
    #[default]
    Unremarkable,
    Refused(Box<Rejection>),
    Replayed {
        by_handler: bool,
    },
}

#[inline]
fn note<T>(write: impl FnOnce(&mut Notes) -> T) -> Option<T> {
    NOTES.try_with(|notes| notes.borrow_mut().as_mut().map(write)).ok().flatten()
}

/// `engine` is `None` if no key could be made of the call.
#[inline]
pub(super) fn claim(engine: Option<&Engine>) {
    note(|notes| {
        notes.last_call = LastCall::Unremarkable;
        let Some(work) = engine.map(|engine| &engine.work) else { return };
        if !notes.jobs.iter().any(|job| job.belongs_to(work)) {
            notes.jobs.push(work.begin());
        }
    });
}

#[inline]
pub(crate) fn last_call(last_call: impl FnOnce() -> LastCall) {
    note(|notes| notes.last_call = last_call());
}

pin_project_lite::pin_project! {
    /// Gives the future's output, and the call that led to it.
    pub(crate) struct Noting<F> {
        // Before the notes, so that their jobs outlast its destructors.
        #[pin]
        future: F,
        notes: Option<Notes>,
    }
}

impl<F> Noting<F> {
    pub(crate) fn new(future: F) -> Self {
        Self { future, notes: Some(Notes::default()) }
    }

    pub(crate) fn has_claimed(&self) -> bool {
        self.notes.as_ref().is_some_and(|notes| !notes.jobs.is_empty())
    }
}

impl<F: Future> Future for Noting<F> {
    type Output = (F::Output, LastCall);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let poll = with_thread_local(&NOTES, this.notes, || this.future.poll(cx));
        let last_call = &mut this.notes.get_or_insert_default().last_call;
        // A future that waits again is doing other work, and to call that work's failure "already processed" would lose
        // a submission. Only a handler's replay stays one, whatever middleware does afterwards.
        if poll.is_pending() && !matches!(last_call, LastCall::Replayed { by_handler: true }) {
            *last_call = LastCall::Unremarkable;
        }
        poll.map(|output| (output, mem::take(last_call)))
    }
}
