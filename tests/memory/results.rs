//! Results for replay have a budget of 256 MiB.

use repeat_submit::{Builder, Call, Permit, Reason, Rejection};

use crate::{HOUR, Rig, growth, now};

/// With its header, a result this long takes exactly 1 MiB.
const LONG: usize = (1 << 20) - 5;

fn claim(rig: &Rig, key: u64) -> Result<Permit, Rejection> {
    now(Call::named("export").guard(&rig.guard).interval_ms(3_600_000).scope(&key).replay().claim())
}

/// Runs a call, and returns whether its duplicate gets the result. It never gets to run.
fn is_kept(rig: &Rig, key: u64, result: &str) -> bool {
    now(claim(rig, key).unwrap().succeed_with(result));
    let duplicate = claim(rig, key).unwrap_err();
    assert_eq!(duplicate.reason(), Reason::Completed);
    duplicate.replayed::<String>().is_some_and(|replayed| replayed == result)
}

#[test]
fn results_past_the_budget_are_not_kept_until_others_expire() {
    let (rig, result) = (Rig::new(Builder::memory), "x".repeat(LONG));
    let mut held = 0;
    // The second round comes after a silence, in which no call could sweep.
    for first in [0, 1000] {
        held += growth(|| {
            assert!((first..first + 256).all(|key| is_kept(&rig, key, &result)));
            assert!((first + 256..first + 266).all(|key| !is_kept(&rig, key, &result)));
        });
        assert!(held < 257 << 20, "{held} bytes");
        assert!(claim(&rig, first).unwrap_err().replayed::<String>().is_some(), "the oldest result was evicted");
        rig.clock.advance(HOUR);
    }
    held += growth(|| rig.quiet_traffic());
    assert!(held < 1 << 20, "{held} bytes");
}

#[test]
fn a_key_that_runs_again_gives_back_its_old_result() {
    let (rig, result) = (Rig::new(Builder::memory), "x".repeat(LONG));
    for _ in 0..300 {
        assert!(is_kept(&rig, 1, &result));
        rig.clock.advance(HOUR);
    }
}
