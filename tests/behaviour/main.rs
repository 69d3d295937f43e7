//! Keys, guards and options in one process. `tests/stores` runs the life cycle on every store.

mod answers;
mod client_keys;
mod detach;
mod formats;
mod guards;
mod handlers;
mod hostile_store;
mod identity;
mod injected;
mod interval;
mod key_id;
mod key_types;
mod keys;
mod limits;
#[cfg(feature = "other-crates")]
mod other_crates;
mod replay;
mod subject;
mod tokens;
mod waiting;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::FutureExt;
use proptest::test_runner::{Config, RngSeed};
use repeat_submit::{Call, Guard, KeyPart, Reason, Rejection};

type Result<T, E = Rejection> = std::result::Result<T, E>;

/// Counts how often a body ran.
#[derive(Default)]
struct Runs(AtomicUsize);

impl Runs {
    fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

fn reason<T>(result: Result<T>) -> Option<Reason> {
    result.err().map(|refusal| refusal.reason())
}

/// Whether a call with `b` is a duplicate of one with `a`.
fn same_key(a: &impl KeyPart, b: &impl KeyPart) -> bool {
    let guard = Guard::builder().capacity(2).memory();
    let _running = Call::named("f").guard(&guard).key(a).claim().now_or_never().unwrap().unwrap();
    let second = Call::named("f").guard(&guard).key(b).claim().now_or_never().unwrap();
    second.is_err_and(|refusal| refusal.is_duplicate())
}

#[track_caller]
fn assert_all_differ<T: KeyPart>(values: &[T]) {
    for (i, a) in values.iter().enumerate() {
        for (j, b) in values.iter().enumerate() {
            assert_eq!(same_key(a, b), i == j, "values {i} and {j}");
        }
    }
}

#[track_caller]
fn assert_all_differ_parsed<T: KeyPart + std::str::FromStr<Err: std::fmt::Debug>>(texts: &[&str]) {
    assert_all_differ(&texts.iter().map(|text| text.parse::<T>().unwrap()).collect::<Vec<_>>());
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
