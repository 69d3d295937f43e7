//! Runs the examples that share a store, which fail if they see a wrong result.

use std::process::Command;

use crate::processes::{on, servers};

/// Runs the example with no argument, and with each server's URL.
fn run_everywhere(example: &str, prints: &str) {
    let program = std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples").join(example);
    let run = |url: Option<&str>| {
        let output =
            Command::new(&program).args(url).output().expect("`cargo build --all-features --examples` has run");
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.contains(prints), "{output:?}");
    };
    run(None);
    on(&servers(), |url| run(Some(url)));
}

#[test]
fn a_storm_across_two_processes_places_one_order() {
    run_everywhere("cluster", "orders placed: 1\n");
}

#[test]
fn a_hundred_retries_charge_once_and_get_one_receipt() {
    run_everywhere("payment", "100 retries, 1 charge, 1 distinct receipt");
}
