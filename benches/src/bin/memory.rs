//! First calls, duplicates and replay in memory, beside the peers.

use std::fs;
use std::time::Duration;

use benches::contestants::{BY_HAND, CACHED_REPLAYING, GOVERNOR, OURS, OURS_REPLAYING, PEERS};
use benches::report::{Table, against, in_manual, size, whole};
use benches::shop::SMALL;
use benches::trial::{self, Scenario, Timing};
use benches::{chart, least};

const BUDGET: Duration = Duration::from_secs(4);

/// The size of the arguments, how many keys, and by how much a duplicate should beat governor.
const SIZES: [(usize, u64, f64); 5] = [
    (SMALL, 20_000, 1.2),
    (1 << 10, 20_000, 1.5),
    (64 << 10, 20_000, 2.5),
    (SMALL, 1_000_000, 1.2),
    (SMALL, 10_000_000, 1.2),
];

fn main() {
    trial::serve(&[&[OURS, OURS_REPLAYING, CACHED_REPLAYING][..], &PEERS].concat());
    beside_the_peers();
    replay();
}

fn beside_the_peers() {
    let names: Vec<_> = [OURS].iter().chain(&PEERS).map(|contestant| contestant.name).collect();
    let header = |ratios: &[&'static str]| [&["Arguments", "Keys", "Threads"][..], &names, ratios].concat();
    let mut firsts = Table::new("first calls", header(&["Beside the fastest peer"]));
    let mut duplicates = Table::new("duplicates", header(&["Beside governor", "Beside the fastest other"]));

    for (bytes, keys, target) in SIZES {
        for threads in [1, 2] {
            // At ten million keys the slower peers would take minutes.
            let peers = if keys > 1_000_000 { &[GOVERNOR, BY_HAND][..] } else { &PEERS };
            let timings = trial::race([&[OURS][..], peers].concat(), Scenario { bytes, keys, threads }, BUDGET);
            let first: Vec<_> = timings.iter().map(|timing| timing.first).collect();
            let duplicate: Vec<_> = timings.iter().map(|timing| timing.duplicate).collect();

            let cells = |times: &[f64]| {
                let times =
                    (0..names.len()).map(|index| times.get(index).map_or("not run".into(), |&time| whole(time)));
                [size(bytes), whole(keys as f64), threads.to_string()].into_iter().chain(times).collect::<Vec<_>>()
            };
            let lead = |times: &[f64], from: usize| least(times[from..].iter().copied()) / times[0];
            firsts.row(cells(&first).into_iter().chain([against(lead(&first, 1), 2.0)]));
            let ratios = [against(duplicate[1] / duplicate[0], target), against(lead(&duplicate, 2), 2.0)];
            duplicates.row(cells(&duplicate).into_iter().chain(ratios));

            if let Some(path) =
                in_manual("performance.svg").filter(|_| (bytes, keys, target) == SIZES[0] && threads == 1)
            {
                let panels = [("First call, nanoseconds", first), ("Duplicate, nanoseconds", duplicate)];
                fs::write(path, chart::bars(&names, &panels)).expect("the chart is writable");
            }
        }
    }
    firsts.publish();
    duplicates.publish();
}

fn replay() {
    let mut table = Table::new("replay", ["Arguments", "Call", "repeat-submit", "cached", "Ratio"]);
    for bytes in [SMALL, 1 << 10] {
        let scenario = Scenario { bytes, keys: 20_000, threads: 1 };
        let timings = trial::race([OURS_REPLAYING, CACHED_REPLAYING], scenario, BUDGET / 2);
        let mut row = |call: &str, time: fn(Timing) -> f64| {
            let (ours, cached) = (time(timings[0]), time(timings[1]));
            table.row([size(bytes), call.into(), whole(ours), whole(cached), against(cached / ours, 1.0)]);
        };
        row("first", |timing| timing.first);
        row("replayed", |timing| timing.duplicate);
    }
    table.publish();
}
