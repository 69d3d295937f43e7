//! The Bloom store may refuse a new call, but never admits a duplicate.

use std::collections::HashMap;
use std::time::Duration;

use repeat_submit::Call;
use repeat_submit::Reason::{Completed, InFlight, Interrupted, Mismatch, Unavailable};

use crate::{HOUR, Rig, SECOND, growth, now};

/// So low that no test meets a false refusal by chance.
const NEVER: f64 = 1e-12;

fn bloom(keys: usize, rate: f64) -> Rig {
    Rig::new(|builder| builder.bloom(keys, rate))
}

/// Submits random keys over many rotations. Each must be held for its window, and for at most twice that.
fn rotate_through(windows: &[Duration]) {
    let (rig, mut random) = (bloom(5000, NEVER), fastrand::Rng::with_seed(2));
    let (mut admitted, mut time, mut duplicates) = (HashMap::new(), Duration::ZERO, 0);
    for _ in 0..60_000 {
        let pause = SECOND * if random.u32(..10_000) == 0 { 5000 } else { random.u32(..3) };
        rig.clock.advance(pause);
        time += pause;

        let key = random.usize(..3000);
        let window = windows[key % windows.len()];
        let age = admitted.get(&key).and_then(|&then| time.checked_sub(then));
        match rig.submit(key as u64, window) {
            Ok(()) => {
                assert!(age.is_none_or(|age| age >= window), "admitted {age:?} into a window of {window:?}");
                admitted.insert(key, time);
            }
            Err(reason) => {
                assert_eq!(reason, Completed);
                assert!(age.is_some_and(|age| age <= 2 * window), "refused {age:?} after a window of {window:?}");
                duplicates += 1;
            }
        }
    }
    assert!((10_000..50_000).contains(&duplicates), "{duplicates} duplicates");
}

#[test]
fn no_duplicate_is_admitted_across_rotations() {
    rotate_through(&[HOUR]);
}

#[test]
fn mixed_windows_each_keep_their_length() {
    rotate_through(&[5 * SECOND, HOUR / 6, HOUR, 3 * HOUR]);
}

#[test]
fn it_is_unavailable_when_full_until_the_next_rotation() {
    let rig = bloom(1000, NEVER);
    rig.expect(0..1000, HOUR, Ok(()));
    rig.expect(1000..1100, HOUR, Err(Unavailable));
    rig.expect(0..1000, HOUR, Err(Completed));
    rig.clock.advance(HOUR);
    rig.expect(1000..2000, HOUR, Ok(()));
}

#[test]
fn calls_that_were_running_when_it_filled_are_remembered() {
    let rig = bloom(10, NEVER);
    let running: Vec<_> = (0..100).map(|key| now(rig.claim(key, HOUR)).unwrap()).collect();
    for permit in running {
        now(permit.succeed());
    }
    rig.expect(0..100, HOUR, Err(Completed));
}

#[test]
fn false_refusals_stay_within_the_rate_with_both_filters_full() {
    let (rig, mut keys) = (bloom(20_000, 0.01), 0..);
    let mut admit = |count| keys.by_ref().filter(|&key| rig.submit(key, HOUR).is_ok()).take(count).count();
    admit(1);
    rig.clock.advance(HOUR / 2);
    admit(19_999);
    rig.clock.advance(HOUR / 2);
    admit(19_999);

    // A call with no window is checked like any other, but adds nothing.
    let refused = keys.take(200_000).filter(|&key| rig.submit(key, Duration::ZERO).is_err()).count();
    assert!((600..=2000).contains(&refused), "{refused} of 200,000");
}

#[test]
fn a_key_takes_at_most_8_bytes_and_the_filters_are_freed() {
    let rig = Rig::new(|builder| builder.capacity(1000).bloom(100_000, 1e-6));
    let admit = |keys: std::ops::Range<u64>| keys.for_each(|key| _ = rig.submit(key, HOUR));
    let full = growth(|| {
        admit(0..1);
        rig.clock.advance(HOUR / 2);
        admit(1..100_000);
        rig.clock.advance(HOUR / 2);
        admit(100_000..200_000);
    });
    assert!((700_000..=800_000).contains(&full), "{full} bytes");

    rig.clock.advance(HOUR);
    let left = full + growth(|| rig.submit(0, Duration::ZERO).unwrap());
    assert!(left < 20_000, "{left} bytes");
}

#[test]
fn unfinished_failed_and_interrupted_calls_are_exact() {
    let rig = bloom(1000, NEVER);
    let permit = now(rig.claim(1, HOUR)).unwrap();
    assert_eq!(rig.submit(1, HOUR), Err(InFlight));
    now(permit.fail());
    drop(now(rig.claim(1, HOUR)).unwrap());
    assert_eq!(rig.submit(1, HOUR), Err(Interrupted));
}

#[test]
fn fingerprints_and_results_are_exact() {
    let rig = bloom(1000, NEVER);
    let pay = |cents: u32| {
        now(Call::named("pay").guard(&rig.guard).scope(&()).idempotency_key("k").replay().key(&cents).claim())
    };
    now(pay(100).unwrap().succeed_with("receipt"));
    assert_eq!(pay(100).unwrap_err().replayed::<String>().unwrap(), "receipt");
    assert_eq!(pay(200).unwrap_err().reason(), Mismatch);
}
