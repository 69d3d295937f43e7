//! The Bloom store at its worst: ten million keys a window at a rate of one in a million, and both filters full.

use std::ops::RangeFrom;
use std::time::{Duration, Instant};

use allocation_counter::measure;
use benches::contestants::{HOUR, finish, place_under};
use benches::report::{Table, judged, whole};
use benches::shop::{Order, SMALL, placed};
use repeat_submit::{Guard, TestClock};

const KEYS: u64 = 10_000_000;
const RATE: f64 = 1e-6;

/// Enough to tell the rate from twice the rate.
const PROBES: u64 = 30_000_000;

fn main() {
    let (clock, mut users, mut guard) = (TestClock::new(), 0.., None);
    let start = Instant::now();
    let held = measure(|| {
        let guard = guard.insert(Guard::builder().clock(&clock).bloom(KEYS as usize, RATE));
        // The first filter opens, fills half a window later, and is still live while the second fills.
        admit(guard, &mut users, 1);
        for _ in 0..2 {
            clock.advance(HOUR / 2);
            admit(guard, &mut users, KEYS - 1);
        }
    });
    let first_call = start.elapsed().as_nanos() as f64 / users.start as f64;
    let guard = guard.expect("it was just made");

    // A call with no window is checked like any other, but adds nothing.
    let refused = PROBES - runs(&guard, Duration::ZERO, (1 << 40..).take(PROBES as usize));
    let rate = refused as f64 / PROBES as f64;
    let repeated = runs(&guard, Duration::ZERO, (1..users.start).step_by(10));
    let a_key = held.bytes_current as f64 / KEYS as f64;

    let mut table = Table::new("bloom", ["What", "Measured"]);
    table.row(["Bytes a key of one window, both filters counted", &judged(&format!("{a_key:.2}"), "8", a_key <= 8.0)]);
    let measured = format!("{:.2} ({refused} in {})", rate * 1e6, whole(PROBES as f64));
    table.row(["False refusals in a million", &judged(&measured, "1", rate <= RATE)]);
    table.row(["Duplicates admitted, of 2 million", &judged(&repeated.to_string(), "0", repeated == 0)]);
    table.row(["Nanoseconds a first call", &whole(first_call)]);
    table.publish();
}

/// Submits new orders until `count` have run.
fn admit(guard: &Guard, users: &mut RangeFrom<u64>, mut count: u64) {
    while count > 0 {
        count -= runs(guard, HOUR, users.take(count as usize));
    }
}

/// Submits an order for each user, and returns how many ran.
fn runs(guard: &Guard, window: Duration, users: impl Iterator<Item = u64>) -> u64 {
    let (mut order, before) = (Order::new(0, SMALL), placed());
    for user in users {
        order.user = user;
        finish(place_under(guard, window, &order));
    }
    placed() - before
}
