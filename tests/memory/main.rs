//! The memory store: what it holds, what it gives back, and what it does when it is full.

mod bloom;
mod capacity;
mod footprint;
mod long_windows;
mod results;
mod subjects;
mod windows;

use std::ops::Range;
use std::time::Duration;

use futures_util::FutureExt;
use repeat_submit::{Builder, Call, Claim, Guard, Reason, Rejection, TestClock};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

/// A guard and its clock. Memory answers at once, so nothing here needs a runtime.
struct Rig {
    guard: Guard,
    clock: TestClock,
}

impl Rig {
    fn new(store: impl FnOnce(Builder) -> Guard) -> Self {
        let clock = TestClock::new();
        Self { guard: store(Guard::builder().clock(&clock)), clock }
    }

    fn with_capacity(keys: usize) -> Self {
        Self::new(|builder| builder.capacity(keys).memory())
    }

    fn claim(&self, key: u64, window: Duration) -> Claim {
        let interval_ms = window.as_millis().try_into().unwrap();
        Call::named("submit").guard(&self.guard).interval_ms(interval_ms).key(&key).claim()
    }

    fn try_submit(&self, key: u64, window: Duration) -> Result<(), Rejection> {
        now(self.claim(key, window)).map(|permit| now(permit.succeed()))
    }

    /// Runs a call that succeeds, if it is admitted.
    fn submit(&self, key: u64, window: Duration) -> Result<(), Reason> {
        self.try_submit(key, window).map_err(|rejection| rejection.reason())
    }

    #[track_caller]
    fn expect(&self, keys: Range<u64>, window: Duration, outcome: Result<(), Reason>) {
        for key in keys {
            assert_eq!(self.submit(key, window), outcome, "key {key}");
        }
    }

    /// Ten calls a second, for half a minute.
    fn quiet_traffic(&self) {
        for key in 0..300 {
            self.clock.advance(SECOND / 10);
            self.submit(u64::MAX - key, SECOND).unwrap();
        }
    }
}

fn now<F: Future>(future: F) -> F::Output {
    future.now_or_never().expect("memory answers at once")
}

/// How many more bytes this thread holds after `work`.
fn growth(work: impl FnOnce()) -> i64 {
    allocation_counter::measure(work).bytes_current
}
