//! A [`Record`] as the bytes that a shared store holds. `docs/formats.md` describes them and golden vectors pin them.

use std::time::Duration;

use super::{Held, Phase, Record, StoreError};
use crate::clock::micros;
use crate::key::Fingerprint;

const VERSION: u8 = 1;

const RUNNING: u8 = b'R';
const COMPLETED: u8 = b'C';
const INTERRUPTED: u8 = b'I';

const HAS_FINGERPRINT: u8 = 1;
const HAS_RESULT: u8 = 2;

/// Makes every call's bytes unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    /// Random for each guard.
    pub(crate) node: [u8; 16],
    /// Counts that guard's claims.
    pub(crate) serial: u64,
}

/// The value of a key whose call is running: its owner token.
///
/// It is stored for a lease plus `hold`. So if no more than `hold` is left, its lease has run out, and a crashed call
/// turns into an interrupted one with nobody having to write.
pub(crate) fn running(owner: Owner, fingerprint: Option<Fingerprint>, hold: Duration) -> Vec<u8> {
    encode(RUNNING, owner, hold, fingerprint, None)
}

/// The value of a key whose call has ended.
pub(crate) fn finished(owner: Owner, record: &Record) -> Vec<u8> {
    let state = if record.phase == Phase::Completed { COMPLETED } else { INTERRUPTED };
    encode(state, owner, Duration::ZERO, record.fingerprint, record.result.as_deref())
}

fn encode(state: u8, owner: Owner, hold: Duration, fingerprint: Option<Fingerprint>, result: Option<&[u8]>) -> Vec<u8> {
    let flags = fingerprint.map_or(0, |_| HAS_FINGERPRINT) | result.map_or(0, |_| HAS_RESULT);
    [
        &[VERSION, state, flags][..],
        &owner.node,
        &owner.serial.to_le_bytes(),
        &micros(hold).to_le_bytes(),
        fingerprint.as_slice().as_flattened(),
        result.unwrap_or_default(),
    ]
    .concat()
}

pub(crate) struct Decoded {
    pub(crate) record: Record,
    /// Set if the value is an owner token.
    pub(crate) unsettled_by: Option<Owner>,
}

pub(crate) fn decode(held: &Held) -> Result<Decoded, StoreError> {
    match held.value.split_first() {
        Some((&VERSION, rest)) => read(rest, held.remaining).ok_or_else(|| "the key holds a damaged record".into()),
        Some((version, _)) => Err(format!("the key holds a record of unknown format version {version}").into()),
        None => Err("the key holds an empty record".into()),
    }
}

fn read(mut bytes: &[u8], remaining: Duration) -> Option<Decoded> {
    let [state, flags] = take(&mut bytes)?;
    let owner = Owner { node: take(&mut bytes)?, serial: u64::from_le_bytes(take(&mut bytes)?) };
    let hold = Duration::from_micros(u64::from_le_bytes(take(&mut bytes)?));
    let fingerprint = if flags & HAS_FINGERPRINT == 0 { None } else { Some(take(&mut bytes)?) };
    let result = match flags & !HAS_FINGERPRINT {
        0 if bytes.is_empty() => None,
        HAS_RESULT if state == COMPLETED => Some(bytes.into()),
        _ => return None,
    };
    let phase = match state {
        RUNNING if remaining > hold || hold.is_zero() => Phase::Running,
        RUNNING | INTERRUPTED => Phase::Interrupted,
        COMPLETED => Phase::Completed,
        _ => return None,
    };
    let record = Record { phase, fingerprint, result, remaining, remote: true };
    Some(Decoded { record, unsettled_by: (state == RUNNING).then_some(owner) })
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Rounds up to what [`Store`](super::Store) promises of a `ttl`.
pub(crate) fn ttl(span: Duration) -> Duration {
    Duration::from_millis(micros(span).div_ceil(1000).max(1))
}
