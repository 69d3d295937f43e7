//! Keys a value by what it serializes to.

use std::any::type_name;
use std::fmt::Error;

use serde::Serialize;
use serde::ser::{self, Serializer};

use super::hasher::{Bag, Hasher};
use super::{Digest, KeyPart, KeyWriter, Tag};

/// Keys a value by what it serializes to: `key = [Serde(&order)]`.
///
/// Use it for types that cannot implement [`KeyPart`]. Fields that serde skips are not in the key, and
/// untagged variants that look alike are alike. Maps and hash sets are fine in any order. A value that fails to
/// serialize is refused as [`InvalidKey`](crate::Reason::InvalidKey).
///
/// ```
/// use repeat_submit::{Rejection, Serde, repeat_submit};
///
/// // Suppose that this is another crate's type.
/// #[derive(serde::Serialize)]
/// struct Invoice {
///     number: u64,
/// }
///
/// #[repeat_submit(key = [Serde(&invoice)])]
/// async fn send(invoice: Invoice) -> Result<(), Rejection> {
///     Ok(())
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// send(Invoice { number: 7 }).await?;
/// assert!(send(Invoice { number: 7 }).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Serde<T>(pub T);

impl<T: Serialize> KeyPart for Serde<T> {
    fn write_key(&self, key: &mut KeyWriter) {
        key.nested(|key| {
            if self.0.serialize(KeySerializer { key, type_name: type_name::<T>() }).is_err() {
                key.fail("The submission could not be serialized into a key.");
            }
        });
    }
}

struct KeySerializer<'a> {
    key: &'a mut KeyWriter,
    /// Of the value that is being serialized.
    type_name: &'static str,
}

impl<'a> KeySerializer<'a> {
    fn items(self) -> Items<'a> {
        self.key.tag(Tag::Sequence);
        // With the tag and the count that end it.
        self.key.options.framing += 3;
        Items { key: self.key, count: 0 }
    }

    fn fields(self) -> Fields<'a> {
        if self.key.is_by_name() {
            Fields::ByName(Entries::new(self.key, true))
        } else {
            Fields::ByPosition(self.items())
        }
    }

    fn variant(self, name: &str) -> Self {
        self.key.variant(name);
        self
    }
}

macro_rules! primitives {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Result<(), Error> {
            value.write_key(self.key);
            Ok(())
        }
    )*};
}

impl<'a> Serializer for KeySerializer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Items<'a>;
    type SerializeTupleVariant = Items<'a>;
    type SerializeStruct = Fields<'a>;
    type SerializeStructVariant = Fields<'a>;
    type SerializeMap = Entries<'a>;

    primitives!(
        serialize_bool: bool, serialize_char: char, serialize_str: &str, serialize_bytes: &[u8],
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128,
        serialize_f32: f32, serialize_f64: f64
    );

    fn serialize_none(self) -> Result<(), Error> {
        self.key.none();
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        Some(Serde(value)).write_key(self.key);
        Ok(())
    }

    fn serialize_unit(self) -> Result<(), Error> {
        // Any type but `()` that serializes this way is a null, such as JSON's.
        if self.type_name.ends_with("()") {
            self.key.tag(Tag::None);
        } else {
            self.key.null();
        }
        Ok(())
    }

    fn serialize_unit_struct(self, _: &str) -> Result<(), Error> {
        self.key.tag(Tag::None);
        Ok(())
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Error> {
        self.variant(variant).serialize_unit_struct("")
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<(), Error> {
        Serde(value).write_key(self.key);
        Ok(())
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<(), Error> {
        self.variant(variant).serialize_newtype_struct(name, value)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>, Error> {
        Ok(self.items())
    }

    fn serialize_tuple(self, _: usize) -> Result<Items<'a>, Error> {
        Ok(self.items())
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Items<'a>, Error> {
        Ok(self.items())
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Items<'a>, Error> {
        Ok(self.variant(variant).items())
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Fields<'a>, Error> {
        Ok(self.fields())
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Fields<'a>, Error> {
        Ok(self.variant(variant).fields())
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Entries<'a>, Error> {
        // A struct with a flattened field serializes as a map, and unlike a real map does not know its length.
        let skips_none = self.key.is_by_name() && length.is_none();
        Ok(Entries::new(self.key, skips_none))
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<(), Error> {
        let mut items = items.into_iter();
        // One item has no order, and such a set keeps the bytes that it has in format 1.
        if items.size_hint().0 > 1 && is_hash_set::<I>() {
            let mut bag = self.key.bag();
            items.for_each(|item| bag.add(self.key.digest_apart(|key| Serde(item).write_key(key))));
            self.key.write_bag(bag);
            return Ok(());
        }
        let mut sequence = self.items();
        items.try_for_each(|item| ser::SerializeSeq::serialize_element(&mut sequence, &item))?;
        ser::SerializeSeq::end(sequence)
    }
}

/// To serde a set is a sequence like any other, and only the name of its type gives it away.
fn is_hash_set<Collection>() -> bool {
    type_name::<Collection>().split('<').next().is_some_and(|path| path.ends_with("HashSet"))
}

/// The elements of a sequence.
struct Items<'a> {
    key: &'a mut KeyWriter,
    count: usize,
}

macro_rules! items {
    ($($trait:ident::$method:ident),*) => {$(
        impl ser::$trait for Items<'_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                Serde(value).write_key(self.key);
                self.count += 1;
                Ok(())
            }

            fn end(self) -> Result<(), Error> {
                self.key.counted(Tag::End, self.count);
                Ok(())
            }
        }
    )*};
}

items!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

/// The named fields of a struct.
enum Fields<'a> {
    ByPosition(Items<'a>),
    ByName(Entries<'a>),
}

macro_rules! fields {
    ($($trait:ident),*) => {$(
        impl ser::$trait for Fields<'_> {
            type Ok = ();
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Error> {
                match self {
                    Self::ByPosition(items) => {
                        let start = items.key.hasher.len();
                        items.key.variant(name);
                        items.key.options.framing += items.key.hasher.len() - start;
                        ser::SerializeSeq::serialize_element(items, value)
                    }
                    Self::ByName(entries) => ser::SerializeMap::serialize_entry(entries, name, value),
                }
            }

            fn end(self) -> Result<(), Error> {
                match self {
                    Self::ByPosition(items) => ser::SerializeSeq::end(items),
                    Self::ByName(entries) => ser::SerializeMap::end(entries),
                }
            }
        }
    )*};
}

fields!(SerializeStruct, SerializeStructVariant);

struct Entries<'a> {
    key: &'a mut KeyWriter,
    /// The map key whose value comes next.
    name: Digest,
    bag: Bag,
    /// Set for a struct's fields in a fingerprint.
    skips_none: bool,
}

impl<'a> Entries<'a> {
    fn new(key: &'a mut KeyWriter, skips_none: bool) -> Self {
        Self { bag: key.bag(), key, name: Digest::default(), skips_none }
    }
}

impl ser::SerializeMap for Entries<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, name: &T) -> Result<(), Error> {
        let finish = if self.key.is_by_name() { Hasher::finish_if_long } else { Hasher::finish };
        self.name = self.key.apart(|key| Serde(name).write_key(key), finish);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let mut is_none = false;
        let entry = self.key.digest_apart(|key| {
            if self.skips_none {
                Serde(value).write_key(key);
                is_none = key.is_none();
                self.name.write_key(key);
            } else {
                (self.name, Serde(value)).write_key(key);
            }
        });
        if !is_none {
            self.bag.add(entry);
        }
        Ok(())
    }

    fn end(self) -> Result<(), Error> {
        self.key.write_bag(self.bag);
        Ok(())
    }
}
