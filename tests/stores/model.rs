//! Random calls, endings, crashes and clock steps, checked against a model of the promise.
//!
//! Time moves in whole hours: on the guards' test clock, and in a shared store by bringing each expiry forward. No
//! window or lease ends on the hour, so the real time that a test takes cannot change a verdict.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use repeat_submit::Reason::{Completed, InFlight, Interrupted, Mismatch};
use repeat_submit::{Reason, TestClock, repeat_submit};

use crate::harness::Verdict::{Ran, Refused, Replayed};
use crate::harness::*;

const SEEDS: u64 = 6;
const STEPS: usize = 250;
const NODES: usize = 3;

const HOUR: Duration = Duration::from_secs(3600);
const MODEL_LEASE: Duration = Duration::from_secs(105 * 60);
const WINDOWS: [Duration; 3] = [Duration::ZERO, Duration::from_secs(30 * 60), Duration::from_secs(150 * 60)];

/// One call's arguments and options.
#[derive(Clone, Copy, Debug)]
struct Submission {
    key: Key,
    /// Part of the fingerprint, if the key is a client's.
    cents: u8,
    window: Duration,
    /// `on_error = hold, on_interrupt = release`, the opposite of the defaults.
    contrary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Key {
    seed: u64,
    number: u8,
    from_client: bool,
}

impl Submission {
    fn random(rng: &mut Rng, seed: u64) -> Self {
        let key = Key { seed, number: rng.u8(..3), from_client: rng.bool() };
        let cents = if key.from_client { rng.u8(..4) / 3 } else { 0 };
        Self { key, cents, window: WINDOWS[rng.usize(..WINDOWS.len())], contrary: rng.bool() }
    }

    async fn call(self, body: Body) -> Answer {
        macro_rules! guarded {
            ($number:ident; $($options:tt)*) => {{
                #[repeat_submit(name = "model", interval_ms = window, scope = seed, ignore = [window], $($options)*)]
                async fn guarded(body: Body, seed: u64, $number: String, cents: u8, window: u64) -> Answer {
                    body.run().await
                }
                let window = self.window.as_secs() * 1000;
                guarded(body, self.key.seed, self.key.number.to_string(), self.cents, window).await
            }};
        }
        match (self.key.from_client, self.contrary) {
            (false, false) => guarded!(number;),
            (false, true) => guarded!(number; on_error = hold, on_interrupt = release),
            (true, false) => guarded!(number; idempotency_key = number, replay, wait_ms = 0),
            (true, true) => {
                guarded!(number; idempotency_key = number, replay, wait_ms = 0, on_error = hold, on_interrupt = release)
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Ending {
    Success(u64),
    Failure,
    Interruption,
    Crash,
}

/// The promise: for each key, its last admitted call, and how and when that ended.
#[derive(Default)]
struct Model {
    now: Duration,
    last: HashMap<Key, (Submission, Option<(Ending, Duration)>)>,
}

impl Model {
    fn verdict(&self, call: Submission) -> Verdict {
        let Some(&(first, end)) = self.last.get(&call.key) else { return Ran };
        let held = |reason: Reason, by: bool| if by { Refused(reason) } else { Ran };
        let verdict = match end.map(|(ending, at)| (ending, self.now.saturating_sub(at))) {
            None => Refused(InFlight),
            Some((Ending::Crash, age)) if age < MODEL_LEASE => Refused(InFlight),
            Some((Ending::Crash, age)) => held(Interrupted, age < MODEL_LEASE + first.window && !first.contrary),
            Some((_, age)) if age >= first.window => Ran,
            Some((Ending::Success(receipt), _)) if call.key.from_client => Replayed(receipt),
            Some((Ending::Success(_), _)) => Refused(Completed),
            Some((Ending::Failure, _)) => held(Interrupted, first.contrary),
            Some((Ending::Interruption, _)) => held(Interrupted, !first.contrary),
        };
        if verdict != Ran && call.cents != first.cents { Refused(Mismatch) } else { verdict }
    }

    /// A Bloom filter may keep a key for up to twice its window.
    fn may_linger(&self, key: Key) -> bool {
        matches!(self.last.get(&key), Some(&(first, Some((_, at)))) if !key.from_client && self.now < at + first.window * 2)
    }

    fn end(&mut self, key: Key, ending: Ending) {
        self.last.get_mut(&key).unwrap().1 = Some((ending, self.now));
    }
}

/// The real thing, and the model beside it.
struct World<'a> {
    site: &'a Site,
    store: Option<AnyStore>,
    clock: &'a TestClock,
    nodes: Vec<Node>,
    running: Vec<(Key, usize, Call)>,
    /// Where the shared store keeps each key.
    stored: HashMap<Key, [u8; 32]>,
    model: Model,
}

impl World<'_> {
    async fn new_node(&self) -> Node {
        self.site.node_with(|guard| guard.lease(MODEL_LEASE).clock(self.clock)).await
    }

    /// Returns what happened, and what should have.
    async fn submit(&mut self, node: usize, submission: Submission) -> (Verdict, Verdict) {
        let (key, wanted) = (submission.key, self.model.verdict(submission));
        let mut call = self.nodes[node].spawn(|body| submission.call(body));
        if !call.is_admitted().await {
            let verdict = call.verdict().await;
            let lingers = self.site.kind == Kind::Bloom && wanted == Ran && self.model.may_linger(key);
            return (verdict, if lingers { Refused(Completed) } else { wanted });
        }
        if self.store.is_some() {
            self.stored.insert(key, self.nodes[node].link.last_claim().0.key);
        }
        self.model.last.insert(key, (submission, None));
        self.running.push((key, node, call));
        (Ran, wanted)
    }

    async fn end(&mut self, index: usize, way: u8) {
        let (key, node, call) = self.running.swap_remove(index);
        let receipt = call.receipt;
        let ending = match way {
            0 => call.fail().map(|()| Ending::Failure).await,
            1 => call.cancel().map(|()| Ending::Interruption).await,
            2 => call.panic().map(|()| Ending::Interruption).await,
            _ => call.succeed().map(|_| Ending::Success(receipt)).await,
        };
        self.nodes[node].guard.drain().await;
        self.model.end(key, ending);
    }

    /// The node falls silent with its calls unsettled, and a new one takes its place.
    async fn crash(&mut self, node: usize) {
        self.nodes[node].link.fail_all(Fault::Hang);
        self.nodes[node] = self.new_node().await;
        for (key, ..) in self.running.extract_if(.., |(_, home, _)| *home == node) {
            self.model.end(key, Ending::Crash);
        }
    }

    async fn pass_an_hour(&mut self) {
        self.model.now += HOUR;
        self.clock.advance(HOUR);
        let Some(store) = &self.store else { return };
        // Leaving a running call's key alone stands for its renewals.
        for (_, &stored) in self.stored.iter().filter(|(key, _)| self.running.iter().all(|(other, ..)| other != *key)) {
            store.age(stored, HOUR).await;
        }
    }
}

#[test]
fn every_store_follows_the_model() {
    on_every_store(async |site| {
        let (clock, mut seen) = (TestClock::new(), HashSet::new());
        for seed in 0..SEEDS {
            let store = if site.is_shared() { Some(site.store().await) } else { None };
            let (nodes, running, stored, model) = Default::default();
            let mut world = World { site, store, clock: &clock, nodes, running, stored, model };
            for _ in 0..NODES {
                world.nodes.push(world.new_node().await);
            }

            let mut rng = Rng::with_seed(seed);
            for step in 0..STEPS {
                match rng.u8(..100) {
                    0..25 if !world.running.is_empty() => {
                        world.end(rng.usize(..world.running.len()), rng.u8(..5)).await;
                    }
                    25..35 => world.pass_an_hour().await,
                    35..37 if site.is_shared() => world.crash(rng.usize(..NODES)).await,
                    _ => {
                        let submission = Submission::random(&mut rng, seed);
                        let (verdict, wanted) = world.submit(rng.usize(..NODES), submission).await;
                        assert_eq!(verdict, wanted, "seed {seed}, step {step}: {submission:?}");
                        seen.insert(if let Replayed(_) = verdict { Replayed(0) } else { verdict });
                    }
                }
            }
        }
        assert_eq!(seen.len(), 6, "the seeds reach only {seen:?}");
    });
}
