//! Turns a key's bytes into a digest.

use super::local::{BLOCK, Local};

/// A hashed key. [`Algorithm::Local`] fills only the first half.
pub(crate) type Digest = [u8; 32];

/// The hashed arguments of a call that a client's key or a token identifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// Keeps the bytes aligned, so that they are copied in whole words.
#[repr(u64)]
pub(crate) enum Fingerprint {
    ByName([u8; 16]),
    /// What records of format 1 hold.
    ByPosition([u8; 16]),
}

/// BLAKE3 hashes up to 16 kilobytes side by side, but only if it gets them at once, from a multiple of their size on.
const WIDE_BLOCK: usize = 16 * 1024;

#[derive(Clone, Copy)]
pub(crate) enum Algorithm {
    /// [`Local`] under a random secret, for keys that never leave the process.
    Local([u8; 16]),
    /// Keyed BLAKE3, the same on every platform and in every release.
    Stable([u8; 32]),
}

impl Algorithm {
    /// The algorithm of a shared guard. `purpose` keeps the digests and the token signatures apart.
    pub(crate) fn stable(purpose: &str, namespace: &str, secret: &[u8]) -> Self {
        let mut key = blake3::Hasher::new_derive_key(purpose);
        key.update(&(namespace.len() as u64).to_le_bytes());
        key.update(namespace.as_bytes()).update(secret);
        Self::Stable(key.finalize().into())
    }

    pub(crate) fn hash(&self, bytes: &[u8]) -> Digest {
        if let Self::Stable(secret) = self {
            return blake3::keyed_hash(secret, bytes).into();
        }
        let mut hasher = Hasher::new(*self);
        hasher.write(bytes);
        hasher.finish()
    }
}

#[inline]
pub(crate) fn first_half(digest: &Digest) -> u128 {
    u128::from_le_bytes(digest.as_chunks().0[0])
}

#[inline]
fn join(halves: [u128; 2]) -> Digest {
    let mut digest = [0; 32];
    digest[..16].copy_from_slice(&halves[0].to_le_bytes());
    digest[16..].copy_from_slice(&halves[1].to_le_bytes());
    digest
}

/// The digests of items whose order does not matter.
pub(super) enum Bag {
    /// A sum is safe here: without the secret, which never leaves the process, nobody can craft items that collide.
    Summed(u128),
    /// A stable digest may have no secret, and then a sum could be made to collide.
    Sorted(Vec<Digest>),
}

impl Bag {
    pub(super) fn new(algorithm: &Algorithm) -> Self {
        match algorithm {
            Algorithm::Local(_) => Self::Summed(0),
            Algorithm::Stable(_) => Self::Sorted(Vec::new()),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, digest: Digest) {
        match self {
            Self::Summed(sum) => *sum = sum.wrapping_add(first_half(&digest)),
            Self::Sorted(digests) => digests.push(digest),
        }
    }

    pub(super) fn with_bytes(self, write: impl FnOnce(&[u8])) {
        match self {
            Self::Summed(sum) => write(&sum.to_le_bytes()),
            Self::Sorted(mut digests) => {
                digests.sort_unstable();
                write(digests.as_flattened());
            }
        }
    }
}

pub(super) struct Hasher {
    pub(super) algorithm: Algorithm,
    /// The last block, with zeros after what is filled. Most keys fit in here, and are hashed in one call.
    block: [u8; BLOCK],
    filled: usize,
    /// How many bytes have gone into the stream.
    streamed: usize,
    /// Started when the block first overflows.
    stream: Option<Stream>,
}

enum Stream {
    Local(Local),
    Stable(Box<Stable>),
}

impl Stream {
    /// Takes the last block, of which `filled` bytes count, and the length of the whole input.
    fn finish(&mut self, block: &[u8; BLOCK], filled: usize, length: usize) -> Digest {
        match self {
            Self::Local(hasher) => join([hasher.finish(block, filled, length), 0]),
            Self::Stable(stable) => {
                stable.update(&block[..filled]);
                stable.hasher.update(&stable.pending).finalize().into()
            }
        }
    }
}

/// Collects small writes for BLAKE3.
struct Stable {
    hasher: blake3::Hasher,
    /// Less than a [`WIDE_BLOCK`].
    pending: Vec<u8>,
}

impl Stable {
    fn update(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(WIDE_BLOCK - self.pending.len()));
        self.pending.extend_from_slice(head);
        if self.pending.len() == WIDE_BLOCK {
            let (blocks, tail) = rest.as_chunks::<WIDE_BLOCK>();
            self.hasher.update(&self.pending).update(blocks.as_flattened());
            tail.clone_into(&mut self.pending);
        }
    }
}

impl Hasher {
    #[inline]
    pub(super) fn new(algorithm: Algorithm) -> Self {
        Self { algorithm, block: [0; BLOCK], filled: 0, streamed: 0, stream: None }
    }

    #[inline]
    pub(super) fn write(&mut self, bytes: &[u8]) {
        let (start, end) = (self.filled, self.filled.wrapping_add(bytes.len()));
        match self.block.get_mut(start..end) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.filled = end;
            }
            None => self.overflow(bytes),
        }
    }

    /// The same as two writes. To join them in an array first would stall the processor, which cannot read one word
    /// from two pending stores.
    #[inline]
    pub(super) fn write_tagged<const N: usize>(&mut self, tag: u8, bytes: [u8; N]) {
        let start = self.filled;
        if start < BLOCK - N {
            self.block[start] = tag;
            self.block[start + 1..][..N].copy_from_slice(&bytes);
            self.filled = start + 1 + N;
        } else {
            self.write_apart(tag, bytes);
        }
    }

    #[cold]
    fn write_apart<const N: usize>(&mut self, tag: u8, bytes: [u8; N]) {
        self.write(&[tag]);
        self.write(&bytes);
    }

    /// How many bytes have been written.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.streamed + self.filled
    }

    /// Undoes a write of one byte, which is still in the last block. Another write must follow before the end.
    #[inline]
    pub(super) fn take_back_byte(&mut self) {
        self.filled -= 1;
        self.block[self.filled] = 0;
    }

    /// Streams all blocks but the last. They begin at multiples of their size, however the bytes were split into writes.
    #[cold]
    fn overflow(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(BLOCK - self.filled);
        let (middle, last) = rest.split_at((rest.len() - 1) / BLOCK * BLOCK);
        self.block[self.filled..].copy_from_slice(head);
        let stream = self.stream.get_or_insert_with(|| match &self.algorithm {
            Algorithm::Local(secret) => Stream::Local(Local::new(secret)),
            Algorithm::Stable(secret) => {
                let pending = Vec::with_capacity((bytes.len() + 2 * BLOCK).min(WIDE_BLOCK));
                Stream::Stable(Box::new(Stable { hasher: blake3::Hasher::new_keyed(secret), pending }))
            }
        });
        for blocks in [&self.block, middle] {
            match stream {
                Stream::Local(hasher) => hasher.update(blocks.as_chunks().0),
                Stream::Stable(hasher) => hasher.update(blocks),
            }
        }
        self.streamed += BLOCK + middle.len();
        self.block = [0; BLOCK];
        self.block[..last.len()].copy_from_slice(last);
        self.filled = last.len();
    }

    /// The digest is put together from words, so that it can stay in registers.
    #[inline(always)]
    pub(super) fn finish(&mut self) -> Digest {
        let halves = |digest: Digest| [0, 1].map(|half| u128::from_le_bytes(digest.as_chunks().0[half]));
        join(match (&mut self.stream, &self.algorithm) {
            (None, Algorithm::Local(secret)) => [Local::hash_one(secret, &self.block, self.filled), 0],
            (None, Algorithm::Stable(secret)) => halves(blake3::keyed_hash(secret, &self.block[..self.filled]).into()),
            (Some(stream), _) => halves(stream.finish(&self.block, self.filled, self.streamed + self.filled)),
        })
    }

    /// Saves hashing an input that is shorter than a digest: it stands for itself, with its length in the last byte.
    #[cfg(feature = "serde")]
    pub(super) fn finish_if_long(&mut self) -> Digest {
        let (mut digest, last) = match u8::try_from(self.len()) {
            Ok(length @ ..32) => (self.block.as_chunks().0[0], length),
            _ => (self.finish(), u8::MAX),
        };
        digest[31] = last;
        digest
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const LOCAL: Algorithm = Algorithm::Local([7; 16]);

    /// On both sides of each size at which a hasher changes its way of working.
    fn lengths() -> impl Iterator<Item = usize> {
        let edges =
            [32, 40, BLOCK, 2 * BLOCK, 1024, 1024 + BLOCK, 2048, WIDE_BLOCK, WIDE_BLOCK + BLOCK, 3 * WIDE_BLOCK];
        edges.into_iter().flat_map(|edge| edge - 1..=edge + 1).chain([0, 1])
    }

    fn input(length: usize) -> Vec<u8> {
        (0..=250).cycle().take(length).collect()
    }

    #[test]
    fn a_digest_does_not_depend_on_how_its_bytes_were_written() {
        for bytes in lengths().map(input) {
            let stable = (Algorithm::Stable([7; 32]), blake3::keyed_hash(&[7; 32], &bytes).into());
            for (algorithm, expected) in [(LOCAL, LOCAL.hash(&bytes)), stable] {
                for size in [1, 9, 255, 256, 257, 5000, 40_000] {
                    let mut hasher = Hasher::new(algorithm);
                    for piece in bytes.chunks(size) {
                        hasher.write_tagged(9, []);
                        hasher.take_back_byte();
                        match <[u8; 9]>::try_from(piece) {
                            Ok([tag, word @ ..]) => hasher.write_tagged(tag, word),
                            Err(_) => hasher.write(piece),
                        }
                    }
                    assert_eq!((hasher.len(), hasher.finish()), (bytes.len(), expected), "in pieces of {size}");
                }
            }
        }
    }

    #[test]
    fn a_local_digest_depends_on_every_byte_and_on_the_length() {
        let mut digests = HashSet::new();
        for length in 0..1400 {
            assert!(digests.insert(LOCAL.hash(&vec![0; length])));
        }
        for length in lengths().filter(|&length| length < 3000) {
            for (position, bit) in (0..length).flat_map(|position| [(position, 1), (position, 0x80)]) {
                let mut bytes = vec![0; length];
                bytes[position] = bit;
                assert!(digests.insert(LOCAL.hash(&bytes)), "byte {position} of {length}");
            }
        }
    }

    #[test]
    #[cfg(feature = "serde")]
    fn short_inputs_that_stand_for_themselves_are_all_different() {
        let mut digests = HashSet::new();
        for (length, last) in (1..70).flat_map(|length| [0, 1, 31, 255].map(|last| (length, last))) {
            let mut hasher = Hasher::new(LOCAL);
            hasher.write(&vec![0; length - 1]);
            hasher.write(&[last]);
            assert!(digests.insert(hasher.finish_if_long()));
        }
    }

    #[test]
    fn a_local_digest_depends_on_the_secret_and_on_the_order_of_its_parts() {
        let bytes = input(4096);
        assert_ne!(LOCAL.hash(&bytes), Algorithm::Local([8; 16]).hash(&bytes));
        for size in [8, 16, 32, BLOCK, 1024] {
            let mut swapped = bytes.clone();
            swapped[..2 * size].rotate_left(size);
            assert_ne!(LOCAL.hash(&bytes), LOCAL.hash(&swapped));
        }
    }
}
