//! A [`Record`] as the bytes that a shared store holds. `docs/formats.md` describes them and golden vectors pin them.

use std::time::Duration;

use super::{Held, StoreError};
use crate::clock::micros;
use crate::key::Fingerprint;
use crate::record::{Phase, Record, RecordId, Source};
use crate::saved::{Encoding, Saved};

const RUNNING: u8 = b'R';
const COMPLETED: u8 = b'C';
const INTERRUPTED: u8 = b'I';

const HAS_FINGERPRINT: u8 = 1;
const HAS_RESULT: u8 = 2;
/// Since version 2.
const IS_RESPONSE: u8 = 4;

/// Makes every call's bytes unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    /// Random for each guard.
    pub(crate) node: [u8; 16],
    /// Counts that guard's claims.
    pub(crate) serial: u64,
}

impl Owner {
    /// Names the record that this call leaves.
    pub(crate) fn record_id(self) -> RecordId {
        let serial = self.serial.to_le_bytes();
        std::array::from_fn(|index| self.node[index] ^ serial[index])
    }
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
    encode(state, owner, Duration::ZERO, record.fingerprint, record.result.as_ref())
}

fn encode(
    state: u8,
    owner: Owner,
    hold: Duration,
    fingerprint: Option<Fingerprint>,
    result: Option<&Saved>,
) -> Vec<u8> {
    let result_flags = result.map_or(0, |result| match result.encoding {
        Encoding::Value | Encoding::Format1 => HAS_RESULT,
        Encoding::Response => HAS_RESULT | IS_RESPONSE,
    });
    // Only a fingerprint needs version 2. Nodes of the first release answer that with "try again", and without a key or a
    // token that retry would be a second submission. So version 1 names a result's encoding where a finished call has
    // no hold, and where those nodes do not look.
    let needs_version_2 = matches!(fingerprint, Some(Fingerprint::ByName(_)));
    let (result_flags, hold) = match result {
        Some(result) if !needs_version_2 && result.encoding != Encoding::Format1 => (HAS_RESULT, result_flags.into()),
        _ => (result_flags, micros(hold)),
    };
    let fingerprint = fingerprint.map(|(Fingerprint::ByName(bytes) | Fingerprint::ByPosition(bytes))| bytes);
    [
        &[if needs_version_2 { 2 } else { 1 }, state, fingerprint.map_or(0, |_| HAS_FINGERPRINT) | result_flags][..],
        &owner.node,
        &owner.serial.to_le_bytes(),
        &hold.to_le_bytes(),
        fingerprint.as_slice().as_flattened(),
        result.map_or(&[], |result| result),
    ]
    .concat()
}

/// Whether `value` has a call's result in it, which must stay out of logs.
#[cfg(feature = "postgres")]
pub(crate) fn holds_result(value: &[u8]) -> bool {
    value.get(2).is_some_and(|flags| flags & HAS_RESULT != 0)
}

pub(crate) struct Decoded {
    pub(crate) record: Record,
    /// Set if the value is an owner token.
    pub(crate) unsettled_by: Option<Owner>,
    /// Set if it is not.
    pub(crate) id: Option<RecordId>,
}

pub(crate) fn decode(held: &Held) -> Result<Decoded, StoreError> {
    match held.value.split_first() {
        Some((&version @ (1 | 2), rest)) => {
            read(version, rest, held.remaining).ok_or_else(|| "the key holds a damaged record".into())
        }
        Some((version, _)) => Err(format!("the key holds a record of unknown format version {version}").into()),
        None => Err("the key holds an empty record".into()),
    }
}

fn read(version: u8, mut bytes: &[u8], remaining: Duration) -> Option<Decoded> {
    let [state, flags] = take(&mut bytes)?;
    let owner = Owner { node: take(&mut bytes)?, serial: u64::from_le_bytes(take(&mut bytes)?) };
    let hold = u64::from_le_bytes(take(&mut bytes)?);
    let kind = if version == 1 { Fingerprint::ByPosition } else { Fingerprint::ByName };
    let fingerprint = if flags & HAS_FINGERPRINT == 0 { None } else { Some(kind(take(&mut bytes)?)) };
    let encoding = match (version, state, flags & !HAS_FINGERPRINT) {
        (_, _, 0) if bytes.is_empty() => None,
        (1, COMPLETED, HAS_RESULT) if hold == 0 => Some(Encoding::Format1),
        (1, COMPLETED, HAS_RESULT) => Some(encoding_of(hold.try_into().ok()?)?),
        (2, COMPLETED, flags) if fingerprint.is_some() => Some(encoding_of(flags)?),
        _ => return None,
    };
    let hold = Duration::from_micros(hold);
    let result = encoding.map(|encoding| Saved::new(encoding, bytes));
    let phase = match state {
        RUNNING if remaining > hold || hold.is_zero() => Phase::Running,
        RUNNING | INTERRUPTED => Phase::Interrupted,
        COMPLETED => Phase::Completed,
        _ => return None,
    };
    let record = Record { phase, fingerprint, result, remaining, source: Source::Store };
    Some(Decoded {
        record,
        unsettled_by: (state == RUNNING).then_some(owner),
        id: (state != RUNNING).then(|| owner.record_id()),
    })
}

fn encoding_of(flags: u8) -> Option<Encoding> {
    match flags {
        HAS_RESULT => Some(Encoding::Value),
        _ if flags == HAS_RESULT | IS_RESPONSE => Some(Encoding::Response),
        _ => None,
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Rounds up to what [`Store`](super::Store) promises of a `ttl`.
pub(crate) fn ttl(span: Duration) -> Duration {
    Duration::from_millis(micros(span).div_ceil(1000).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWNER: Owner = Owner { node: *b"0123456789abcdef", serial: 0x0102 };
    const FINGERPRINT: Fingerprint = Fingerprint::ByPosition(*b"FINGERPRINTBYTES");
    const BY_NAME: Fingerprint = Fingerprint::ByName(*b"FINGERPRINTBYTES");
    const HOLD: Duration = Duration::from_secs(5);

    // Nodes of different releases share a store. These bytes must never change.
    const RUNNING_CALL: &[u8] = b"\x01R\x000123456789abcdef\x02\x01\0\0\0\0\0\0\x40\x4b\x4c\0\0\0\0\0";
    const RUNNING_KEYED: &[u8] = b"\x01R\x010123456789abcdef\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0FINGERPRINTBYTES";
    const COMPLETED_CALL: &[u8] = b"\x01C\x000123456789abcdef\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
    const INTERRUPTED_CALL: &[u8] = b"\x01I\x000123456789abcdef\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
    const WITH_RESULT: &[u8] = b"\x01C\x030123456789abcdef\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0FINGERPRINTBYTES\xa2ok";
    const RUNNING_BY_NAME: &[u8] = b"\x02R\x010123456789abcdef\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0FINGERPRINTBYTES";
    const WITH_VALUE: &[u8] = b"\x02C\x030123456789abcdef\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0FINGERPRINTBYTES\xa2ok";
    const WITH_RESPONSE: &[u8] = b"\x02C\x070123456789abcdef\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0FINGERPRINTBYTES\x93";
    const ONLY_VALUE: &[u8] = b"\x01C\x020123456789abcdef\x02\x01\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\xa2ok";
    const ONLY_RESPONSE: &[u8] = b"\x01C\x020123456789abcdef\x02\x01\0\0\0\0\0\0\x06\0\0\0\0\0\0\0\x93";

    fn decoded(value: &[u8], remaining: Duration) -> Result<Decoded, String> {
        decode(&Held { value: value.to_vec(), remaining }).map_err(|cause| cause.to_string())
    }

    #[test]
    fn owner_tokens_match_their_golden_vectors() {
        for (value, fingerprint, hold) in [
            (RUNNING_CALL, None, HOLD),
            (RUNNING_KEYED, Some(FINGERPRINT), Duration::ZERO),
            (RUNNING_BY_NAME, Some(BY_NAME), Duration::ZERO),
        ] {
            assert_eq!(running(OWNER, fingerprint, hold), value);
            let Decoded { record, unsettled_by, .. } = decoded(value, HOLD * 2).unwrap();
            assert_eq!((record.phase, record.fingerprint, unsettled_by), (Phase::Running, fingerprint, Some(OWNER)));
        }
    }

    #[test]
    fn records_match_their_golden_vectors() {
        for (value, phase, fingerprint, result) in [
            (COMPLETED_CALL, Phase::Completed, None, None),
            (INTERRUPTED_CALL, Phase::Interrupted, None, None),
            (WITH_RESULT, Phase::Completed, Some(FINGERPRINT), Some(Saved::new(Encoding::Format1, *b"\xa2ok"))),
            (WITH_VALUE, Phase::Completed, Some(BY_NAME), Some(Saved::new(Encoding::Value, *b"\xa2ok"))),
            (WITH_RESPONSE, Phase::Completed, Some(BY_NAME), Some(Saved::new(Encoding::Response, *b"\x93"))),
            (ONLY_VALUE, Phase::Completed, None, Some(Saved::new(Encoding::Value, *b"\xa2ok"))),
            (ONLY_RESPONSE, Phase::Completed, None, Some(Saved::new(Encoding::Response, *b"\x93"))),
        ] {
            let record = Record { result, source: Source::Store, ..Record::new(phase, fingerprint, HOLD) };
            assert_eq!(finished(OWNER, &record), value);
            let decoded = decoded(value, HOLD).unwrap();
            assert_eq!((decoded.record, decoded.unsettled_by), (record, None));
            assert_eq!(decoded.id, Some(*b"20234567"));
        }
    }

    #[test]
    fn a_token_with_only_its_hold_left_is_interrupted() {
        let phase = |value, remaining| decoded(value, remaining).unwrap().record.phase;
        assert_eq!(phase(RUNNING_CALL, HOLD + Duration::from_millis(1)), Phase::Running);
        assert_eq!(phase(RUNNING_CALL, HOLD), Phase::Interrupted);
        assert_eq!(phase(RUNNING_KEYED, Duration::ZERO), Phase::Running);
    }

    #[test]
    fn damage_is_named() {
        let cause = |value: &[u8]| decoded(value, HOLD).err().unwrap();
        assert_eq!(cause(b""), "the key holds an empty record");
        assert_eq!(cause(b"\x03C"), "the key holds a record of unknown format version 3");

        let with_header = |header: &[u8]| [header, &COMPLETED_CALL[3..]].concat();
        let wrong = [b"\x01X\x00", b"\x01C\x04", b"\x01C\x06", b"\x02C\x04", b"\x01R\x02", b"\x01I\x02"]
            .map(|header| with_header(header));
        let cut_short = (1..RUNNING_KEYED.len()).map(|length| RUNNING_KEYED[..length].to_vec());
        for value in cut_short.chain(wrong).chain([[COMPLETED_CALL, b"more"].concat()]) {
            assert_eq!(cause(&value), "the key holds a damaged record", "{value:?}");
        }
    }

    #[test]
    fn any_changed_byte_is_refused_or_read_faithfully() {
        for original in
            [RUNNING_CALL, RUNNING_KEYED, COMPLETED_CALL, WITH_RESULT, WITH_VALUE, WITH_RESPONSE, ONLY_VALUE]
        {
            for (index, byte) in (0..original.len()).flat_map(|index| (0..=u8::MAX).map(move |byte| (index, byte))) {
                let mut value = original.to_vec();
                value[index] = byte;
                if let Ok(Decoded { record, .. }) = decoded(&value, Duration::MAX) {
                    let again = finished(OWNER, &record);
                    assert_eq!((again[2], &again[35..]), (value[2], &value[35..]));
                }
            }
        }
    }

    #[test]
    fn a_ttl_is_rounded_up_to_whole_milliseconds() {
        let millis = |micros| ttl(Duration::from_micros(micros)).as_millis();
        assert_eq!([0, 1, 1000, 1001].map(millis), [1, 1, 1, 2]);
    }
}
