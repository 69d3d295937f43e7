//! Did the body fail?

use super::Probe;
use crate::Judge;

/// A return value that can show failure. A failed call frees its key for a retry.
///
/// `Err` is always a failure. Inside `Ok`, or returned bare, a type without this trait counts as success. The
/// frameworks' features implement it for statuses and responses, where 4xx and 5xx are failures.
///
/// ```
/// use repeat_submit::Outcome;
///
/// enum Charge {
///     Paid,
///     Declined,
/// }
///
/// impl Outcome for Charge {
///     fn is_failure(&self) -> bool {
///         matches!(self, Self::Declined)
///     }
/// }
/// ```
pub trait Outcome {
    /// Whether the call had no effect, and may run again.
    fn is_failure(&self) -> bool;
}

impl<T: Outcome, E> Outcome for Result<T, E> {
    #[inline]
    fn is_failure(&self) -> bool {
        self.as_ref().map_or(true, T::is_failure)
    }
}

/// A tuple that ends in an [`Outcome`], such as `(HeaderMap, StatusCode)`. These cannot implement `Outcome` themselves,
/// as they overlap with the tuples that start with a status.
pub trait EndsInOutcome {
    fn ends_in_failure(&self) -> bool;
}

impl<T: EndsInOutcome, E> EndsInOutcome for Result<T, E> {
    fn ends_in_failure(&self) -> bool {
        self.as_ref().map_or(true, T::ends_in_failure)
    }
}

macro_rules! tuples {
    () => {};
    ($First:ident $($Rest:ident)*) => {
        impl<$First, $($Rest,)* Last: Outcome> EndsInOutcome for ($First, $($Rest,)* Last) {
            fn ends_in_failure(&self) -> bool {
                let (.., last) = self;
                last.is_failure()
            }
        }
        tuples!($($Rest)*);
    };
}
tuples!(T1 T2 T3 T4 T5 T6 T7);

impl<R: Outcome> Probe<R, 1> {
    #[inline]
    #[must_use]
    pub fn outcome(self) -> Judge<R> {
        Judge::new(R::is_failure)
    }
}

impl<R: EndsInOutcome> Probe<R, 2> {
    #[inline]
    #[must_use]
    pub fn outcome(self) -> Judge<R> {
        Judge::new(R::ends_in_failure)
    }
}

impl<T, E> Probe<Result<T, E>, 3> {
    #[inline]
    #[must_use]
    pub fn outcome(self) -> Judge<Result<T, E>> {
        Judge::new(Result::is_err)
    }
}

impl<R> Probe<R, 4> {
    #[inline]
    #[must_use]
    pub fn outcome(self) -> Judge<R> {
        Judge::new(|_| false)
    }
}
