//! The fault trial. `docs/fault-trial.md` describes it.

mod checker;
mod clients;
mod faults;
mod stores;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use checker::{History, Report};
use clients::Traffic;
use fastrand::Rng;
use faults::{Fault, Stage};
use stores::{Database, Replicated, Store};

use crate::node::Fleet;
use crate::protocol::{Function, Reply};

const LEASE: Duration = Duration::from_secs(5);
const NODES: usize = 3;
const CLIENTS: u64 = 24;

/// Runs until there have been that many calls and faults. With no store, the servers are unguarded.
fn trial(store: Option<&mut dyn Store>, calls: u64, faults: usize) -> History {
    let (fleet, url) = (Fleet::new(LEASE), store.as_ref().map(|store| store.url()));
    let mut nodes: Vec<_> = (0..NODES).map(|node| fleet.start(node, url.as_deref())).collect();
    let ports = nodes.iter().map(|node| node.port).collect();
    let traffic = &Traffic { ports, calls: AtomicU64::new(0), stop: AtomicBool::new(false) };
    let mut history = History::default();

    thread::scope(|threads| {
        let clients: Vec<_> = (0..CLIENTS).map(|seed| threads.spawn(move || traffic.client(seed))).collect();
        let stop = traffic.stop_on_drop();
        let mut stage = store.map(|store| Stage { fleet: &fleet, nodes: &mut nodes, store, rng: Rng::with_seed(7) });
        while traffic.calls.load(Relaxed) < calls || history.faults.len() < faults {
            match &mut stage {
                Some(stage) => history.faults.extend(stage.one_of_each()),
                None => thread::sleep(Duration::from_millis(20)),
            }
        }
        drop(stop);
        history.calls.extend(clients.into_iter().flat_map(|client| client.join().unwrap()));
    });

    // By then every key must be free, even one whose call died with its process.
    if !history.faults.is_empty() {
        thread::sleep(LEASE + Function::Pay.window() + Duration::from_secs(2));
    }
    history.ledger = fleet.ledger();
    history.last_calls = traffic.call_every_key(&history.calls);
    for node in &mut nodes {
        assert!(!node.process.has_exited(), "a server exited:\n{}", node.process.output());
    }
    history
}

fn passes(mut store: impl Store, calls: u64, faults: usize) {
    let start = Instant::now();
    let report = Report::of(&trial(Some(&mut store), calls, faults));
    println!("\n{}, in {:.0?}\n{report}", store.name(), start.elapsed());
    assert!(report.violations.is_empty(), "{:#?}", &report.violations[..report.violations.len().min(10)]);
}

#[test]
fn short_on_redis() {
    passes(Replicated::start(), 5000, Fault::ALL.len());
}

#[test]
fn short_on_postgres() {
    passes(Database::start(), 5000, Fault::ALL.len());
}

#[test]
#[ignore = "takes many minutes: scripts/trial runs it"]
fn full_on_redis() {
    passes(Replicated::start(), 500_000, 100);
}

#[test]
#[ignore = "takes many minutes: scripts/trial runs it"]
fn full_on_postgres() {
    passes(Database::start(), 500_000, 100);
}

#[test]
fn the_checker_fails_unguarded_servers() {
    let mut history = trial(None, 5000, 0);
    let report = Report::of(&history);
    println!("\nUnguarded\n{report}");
    assert!(report.count(checker::DOUBLE_RUN) > 0);

    // A missing guard causes no other kind of violation, so one of each is planted.
    let others = [checker::WRONG_HANDS, checker::RAN_THOUGH_REFUSED, checker::STUCK_KEY, checker::SILENT_LAPSE];
    assert_eq!(others.map(|kind| report.count(kind)), [0; 4]);
    let mut served = history.calls.iter_mut().filter(|(_, reply)| matches!(reply, Reply::Receipt(_)));
    let (first, second) = (served.next().unwrap(), served.next().unwrap());
    first.0.key.1 += 1;
    second.1 = Reply::Completed;
    history.last_calls[0].1 = Reply::InFlight;
    history.faults.push(faults::Incident::imagined_pause());
    let report = Report::of(&history);
    assert_eq!(others.map(|kind| report.count(kind)), [1; 4]);
}
