//! An id of a submission for other services. It is a stored format: `docs/formats.md` describes it.

use std::fmt;

use super::hashing::Hashing;
use super::{Engine, Identity, Options};
use crate::key::{KeyPart, KeyWriter, Layout, Parts, Tag};
use crate::random::random;
use crate::rejection::{Reason, Rejection};

/// The id of one submission, from the `key_id` option or [`Call::key_id`](crate::Call::key_id). Pass it to a payment
/// provider as *its* idempotency key.
///
/// It is a hash of the guard's namespace and secret, the call's scope, and either its name and idempotency key or its
/// token. So it is the same on every node, store and retry. It displays as 32 lower-case hexadecimal digits.
///
/// ```
/// use repeat_submit::Call;
///
/// let id = |user: u64| Call::named("pay").scope(&user).idempotency_key("7f3a").key_id().unwrap();
///
/// assert_eq!(id(1), id(1)); // A retry has the same id.
/// assert_ne!(id(1), id(2)); // Another user who chose the same key does not.
/// assert_eq!(id(1).to_string().len(), 32);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyId([u8; 16]);

impl KeyId {
    /// The 128 bits, for example to make a UUID of.
    #[must_use]
    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    pub(crate) fn of(options: &Options<'_>, scope: Parts<'_>) -> Result<Self, Rejection> {
        let (name, tag, text) = match &options.identity {
            Identity::IdempotencyKey(text) => (options.name, Tag::IdempotencyKey, text),
            // No name, as in a token's key. It may be the function's path, which a deploy can change.
            Identity::Token(text) => ("", Tag::Token, text),
            Identity::Arguments => {
                return Err(Rejection::new(Reason::InvalidKey, "A `key_id` needs an `idempotency_key` or a `token`."));
            }
        };
        let Some(text) = text else { return Ok(Self::fresh()) };
        if text.trim().is_empty() {
            return Err(Reason::InvalidKey.into());
        }
        let algorithm = options.engine.map_or_else(|| Engine::current().key_ids, |engine| engine.key_ids);
        let digest = KeyWriter::digest(algorithm, Layout::ByPosition, |key| {
            Hashing { algorithm: &algorithm, name, scope }.begin(key, tag);
            text.write_key(key);
        })?;
        Ok(Self(digest.as_chunks().0[0]))
    }

    pub(crate) fn fresh() -> Self {
        Self(random())
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyId({self})")
    }
}
