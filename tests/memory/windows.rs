//! A key is held for its window: no less, whatever the clock's resolution, and no longer.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use repeat_submit::{Guard, Reason};

use crate::{HOUR, Rig, now};

#[test]
fn it_agrees_with_a_plain_map() {
    const CAPACITY: usize = 3000;
    let (rig, mut random) = (Rig::with_capacity(CAPACITY), fastrand::Rng::with_seed(1));
    let (mut deadlines, mut time, mut seen) = (HashMap::<u64, Duration>::new(), Duration::ZERO, [0; 3]);
    for _ in 0..400 {
        let pause = Duration::from_millis(if random.u8(..50) == 0 { 60_000 } else { random.u64(..100) });
        rig.clock.advance(pause);
        time += pause;
        deadlines.retain(|_, deadline| *deadline > time);

        for _ in 0..300 {
            let (key, window) = (random.u64(..20_000), Duration::from_millis(random.u64(..4).pow(9) / 2));
            let expected = match deadlines.get(&key) {
                Some(&deadline) => Err((Reason::Completed, deadline.checked_sub(time))),
                None if deadlines.len() == CAPACITY => Err((Reason::Unavailable, None)),
                None => Ok(()),
            };
            let outcome = rig.try_submit(key, window).map_err(|refusal| (refusal.reason(), refusal.retry_after()));
            assert_eq!(outcome, expected);
            if outcome.is_ok() && !window.is_zero() {
                deadlines.insert(key, time + window);
            }
            seen[outcome.map_or_else(|(reason, _)| 1 + usize::from(reason == Reason::Completed), |()| 0)] += 1;
        }
    }
    assert!(seen.iter().all(|&count| count > 1000), "admitted, full and duplicate: {seen:?}");
}

fn on_the_real_clock() -> Rig {
    Rig::new(|_| Guard::memory())
}

#[test]
fn a_real_window_is_never_short_and_is_over_when_it_says() {
    let rig = on_the_real_clock();
    for (key, window) in (0..).zip([1, 2, 3, 5, 120].repeat(8).into_iter().map(Duration::from_millis)) {
        let permit = now(rig.claim(key, window)).unwrap();
        let before_the_end = Instant::now();
        now(permit.succeed());
        let after_the_end = Instant::now();
        loop {
            let asked = after_the_end.elapsed();
            if rig.submit(key, window).is_ok() {
                break;
            }
            assert!(asked < window + Duration::from_micros(2), "refused {asked:?} into a window of {window:?}");
        }
        assert!(before_the_end.elapsed() >= window);
    }
}

#[test]
fn retry_after_covers_the_rest_of_a_real_window_and_never_more_than_all_of_it() {
    let rig = on_the_real_clock();
    for key in 0..5000 {
        let start = Instant::now();
        rig.submit(key, HOUR).unwrap();
        let retry_after = rig.try_submit(key, HOUR).unwrap_err().retry_after().unwrap();
        assert!(retry_after <= HOUR && start.elapsed() + retry_after >= HOUR, "{retry_after:?}");
    }
}
