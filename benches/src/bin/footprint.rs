//! Memory held, allocations and stalls. This program counts allocations, so it times nothing but stalls.

use std::ops::Range;
use std::time::Duration;

use allocation_counter::measure;
use benches::contestants::{Contestant, HOUR, OURS, PEERS, finish, place_under};
use benches::report::{Table, judged, size, whole};
use benches::shop::{Order, SMALL, placed};
use benches::trial::Scenario;
use cpu_time::ThreadTime;
use repeat_submit::{Builder, Guard, TestClock};

const MILLION: u64 = 1_000_000;
const SECOND: Duration = Duration::from_secs(1);

fn main() {
    let contestants = [&[OURS][..], &PEERS].concat();
    let mut peers = Table::new("bytes a key", contestants.iter().map(|contestant| contestant.name));
    peers.row(contestants.into_iter().map(bytes_a_key).map(whole));
    peers.publish();

    let mut table = Table::new("footprint", ["What", "Measured"]);
    let mut row = |what: &str, measured: String, target: &str, is_met: bool| {
        table.row([what, &judged(&measured, target, is_met)]);
    };
    for bytes in [SMALL, 1 << 10] {
        let (full, left) = burst(bytes);
        let a_key = full / MILLION as f64;
        row(&format!("Bytes a key, a million keys of {}", size(bytes)), format!("{a_key:.1}"), "48", a_key <= 48.0);
        if bytes == SMALL {
            let share = 100.0 * left / full;
            row("Share of that left after 30 s of quiet traffic", format!("{share:.1}%"), "given back", share < 5.0);
        }
    }
    let megabytes = steady_traffic();
    let (second, tenth) = (megabytes[1], megabytes[9]);
    let peak = megabytes.into_iter().fold(0.0, f64::max);
    let measured = format!("{second:.1}, {tenth:.1}, {peak:.1}");
    row("MB under steady traffic: 2nd window, 10th, peak", measured, "flat", peak <= 1.1 * second);

    let [first, duplicate] = allocations();
    row("Allocations in 100,000 first calls, with room in the tables", whole(first), "0", first == 0.0);
    row("Allocations in 100,000 duplicates", whole(duplicate), "0", duplicate == 0.0);

    for (when, (longest, long)) in ["growing to 10 million keys", "as they expire"].into_iter().zip(stalls()) {
        let measured = format!("{} ({long} over 1 ms)", whole(longest));
        row(&format!("Longest call in µs, {when}"), measured, "1,000", long == 0);
    }
    table.publish();
}

fn bytes_a_key(contestant: Contestant) -> f64 {
    let (mut order, mut submit) = (Order::new(0, SMALL), None);
    let held = measure(|| {
        let submit = submit.insert((contestant.start)(Scenario { bytes: SMALL, keys: MILLION, threads: 1 }));
        for user in 0..MILLION {
            order.user = user;
            submit(&order);
        }
    });
    held.bytes_current as f64 / MILLION as f64
}

/// A guard on a clock that jumps, so that windows take no time.
struct Shop {
    guard: Guard,
    clock: TestClock,
    order: Order,
}

impl Shop {
    fn new(bytes: usize) -> Self {
        let clock = TestClock::new();
        Self { guard: Builder::default().clock(&clock).memory(), clock, order: Order::new(0, bytes) }
    }

    /// Submits a new order for each user, each after a `pause`.
    fn serve(&mut self, users: Range<u64>, window: Duration, pause: Duration) {
        let expected = placed() + (users.end - users.start);
        self.submit(users, window, pause);
        assert_eq!(placed(), expected, "first calls were refused");
    }

    fn submit(&mut self, users: Range<u64>, window: Duration, pause: Duration) {
        for user in users {
            self.clock.advance(pause);
            self.order.user = user;
            finish(place_under(&self.guard, window, &self.order));
        }
    }
}

fn growth(work: impl FnOnce()) -> f64 {
    measure(work).bytes_current as f64
}

/// The bytes held after a million keys, and after the quiet traffic that follows.
fn burst(bytes: usize) -> (f64, f64) {
    let mut shop = None;
    let full = growth(|| shop.insert(Shop::new(bytes)).serve(0..MILLION, 5 * SECOND, Duration::ZERO));
    let mut shop = shop.expect("it was just made");
    (full, full + growth(|| shop.serve(MILLION..MILLION + 300, SECOND, SECOND / 10)))
}

/// The megabytes held after each of ten windows of five seconds, at 100,000 calls a second.
fn steady_traffic() -> [f64; 10] {
    const CALLS: u64 = 500_000;
    let (mut shop, mut held) = (Shop::new(SMALL), 0.0);
    std::array::from_fn(|window| {
        let first = window as u64 * CALLS;
        held += growth(|| shop.serve(first..first + CALLS, 5 * SECOND, SECOND / 100_000));
        held / 1e6
    })
}

/// In first calls and in duplicates, just after the tables have doubled.
fn allocations() -> [f64; 2] {
    let (mut shop, users) = (Shop::new(SMALL), 1_100_000..1_200_000);
    shop.serve(0..users.start, HOUR, Duration::ZERO);
    [Shop::serve, Shop::submit]
        .map(|pass| measure(|| pass(&mut shop, users.clone(), HOUR, Duration::ZERO)).count_total as f64)
}

/// The CPU microseconds of the longest call, and how many took over a millisecond: while the guard fills to its
/// capacity, and while it empties again.
fn stalls() -> [(f64, u64); 2] {
    let mut shop = Shop::new(SMALL);
    let mut longest = |users: Range<u64>, pause: Duration| {
        let mut last = ThreadTime::now();
        let calls = users.map(|user| {
            shop.serve(user..user + 1, 100 * SECOND, pause);
            let start = std::mem::replace(&mut last, ThreadTime::now());
            last.duration_since(start).as_secs_f64() * 1e6
        });
        calls.fold((0.0, 0), |(longest, long), call| (call.max(longest), long + u64::from(call > 1000.0)))
    };
    // A hundred seconds to fill it, and as many at a hundredth of the rate.
    [longest(0..10 * MILLION, SECOND / 100_000), longest(10 * MILLION..10 * MILLION + 110_000, SECOND / 1000)]
}
