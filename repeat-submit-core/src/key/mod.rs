//! What makes two calls the same call.

mod absence;
mod client_key;
mod crates;
mod fields;
mod hasher;
mod local;
pub(crate) mod name;
#[cfg(feature = "serde")]
mod serde;
mod std_types;
mod writer;

pub(crate) use absence::is_anonymous;
#[cfg(feature = "http")]
pub(crate) use absence::is_nothing;
pub use client_key::ClientKey;
pub(crate) use hasher::{Algorithm, Digest, Fingerprint, first_half};
#[cfg(feature = "serde")]
pub use serde::Serde;
pub use writer::KeyWriter;
pub(crate) use writer::{Layout, Tag};

/// Writes some values, whatever their types.
pub(crate) type Parts<'a> = &'a dyn Fn(&mut KeyWriter);

/// A value that can be part of a call's key.
///
/// Equal values must write the same thing and different values different things. Derive it where you can. By hand,
/// write the fields that identify the value, in a fixed order:
///
/// ```
/// use repeat_submit::{Call, KeyPart, KeyWriter};
///
/// struct Email(String);
///
/// impl KeyPart for Email {
///     fn write_key(&self, key: &mut KeyWriter) {
///         self.0.to_lowercase().write_key(key);
///     }
/// }
///
/// # #[tokio::main] async fn main() {
/// let invite = |email: &str| Call::named("invite").key(&Email(email.into())).claim();
/// invite("ann@example.com").await.unwrap().succeed().await;
/// assert!(invite("Ann@Example.com").await.is_err());
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of the key",
    label = "every argument is in the key, and this one is no `KeyPart`",
    note = "if the type is yours, add `#[derive(KeyPart)]` to it",
    note = "if it is another crate's, enable that crate's feature of `repeat-submit` (`uuid`, `serde_json`, `axum`, ...)",
    note = "if it identifies the caller, key its id: `scope = user.id, ignore = [user]`",
    note = "if it is shared state or a cookie jar, leave it out: `ignore = [db]`",
    note = "if it is a request's body, such as an upload, wrap its extractor: `AsSent<Multipart>`"
)]
pub trait KeyPart {
    /// Rules out `dyn KeyPart`: a key holds no type names, so `Ship { id }` and `Refund { id }` would collide in it.
    #[doc(hidden)]
    const NOT_DYN: () = ();

    /// Writes what identifies this value.
    fn write_key(&self, key: &mut KeyWriter);

    /// Lets a byte slice be written in one piece.
    #[doc(hidden)]
    fn write_slice(items: &[Self], key: &mut KeyWriter)
    where
        Self: Sized,
    {
        key.sequence(items);
    }
}

/// Implements [`KeyPart`] for types that are identified by a simpler value.
macro_rules! keyed_by {
    ($($([$($generics:tt)*])? for $type:ty => |$value:ident| $part:expr;)*) => {$(
        impl<$($($generics)*)?> $crate::key::KeyPart for $type {
            #[inline]
            fn write_key(&self, key: &mut $crate::key::KeyWriter) {
                let $value = self;
                $crate::key::KeyPart::write_key(&$part, key);
            }
        }
    )*};
}
pub(crate) use keyed_by;
