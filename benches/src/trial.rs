//! Times calls in memory. Each trial is a process of its own, so no contestant inherits another's heap.

use std::ops::Range;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, thread};

use cpu_time::ThreadTime;

use crate::contestants::{Contestant, Submit, UNGUARDED};
use crate::shop::{Order, placed};
use crate::{least, rounds};

/// These keys come first and are not timed. They pay for one-time set-up and bring the code into memory.
const WARM_UP: u64 = 100;

/// Duplicates are timed on the first keys, up to this many bytes of arguments.
const DUPLICATE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Scenario {
    /// The size of the arguments.
    pub bytes: usize,
    pub keys: u64,
    pub threads: u64,
}

/// Nanoseconds a call: of CPU time on one thread, and of wall time over all threads on more, so that waits count.
#[derive(Clone, Copy)]
pub struct Timing {
    pub first: f64,
    pub duplicate: f64,
}

/// A contestant, and a program that can [`serve`] it.
pub struct Entrant {
    pub program: PathBuf,
    pub name: &'static str,
}

impl From<Contestant> for Entrant {
    fn from(contestant: Contestant) -> Self {
        Self { program: env::current_exe().expect("this program has a path"), name: contestant.name }
    }
}

/// Lets the entrants take turns, and returns each one's best timing less the harness's own.
pub fn race(entrants: impl IntoIterator<Item: Into<Entrant>>, scenario: Scenario, budget: Duration) -> Vec<Timing> {
    let entrants: Vec<_> = [UNGUARDED.into()].into_iter().chain(entrants.into_iter().map(Into::into)).collect();
    let rounds: Vec<Vec<_>> =
        rounds(budget).map(|_| entrants.iter().map(|entrant| spawn(entrant, scenario)).collect()).collect();
    let best = |index: usize| Timing {
        first: least(rounds.iter().map(|round| round[index].first)),
        duplicate: least(rounds.iter().map(|round| round[index].duplicate)),
    };
    let harness = best(0);
    let net =
        |gross: Timing| Timing { first: gross.first - harness.first, duplicate: gross.duplicate - harness.duplicate };
    (1..entrants.len()).map(best).map(net).collect()
}

fn spawn(entrant: &Entrant, Scenario { bytes, keys, threads }: Scenario) -> Timing {
    let output = Command::new(&entrant.program)
        .args(["--trial", entrant.name, &bytes.to_string(), &keys.to_string(), &threads.to_string()])
        .stderr(Stdio::inherit())
        .output()
        .expect("a trial starts");
    assert!(output.status.success(), "the trial of {} failed", entrant.name);
    let (first, duplicate) = serde_json::from_slice(&output.stdout).expect("a trial prints its timing");
    Timing { first, duplicate }
}

/// If the arguments are `--trial NAME BYTES KEYS THREADS`, runs that trial and exits. This is also what to profile.
pub fn serve(contestants: &[Contestant]) {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [flag, name, bytes, keys, threads] = &arguments[..] else { return };
    assert_eq!(flag, "--trial");
    let number = |text: &str| text.parse::<u64>().expect("a trial's sizes are numbers");
    let scenario = Scenario { bytes: number(bytes) as usize, keys: number(keys), threads: number(threads) };
    let contestant = contestants.iter().chain([&UNGUARDED]).find(|contestant| contestant.name == name);
    let submit = (contestant.expect("no contestant has that name").start)(scenario);

    for _ in ["first calls", "duplicates"] {
        pass(&submit, scenario, 0..WARM_UP);
    }
    let (first, runs) = pass(&submit, scenario, WARM_UP..scenario.keys);
    assert_eq!(runs, scenario.keys - WARM_UP, "{name} refused first calls");
    let (duplicate, runs) = pass(&submit, scenario, 0..scenario.keys.min((DUPLICATE_BYTES / scenario.bytes) as u64));
    assert!(runs == 0 || name == UNGUARDED.name, "{name} ran duplicates");
    println!("[{first}, {duplicate}]");
    process::exit(0);
}

/// Submits an order for each user. Returns the nanoseconds a call, and how many orders were placed.
fn pass(submit: &Submit, Scenario { bytes, threads, .. }: Scenario, users: Range<u64>) -> (f64, u64) {
    let ready = AtomicU64::new(0);
    let work = |thread: u64| {
        let (mut order, before) = (Order::new(0, bytes), placed());
        // Spinning, because waking a thread can take as long as a short trial.
        ready.fetch_add(1, SeqCst);
        while ready.load(SeqCst) < threads {
            std::hint::spin_loop();
        }
        let (start, cpu) = (Instant::now(), ThreadTime::now());
        for user in users.clone().skip(thread as usize).step_by(threads as usize) {
            order.user = user;
            submit(&order);
        }
        (start, if threads == 1 { start + cpu.elapsed() } else { Instant::now() }, placed() - before)
    };
    let (start, end, runs) = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        let own = work(0);
        let others = others.into_iter().map(|other| other.join().expect("a thread finishes"));
        others.fold(own, |all, one| (all.0.min(one.0), all.1.max(one.1), all.2 + one.2))
    });
    ((end - start).as_nanos() as f64 / (users.end - users.start) as f64, runs)
}
