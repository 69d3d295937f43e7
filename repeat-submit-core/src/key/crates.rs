//! [`KeyPart`](crate::KeyPart) for other crates' values, each behind the feature of its name. All follow the type's
//! own `==`: two times in different zones are the same part when they are the same instant.

#[cfg(feature = "bytes")]
super::keyed_by! {
    for bytes::Bytes => |bytes| bytes[..];
    for bytes::BytesMut => |bytes| bytes[..];
}

#[cfg(feature = "uuid")]
super::keyed_by! {
    for uuid::Uuid => |id| id.as_bytes();
}

#[cfg(feature = "url")]
super::keyed_by! {
    for url::Url => |url| url.as_str();
}

/// As with `==`, a map or a set is the same in any order, and its `as_slice()` is not.
#[cfg(feature = "indexmap")]
mod indexmap {
    use indexmap::{IndexMap, IndexSet, map, set};

    use crate::key::{KeyPart, KeyWriter};

    impl<K: KeyPart, V: KeyPart, S> KeyPart for IndexMap<K, V, S> {
        fn write_key(&self, key: &mut KeyWriter) {
            key.unordered(self);
        }
    }

    impl<T: KeyPart, S> KeyPart for IndexSet<T, S> {
        fn write_key(&self, key: &mut KeyWriter) {
            key.unordered(self);
        }
    }

    impl<K: KeyPart, V: KeyPart> KeyPart for map::Slice<K, V> {
        fn write_key(&self, key: &mut KeyWriter) {
            key.sequence(self);
        }
    }

    impl<T: KeyPart> KeyPart for set::Slice<T> {
        fn write_key(&self, key: &mut KeyWriter) {
            key.sequence(self);
        }
    }
}

#[cfg(feature = "rust_decimal")]
super::keyed_by! {
    for rust_decimal::Decimal => |number| {
        let number = number.normalize();
        (number.mantissa(), number.scale())
    };
}

#[cfg(feature = "secrecy")]
super::keyed_by! {
    [T: super::KeyPart + secrecy::zeroize::Zeroize + ?Sized] for secrecy::SecretBox<T>
        => |secret| secrecy::ExposeSecret::expose_secret(secret);
}

#[cfg(feature = "chrono")]
mod chrono {
    use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Timelike};

    crate::key::keyed_by! {
        [Tz: TimeZone] for DateTime<Tz> => |time| time.naive_utc();
        for NaiveDateTime => |time| (time.date(), time.time());
        for NaiveDate => |date| (date.year(), date.ordinal());
        for NaiveTime => |time| (time.num_seconds_from_midnight(), time.nanosecond());
        for TimeDelta => |span| (span.num_seconds(), span.subsec_nanos());
    }
}

#[cfg(feature = "time")]
crate::key::keyed_by! {
    for time::OffsetDateTime => |time| time.unix_timestamp_nanos();
    for time::UtcDateTime => |time| time.unix_timestamp_nanos();
    for time::PrimitiveDateTime => |time| (time.date(), time.time());
    for time::Date => |date| date.to_ordinal_date();
    for time::Time => |time| time.as_hms_nano();
    for time::Duration => |span| span.whole_nanoseconds();
}

#[cfg(feature = "jiff")]
crate::key::keyed_by! {
    for jiff::Timestamp => |time| time.as_nanosecond();
    for jiff::ZonedDateTime => |time| time.timestamp();
    for jiff::civil::DateTime => |time| (time.date(), time.time());
    for jiff::civil::Date => |date| (date.year(), date.day_of_year());
    for jiff::civil::Time => |time| (time.hour(), time.minute(), time.second(), time.subsec_nanosecond());
    for jiff::SignedDuration => |span| span.as_nanos();
}

#[cfg(feature = "serde_json")]
mod json {
    use serde_json::{Map, Number, Value};

    use crate::key::{KeyPart, KeyWriter};

    impl KeyPart for Value {
        fn write_key(&self, key: &mut KeyWriter) {
            match self {
                Self::Null => key.null(),
                Self::Bool(value) => value.write_key(key),
                Self::Number(number) => number.write_key(key),
                Self::String(text) => text.write_key(key),
                Self::Array(items) => items.write_key(key),
                Self::Object(members) => members.write_key(key),
            }
        }
    }

    impl KeyPart for Map<String, Value> {
        fn write_key(&self, key: &mut KeyWriter) {
            key.unordered(self);
        }
    }

    impl KeyPart for Number {
        fn write_key(&self, key: &mut KeyWriter) {
            let exact = |float: &f64| Self::from_f64(*float).as_ref() == Some(self);
            if let Some(integer) = as_i128(self) {
                integer.write_key(key);
            } else if let Some(float) = self.as_f64().filter(exact) {
                float.write_key(key);
            } else {
                // With `arbitrary_precision`, a number can have more digits than a float.
                key.variant(&self.to_string());
            }
        }
    }

    /// `Number` has this method only from `serde_json` 1.0.131. Its text is needed only with `arbitrary_precision`.
    fn as_i128(number: &Number) -> Option<i128> {
        match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => Some(signed.into()),
            (_, Some(unsigned)) => Some(unsigned.into()),
            _ if number.is_f64() => None,
            _ => number.to_string().parse().ok(),
        }
    }
}

#[cfg(feature = "prost-types")]
mod prost {
    use prost_types::value::Kind;
    use prost_types::{Any, Duration, FieldMask, ListValue, Struct, Timestamp, Value};

    use crate::key::{KeyPart, KeyWriter};

    crate::key::keyed_by! {
        for Any => |any| (&any.type_url, &any.value);
        for Duration => |span| (span.seconds, span.nanos);
        for Timestamp => |time| (time.seconds, time.nanos);
        for FieldMask => |mask| mask.paths;
        for ListValue => |list| list.values;
        for Struct => |object| object.fields;
        for Value => |value| value.kind;
    }

    impl KeyPart for Kind {
        fn write_key(&self, key: &mut KeyWriter) {
            match self {
                Self::NullValue(_) => key.null(),
                Self::BoolValue(value) => value.write_key(key),
                Self::NumberValue(number) => number.write_key(key),
                Self::StringValue(text) => text.write_key(key),
                Self::ListValue(list) => list.write_key(key),
                Self::StructValue(object) => object.write_key(key),
            }
        }
    }
}
