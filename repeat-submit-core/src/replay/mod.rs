//! Keeps a result for duplicates, but only if they will get exactly that result.

mod content;
pub(crate) mod encoding;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(feature = "_sql")]
use crate::engine::TransactionPermit;
use crate::engine::{Permit, Settling};
use crate::rejection::Rejection;
use crate::saved::{Encoding, Saved};
#[cfg(feature = "_sql")]
use crate::store::SqlTransaction;

/// A value that `replay` can store: a `str`, a slice, or any type that is `Serialize + DeserializeOwned + PartialEq`.
///
/// A value is stored only if decoding it gives an equal value. If it does not, for example because serde skips a field,
/// duplicates are refused. They never get a changed value.
///
/// ```
/// use repeat_submit::Call;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let order = || Call::named("order").scope(&42).replay().claim();
///
/// order().await?.succeed_with("receipt 1001").await;
/// assert_eq!(order().await.unwrap_err().replayed::<String>().unwrap(), "receipt 1001");
/// # Ok(()) }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be replayed",
    label = "`replay` must store this result, and check that it comes back the same",
    note = "derive `Serialize`, `Deserialize` and `PartialEq` for it",
    note = "or, in a handler, return `Json<_>` or a whole response, or implement `repeat_submit::web::SaveResponse`"
)]
pub trait ReplayValue: Serialize {
    /// Whether `bytes` decode to a value that equals this one.
    #[doc(hidden)]
    fn equals_encoded(&self, bytes: &[u8]) -> bool;

    /// The value that `bytes` hold, if its type still says all that they say.
    #[doc(hidden)]
    fn decode(bytes: &[u8]) -> Option<Self>
    where
        Self: Sized;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + PartialEq> ReplayValue for T {
    fn equals_encoded(&self, bytes: &[u8]) -> bool {
        encoding::decode::<T>(bytes).is_some_and(|copy| copy == *self)
    }

    fn decode(bytes: &[u8]) -> Option<T> {
        if_unchanged(encoding::decode(bytes)?, bytes)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + PartialEq> ReplayValue for [T] {
    fn equals_encoded(&self, bytes: &[u8]) -> bool {
        encoding::decode::<Vec<T>>(bytes).is_some_and(|copy| copy == self)
    }
}

#[diagnostic::do_not_recommend]
impl ReplayValue for str {
    fn equals_encoded(&self, _: &[u8]) -> bool {
        true
    }
}

/// The bytes of a value that will come back the same.
pub(crate) fn encode_exactly(value: &(impl ReplayValue + ?Sized)) -> Option<Vec<u8>> {
    encoding::encode(value).filter(|bytes| value.equals_encoded(bytes))
}

/// The same, as a call's whole result.
pub(crate) fn save_value(value: &(impl ReplayValue + ?Sized)) -> Option<Saved> {
    Some(Saved::new(Encoding::Value, encode_exactly(value)?))
}

/// `decoded`, if it still says all that `bytes` say. The type may have been edited since they were stored.
pub(crate) fn if_unchanged<T: Serialize>(decoded: T, bytes: &[u8]) -> Option<T> {
    content::is_same(bytes, &encoding::encode(&decoded)?).then_some(decoded)
}

impl Permit {
    /// Reports success, and keeps `result` for duplicates if the call has [`replay`](crate::Call::replay).
    ///
    /// A result that is over 1 MiB, or that would come back changed, is not kept. Duplicates are refused all the same.
    /// It needs the feature `replay`.
    pub fn succeed_with(self, result: &(impl ReplayValue + ?Sized)) -> Settling {
        self.succeed_saving(|| save_value(result))
    }
}

#[cfg(feature = "_sql")]
impl TransactionPermit {
    /// Records success, and keeps `result` for duplicates as [`Permit::succeed_with`] does.
    ///
    /// # Errors
    ///
    /// As [`succeed`](Self::succeed).
    pub fn succeed_with<D, T: SqlTransaction<D>, V: ReplayValue + ?Sized>(
        self,
        transaction: T,
        result: &V,
    ) -> impl Future<Output = Result<(), Rejection>> + Send + use<D, T, V> {
        let result = self.result_to_keep(|| save_value(result));
        self.record(transaction, result)
    }
}

impl Rejection {
    /// What the first call gave to [`Permit::succeed_with`], if it was kept and a `T` can hold all of it. It needs the
    /// feature `replay`.
    #[must_use]
    pub fn replayed<T: Serialize + DeserializeOwned>(&self) -> Option<T> {
        let result = self.result().filter(|result| result.encoding != Encoding::Response)?;
        if_unchanged(encoding::decode(result)?, result)
    }
}
