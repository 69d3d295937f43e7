//! The values that `idempotency_key` and `token` accept.

use std::borrow::Cow;
use std::num::NonZero;
use std::sync::Arc;

/// What a client sends to identify its submission: an idempotency key or a form token.
///
/// Only its text counts. So `42` and `"42"` are the same key, and so are a `Uuid` (feature `uuid`) and its hyphenated text
/// in lower case. Implement it for an id of your own:
///
/// ```
/// use std::borrow::Cow;
///
/// use repeat_submit::ClientKey;
///
/// struct RequestId(u64);
///
/// impl ClientKey for RequestId {
///     fn text(&self) -> Option<Cow<'_, str>> {
///         self.0.text()
///     }
/// }
///
/// assert_eq!(RequestId(42).text(), "42".text());
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an idempotency key or a token",
    note = "pass a string, an integer, a `Uuid` (feature `uuid`), an `IdempotencyKey`, or an `Option` of one",
    note = "for any other id, pass `id.to_string()`"
)]
pub trait ClientKey {
    /// The text, or `None` if the client sent none.
    fn text(&self) -> Option<Cow<'_, str>>;
}

macro_rules! strings {
    ($($type:ty),*) => {$(
        impl ClientKey for $type {
            #[inline]
            fn text(&self) -> Option<Cow<'_, str>> {
                Some(Cow::Borrowed(self))
            }
        }
    )*};
}
strings!(str, String, Box<str>, Arc<str>, Cow<'_, str>);

macro_rules! displayed {
    ($($type:ty),*) => {$(
        impl ClientKey for $type {
            fn text(&self) -> Option<Cow<'_, str>> {
                Some(self.to_string().into())
            }
        }
    )*};
}

macro_rules! integers {
    ($($integer:ty),*) => { displayed!($($integer, NonZero<$integer>),*); };
}
integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

#[cfg(feature = "uuid")]
displayed!(uuid::Uuid);

impl<T: ClientKey + ?Sized> ClientKey for &T {
    fn text(&self) -> Option<Cow<'_, str>> {
        T::text(self)
    }
}

impl<T: ClientKey> ClientKey for Option<T> {
    fn text(&self) -> Option<Cow<'_, str>> {
        self.as_ref()?.text()
    }
}
