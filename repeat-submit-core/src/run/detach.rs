//! Finishes a future whose caller has gone.
//!
//! On a second click a browser aborts the first request, and the server drops its handler in the middle of the body.
//! Freeing the key then risks two orders, and holding it gives none. The only right thing is to finish.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::Handle;

use crate::Guard;

tokio::task_local! {
    /// Set while a future that has run out of time is dropped, so that those inside it do not start the time afresh.
    static EXPIRED: ();
}

impl Guard {
    /// Polls `future` in place. If it is dropped once it has begun, it moves to the Tokio runtime and finishes there,
    /// within the [`detach_timeout`](crate::Builder::detach_timeout). [`drain`](Self::drain) waits for it.
    ///
    /// Once moved, it keeps the current guard but loses task-locals.
    pub fn detach<F: Future + Send + 'static>(&self, future: F) -> Detached<F> {
        Detached::new(Some(self.clone()), future)
    }

    /// Wraps an abandoned future, for the caller to spawn. From now on `drain` waits for it.
    pub(crate) fn adopt<F: Future>(&self, future: F) -> impl Future<Output = ()> + use<F> {
        let (job, timeout) = (self.state().work.begin(), self.state().detach_timeout);
        async move {
            let mut future = Box::pin(future);
            _ = tokio::time::timeout(timeout, &mut future).await;
            // After a timeout, this reports its call as cut short.
            EXPIRED.sync_scope((), || drop(future));
            drop(job);
        }
    }
}

/// The future of [`Guard::detach`].
#[must_use = "futures do nothing unless awaited"]
pub struct Detached<F: Future + Send + 'static> {
    future: Option<Pin<Box<F>>>,
    /// `None` if the call was refused before it reached a guard.
    guard: Option<Guard>,
    /// Set once the future is under way: where to finish it, and in which guard's scope.
    home: Option<(Handle, Option<Guard>)>,
}

impl<F: Future + Send + 'static> Detached<F> {
    pub(crate) fn new(guard: Option<Guard>, future: F) -> Self {
        Self { future: Some(Box::pin(future)), guard, home: None }
    }
}

impl<F: Future + Send + 'static> Future for Detached<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // Taken out meanwhile, so that a future that panics is not spawned afterwards.
        let mut future = self.future.take().expect("a `Detached` was polled after it finished");
        let poll = future.as_mut().poll(cx);
        if poll.is_pending() {
            self.future = Some(future);
            if self.home.is_none() {
                self.home = Handle::try_current().ok().map(|runtime| (runtime, Guard::scoped()));
            }
        }
        poll
    }
}

impl<F: Future + Send + 'static> Drop for Detached<F> {
    fn drop(&mut self) {
        if self.future.is_none() || EXPIRED.try_get().is_ok() {
            return;
        }
        if let (Some(future), Some(guard), Some((runtime, scope))) = (self.future.take(), &self.guard, self.home.take())
        {
            runtime.spawn(guard.adopt(async move {
                match scope {
                    Some(scope) => drop(scope.scope(future).await),
                    None => drop(future.await),
                }
            }));
        }
    }
}

impl<F: Future + Send + 'static> fmt::Debug for Detached<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detached").finish_non_exhaustive()
    }
}
