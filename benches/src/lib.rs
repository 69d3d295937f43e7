//! What the sections in `src/bin` share. `docs/performance.md` describes the method.

pub mod chart;
pub mod contestants;
pub mod latency;
pub mod load;
pub mod report;
pub mod shop;
pub mod trial;

use std::time::{Duration, Instant};

/// Whether to play another round: at least three, and then until `budget` is spent.
pub fn rounds(budget: Duration) -> impl Iterator<Item = u32> {
    let start = Instant::now();
    (0..).take_while(move |&round| round < 3 || start.elapsed() < budget)
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn least(samples: impl IntoIterator<Item = f64>) -> f64 {
    samples.into_iter().fold(f64::INFINITY, f64::min)
}
