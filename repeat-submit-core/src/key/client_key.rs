//! The values that `idempotency_key` and `token` accept.

use std::borrow::Cow;
use std::sync::Arc;

/// Text that a client sends to identify its submission: an idempotency key or a form token.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an idempotency key or a token",
    note = "pass a string, an `IdempotencyKey` or an `Option` of either; for an id, use `id.to_string()`"
)]
pub trait ClientKey {
    /// The text, or `None` if the client sent none.
    fn text(&self) -> Option<&str>;
}

macro_rules! strings {
    ($($type:ty),*) => {$(
        impl ClientKey for $type {
            fn text(&self) -> Option<&str> {
                Some(self)
            }
        }
    )*};
}
strings!(str, String, Box<str>, Arc<str>, Cow<'_, str>);

impl<T: ClientKey + ?Sized> ClientKey for &T {
    fn text(&self) -> Option<&str> {
        T::text(self)
    }
}

impl<T: ClientKey> ClientKey for Option<T> {
    fn text(&self) -> Option<&str> {
        self.as_ref()?.text()
    }
}
