//! At capacity new keys are refused, and live ones stay.

use std::error::Error;
use std::thread;

use repeat_submit::Call;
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

/// A full guard does not look for room on every call.
#[test]
fn room_is_found_at_once_after_a_refusal() {
    let rig = Rig::with_capacity(20_000);
    let running = now(rig.claim(0, HOUR)).unwrap();
    rig.expect(1..19_999, HOUR, Ok(()));
    rig.expect(19_999..20_000, SECOND / 1000, Ok(()));
    let has_room_for_one = |key: u64| {
        assert_eq!(rig.submit(key, HOUR), Ok(()));
        rig.expect(key + 1..key + 3, HOUR, Err(Unavailable));
    };

    rig.clock.advance(SECOND / 2000);
    rig.expect(30_000..30_002, HOUR, Err(Unavailable));
    rig.clock.advance(SECOND / 2000);
    has_room_for_one(40_000);

    now(running.fail());
    has_room_for_one(50_000);

    assert!(now(rig.guard.forget(Call::named("submit").key(&1))).unwrap());
    has_room_for_one(60_000);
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

#[test]
fn room_is_found_after_a_window_of_less_than_a_millisecond() {
    let rig = Rig::new(|builder| builder.capacity(1).interval(SECOND / 2000).memory());
    let claim = |key: u64| now(Call::named("submit").guard(&rig.guard).key(&key).claim());
    let running = claim(0).unwrap();
    assert_eq!(claim(1).unwrap_err().reason(), Unavailable);
    now(running.succeed());
    rig.clock.advance(SECOND / 2000);
    assert!(claim(1).is_ok());
}
