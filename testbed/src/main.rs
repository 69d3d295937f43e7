//! Runs a command with the shared servers: `testbed cargo test --all-features`.
//!
//! A server whose URL is in the environment already is not started.

use std::env;
use std::process::{Command, ExitCode};

use testbed::{MariaDb, Postgres, Redis, shared};

fn main() -> ExitCode {
    let mut words = env::args_os().skip(1);
    let Some(program) = words.next() else {
        eprintln!("usage: testbed COMMAND [ARGUMENT]...");
        return ExitCode::FAILURE;
    };

    let wanted = |variable| env::var_os(variable).is_none();
    let redis = wanted(shared::REDIS).then(Redis::start);
    let postgres = wanted(shared::POSTGRES).then(Postgres::start);
    let mariadb = wanted(shared::MYSQL).then(MariaDb::start);

    // `cargo run` describes this package in variables that would make a nested cargo rerun build scripts.
    let describes_us = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let status = Command::new(&program)
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(describes_us)))
        .args(words)
        .envs(redis.iter().map(|server| (shared::REDIS, server.url())))
        .envs(postgres.iter().map(|server| (shared::POSTGRES, server.url())))
        .envs(mariadb.iter().map(|server| (shared::MYSQL, server.url())))
        .status();
    match status {
        Ok(status) => status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from),
        Err(error) => {
            eprintln!("cannot run {}: {error}", program.display());
            ExitCode::FAILURE
        }
    }
}
