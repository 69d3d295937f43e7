//! The buffer in which a request is given one spelling, to be hashed in one call.

use std::ops::Range;

use crate::key::{Algorithm, Digest};

/// From this length on, a piece is hashed where it is, and its digest is written instead. A shorter one is faster to
/// copy, because BLAKE3 reaches its full speed only on 16 KiB at a time.
pub(super) const LONG: usize = 16 << 10;

/// Lets a whole word be read at the last name too.
const PADDING: [u8; 8] = [0; 8];

/// Lengths and counts follow what they describe, so that nothing has to be measured before it is written. Read from the
/// end, the bytes can be split in only one way.
pub(super) struct Canonical {
    pub(super) bytes: Vec<u8>,
    pub(super) algorithm: Algorithm,
}

impl Canonical {
    pub(super) fn count(&mut self, count: usize) {
        match u8::try_from(count) {
            Ok(count) if count < u8::MAX => self.bytes.push(count),
            _ => {
                self.bytes.extend((count as u64).to_le_bytes());
                self.bytes.push(u8::MAX);
            }
        }
    }

    pub(super) fn piece(&mut self, piece: &[u8]) {
        if piece.len() < LONG {
            self.bytes.extend_from_slice(piece);
        } else {
            self.bytes.extend(self.algorithm.hash(piece));
        }
        self.count(piece.len());
    }

    /// Makes a piece of what `write` appends.
    pub(super) fn piece_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        let length = self.bytes.len() - start;
        if length >= LONG {
            let digest = self.take_digest(start);
            self.bytes.extend(digest);
        }
        self.count(length);
    }

    /// Writes each item, and then their count.
    pub(super) fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        let mut count = 0;
        for item in items {
            write(self, item);
            count += 1;
        }
        self.count(count);
    }

    /// Removes and hashes what was written from `start` on.
    pub(super) fn take_digest(&mut self, start: usize) -> Digest {
        let digest = self.algorithm.hash(&self.bytes[start..]);
        self.bytes.truncate(start);
        digest
    }

    /// Puts `members`, which fill the end of the buffer, in the order of their names. Those of one name keep their order.
    pub(super) fn sort(&mut self, members: &mut [Member]) {
        let [first, _, ..] = members else { return };
        let (start, end, bytes) = (first.start as usize, self.bytes.len(), &mut self.bytes);
        bytes.extend_from_slice(&PADDING);
        for member in &mut *members {
            member.prefix = prefix(bytes, member.name());
        }
        let order = |a: &Member, b: &Member| {
            a.prefix.cmp(&b.prefix).then_with(|| bytes[a.name()].cmp(&bytes[b.name()]).then(a.start.cmp(&b.start)))
        };
        if !members.is_sorted_by(|a, b| order(a, b).is_le()) {
            members.sort_unstable_by(order);
            for member in members {
                bytes.extend_from_within(member.start as usize..member.end as usize);
            }
            bytes.copy_within(end + PADDING.len().., start);
        }
        bytes.truncate(end);
    }
}

/// Where a member of an object, or a field of a form, lies in the buffer. It starts with its name.
pub(super) struct Member {
    /// The name's first bytes as a number, which decides most comparisons. `sort` fills it in.
    prefix: u64,
    // A form of tiny fields has a member for every two bytes, so these are kept small.
    start: u32,
    name_end: u32,
    end: u32,
}

impl Member {
    /// `None` beyond 4 GiB.
    pub(super) fn new(name: Range<usize>, end: usize) -> Option<Self> {
        let (start, name_end) = (name.start.try_into().ok()?, name.end.try_into().ok()?);
        Some(Self { prefix: 0, start, name_end, end: end.try_into().ok()? })
    }

    fn name(&self) -> Range<usize> {
        self.start as usize..self.name_end as usize
    }
}

/// The first eight bytes of `name`, padded with zeros.
fn prefix(bytes: &[u8], name: Range<usize>) -> u64 {
    let word = u64::from_be_bytes(*bytes[name.start..].first_chunk().expect("the buffer is padded"));
    if name.len() < 8 { word & !(u64::MAX >> (8 * name.len())) } else { word }
}
