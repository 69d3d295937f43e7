//! The ranks of the probe's `codec` that are for responses.

#![expect(clippy::unused_self, reason = "a probe is a receiver so that method lookup can choose among ranks")]

use bytes::Bytes;

use super::content::PlainValue;
use super::{RestoreResponse, SaveResponse, stored};
use crate::probe::Probe;
use crate::probe::replay::{Codec, Never, Success};
use crate::replay::{self, ReplayValue, encoding};
use crate::saved::{Encoding, Saved};

pub(crate) fn save(response: &mut impl SaveResponse) -> Option<Saved> {
    stored::save(&response.save()?, false)
}

/// The value that `bytes` hold, if it would be sent as they were.
pub(super) fn restore_checked<T: RestoreResponse>(bytes: &[u8]) -> Option<T> {
    let first = stored::decode(bytes)?;
    let mut value = T::restore(&first)?;
    stored::is_same(&first, &value.save()?).then_some(value)
}

impl<S: Success<Value: PlainValue>> Probe<S, 0> {
    #[inline]
    #[must_use]
    pub fn codec(self) -> Codec<S> {
        Codec::of_plain_value()
    }
}

impl<S: Success<Value: RestoreResponse>> Probe<S, 1> {
    #[inline]
    #[must_use]
    pub fn codec(self) -> Codec<S> {
        Codec::new(
            |result| save(S::value(result)?),
            |saved| match saved.encoding {
                Encoding::Response => restore_checked(saved),
                Encoding::Format1 => S::Value::restore_format_1(saved),
                Encoding::Value => None,
            },
        )
    }
}

impl<S: Success<Value: SaveResponse>> Probe<S, 2> {
    #[inline]
    #[must_use]
    pub fn codec(self) -> Codec<S, Never> {
        Codec::new(|result| save(S::value(result)?), |_| None)
    }
}

/// A framework's status beside a plain value. It is stored as `[status, the value's bytes]`.
///
/// The status's `POSITION` keeps the impls for `(Status, T)` and `(T, Status)` from overlapping.
pub trait StatusAndValue<const POSITION: usize>: Sized {
    type Value: ReplayValue;

    fn parts(&self) -> (u16, &Self::Value);

    fn from_parts(status: u16, value: Self::Value) -> Option<Self>;
}

impl<S: Success<Value: StatusAndValue<0>>> Probe<S, 3> {
    #[inline]
    #[must_use]
    pub fn codec(self) -> Codec<S> {
        of_status_and_value()
    }
}

impl<S: Success<Value: StatusAndValue<1>>> Probe<S, 4> {
    #[inline]
    #[must_use]
    pub fn codec(self) -> Codec<S> {
        of_status_and_value()
    }
}

fn of_status_and_value<S: Success<Value: StatusAndValue<POSITION>>, const POSITION: usize>() -> Codec<S> {
    Codec::new(
        |result| {
            let (status, value) = S::value(result)?.parts();
            let value = Bytes::from(replay::encode_exactly(value)?);
            Some(Saved::new(Encoding::Value, encoding::encode(&(status, value))?))
        },
        |saved| {
            let (status, value): (u16, Bytes) = encoding::decode(saved)?;
            S::Value::from_parts(status, ReplayValue::decode(&value)?)
        },
    )
}
