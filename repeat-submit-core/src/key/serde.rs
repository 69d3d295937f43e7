//! Keys a value by what it serializes to.

use std::fmt::Error;

use serde::Serialize;
use serde::ser::{self, Serializer};

use super::hasher::Bag;
use super::{Digest, KeyPart, KeyWriter, Tag};

/// Keys a value by what it serializes to: `key = [Serde(&order)]`.
///
/// This is the way out for types that cannot implement [`KeyPart`]. Fields that serde skips are not in the key,
/// untagged variants that look alike are alike, and a `HashSet` is written in its random order. Maps are fine in any
/// order. A value that fails to serialize is refused as [`InvalidKey`](crate::Reason::InvalidKey).
#[derive(Clone, Copy, Debug)]
pub struct Serde<T>(pub T);

impl<T: Serialize> KeyPart for Serde<T> {
    fn write_key(&self, key: &mut KeyWriter) {
        key.nested(|key| {
            if self.0.serialize(KeySerializer(key)).is_err() {
                key.fail("The submission could not be serialized into a key.");
            }
        });
    }
}

struct KeySerializer<'a>(&'a mut KeyWriter);

impl<'a> KeySerializer<'a> {
    fn items(self) -> Items<'a> {
        self.0.tag(Tag::Sequence);
        Items { key: self.0, count: 0 }
    }

    fn variant(self, name: &str) -> Self {
        self.0.variant(name);
        self
    }
}

macro_rules! primitives {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Result<(), Error> {
            value.write_key(self.0);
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
    type SerializeStruct = Items<'a>;
    type SerializeStructVariant = Items<'a>;
    type SerializeMap = Entries<'a>;

    primitives!(
        serialize_bool: bool, serialize_char: char, serialize_str: &str, serialize_bytes: &[u8],
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128,
        serialize_f32: f32, serialize_f64: f64
    );

    fn serialize_none(self) -> Result<(), Error> {
        self.0.tag(Tag::None);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        Some(Serde(value)).write_key(self.0);
        Ok(())
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Result<(), Error> {
        self.serialize_none()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Error> {
        self.variant(variant).serialize_none()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<(), Error> {
        Serde(value).write_key(self.0);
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

    fn serialize_struct(self, _: &str, _: usize) -> Result<Items<'a>, Error> {
        Ok(self.items())
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Items<'a>, Error> {
        Ok(self.variant(variant).items())
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Entries<'a>, Error> {
        Ok(Entries { bag: self.0.bag(), key: self.0, name: Digest::default() })
    }
}

/// The elements of a sequence, or the named fields of a struct.
struct Items<'a> {
    key: &'a mut KeyWriter,
    count: usize,
}

macro_rules! items {
    ($($trait:ident::$method:ident($($name:ident)?)),*) => {$(
        impl ser::$trait for Items<'_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), Error> {
                $(self.key.variant($name);)?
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
    SerializeSeq::serialize_element(),
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name)
);

struct Entries<'a> {
    key: &'a mut KeyWriter,
    /// The map key whose value comes next.
    name: Digest,
    bag: Bag,
}

impl ser::SerializeMap for Entries<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, name: &T) -> Result<(), Error> {
        self.name = self.key.digest_apart(|key| Serde(name).write_key(key));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.bag.add(self.key.digest_apart(|key| (self.name, Serde(value)).write_key(key)));
        Ok(())
    }

    fn end(self) -> Result<(), Error> {
        self.key.write_bag(self.bag);
        Ok(())
    }
}
