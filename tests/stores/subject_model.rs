//! Random calls on subjects, checked against a model that knows only each subject's latest call.
//!
//! As in [`model`](crate::model), time moves in whole hours, and no window or lease ends on the hour.

use std::collections::HashSet;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::join_all;
use repeat_submit::Reason::{Completed, InFlight, Interrupted};
use repeat_submit::{TestClock, repeat_submit};

use crate::harness::Verdict::{Ran, Refused, Replayed};
use crate::harness::*;

const SEEDS: u64 = 5;
const HOUR: Duration = Duration::from_secs(3600);
const MODEL_LEASE: Duration = Duration::from_secs(45 * 60);
const WINDOWS: [Duration; 3] = [Duration::ZERO, Duration::from_secs(30 * 60), Duration::from_secs(150 * 60)];

/// Who sets the subject, and to what.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Change {
    user: Option<u8>,
    is_on: bool,
}

impl Change {
    fn random(rng: &mut Rng) -> Self {
        Self { user: [Some(1), Some(1), Some(1), Some(2), None, None][rng.usize(..6)], is_on: rng.u8(..4) > 0 }
    }
}

#[repeat_submit(
    name = "set", subject = subject, scope = change.user, key = [change.is_on], replay,
    interval_ms = window.as_secs() * 1000, wait_ms = wait,
)]
async fn set(subject: u64, change: Change, window: Duration, wait: u64, body: impl Future<Output = Answer>) -> Answer {
    body.await
}

#[derive(Clone, Copy)]
enum State {
    Running,
    Succeeded(u64),
    CutShort,
}

/// One subject's latest call, and for how much longer it is remembered once it has ended.
#[derive(Default)]
struct Model(Option<(Change, State, Duration)>);

impl Model {
    fn verdict(&self, change: Change) -> Verdict {
        match self.0 {
            Some((_, State::Running, _)) => Refused(InFlight),
            Some((latest, state, left)) if latest == change && !left.is_zero() => match state {
                State::Succeeded(receipt) if change.user.is_some() => Replayed(receipt),
                State::Succeeded(_) => Refused(Completed),
                _ => Refused(Interrupted),
            },
            _ => Ran,
        }
    }

    fn end(&mut self, ending: Option<State>) {
        self.0 = self.0.zip(ending).map(|((change, _, window), state)| (change, state, window));
    }

    fn pass_an_hour(&mut self) {
        if let Some((_, _, left)) = &mut self.0 {
            *left = left.saturating_sub(HOUR);
        }
    }
}

#[test]
fn calls_on_any_node_follow_the_model() {
    on_every_store(async |site| {
        let (clock, mut seen) = (TestClock::new(), HashSet::new());
        let new_node = || site.node_with(|guard| guard.lease(MODEL_LEASE).clock(&clock));
        let mut nodes = [new_node().await, new_node().await];
        let store = if site.is_shared() { Some(site.store().await) } else { None };
        for seed in 0..SEEDS {
            let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
            let (mut running, mut stored) = (None::<(usize, Call)>, None);
            for step in 0..150 {
                let mut hour_passes = false;
                match (rng.u8(..100), running.take()) {
                    (0..45, Some((_, call))) => {
                        model.end(Some(State::Succeeded(call.receipt)));
                        call.succeed().await;
                    }
                    (45..55, Some((_, call))) => call.fail().map(|()| model.end(None)).await,
                    (55..70, Some((_, call))) => call.cancel().map(|()| model.end(Some(State::CutShort))).await,
                    (70..75, Some((node, _))) if site.is_shared() => {
                        // The node crashes. Its claim outlasts the window by a lease.
                        nodes[node].link.fail_all(Fault::Hang);
                        nodes[node] = new_node().await;
                        model.0 = model.0.map(|(change, _, window)| (change, State::CutShort, window + MODEL_LEASE));
                        hour_passes = true;
                    }
                    (0..10, None) => hour_passes = true,
                    (_, still_running) => {
                        running = still_running;
                        let (node, change) = (rng.usize(..2), Change::random(&mut rng));
                        let (window, wanted) = (WINDOWS[rng.usize(..5).min(2)], model.verdict(change));
                        let mut call = nodes[node].spawn(|body: Body| set(seed, change, window, 0, body.run()));
                        let verdict = if call.is_admitted().await {
                            model.0 = Some((change, State::Running, window));
                            stored = store.as_ref().map(|_| nodes[node].link.last_claim().0.key);
                            running = Some((node, call));
                            Ran
                        } else {
                            call.verdict().await
                        };
                        assert_eq!(verdict, wanted, "seed {seed}, step {step}: {change:?}");
                        seen.insert(if let Replayed(_) = verdict { Replayed(0) } else { verdict });
                    }
                }
                if hour_passes {
                    model.pass_an_hour();
                    clock.advance(HOUR);
                    if let Some((store, key)) = store.as_ref().zip(stored) {
                        store.age(key, HOUR).await;
                    }
                }
            }
        }
        assert_eq!(seen.len(), 5, "the seeds reach only {seen:?}");
    });
}

#[test]
fn waiters_on_one_node_get_what_they_would_one_after_the_other() {
    on_every_store(async |site| {
        let (nodes, window) = ([site.node().await, site.node().await], WINDOWS[2]);
        for seed in 0..SEEDS {
            let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
            let change = Change::random(&mut rng);
            let first = nodes[rng.usize(..2)].begin(|body: Body| set(seed, change, window, 0, body.run())).await;
            model.0 = Some((change, State::Succeeded(first.receipt), window));

            let (mut waiters, mut wanted) = (Vec::new(), Vec::new());
            for receipt in (1 << 32..).take(40) {
                let (change, fails) = (Change::random(&mut rng), rng.u8(..5) == 0);
                wanted.push(match model.verdict(change) {
                    Ran => {
                        model.0 = (!fails).then_some((change, State::Succeeded(receipt), window));
                        if fails { Err(None) } else { Ok(receipt) }
                    }
                    Replayed(receipt) => Ok(receipt),
                    Refused(reason) => Err(Some(reason)),
                });
                let body = async move { if fails { Err(Error::Failed) } else { Ok(receipt) } };
                let mut waiter = Box::pin(nodes[0].guard.scope(set(seed, change, window, LONG, body)));
                assert!((&mut waiter).now_or_never().is_none());
                waiters.push(waiter);
            }
            let (answers, _) = tokio::join!(join_all(waiters), first.succeed());
            let reason = |error| if let Error::Refused(refusal) = error { Some(refusal.reason()) } else { None };
            let answers: Vec<_> = answers.into_iter().map(|answer| answer.map_err(reason)).collect();
            assert_eq!(answers, wanted, "seed {seed}");
        }
    });
}
