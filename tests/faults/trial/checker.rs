//! Reads the ledger and the clients' logs against the promise.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::LEASE;
use super::faults::{Fault, Incident};
use crate::ledger::{Ending, Entry, Event, Time};
use crate::protocol::{Call, Function, Key, Reply};

pub const DOUBLE_RUN: &str = "double runs";
pub const STUCK_KEY: &str = "stuck keys";
pub const WRONG_HANDS: &str = "results in the wrong hands";
pub const RAN_THOUGH_REFUSED: &str = "refused calls that ran";
pub const SILENT_LAPSE: &str = "long pauses with a lost lease unreported";

/// For what the ledger does not show: a claim precedes its body, a record follows it, and reconnecting takes time.
const SLACK: Time = Time::from_secs(1);

#[derive(Default)]
pub struct History {
    pub ledger: Vec<Entry>,
    pub calls: Vec<(Call, Reply)>,
    /// One for each key, made when all should have been free.
    pub last_calls: Vec<(Call, Reply)>,
    pub faults: Vec<Incident>,
}

#[derive(Debug)]
struct Run {
    key: Key,
    node: usize,
    began: Time,
    /// `None` if its process was killed.
    ended: Option<(Time, Ending)>,
}

#[derive(Default)]
pub struct Report {
    figures: BTreeMap<String, usize>,
    pub violations: Vec<(&'static str, String)>,
}

impl Report {
    pub fn of(history: &History) -> Self {
        let (mut runs, mut losses) = (HashMap::new(), Vec::new());
        for &Entry(time, node, ref event) in &history.ledger {
            match *event {
                Event::Began(id, key) => drop(runs.insert(id, Run { key, node, began: time, ended: None })),
                Event::Ended(id, ending) => runs.get_mut(&id).unwrap().ended = Some((time, ending)),
                Event::LostLease(function) => losses.push((time, node, function)),
            }
        }
        let mut checker = Checker { history, runs: &runs, losses, report: Self::default() };
        checker.count_events();
        checker.check_runs();
        checker.check_replies();
        checker.check_pauses();
        checker.report
    }

    pub fn count(&self, kind: &str) -> usize {
        self.violations.iter().filter(|violation| violation.0 == kind).count()
    }

    fn add(&mut self, figure: impl Into<String>, count: usize) {
        *self.figures.entry(figure.into()).or_default() += count;
    }
}

struct Checker<'a> {
    history: &'a History,
    runs: &'a HashMap<u64, Run>,
    /// Each reported loss of a lease: when, where, and in which function.
    losses: Vec<(Time, usize, Function)>,
    report: Report,
}

impl Checker<'_> {
    fn count_events(&mut self) {
        let (history, report) = (self.history, &mut self.report);
        report.add("bodies", self.runs.len());
        report.add("bodies: killed", self.runs.values().filter(|run| run.ended.is_none()).count());
        report.add("calls", history.calls.len());
        report.add("faults", history.faults.len());
        report.add("keys", history.last_calls.len());
        report.add("leases reported lost", self.losses.len());
        for incident in &history.faults {
            report.add(format!("faults: {:?}", incident.fault), 1);
        }
        for (call, reply) in &history.calls {
            match *reply {
                Reply::Receipt(id) => report.add(if id == call.id { "calls: Ran" } else { "calls: Replayed" }, 1),
                reply => report.add(format!("calls: {reply:?}"), 1),
            }
        }
    }

    /// No body begins while another holds its key.
    fn check_runs(&mut self) {
        let mut in_order: Vec<_> = self.runs.values().collect();
        in_order.sort_by_key(|run| run.began);
        let mut holders: HashMap<Key, Vec<&Run>> = HashMap::new();
        for run in in_order {
            let holders = holders.entry(run.key).or_default();
            holders.retain(|holder| self.end(holder) + hold(holder) > run.began);
            match holders.iter().find(|holder| !self.is_excused(holder, run)) {
                Some(holder) => {
                    let after = self.history.faults.iter().rfind(|incident| incident.from < run.began);
                    self.report.violations.push((DOUBLE_RUN, format!("{run:?} beside {holder:?} after {after:?}")));
                }
                None => self.report.add("second runs after a reported loss", (!holders.is_empty()).into()),
            }
            holders.push(run);
        }
    }

    /// When the body ended, or else when its process was killed.
    fn end(&self, run: &Run) -> Time {
        let is_its_death =
            |kill: &&Incident| kill.fault == Fault::KillServer && kill.node == Some(run.node) && kill.to > run.began;
        let death = || self.history.faults.iter().find(is_its_death).map_or(Time::MAX / 2, |kill| kill.from);
        run.ended.map_or_else(death, |(time, _)| time)
    }

    /// Whether a stall explains the two runs: it used up the lease of one, whose server reported that.
    fn is_excused(&self, first: &Run, second: &Run) -> bool {
        self.history.faults.iter().any(|stall| {
            let hit = |run: &Run| {
                stall.node.is_none_or(|node| node == run.node) && self.reported_losses(run.node, run.key.0, stall) > 0
            };
            // The last renewal before the stall may have been a third of a lease old.
            let expiry = first.began.max(stall.from.saturating_sub(LEASE / 3)) + LEASE;
            let was_running = first.began < stall.to && self.end(first) + SLACK > stall.from;
            let lapsed =
                was_running && stall.to + SLACK > expiry && second.began + SLACK > expiry + first.key.0.window();
            // A pause can also fall between a claim and its body.
            let overslept = stall.fault == Fault::PauseServerPastItsLease
                && (stall.from..stall.to).contains(&first.began)
                && second.began.abs_diff(stall.to) < SLACK;
            lapsed && hit(first) || overslept && hit(second)
        })
    }

    fn reported_losses(&self, node: usize, function: Function, stall: &Incident) -> usize {
        let soon = stall.from..stall.to + LEASE;
        self.losses.iter().filter(|loss| soon.contains(&loss.0) && (loss.1, loss.2) == (node, function)).count()
    }

    fn check_replies(&mut self) {
        for (call, reply) in &self.history.calls {
            let is_own_success = |run: &Run| run.key == call.key && matches!(run.ended, Some((_, Ending::Success)));
            let kind = match reply {
                Reply::Receipt(id) if !self.runs.get(id).is_some_and(is_own_success) => WRONG_HANDS,
                Reply::Receipt(id) if *id == call.id => continue,
                Reply::Failed | Reply::None => continue,
                _ if self.runs.contains_key(&call.id) => RAN_THOUGH_REFUSED,
                _ => continue,
            };
            self.report.violations.push((kind, format!("{call:?} got {reply:?}")));
        }
        let stuck = self.history.last_calls.iter().filter(|(_, reply)| *reply != Reply::Failed);
        self.report.violations.extend(stuck.map(|(call, reply)| (STUCK_KEY, format!("{call:?} got {reply:?}"))));
    }

    /// Each body that ran through a long pause has a report. Reports name no key, so they are counted.
    fn check_pauses(&mut self) {
        for pause in self.history.faults.iter().filter(|pause| pause.fault == Fault::PauseServerPastItsLease) {
            let node = pause.node.unwrap();
            let slept = |run: &&Run| {
                run.node == node && run.began < pause.to.saturating_sub(LEASE) && self.end(run) > pause.from + LEASE
            };
            let sleepers: Vec<_> = self.runs.values().filter(slept).collect();
            let is_reported = |function| {
                let bodies = sleepers.iter().filter(|run| run.key.0 == function).count();
                self.reported_losses(node, function, pause) >= bodies
            };
            if sleepers.is_empty() || !sleepers.iter().all(|run| is_reported(run.key.0)) {
                self.report.violations.push((SILENT_LAPSE, format!("{pause:?} with {sleepers:?}")));
            }
            self.report.add("bodies: paused past their lease", sleepers.len());
        }
    }
}

/// How long the key stays taken after the body.
fn hold(run: &Run) -> Time {
    if matches!(run.ended, Some((_, Ending::Failure))) { Time::ZERO } else { run.key.0.window() }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = [DOUBLE_RUN, STUCK_KEY, WRONG_HANDS, RAN_THOUGH_REFUSED, SILENT_LAPSE];
        let figures = self.figures.iter().map(|(figure, &count)| (figure.as_str(), count));
        figures
            .chain(kinds.map(|kind| (kind, self.count(kind))))
            .try_for_each(|(figure, count)| writeln!(f, "{count:>9}  {figure}"))
    }
}
