//! How long `cargo check` takes on 200 guarded functions, beside 200 under `#[tracing::instrument]`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use benches::least;
use benches::report::{ROOT, Table, against, whole};

const ATTRIBUTES: [(&str, &str); 3] = [
    ("guarded", "#[repeat_submit::repeat_submit(interval_ms = 5000, ignore = [db])]"),
    ("instrumented", "#[tracing::instrument(skip(db))]"),
    ("bare", ""),
];

const PRELUDE: &str = "
#![allow(dead_code)]
#[derive(Debug, repeat_submit::KeyPart)]
struct Order { sku: String, quantity: u32 }
struct Error;
impl From<repeat_submit::Rejection> for Error {
    fn from(_: repeat_submit::Rejection) -> Self { Self }
}
struct Db;
impl Db {
    async fn insert(&self, user: u64, _: Order) -> Result<u64, Error> { Ok(user) }
}
fn main() {}
";

fn main() -> anyhow::Result<()> {
    let header = ["Features", "`#[repeat_submit]`", "`#[instrument]`", "No attribute", "Beside `#[instrument]`"];
    let mut table = Table::new("compile", header);
    // With a framework, the attribute must also ask whether each function is a handler.
    for (row, features) in [("none", "[]"), ("`axum`", "['axum']")] {
        let times @ [guarded, instrumented, _] = race(features)?;
        table.row([row.into()].into_iter().chain(times.map(whole)).chain([against(instrumented / guarded, 1.32)]));
    }
    table.publish();
    Ok(())
}

/// The least milliseconds for each attribute.
fn race(features: &str) -> anyhow::Result<[f64; 3]> {
    let package = Path::new(ROOT).join("benches/target/compile");
    fs::create_dir_all(package.join("src/bin"))?;
    let dependencies = format!("repeat-submit = {{ path = '{ROOT}', features = {features} }}\ntracing = '0.1'");
    let manifest =
        format!("[package]\nname = 'compile'\nedition = '2024'\n[workspace]\n[dependencies]\n{dependencies}");
    fs::write(package.join("Cargo.toml"), manifest)?;
    fs::copy(Path::new(ROOT).join("Cargo.lock"), package.join("Cargo.lock"))?;

    // The first check of all builds the dependencies, and so is not the fastest.
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..7 {
        for ((name, attribute), times) in ATTRIBUTES.into_iter().zip(&mut times) {
            times.push(check(&package, name, attribute)?.as_secs_f64() * 1000.0);
        }
    }
    Ok(times.map(least))
}

/// Writes the program anew, and checks it from scratch.
fn check(package: &Path, name: &str, attribute: &str) -> anyhow::Result<Duration> {
    let function = |index| {
        let signature = format!("async fn place_{index}(db: &Db, user: u64, order: Order) -> Result<u64, Error>");
        format!("{attribute}\n{signature} {{\n    let id = db.insert(user, order).await?;\n    Ok(id + {index})\n}}\n")
    };
    fs::write(
        package.join(format!("src/bin/{name}.rs")),
        (0..200).map(function).fold(PRELUDE.to_owned(), |all, one| all + &one),
    )?;

    let start = Instant::now();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["check", "--quiet", "--bin", name]).current_dir(package).env("CARGO_INCREMENTAL", "0");
    anyhow::ensure!(cargo.status()?.success(), "the {name} program does not compile");
    Ok(start.elapsed())
}
