//! Finishes a future that its caller has dropped. The `detach` option and the layer both use this.
//!
//! On a second click a browser aborts the first request, and the server drops its handler in the middle of the body.
//! Freeing the key then risks two orders, and holding it gives none. The only right thing is to finish.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::Handle;

use super::work::Job;
use super::{Engine, Scoped};

tokio::task_local! {
    /// Set while a future that has timed out is dropped, so that a `Detached` inside it does not get a second timeout.
    static TIMED_OUT: ();
}

/// The future of [`Guard::detach`](crate::Guard::detach).
#[must_use = "futures do nothing unless awaited"]
pub struct Detached<F> {
    future: Option<Pin<Box<F>>>,
    /// `None` if the call was refused before it reached a guard.
    engine: Option<Engine>,
    /// Whether the future has come so far that it must not be cut short.
    must_finish: fn(&F) -> bool,
    /// Begun as soon as `must_finish` holds, and not only when the future is dropped: a server may report that it has
    /// stopped, and `drain` may be called, before the server drops its requests.
    job: Option<Job>,
    /// The runtime and the scoped guard that it was polled under. Neither may be current when it is dropped.
    context: Option<(Handle, Option<Engine>)>,
    spawn: fn(Abandoned<F>),
}

impl<F> Detached<F> {
    pub(crate) fn new(engine: Option<Engine>, future: F, spawn: fn(Abandoned<F>)) -> Self {
        Self { future: Some(Box::pin(future)), engine, must_finish: |_| true, job: None, context: None, spawn }
    }

    /// Lets the future be dropped like any other until `must_finish` holds.
    #[cfg(feature = "http")]
    pub(crate) fn only_if(mut self, must_finish: fn(&F) -> bool) -> Self {
        self.must_finish = must_finish;
        self
    }

    fn take_job(&mut self, future: &F) -> Option<Job> {
        let begin = || self.engine.as_ref().filter(|_| (self.must_finish)(future)).map(|engine| engine.work.begin());
        self.job.take().or_else(begin)
    }
}

impl<F: Future> Future for Detached<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // Both are put back only if the future is pending, so one that finishes or panics is never spawned.
        let mut future = self.future.take().expect("a `Detached` was polled after it finished");
        let job = self.take_job(&future);
        let poll = future.as_mut().poll(cx);
        if poll.is_pending() {
            self.job = job.or_else(|| self.take_job(&future));
            self.future = Some(future);
            if self.job.is_some() && self.context.is_none() {
                self.context = Handle::try_current().ok().map(|runtime| (runtime, Engine::scoped()));
            }
        }
        poll
    }
}

impl<F> Drop for Detached<F> {
    fn drop(&mut self) {
        if let Some((runtime, scope)) = self.context.take()
            && let (Some(future), Some(engine), Some(job)) = (self.future.take(), self.engine.take(), self.job.take())
            && TIMED_OUT.try_with(|()| ()).is_err()
        {
            (self.spawn)(Abandoned { future: Scoped::new(scope, future), engine, runtime, job });
        }
    }
}

impl<F> fmt::Debug for Detached<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detached").finish_non_exhaustive()
    }
}

/// A future that was dropped half-way, and needs a task of its own.
pub struct Abandoned<F> {
    future: Scoped<Pin<Box<F>>>,
    engine: Engine,
    runtime: Handle,
    job: Job,
}

impl<F: Future> Abandoned<F> {
    pub(crate) fn spawn(self)
    where
        F: Send + 'static,
    {
        self.runtime.clone().spawn(self.finish());
    }

    pub(crate) async fn finish(self) {
        // Declared first and so dropped last: `drain` must also wait for what the future's destructors begin.
        let _job = self.job;
        let mut future = self.future;
        _ = tokio::time::timeout(self.engine.detach_timeout, &mut future).await;
        // After a timeout, this settles its call as interrupted.
        TIMED_OUT.sync_scope((), || drop(future));
    }
}
