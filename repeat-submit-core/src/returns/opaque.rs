//! `impl IntoResponse` and `impl Responder` hide a type that has no room for a refusal and may not show its status. So
//! the body's result is converted to a whole response, and that is what the function hides.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Probe, returns};

/// The probe for what `convert` returns. It is never called.
#[inline]
pub fn converted<Before, R>(_convert: impl FnOnce(Before) -> R) -> Probe<R> {
    returns()
}

/// Converts the body's result.
#[inline]
pub fn map<F: Future, R, C: Fn(F::Output) -> R>(body: F, convert: C) -> Map<F, C> {
    Map { body, convert }
}

pin_project_lite::pin_project! {
    pub struct Map<F, C> {
        #[pin]
        body: F,
        convert: C,
    }
}

impl<F: Future, R, C: Fn(F::Output) -> R> Future for Map<F, C> {
    type Output = R;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        let this = self.project();
        this.body.poll(cx).map(&*this.convert)
    }
}

impl<R> Probe<R> {
    /// `on_reject` may return a type of its own. Where it leaves that open, as `Err(..)` does of the `Ok` side,
    /// `.if_open()` on the result fills in this one.
    #[must_use]
    pub fn suggest_for<T>(self, _value: &T) -> Probe<(R, T)> {
        returns()
    }
}

impl<R> Probe<(R, R), 0> {
    pub fn if_open(self) {}
}

impl<T> Probe<T, 1> {
    pub fn if_open(self) {}
}
