//! At capacity new keys are refused, and live ones stay.

use std::error::Error;
use std::thread;

use repeat_submit::Reason::{Completed, InFlight, Unavailable};

use crate::{HOUR, Rig, SECOND, now};

/// The largest is counted in batches.
const CAPACITIES: [u16; 4] = [0, 1, 100, 20_000];

#[test]
fn exactly_the_capacity_is_admitted_and_room_returns_on_expiry() {
    for capacity in CAPACITIES {
        let (rig, keys) = (Rig::with_capacity(capacity.into()), u64::from(capacity));
        for first in [0, 100_000] {
            rig.expect(first..first + keys, HOUR, Ok(()));
            rig.expect(first + keys..first + keys + 50, HOUR, Err(Unavailable));
            rig.expect(first..first + keys, HOUR, Err(Completed));
            rig.clock.advance(HOUR);
        }
    }
}

#[test]
fn only_expired_keys_make_room() {
    let rig = Rig::with_capacity(100);
    rig.expect(0..90, HOUR, Ok(()));
    // Shorter than the rest between two sweeps.
    rig.expect(90..100, SECOND / 100, Ok(()));
    rig.clock.advance(SECOND / 100);

    rig.expect(100..110, HOUR, Ok(()));
    rig.expect(90..100, HOUR, Err(Unavailable));
    rig.expect(0..90, HOUR, Err(Completed));
}

#[test]
fn running_calls_hold_their_room_until_they_fail() {
    for capacity in CAPACITIES {
        let (rig, keys) = (Rig::with_capacity(capacity.into()), u64::from(capacity));
        let running: Vec<_> = (0..keys).map(|key| now(rig.claim(key, SECOND)).unwrap()).collect();
        rig.clock.advance(1000 * HOUR);
        rig.expect(keys..keys + 50, SECOND, Err(Unavailable));
        rig.expect(0..keys, SECOND, Err(InFlight));

        for permit in running {
            now(permit.fail());
        }
        rig.expect(keys..2 * keys, SECOND, Ok(()));
        assert_eq!(rig.submit(0, SECOND), Err(Unavailable));
    }
}

#[test]
fn racing_threads_fill_it_exactly_and_run_no_key_twice() {
    let rig = Rig::with_capacity(20_000);
    let submit_all = || (0..25_000).filter(|&key| rig.submit(key, HOUR).is_ok()).collect::<Vec<_>>();
    let mut admitted =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(submit_all)).map(|thread| thread.join().unwrap()).concat());
    assert_eq!(admitted.len(), 20_000);
    admitted.sort_unstable();
    admitted.dedup();
    assert_eq!(admitted.len(), 20_000);
}

#[test]
fn the_refusal_names_its_cause() {
    let rejection = Rig::with_capacity(0).try_submit(1, SECOND).unwrap_err();
    assert!(!rejection.is_duplicate());
    assert!(rejection.source().unwrap().to_string().contains("capacity"));
}
