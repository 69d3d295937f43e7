//! Turns a key's bytes into a digest.

use std::hash::Hasher as _;

use siphasher::sip128::{Hasher128 as _, SipHasher13};

/// A hashed key. [`Algorithm::Local`] fills only the first half.
pub(crate) type Digest = [u8; 32];

/// The hashed arguments of a call that a client's key or a token identifies.
pub(crate) type Fingerprint = [u8; 16];

/// Most keys fit in here, and are hashed in one call.
const BUFFER: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Algorithm {
    /// SipHash-1-3-128 under a random secret, for keys that never leave the process.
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

    #[inline]
    pub(crate) fn hash(&self, bytes: &[u8]) -> Digest {
        match self {
            Self::Local(key) => widen(SipHasher13::new_with_key(key).hash(bytes).as_bytes()),
            Self::Stable(key) => blake3::keyed_hash(key, bytes).into(),
        }
    }
}

#[inline]
fn widen(half: [u8; 16]) -> Digest {
    let mut digest = [0; 32];
    digest[..16].copy_from_slice(&half);
    digest
}

pub(super) struct Hasher {
    pub(super) algorithm: Algorithm,
    buffer: [u8; BUFFER],
    filled: usize,
    /// Started when the buffer first overflows.
    stream: Option<Stream>,
}

enum Stream {
    Local(SipHasher13),
    Stable(Box<blake3::Hasher>),
}

impl Stream {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Local(hasher) => hasher.write(bytes),
            Self::Stable(hasher) => _ = hasher.update(bytes),
        }
    }
}

impl Hasher {
    #[inline]
    pub(super) fn new(algorithm: Algorithm) -> Self {
        Self { algorithm, buffer: [0; BUFFER], filled: 0, stream: None }
    }

    #[inline]
    pub(super) fn write(&mut self, bytes: &[u8]) {
        match self.buffer.get_mut(self.filled..self.filled + bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.filled += bytes.len();
            }
            None => self.overflow(bytes),
        }
    }

    fn overflow(&mut self, bytes: &[u8]) {
        let stream = self.stream.get_or_insert_with(|| match &self.algorithm {
            Algorithm::Local(key) => Stream::Local(SipHasher13::new_with_key(key)),
            Algorithm::Stable(key) => Stream::Stable(Box::new(blake3::Hasher::new_keyed(key))),
        });
        stream.update(&self.buffer[..self.filled]);
        stream.update(bytes);
        self.filled = 0;
    }

    #[inline]
    pub(super) fn finish(&mut self) -> Digest {
        let rest = &self.buffer[..self.filled];
        let Some(stream) = &mut self.stream else {
            return self.algorithm.hash(rest);
        };
        stream.update(rest);
        match stream {
            Stream::Local(hasher) => widen(hasher.finish128().as_bytes()),
            Stream::Stable(hasher) => hasher.finalize().into(),
        }
    }
}
