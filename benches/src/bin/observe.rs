//! What the `metrics` and `tracing` features cost while nobody listens. It needs `memory` built without them.

use std::time::Duration;

use benches::contestants::OURS;
use benches::report::{Table, whole};
use benches::shop::SMALL;
use benches::trial::{self, Entrant, Scenario};

fn main() {
    trial::serve(&[OURS]);
    let with = Entrant::from(OURS);
    let without = Entrant { program: with.program.with_file_name("memory"), ..with };
    let timings =
        trial::race([without, with], Scenario { bytes: SMALL, keys: 20_000, threads: 1 }, Duration::from_secs(2));

    let mut table = Table::new("observe", ["Features", "First call", "Duplicate"]);
    for (features, timing) in ["neither", "`metrics` and `tracing`"].into_iter().zip(timings) {
        table.row([features.into(), whole(timing.first), whole(timing.duplicate)]);
    }
    table.publish();
}
