//! Memory follows the number of live keys, and nobody has to ask.

use repeat_submit::{Builder, Call, Reason};

use crate::{HOUR, Rig, SECOND, growth, now};

#[test]
fn a_million_keys_take_48_bytes_each_and_quiet_traffic_gives_them_back() {
    let mut rig = None;
    let empty = growth(|| rig = Some(Rig::new(Builder::memory)));
    let rig = rig.unwrap();

    let full = empty + growth(|| rig.expect(0..1_000_000, 5 * SECOND, Ok(())));
    assert!((20_000_000..=48_000_000).contains(&full), "{full} bytes");

    let left = full + growth(|| rig.quiet_traffic());
    assert!(left < 1_000_000, "{left} bytes");
}

#[test]
fn large_arguments_take_no_more_room() {
    let held = |bytes: usize| {
        let (rig, note) = (Rig::with_capacity(100_000), vec![0_u8; bytes]);
        growth(|| {
            for user in 0..2600 {
                now(now(Call::named("submit").guard(&rig.guard).key(&user).key(&note).claim()).unwrap().succeed());
            }
        })
    };
    // A thread's first call also sets up its metrics.
    let (small, large) = (held(1), held(4096));
    assert!(large <= small, "{large} and {small} bytes");
}

#[test]
fn short_windows_are_freed_between_long_ones() {
    let rig = Rig::with_capacity(1_000_000);
    let window = |key: u64| if key.is_multiple_of(100) { 24 * HOUR } else { SECOND };
    let full = growth(|| (0..200_000).for_each(|key| rig.submit(key, window(key)).unwrap()));

    let left = full + growth(|| rig.quiet_traffic());
    assert!(left < full / 20, "{left} of {full} bytes");
    for key in 0..20_000 {
        assert_eq!(rig.submit(key, SECOND).err(), key.is_multiple_of(100).then_some(Reason::Completed));
    }
}

#[test]
fn ten_windows_of_steady_traffic_keep_it_flat() {
    // Keys a millisecond. At 5 the tables are about to double, and each does so once, when chance first pushes it over.
    for (rate, is_on_the_edge) in [(3, false), (4, false), (5, true)] {
        let (rig, mut keys, mut held) = (Rig::with_capacity(100_000), 0.., 0);
        let mut one_window = || {
            held += growth(|| {
                for _ in 0..5000 {
                    rig.clock.advance(SECOND / 1000);
                    keys.by_ref().take(rate).for_each(|key| rig.submit(key, 5 * SECOND).unwrap());
                }
            });
            usize::try_from(held).unwrap() / (5000 * rate)
        };
        let bytes_a_key = [(); 10].map(|()| one_window());
        assert!(bytes_a_key.iter().all(|&bytes| bytes <= 64), "{bytes_a_key:?}");
        assert!(is_on_the_edge || bytes_a_key[9] <= bytes_a_key[4] * 11 / 10, "{bytes_a_key:?}");
    }
}

#[test]
fn failed_calls_and_locks_leave_nothing() {
    let rig = Rig::with_capacity(100_000);
    let left = growth(|| {
        for key in 0..20_000 {
            now(now(rig.claim(key, HOUR)).unwrap().fail());
            rig.submit(key, std::time::Duration::ZERO).unwrap();
        }
    });
    assert!(left < 20_000, "{left} bytes");
}

#[test]
fn calls_allocate_only_to_grow_a_table() {
    let rig = Rig::with_capacity(100_000);
    let allocations = |keys, outcome| allocation_counter::measure(|| rig.expect(keys, HOUR, outcome)).count_total;
    assert!(allocations(0..20_000, Ok(())) < 200);
    // The first duplicates set up their metrics.
    rig.expect(0..10, HOUR, Err(Reason::Completed));
    assert_eq!(allocations(20_000..21_000, Ok(())), 0);
    assert_eq!(allocations(0..1000, Err(Reason::Completed)), 0);
}
