//! The hash of keys that never leave the process.
//!
//! Only the hash of a key is kept, so no client may be able to find a collision. The hash has two stages, as in UMAC
//! (Black and others, 1999). NH, a universal hash, shrinks each kilobyte to 32 bytes. SipHash-1-3-128 then hashes those
//! and the total length. NH is the faster, but it is safe only while its output is hidden, and SipHash hides it.

use std::hash::Hasher as _;
use std::mem;
use std::sync::LazyLock;

use siphasher::sip128::{Hasher128 as _, SipHasher13};

use crate::random::random;

/// The input arrives in blocks of this many bytes.
pub(super) const BLOCK: usize = 256;

/// How many blocks go into one output of NH.
const SPAN: usize = 4;

/// NH takes this many bytes in each turn of its loop.
const STEP: usize = 32;

/// The least that SipHash gets after NH: one output and the length. Shorter inputs go to SipHash as they are, so the two
/// kinds cannot be confused.
const SHRUNK: usize = 40;

/// For each block of a span, a secret for each of NH's two sums.
static NH_SECRETS: LazyLock<[[[u8; BLOCK]; 2]; SPAN]> = LazyLock::new(|| [(); SPAN].map(|()| [random(), random()]));

#[derive(Clone, Copy)]
pub(super) struct Local {
    sip: SipHasher13,
    /// Whatever two inputs of one length are, NH gives them the same sum under at most one secret in 2^64. So there are
    /// two sums, under independent secrets.
    sums: [u128; 2],
    /// How many blocks are in the sums.
    blocks: usize,
}

impl Local {
    #[inline]
    pub(super) fn new(secret: &[u8; 16]) -> Self {
        // The crate's own conversion from bytes is not inlined.
        Self { sip: SipHasher13::new_with_keys(word(secret, 0), word(secret, 1)), sums: [0; 2], blocks: 0 }
    }

    /// Hashes an input that fits in a block. The rest of the block must be zeros.
    pub(super) fn hash_one(secret: &[u8; 16], block: &[u8; BLOCK], length: usize) -> u128 {
        let hasher = Self::new(secret);
        if length < SHRUNK { hasher.sip.hash(&block[..length]).into() } else { hasher.finish(block, length, length) }
    }

    /// Takes any blocks but the last.
    pub(super) fn update(&mut self, blocks: &[[u8; BLOCK]]) {
        for block in blocks {
            self.nh(block.as_chunks().0);
            self.blocks = (self.blocks + 1) % SPAN;
            if self.blocks == 0 {
                self.end_span();
            }
        }
    }

    /// Takes the last block, which has zeros after `filled` bytes, and the length of the whole input.
    #[inline(always)]
    pub(super) fn finish(mut self, block: &[u8; BLOCK], filled: usize, length: usize) -> u128 {
        self.nh(&block.as_chunks().0[..filled.div_ceil(STEP)]);
        self.end_span();
        self.sip.write_u64(length as u64);
        self.sip.finish128().into()
    }

    /// Adds a word of the secret to each word of the input, multiplies the results in pairs, and sums the products.
    #[inline(always)]
    fn nh(&mut self, steps: &[[u8; STEP]]) {
        let (mut sums, secrets) = (self.sums, &NH_SECRETS[self.blocks]);
        for (index, step) in steps.iter().enumerate() {
            for (sum, secret) in sums.iter_mut().zip(secrets) {
                let secret = &secret.as_chunks::<STEP>().0[index];
                let masked = |at| u128::from(word(step, at).wrapping_add(word(secret, at)));
                *sum = sum.wrapping_add(masked(0) * masked(1)).wrapping_add(masked(2) * masked(3));
            }
        }
        self.sums = sums;
    }

    #[inline(always)]
    fn end_span(&mut self) {
        for sum in mem::take(&mut self.sums).map(u128::to_le_bytes) {
            self.sip.write_u64(word(&sum, 0));
            self.sip.write_u64(word(&sum, 1));
        }
    }
}

#[inline(always)]
fn word(bytes: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(bytes.as_chunks().0[index])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key::{Algorithm, first_half};

    /// NH as the paper defines it, under the secret of one of the two sums.
    fn nh(input: &[u8], sum: usize) -> u128 {
        let secret: Vec<u8> = NH_SECRETS.iter().flat_map(|secrets| secrets[sum]).collect();
        let masked = |index| u128::from(word(input, index).wrapping_add(word(&secret, index)));
        (0..input.len() / 16).fold(0, |sum, pair| sum.wrapping_add(masked(2 * pair) * masked(2 * pair + 1)))
    }

    #[test]
    fn it_is_siphash_of_two_sums_for_each_kilobyte() {
        assert!(NH_SECRETS.iter().all(|[first, second]| first != second));
        for length in [SHRUNK, 70, 256, 257, 1024, 1025, 5000] {
            let mut input: Vec<u8> = (0..=250).cycle().take(length).collect();
            let hash = first_half(&Algorithm::Local([7; 16]).hash(&input));

            input.resize(length.next_multiple_of(STEP), 0);
            let mut sip = SipHasher13::new_with_key(&[7; 16]);
            for sum in input.chunks(SPAN * BLOCK).flat_map(|span| [nh(span, 0), nh(span, 1)]) {
                sip.write(&sum.to_le_bytes());
            }
            sip.write(&(length as u64).to_le_bytes());
            assert_eq!(hash, sip.finish128().as_u128(), "{length} bytes");
        }
    }
}
