//! Runs a body under a permit, and settles the permit by the body's result.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::permit::Ending;
use super::{Permit, Settling};
use crate::saved::Saved;

/// Encodes a result for replay, and leaves it whole for its caller.
pub(crate) type Save<R> = fn(&mut R) -> Option<Saved>;

/// Settles the permit of a result that shows whether it failed only later. See [`Judge::settle`].
type Settle<R> = fn(&mut R, Permit, Option<bool>) -> Settling;

/// Tells [`Permit::run`] whether a result of type `R` is a failure.
///
/// `Parked` is what the future holds while it [waits for a shared store](Settling): the result, or nothing at all after
/// [`release_in_background`](Self::release_in_background).
///
/// ```
/// use repeat_submit::{Call, Judge};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let export = || Call::named("export").claim();
///
/// let result = export().await?.run(async { Err::<(), _>("disk full") }, Judge::new(Result::is_err)).await;
/// assert_eq!(result, Err("disk full"));
/// assert!(export().await.is_ok()); // The failure freed the key.
/// # Ok(()) }
/// ```
pub struct Judge<R, Parked = R> {
    pub(super) is_failure: fn(&R) -> bool,
    pub(super) save: Save<R>,
    /// Takes the place of the two above, for a result that settles its own permit.
    settle: Option<Settle<R>>,
    pub(super) park: fn(R) -> Result<Parked, R>,
    pub(super) unpark: fn(Parked) -> R,
}

impl<R> Judge<R> {
    /// Judges by `is_failure`, such as [`Result::is_err`].
    #[inline]
    pub fn new(is_failure: fn(&R) -> bool) -> Self {
        Self { is_failure, save: |_| None, settle: None, park: Ok, unpark: |result| result }
    }

    /// Returns the result without waiting for a shared store. The future is then `Send` even if the result is not. But a
    /// prompt retry on another node may still be refused as `InFlight`, and a record needs `drain` to survive an exit.
    #[inline]
    #[must_use]
    pub fn release_in_background(self) -> Judge<R, Infallible> {
        Judge {
            is_failure: self.is_failure,
            save: self.save,
            settle: self.settle,
            park: Err,
            unpark: |never| match never {},
        }
    }

    #[allow(dead_code, reason = "only some frameworks have such results")]
    pub(crate) fn settling_by(settle: Settle<R>) -> Self {
        Self { settle: Some(settle), ..Self::new(|_| false) }
    }

    #[cfg(feature = "replay")]
    #[inline]
    pub(crate) fn saving(self, save: Save<R>) -> Self {
        Self { save, ..self }
    }
}

impl<T, E> Judge<Result<T, E>> {
    /// Waits for a shared store only with an `Ok`, so that the future never holds an `E`.
    #[inline]
    pub(crate) fn parking_only_ok(self) -> Judge<Result<T, E>, T> {
        let Self { is_failure, save, settle, .. } = self;
        Judge { is_failure, save, settle, park: |result| result.map_err(Err), unpark: Ok }
    }
}

impl<R, Parked> Judge<R, Parked> {
    /// `verdict` is whether the call failed, if the `is_failure` option has said.
    #[inline]
    fn settle(&self, permit: &mut Option<Permit>, result: &mut R, verdict: Option<bool>) -> Settling {
        // The permit is settled by reference where possible, to avoid moving it.
        let settling = match (self.settle, &mut *permit) {
            (Some(settle), _) => permit.take().map(|permit| settle(result, permit, verdict)),
            (None, Some(permit)) if verdict.unwrap_or_else(|| (self.is_failure)(result)) => {
                Some(permit.end(Ending::Failed, None))
            }
            (None, permit) => permit.as_mut().map(|permit| permit.end_saving(|| (self.save)(result))),
        };
        // So that a later poll cannot settle it again.
        *permit = None;
        settling.unwrap_or(Settling::DONE)
    }
}

impl Permit {
    /// Runs `body`, and succeeds or fails as `judge` says of its result.
    ///
    /// If the future is dropped or panics in the body, the call was interrupted. If it is dropped before its first poll,
    /// the key is free at once.
    #[inline]
    pub fn run<R, Parked, F: Future<Output = R>>(self, body: F, judge: Judge<R, Parked>) -> Run<F, R, Parked> {
        self.run_converted(body, |result| result, judge)
    }

    /// For the attribute, on a function that returns `impl IntoResponse` or the like.
    #[doc(hidden)]
    #[inline]
    pub fn run_converted<Output, R, Parked, F: Future<Output = Output>>(
        mut self,
        body: F,
        convert: fn(Output) -> R,
        judge: Judge<R, Parked>,
    ) -> Run<F, R, Parked, Output> {
        self.on_drop = Some(Ending::NeverBegan);
        Run { body, permit: Some(self), is_failure: None, convert, judge, parked: None }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Permit::run`].
    // Written by hand, because an `async fn` would hold the body twice.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Run<F, R, Parked, Output = R> {
        // Before the permit, so that a dropped body's destructors run while the key is still held.
        #[pin]
        body: F,
        permit: Option<Permit>,
        is_failure: Option<fn(&Output) -> bool>,
        convert: fn(Output) -> R,
        judge: Judge<R, Parked>,
        parked: Option<Box<(Parked, Settling)>>,
    }
}

impl<F, R, Parked, Output> Run<F, R, Parked, Output> {
    /// The attribute's `is_failure`. It is set here, and not on the judge, because only here is the type of the body's
    /// own result known when the function returns an `impl Trait`.
    #[doc(hidden)]
    #[inline]
    pub fn failing_if(mut self, is_failure: fn(&Output) -> bool) -> Self {
        self.is_failure = Some(is_failure);
        self
    }
}

impl<Output, R, Parked, F: Future<Output = Output>> Future for Run<F, R, Parked, Output> {
    type Output = R;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        let this = self.project();
        if let Some(permit) = this.permit {
            permit.on_drop = Some(Ending::Interrupted);
            let output = ready!(this.body.poll(cx));
            let verdict = this.is_failure.map(|is_failure| is_failure(&output));
            let mut result = (this.convert)(output);
            let settling = this.judge.settle(this.permit, &mut result, verdict);
            if settling.0.is_none() {
                return Poll::Ready(result);
            }
            match (this.judge.park)(result) {
                Ok(parked) => *this.parked = Some(Box::new((parked, settling))),
                Err(result) => return Poll::Ready(result),
            }
        }
        let mut parked = this.parked.take().expect("a `Run` was polled after it finished");
        if Pin::new(&mut parked.1).poll(cx).is_pending() {
            *this.parked = Some(parked);
            return Poll::Pending;
        }
        Poll::Ready((this.judge.unpark)(parked.0))
    }
}

impl<R, Parked> fmt::Debug for Judge<R, Parked> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Judge").finish_non_exhaustive()
    }
}

impl<F, R, Parked, Output> fmt::Debug for Run<F, R, Parked, Output> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("permit", &self.permit).finish_non_exhaustive()
    }
}
