//! Results as MessagePack with named fields. It is self-describing like JSON, so `flatten`, `skip_serializing_if` and
//! untagged enums survive; unlike JSON it also keeps NaN, bytes and maps with any keys. It is a stored format.

use std::io;

use rmp_serde::decode::ReadSlice;
use rmp_serde::{Deserializer, Serializer};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

/// The largest result that is stored.
pub(crate) const MAX_BYTES: usize = 1 << 20;

/// Keeps a stored result from exhausting the stack.
const MAX_DEPTH: usize = 256;

pub(crate) fn encode(result: &(impl Serialize + ?Sized)) -> Option<Vec<u8>> {
    encode_sized(result, 128)
}

/// For a result that is expected to take `size` bytes.
pub(crate) fn encode_sized(result: &(impl Serialize + ?Sized), size: usize) -> Option<Vec<u8>> {
    let mut bytes = Capped(Vec::with_capacity(size.min(MAX_BYTES)));
    // Inside `flatten` serde always decodes the human-readable way, so ids and addresses must be encoded that way.
    result.serialize(&mut Serializer::new(&mut bytes).with_struct_map().with_human_readable()).ok()?;
    Some(bytes.0)
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    check_depth(bytes)?;
    read(Deserializer::from_read_ref(bytes))
}

/// Slower, but also takes a type that could borrow from its input. It fails if the value does.
#[cfg(feature = "http")]
pub(crate) fn decode_without_lending<T: Deserialize<'static>>(bytes: &[u8]) -> Option<T> {
    check_depth(bytes)?;
    read(Deserializer::new(bytes))
}

/// The decoder does not count enums towards the depth, except when it skips over them.
fn check_depth(bytes: &[u8]) -> Option<IgnoredAny> {
    if bytes.len() > MAX_DEPTH * 2 { read(Deserializer::from_read_ref(bytes)) } else { Some(IgnoredAny) }
}

fn read<'de, T: Deserialize<'de>>(decoder: Deserializer<impl ReadSlice<'de>>) -> Option<T> {
    let mut decoder = decoder.with_human_readable();
    decoder.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut decoder).ok()
}

/// Stops the encoder at the limit, so that a huge result is never copied whole.
struct Capped(Vec<u8>);

impl io::Write for Capped {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
