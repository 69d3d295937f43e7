//! Which of the return type's values are failures?

use super::Probe;
use crate::engine::{Judge, Outcome};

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

/// A type with a `Result` inside, whose `Ok` side has no [`Outcome`].
pub trait HoldsError {
    fn holds_error(&self) -> bool;
}

impl<T, Inner, Outer> HoldsError for Result<Result<T, Inner>, Outer> {
    fn holds_error(&self) -> bool {
        !matches!(self, Ok(Ok(_)))
    }
}

impl<R: Outcome> Probe<R, 0> {
    #[inline]
    #[must_use]
    pub fn judge(self) -> Judge<R> {
        Judge::new(R::is_failure)
    }
}

impl<R: EndsInOutcome> Probe<R, 1> {
    #[inline]
    #[must_use]
    pub fn judge(self) -> Judge<R> {
        Judge::new(R::ends_in_failure)
    }
}

impl<R: HoldsError> Probe<R, 2> {
    #[inline]
    #[must_use]
    pub fn judge(self) -> Judge<R> {
        Judge::new(R::holds_error)
    }
}

impl<T, E> Probe<Result<T, E>, 3> {
    #[inline]
    #[must_use]
    pub fn judge(self) -> Judge<Result<T, E>> {
        Judge::new(Result::is_err)
    }
}

impl<R> Probe<R, 4> {
    #[inline]
    #[must_use]
    pub fn judge(self) -> Judge<R> {
        Judge::new(|_| false)
    }
}
