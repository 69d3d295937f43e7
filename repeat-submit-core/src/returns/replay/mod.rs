//! How is a result kept for duplicates?

pub(crate) mod encoding;
mod nested_null;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Probe;
use crate::{Judge, Permit, Rejection, Settling};

/// A successful result that can be stored.
///
/// `Via` is inferred. It only keeps the impl for serde's types from conflicting with those for the frameworks'.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be replayed",
    label = "`replay` must store this result",
    note = "derive `Serialize` and `Deserialize` for it, or return `Json<_>` or a whole response"
)]
pub trait Replay<Via>: Sized {
    /// Encodes the result, and leaves it whole for its caller whether or not that succeeds.
    fn save(&mut self) -> Option<Vec<u8>>;

    fn restore(bytes: &[u8]) -> Option<Self>;
}

pub struct ViaSerde;

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Replay<ViaSerde> for T {
    fn save(&mut self) -> Option<Vec<u8>> {
        encoding::encode(self)
    }

    fn restore(bytes: &[u8]) -> Option<Self> {
        encoding::decode(bytes)
    }
}

/// Saves and restores a function's return type.
pub struct Codec<R> {
    save: fn(&mut R) -> Option<Vec<u8>>,
    restore: fn(&[u8]) -> Option<R>,
}

impl<R> Codec<R> {
    /// The first call's result, if this refusal carries one that decodes.
    #[inline]
    #[must_use]
    pub fn restore(&self, rejection: &Rejection) -> Option<R> {
        rejection.result().and_then(self.restore)
    }

    #[inline]
    #[must_use]
    pub fn saving(&self, judge: Judge<R>) -> Judge<R> {
        judge.saving(self.save)
    }
}

/// Only the `Ok` side is ever stored, so the error type needs nothing.
impl<T, E> Probe<Result<T, E>, 0> {
    #[inline]
    #[must_use]
    pub fn replay<Via>(self) -> Codec<Result<T, E>>
    where
        T: Replay<Via>,
    {
        Codec { save: |result| result.as_mut().ok()?.save(), restore: |bytes| T::restore(bytes).map(Ok) }
    }
}

impl<R> Probe<R, 1> {
    #[inline]
    #[must_use]
    pub fn replay<Via>(self) -> Codec<R>
    where
        R: Replay<Via>,
    {
        Codec { save: R::save, restore: R::restore }
    }
}

impl Permit {
    /// Reports success, and keeps `result` for duplicates if the call has [`replay`](crate::Call::replay).
    ///
    /// A result that is over 1 MiB or does not encode is not kept. Duplicates are refused all the same.
    pub fn succeed_with(self, result: &(impl Serialize + ?Sized)) -> Settling {
        self.succeed_saving(|| encoding::encode(result))
    }
}

impl Rejection {
    /// What the first call gave to [`Permit::succeed_with`], if it was kept and decodes as a `T`.
    #[must_use]
    pub fn replayed<T: DeserializeOwned>(&self) -> Option<T> {
        encoding::decode(self.result()?)
    }
}
