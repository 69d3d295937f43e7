//! Calls a second on each database, beside what one would write by hand. Every commit reaches the disk.
//!
//! To measure less, name databases (`postgres`, `mysql`, `sqlite`), kinds of call (`first`, `duplicate`, `result`,
//! `transaction`, or `latency` for how long a caller waits when the database is further away) or numbers of tasks.

use std::env;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use benches::latency;
use benches::load::{Client, Load, WINDOWS, race};
use benches::report::{Table, against, whole};
use benches::shop::{Order, SMALL, place};
use md5::{Digest, Md5};
use repeat_submit::store::{SqlDatabase, SqlStore};
use repeat_submit::{Call, Guard, Reason, Rejection, repeat_submit};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{MySqlPool, PgPool, Transaction};
use testbed::{Folder, MariaDb, Postgres};
use tokio::task::JoinSet;

const KINDS: [&str; 5] = ["first", "duplicate", "result", "transaction", "latency"];

/// How many calls are running on another node, for duplicates to meet.
const RUNNING: u64 = 1024;

/// For each kind of call, the guard and then its hand-written rival.
struct Clients {
    /// The guard has one for each of the `WINDOWS`.
    first: [Client; 3],
    duplicate: [Client; 2],
    /// With results of 4 KB and of 1 MB.
    result: [[Client; 2]; 2],
    transaction: [Client; 2],
}

/// Makes the tables, and the [`Clients`] that share `pool`.
macro_rules! clients {
    ($pool:expr, key: $key:literal, text: $text:literal, values: $one:literal $two:literal, $or_nothing:literal) => {{
        const INSERT: &str = concat!("INSERT INTO answers (digest) VALUES (", $one, ")");
        const UPDATE: &str = concat!("UPDATE answers SET answer = ", $one, " WHERE digest = ", $two);
        let pool = $pool;
        sqlx::query(concat!("CREATE TABLE IF NOT EXISTS seen (digest ", $key, " PRIMARY KEY)")).execute(&pool).await?;
        let create = concat!("CREATE TABLE IF NOT EXISTS answers (digest ", $key, " PRIMARY KEY, answer ", $text, ")");
        sqlx::query(create).execute(&pool).await?;
        let settings = || Guard::builder().timeout(Duration::from_secs(30));
        let guard = settings().store(SqlStore::new(pool.clone()).await?);

        let insert = Client::new(pool.clone(), |pool, order| {
            Box::pin(async move {
                let insert = sqlx::query(concat!("INSERT INTO seen VALUES (", $one, ")"));
                insert.bind(digest(order)).execute(pool).await.expect("a new key is inserted");
                place(order);
            })
        });
        let insert_again = Client::new(pool.clone(), |pool, order| {
            Box::pin(async move {
                let order = Order { user: order.user % RUNNING, quantity: 0, ..order.clone() };
                let insert = sqlx::query(concat!("INSERT INTO seen VALUES (", $one, ") ", $or_nothing));
                insert.bind(digest(&order)).execute(pool).await.expect("a duplicate is passed over");
            })
        });
        let store_result = |bytes| {
            Client::new((pool.clone(), text(bytes)), |(pool, result), order| {
                Box::pin(async move {
                    let digest = digest(order);
                    sqlx::query(INSERT).bind(&digest).execute(pool).await.expect("a new key is inserted");
                    let update = sqlx::query(UPDATE).bind(result.clone()).bind(&digest);
                    update.execute(pool).await.expect("the answer is stored");
                })
            })
        };
        let insert_and_update = Client::new(pool.clone(), |pool, order| {
            Box::pin(async move {
                let (digest, mut tx) = (digest(order), pool.begin().await.expect("a transaction begins"));
                sqlx::query(INSERT).bind(&digest).execute(&mut *tx).await.expect("a new key is inserted");
                let update = sqlx::query(UPDATE).bind(place(order).to_string()).bind(&digest);
                update.execute(&mut *tx).await.expect("the answer is stored");
                tx.commit().await.expect("the transaction commits");
            })
        });
        let in_transaction = Client::new((pool.clone(), guard.clone()), |(pool, guard), order| {
            Box::pin(async move {
                let mut tx = pool.begin().await.expect("a transaction begins");
                place_in(&mut tx, guard, order).await.expect("a first call runs");
                tx.commit().await.expect("the transaction commits");
            })
        });

        let other_node = settings().lease(Duration::from_hours(1)).store(SqlStore::new(pool.clone()).await?);
        let [short, long] = WINDOWS.map(|(_, window)| Client::ours(guard.clone(), window));
        Clients {
            first: [short, long, insert],
            duplicate: [duplicates(guard.clone(), &other_node).await, insert_again],
            result: [4_000, 1_000_000].map(|bytes| [replaying(guard.clone(), bytes), store_result(bytes)]),
            transaction: [in_transaction, insert_and_update],
        }
    }};
}

#[repeat_submit(name = "place", transaction = tx, guard = guard, scope = order.user, idempotency_key = "3f2a", key = [order], replay)]
async fn place_in<DB: SqlDatabase>(
    tx: &mut Transaction<'_, DB>,
    guard: &Guard,
    order: &Order,
) -> Result<u64, Rejection> {
    Ok(place(order))
}

fn replaying(guard: Guard, bytes: usize) -> Client {
    #[repeat_submit(name = "export", guard = guard, scope = order.user, idempotency_key = "3f2a", key = [order], replay)]
    async fn export(guard: &Guard, order: &Order, result: &str) -> Result<String, Rejection> {
        Ok(result.to_owned())
    }
    Client::new((guard, text(bytes)), |(guard, result), order| {
        Box::pin(async { _ = export(guard, order, result).await.expect("a first call runs") })
    })
}

/// Duplicates of calls that are running on `other_node`. Memory cannot answer those, so each asks the database.
async fn duplicates(guard: Guard, other_node: &Guard) -> Client {
    static SETS: AtomicU64 = AtomicU64::new(0);
    let set = SETS.fetch_add(1, Relaxed);
    let claim = move |guard: &Guard, key: u64| Call::named("running").guard(guard).key(&(set, key)).claim();
    let claims: JoinSet<_> = (0..RUNNING).map(|key| claim(other_node, key)).collect();
    Client::new((guard, claim, claims.join_all().await), |(guard, claim, _permits), order| {
        Box::pin(async move {
            let refusal = claim(guard, order.user % RUNNING).await.expect_err("a duplicate is refused");
            assert_eq!(refusal.reason(), Reason::InFlight);
        })
    })
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut table = Table::new("sql", ["Database", "Calls", "Tasks", "repeat-submit", "By hand", "Ratio"]);
    let mut waits = Table::new("sql latency", latency::HEADER);
    let databases = chosen(["postgres", "mysql", "sqlite"]);

    if databases.contains(&"postgres") {
        let server = Postgres::start_with(&["--fsync=on"]);
        let clients = async |url: &str| {
            let pool = PgPool::connect(url).await?;
            anyhow::Ok(clients!(pool, key: "bytea", text: "text", values: "$1" "$2", "ON CONFLICT DO NOTHING"))
        };
        if chosen(KINDS).contains(&"latency") {
            time_callers(&mut waits, "PostgreSQL", clients(&latency::distant(&server.url(), server.port())?).await?)
                .await;
        }
        measure(&mut table, "PostgreSQL", 3.5, clients(&server.url()).await?).await;
    }
    if databases.contains(&"mysql") {
        let server = MariaDb::start_with(&["--innodb-flush-log-at-trx-commit=1", "--skip-debug-no-sync"]);
        let clients = async |url: &str| {
            let pool = MySqlPool::connect(url).await?;
            anyhow::Ok(
                clients!(pool, key: "BINARY(16)", text: "MEDIUMTEXT", values: "?" "?", "ON DUPLICATE KEY UPDATE digest = digest"),
            )
        };
        if chosen(KINDS).contains(&"latency") {
            time_callers(&mut waits, "MariaDB", clients(&latency::distant(&server.url(), server.port())?).await?).await;
        }
        measure(&mut table, "MariaDB", 2.0, clients(&server.url()).await?).await;
    }
    if databases.contains(&"sqlite") {
        let folder = Folder::create();
        let file = SqliteConnectOptions::new().filename(folder.join("bench.db")).create_if_missing(true);
        // SQLite has one writer at a time. With more connections the `INSERT`s starve each other until they time out.
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(file.journal_mode(SqliteJournalMode::Wal));
        let clients = clients!(pool.await?, key: "BLOB", text: "TEXT", values: "?" "?", "ON CONFLICT DO NOTHING");
        measure(&mut table, "SQLite", 6.0, clients).await;
    }
    table.publish();
    waits.publish();
    Ok(())
}

async fn time_callers(table: &mut Table, database: &str, clients: Clients) {
    let Clients { first: [short, _, insert], result: [[replaying, store_result], _], transaction, .. } = clients;
    let [in_transaction, insert_and_update] = transaction;
    let clients = [
        ("repeat-submit", short),
        ("by hand", insert),
        ("repeat-submit, 4 KB result", replaying),
        ("by hand, 4 KB result", store_result),
        ("repeat-submit, `transaction`", in_transaction),
        ("by hand, in a transaction", insert_and_update),
    ];
    latency::measure(table, database, &clients).await;
}

async fn measure(table: &mut Table, database: &str, target_at_64: f64, clients: Clients) {
    let mut row = |calls: &str, load: Load, [ours, by_hand]: [f64; 2], target: Option<f64>| {
        let ratio = target.map_or_else(|| format!("{:.2}x", ours / by_hand), |target| against(ours / by_hand, target));
        table.row([database.into(), calls.into(), load.tasks.to_string(), whole(ours), whole(by_hand), ratio]);
    };
    for load in loads("first", [1, 64, 640]) {
        let [short, long, insert] = race(&clients.first, load).await;
        let target = [(1, 0.85), (64, target_at_64)].into_iter().find(|&(tasks, _)| tasks == load.tasks);
        row(&format!("First, {}", WINDOWS[0].0), load, [short, insert], target.map(|(_, ratio)| ratio));
        row(&format!("First, {}", WINDOWS[1].0), load, [long, insert], None);
    }
    for load in loads("duplicate", [1, 64]) {
        row("Duplicate", load, race(&clients.duplicate, load).await, None);
    }
    for load in loads("transaction", [8]) {
        row("`transaction`", load, race(&clients.transaction, load).await, Some(1.0));
    }
    // Last, since the database is busy with these for some time afterwards.
    for load in loads("result", [1, 64]) {
        row("4 KB result", load, race(&clients.result[0], load).await, None);
    }
    for load in loads("result", [1]) {
        row("1 MB result", load, race(&clients.result[1], load).await, None);
    }
}

/// The loads of this `kind` of call that the command line asks for.
fn loads<const N: usize>(kind: &str, tasks: [usize; N]) -> impl Iterator<Item = Load> {
    let is_wanted = chosen(KINDS).contains(&kind);
    let wanted_tasks = chosen([1, 8, 64, 640]);
    let tasks = tasks.into_iter().filter(move |tasks| is_wanted && wanted_tasks.contains(tasks));
    tasks.map(|tasks| Load { tasks, bytes: SMALL, turn: Duration::from_millis(250), rounds: 5 })
}

/// Those of `choices` that the command line names, or all if it names none.
fn chosen<T: ToString + Copy, const N: usize>(choices: [T; N]) -> Vec<T> {
    let is_named = |choice: &T| env::args().skip(1).any(|argument| argument == choice.to_string());
    let named: Vec<_> = choices.into_iter().filter(is_named).collect();
    if named.is_empty() { choices.into() } else { named }
}

fn digest(order: &Order) -> Vec<u8> {
    Md5::digest(order.to_json()).to_vec()
}

/// A result of `bytes` that a database can compress about as well as real JSON.
fn text(bytes: usize) -> String {
    let line = |n: u64| format!(r#"{{"id":{},"sku":"TEA-{:x}","cents":{}}},"#, n, n.wrapping_pow(7) >> 8, n * n % 9973);
    (1000..).flat_map(|n| line(n).into_bytes()).take(bytes).map(char::from).collect()
}
