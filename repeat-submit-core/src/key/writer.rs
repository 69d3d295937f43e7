//! The encoding of values into a key. It is a stored format: `docs/formats.md` describes it and golden vectors pin it.

use std::fmt;

use super::KeyPart;
use super::absence::Options;
use super::hasher::{Algorithm, Bag, Digest, Hasher};
use crate::rejection::{Reason, Rejection};

/// How many collections and boxes may enclose a value. The limit keeps a client's input from exhausting the stack.
const MAX_DEPTH: u16 = 256;

/// Stands before each value, so that no two lists of values have the same bytes.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    False = 0,
    True = 1,
    Natural = 2,
    Negative = 3,
    WideNatural = 4,
    WideNegative = 5,
    Float = 6,
    Text = 7,
    Bytes = 8,
    None = 9,
    Some = 10,
    Variant = 11,
    Sequence = 12,
    Unordered = 13,
    End = 14,
    Arguments = 15,
    IdempotencyKey = 16,
    Token = 17,
    Fields = 18,
    FieldName = 19,
    FieldsEnd = 20,
    Subject = 21,
}

/// How a struct's fields are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// For keys.
    ByPosition,
    /// For fingerprints.
    ByName,
}

/// Receives the parts of a key. See [`KeyPart`].
///
/// ```
/// use repeat_submit::{Call, KeyPart, KeyWriter};
///
/// struct Basket(Vec<&'static str>);
///
/// impl KeyPart for Basket {
///     fn write_key(&self, key: &mut KeyWriter) {
///         key.unordered(&self.0);
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let check_out = |basket| Call::named("check_out").key(&Basket(basket)).claim();
/// check_out(vec!["tea", "milk"]).await?.succeed().await;
/// assert!(check_out(vec!["milk", "tea"]).await.is_err());
/// # Ok(()) }
/// ```
pub struct KeyWriter {
    pub(super) hasher: Hasher,
    pub(super) layout: Layout,
    pub(crate) options: Options,
    depth: u16,
    /// Why this value has no key. Once set, nothing more is visited.
    fault: Option<&'static str>,
}

impl KeyWriter {
    /// Writes which variant of an enum the following fields belong to.
    #[inline]
    pub fn variant(&mut self, name: &str) {
        self.counted_bytes(Tag::Variant, name.as_bytes());
    }

    /// Writes any number of items whose order matters.
    pub fn sequence(&mut self, items: impl IntoIterator<Item: KeyPart>) {
        self.nested(|key| {
            key.tag(Tag::Sequence);
            let mut count = 0;
            for item in items {
                item.write_key(key);
                count += 1;
            }
            key.counted(Tag::End, count);
        });
    }

    /// Writes any number of items whose order does not matter, such as a map's `(key, value)` pairs.
    pub fn unordered(&mut self, items: impl IntoIterator<Item: KeyPart>) {
        self.nested(|key| {
            let mut bag = key.bag();
            for item in items {
                bag.add(key.digest_apart(|key| item.write_key(key)));
            }
            key.write_bag(bag);
        });
    }

    #[inline]
    pub(crate) fn new(algorithm: Algorithm, layout: Layout) -> Self {
        Self { hasher: Hasher::new(algorithm), layout, options: Options::default(), depth: 0, fault: None }
    }

    /// Hashes what `write` writes.
    #[inline]
    pub(crate) fn digest(
        algorithm: Algorithm,
        layout: Layout,
        write: impl FnOnce(&mut Self),
    ) -> Result<Digest, Rejection> {
        let mut key = Self::new(algorithm, layout);
        write(&mut key);
        key.check()?;
        Ok(key.finish())
    }

    /// Fails if what was written has no key.
    #[inline]
    pub(crate) fn check(&self) -> Result<(), Rejection> {
        self.fault.map_or(Ok(()), |fault| Err(Rejection::new(Reason::InvalidKey, fault)))
    }

    /// The digest means nothing unless [`check`](Self::check) has passed.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> Digest {
        self.hasher.finish()
    }

    /// Hashes one item of an unordered collection.
    pub(super) fn digest_apart(&mut self, write: impl FnOnce(&mut Self)) -> Digest {
        self.apart(write, Hasher::finish)
    }

    /// Writes to a hasher of its own, and returns what `finish` makes of that.
    #[inline]
    pub(super) fn apart(
        &mut self,
        write: impl FnOnce(&mut Self),
        finish: impl FnOnce(&mut Hasher) -> Digest,
    ) -> Digest {
        let mut item = Self::new(self.hasher.algorithm, self.layout);
        (item.depth, item.fault) = (self.depth, self.fault);
        write(&mut item);
        self.fault = item.fault;
        finish(&mut item.hasher)
    }

    pub(super) fn bag(&self) -> Bag {
        Bag::new(&self.hasher.algorithm)
    }

    pub(super) fn write_bag(&mut self, bag: Bag) {
        bag.with_bytes(|bytes| self.counted_bytes(Tag::Unordered, bytes));
    }

    /// Visits what a box or a collection holds: the only ways in which a type can contain itself.
    #[inline]
    pub(super) fn nested(&mut self, write: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            self.fail("The submission is nested more than 256 levels deep.");
        }
        if self.fault.is_none() {
            self.depth += 1;
            write(self);
            self.depth -= 1;
        }
    }

    pub(crate) fn fail(&mut self, fault: &'static str) {
        self.fault.get_or_insert(fault);
    }

    #[inline]
    pub(crate) fn tag(&mut self, tag: Tag) {
        self.hasher.write_tagged(tag as u8, []);
    }

    /// Equal integers are written alike whatever their type, so keys do not depend on the platform's `usize`.
    #[inline]
    pub(super) fn integer(&mut self, negative: bool, magnitude: u128) {
        if let Ok(magnitude) = u64::try_from(magnitude) {
            self.word(if negative { Tag::Negative } else { Tag::Natural }, magnitude);
        } else {
            self.tag(if negative { Tag::WideNegative } else { Tag::WideNatural });
            self.hasher.write(&magnitude.to_le_bytes());
        }
    }

    #[inline]
    pub(super) fn float(&mut self, value: f64) {
        const QUIET_NAN: u64 = 0x7ff8 << 48;
        // A client may spell one JSON number as `5` and, after reading it back, as `5.0`.
        if self.layout == Layout::ByName && value.fract() == 0.0 && value.abs() < 1e38 {
            #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is whole and in range")]
            return self.integer(value < 0.0, value.abs() as u128);
        }
        // Adding zero turns -0.0 into 0.0.
        self.word(Tag::Float, if value.is_nan() { QUIET_NAN } else { (value + 0.0).to_bits() });
    }

    #[inline]
    pub(super) fn counted_bytes(&mut self, tag: Tag, bytes: &[u8]) {
        self.counted(tag, bytes.len());
        self.hasher.write(bytes);
    }

    #[inline]
    pub(super) fn counted(&mut self, tag: Tag, count: usize) {
        match u8::try_from(count) {
            Ok(count) if count < u8::MAX => self.hasher.write_tagged(tag as u8, [count]),
            _ => self.counted_long(tag, count),
        }
    }

    #[cold]
    fn counted_long(&mut self, tag: Tag, count: usize) {
        self.hasher.write(&[tag as u8, u8::MAX]);
        self.hasher.write(&(count as u64).to_le_bytes());
    }

    #[inline]
    fn word(&mut self, tag: Tag, word: u64) {
        self.hasher.write_tagged(tag as u8, word.to_le_bytes());
    }
}

impl fmt::Debug for KeyWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyWriter").finish_non_exhaustive()
    }
}
