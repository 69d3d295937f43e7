//! Time, real or under a test's control.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

/// The cap on every configured span, which keeps all sums of them far from overflow.
pub(crate) const TEN_YEARS: Duration = Duration::from_secs(3653 * 24 * 3600);

/// Microseconds since some moment in the past.
pub(crate) type Micros = u64;

#[inline]
pub(crate) fn micros(span: Duration) -> Micros {
    span.as_secs().saturating_mul(1_000_000).saturating_add(span.subsec_micros().into())
}

/// A clock that moves only when a test advances it.
///
/// It governs windows in memory and the expiry of tokens. Waits, timeouts and shared stores keep real time.
///
/// ```
/// use std::time::Duration;
/// use repeat_submit::{Call, Guard, TestClock};
///
/// # #[tokio::main] async fn main() {
/// let clock = TestClock::new();
/// let guard = Guard::builder().clock(&clock).memory();
/// let claim = || Call::named("export").guard(&guard).interval_ms(60_000).claim();
///
/// claim().await.unwrap().succeed().await;
/// assert!(claim().await.is_err());
/// clock.advance(Duration::from_secs(60));
/// assert!(claim().await.is_ok());
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct TestClock(Arc<AtomicU64>);

impl TestClock {
    /// A clock that stands still. Its clones move with it.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(micros(by), Ordering::SeqCst);
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Clock {
    Real,
    Test(TestClock),
}

impl Clock {
    /// The time, rounded down.
    #[inline]
    pub(crate) fn now(&self) -> Micros {
        match self {
            Self::Real => system::now(),
            Self::Test(clock) => clock.0.load(Ordering::SeqCst),
        }
    }

    /// Cheaper than [`now`](Self::now) and never ahead of it, but some milliseconds behind.
    #[inline]
    pub(crate) fn recent(&self) -> Micros {
        match self {
            Self::Real => system::recent(),
            Self::Test(_) => self.now(),
        }
    }

    /// Rounds up a reading of [`now`](Self::now), so that a window that starts then is not a fraction short.
    #[inline]
    pub(crate) fn round_up(&self, now: Micros) -> Micros {
        now + Micros::from(matches!(self, Self::Real))
    }

    /// The time since an epoch that all nodes share.
    pub(crate) fn wall(&self) -> Duration {
        match self {
            Self::Real => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Self::Test(_) => Duration::from_micros(self.now()),
        }
    }
}

/// The clock behind `Instant`, and its value at the kernel's last tick, which takes a quarter as long to read.
#[cfg(target_os = "linux")]
mod system {
    use rustix::time::{ClockId, clock_gettime};

    #[inline]
    pub(super) fn now() -> super::Micros {
        read(ClockId::Monotonic)
    }

    #[inline]
    pub(super) fn recent() -> super::Micros {
        read(ClockId::MonotonicCoarse)
    }

    #[inline]
    fn read(clock: ClockId) -> super::Micros {
        let time = clock_gettime(clock);
        time.tv_sec.cast_unsigned() * 1_000_000 + time.tv_nsec.cast_unsigned() as u64 / 1000
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::sync::LazyLock;
    use std::time::Instant;

    pub(super) use now as recent;

    #[inline]
    pub(super) fn now() -> super::Micros {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        super::micros(START.elapsed())
    }
}
