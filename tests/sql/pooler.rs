//! Behind `pgbouncer` in transaction mode, where other clients use the same server connections between our statements.

use std::time::Duration;

use futures_util::future::join_all;
use repeat_submit::store::{SqlStore, conformance};
use repeat_submit::{Guard, Reason};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, Connection, MySql, PgConnection, PgPool, Pool, Postgres, Row};
use testbed::{PgBouncer, Proxy};

use crate::drivers::{Driver, Order, Sqlx, TokioPostgres};
use crate::support::{Engine, assert_waits, order, settings, until};

/// The pooler refuses the `extra_float_digits` that sqlx sends by default.
fn options(pooler: &PgBouncer) -> PgConnectOptions {
    pooler.url().parse::<PgConnectOptions>().unwrap().extra_float_digits(None)
}

/// Another client. It leaves on the server's connections what a statement of ours could run by mistake: statements
/// under the names that sqlx uses, and an unnamed one.
async fn neighbour(pooler: &PgBouncer) {
    const DELETE: &str = "DELETE FROM public.orders WHERE id = $1";
    let mut connection = PgConnection::connect_with(&options(pooler)).await.unwrap();
    for name in (1..=3).cycle() {
        // This fails where the name is taken already.
        _ = Postgres::run(&mut connection, &format!("PREPARE sqlx_s_{name} (bigint) AS {DELETE}")).await;
        let mut transaction = connection.begin().await.unwrap();
        sqlx::query(DELETE).bind(-1_i64).persistent(false).execute(&mut *transaction).await.unwrap();
        transaction.commit().await.unwrap();
        // Outside a transaction, this is the last thing that the server's connection has parsed.
        _ = sqlx::query(DELETE).bind(-1_i64).persistent(false).execute(&mut connection).await;
    }
}

/// Sixteen tasks send the same calls through two nodes, half of them with `claim_in`. Each call must run once.
async fn race(nodes: &[Guard; 2], pool: &PgPool, round: usize) {
    let task = async |task: usize| {
        let (guard, mut admitted) = (&nodes[task % 2], 0);
        for key in 0..20 {
            let key = (round, task / 4, key);
            let call = order().guard(guard).key(&key);
            let verdict = if task % 4 < 2 {
                match call.claim().await {
                    Ok(permit) => {
                        permit.succeed().await;
                        Ok(())
                    }
                    Err(refusal) => Err(refusal),
                }
            } else {
                let mut transaction = pool.begin().await.unwrap();
                let verdict = guard.claim_in(&mut transaction, call).await;
                if verdict.is_ok() { transaction.commit().await } else { transaction.rollback().await }.unwrap();
                verdict
            };
            admitted +=
                usize::from(verdict.inspect_err(|refusal| assert!(refusal.is_duplicate(), "{refusal:?}")).is_ok());
        }
        admitted
    };
    assert_eq!(join_all((0..16).map(task)).await.into_iter().sum::<usize>(), 4 * 20);
    join_all(nodes.iter().map(Guard::drain)).await;
}

/// Two clients send the same orders with `transaction` and `replay`, and must get the same receipts.
async fn race_for_results<D: Driver>(guard: &Guard, drivers: [D; 2], user: u32) {
    let client = async |mut driver: D| {
        let mut receipts = Vec::new();
        for id in 0..20 {
            receipts.push(driver.submit(&Order { user, statements: vec![], ..Order::new(guard, id) }).await.unwrap());
        }
        receipts
    };
    let receipts = join_all(drivers.map(client)).await;
    assert_eq!(receipts[0], receipts[1]);
}

#[tokio::test]
async fn the_store_and_another_client_leave_each_other_alone() {
    let server = testbed::Postgres::start();
    server.sql("CREATE TABLE orders AS SELECT generate_series(1, 2000)::bigint AS id");
    let pooler = PgBouncer::before(&server, &["default_pool_size = 3", "server_round_robin = 1"]);

    let ours = async {
        for cache in [100, 0] {
            let url = format!("{}?statement-cache-capacity={cache}", pooler.url());
            let pool = PgPoolOptions::new().connect_lazy_with(options(&pooler).statement_cache_capacity(cache));
            conformance::check(SqlStore::<Postgres>::connect(&url).await.unwrap()).await;
            let on_pool = settings("pooler").store(SqlStore::new(pool.clone()).await.unwrap());
            race(&[settings("pooler").connect(&url).await.unwrap(), on_pool], &pool, cache).await;
        }
        let (guard, url) = (settings("pooler").connect(pooler.url()).await.unwrap(), pooler.url());
        // sqlx's statement cache is on.
        let sqlx = async || Sqlx::<Postgres>(PgConnection::connect_with(&options(&pooler)).await.unwrap());
        race_for_results(&guard, [sqlx().await, sqlx().await], 1).await;
        race_for_results(&guard, [TokioPostgres::connect(&url).await, TokioPostgres::connect(&url).await], 2).await;

        server.sql("UPDATE repeat_submit SET expires_at = 0");
        until("the rows are swept", async || server.sql("SELECT count(*) FROM repeat_submit") == "0").await;
    };
    tokio::select! {
        () = ours => {}
        () = neighbour(&pooler) => unreachable!(),
    }
    assert_eq!(server.sql("SELECT count(*) FROM orders"), "2000");
}

#[tokio::test]
async fn the_store_neither_needs_nor_leaves_settings_in_a_session() {
    let server = testbed::Postgres::start();
    let pooler = PgBouncer::before(&server, &["default_pool_size = 1"]);
    let one = settings("pooler").connect(pooler.url()).await.unwrap();
    let other = settings("pooler").timeout(Duration::from_secs(77)).connect(pooler.url()).await.unwrap();

    let mut neighbour = PgConnection::connect_with(&options(&pooler)).await.unwrap();
    let unusual = "SET search_path = nowhere; SET bytea_output = escape; SET standard_conforming_strings = off";
    Postgres::run(&mut neighbour, unusual).await.unwrap();

    order().guard(&one).claim().await.unwrap().succeed().await;
    one.drain().await;
    assert_eq!(order().guard(&other).claim().await.unwrap_err().reason(), Reason::Completed);

    let untouched = "SELECT 1 WHERE current_setting('search_path') = 'nowhere'
        AND current_setting('statement_timeout') = '0' AND NOT EXISTS (SELECT FROM pg_prepared_statements)";
    assert_eq!(sqlx::raw_sql(untouched).fetch_all(&mut neighbour).await.unwrap().len(), 1);
}

/// The window is longer than the lease, so each call waits for its record.
async fn submit_one_by_one(guard: &Guard, round: &str) {
    for key in 0..30 {
        order().guard(guard).key(&(round, key)).interval_ms(7_200_000).claim().await.unwrap().succeed().await;
    }
}

/// With one server connection, the neighbour sees the store's session.
#[tokio::test]
async fn a_busy_store_prepares_its_statements_until_it_loses_them() {
    let server = testbed::Postgres::start();
    let pooler = PgBouncer::before(&server, &["default_pool_size = 1"]);
    let guard = settings("pooler").connect(pooler.url()).await.unwrap();
    let mut neighbour = PgConnection::connect_with(&options(&pooler)).await.unwrap();
    let mut ask = async |sql: &str| -> Vec<String> {
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut neighbour).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    };

    server.sql("VACUUM ANALYZE repeat_submit");
    submit_one_by_one(&guard, "prepared").await;
    // The plan that was kept finds each row by its key, although the table was nearly empty.
    let update =
        ask("SELECT name FROM pg_prepared_statements WHERE generic_plans > 0 AND cardinality(parameter_types) = 6")
            .await;
    let explain = format!("EXPLAIN EXECUTE {} (NULL, NULL, NULL, NULL, NULL, NULL)", update.first().unwrap());
    let plan = ask(&format!("SET LOCAL plan_cache_mode = force_generic_plan; {explain}")).await.concat();
    assert!(plan.contains("Index Cond: (k = ANY"), "{plan}");

    for round in ["lost", "lost again", "and again"] {
        ask("DEALLOCATE ALL").await;
        submit_one_by_one(&guard, round).await;
    }
    // Once for each of the two connections of calls, at most.
    assert!((1..=2).contains(&server.output().matches("ERROR:  prepared statement").count()));
}

/// The pooler does not notice that a waiting client has left, and it has room for only so many.
#[tokio::test]
async fn a_pooler_with_no_server_connection_to_give_is_not_filled_with_ours() {
    let server = testbed::Postgres::start();
    let pooler = PgBouncer::before(&server, &["default_pool_size = 1"]);
    let (proxy, url) = Proxy::before(&format!("{}?application_name=metered", pooler.url()));
    let meter = proxy.meter("metered");
    let guard = settings("pooler").timeout(Duration::from_millis(500)).connect(url).await.unwrap();

    let mut neighbour = PgConnection::connect_with(&options(&pooler)).await.unwrap();
    let transaction = neighbour.begin().await.unwrap();
    for _ in 0..24 {
        assert_eq!(order().guard(&guard).claim().await.unwrap_err().reason(), Reason::Unavailable);
    }
    // Two each for the sweeper, and for the two connections of calls.
    let usage = meter.read();
    assert!((1..=6).contains(&usage.occupied), "{usage:?}");

    transaction.commit().await.unwrap();
    until("a call is admitted", async || order().guard(&guard).claim().await.is_ok()).await;
}

/// Sets up, and then makes the store send each of its statements.
async fn send_everything<DB: Engine>(url: &str, not_swept: impl Fn() -> String) {
    let (guard, other_node) =
        (settings("all").connect(url).await.unwrap(), settings("all").connect(url).await.unwrap());
    conformance::check(SqlStore::<DB>::connect(url).await.unwrap()).await;

    let pool = Pool::<DB>::connect_lazy(url).unwrap();
    let (mut first, mut second) = (pool.begin().await.unwrap(), pool.begin().await.unwrap());
    guard.claim_in(&mut first, order()).await.unwrap();
    let mut duplicate = Box::pin(other_node.claim_in(&mut second, order()));
    assert_waits(&mut duplicate).await;
    first.commit().await.unwrap();
    assert_eq!(duplicate.await.unwrap_err().reason(), Reason::Completed);
    second.rollback().await.unwrap();
    until("the sweeper has started the window", async || not_swept() == "0").await;
}

const NOT_SWEPT: &str = "SELECT count(*) FROM repeat_submit WHERE expires_at <= 0";

#[tokio::test]
async fn a_prepared_statement_that_is_lost_puts_no_result_in_the_log() {
    let server = testbed::Postgres::start();
    let pooler = PgBouncer::before(&server, &["default_pool_size = 1"]);
    let guard = settings("pooler").connect(pooler.url()).await.unwrap();
    let mut neighbour = PgConnection::connect_with(&options(&pooler)).await.unwrap();
    submit_one_by_one(&guard, "prepared").await;

    let permit = order().guard(&guard).scope(&()).replay().claim().await.unwrap();
    sqlx::raw_sql("DEALLOCATE ALL").execute(&mut neighbour).await.unwrap();
    permit.succeed_with(&"secret".to_owned()).await;
    submit_one_by_one(&guard, "lost").await;
    let log = server.output();
    assert!(log.contains("EXECUTE repeat_submit_") && !log.contains("736563726574"), "{log}");
}

/// Whether a pooler mixes up a statement that the driver prepares is a matter of chance. This is not.
#[tokio::test]
async fn postgres_is_sent_only_plain_text() {
    let server = testbed::Postgres::start_with(&["--log_min_duration_statement=0"]);
    send_everything::<Postgres>(&server.url(), || server.sql(NOT_SWEPT)).await;
    let log = server.output();
    assert!(log.contains("ms  statement: /* repeat-submit") && !log.contains("ms  parse "));
}

#[tokio::test]
async fn mariadb_is_asked_to_prepare_nothing() {
    let server = testbed::MariaDb::start();
    send_everything::<MySql>(&server.url(), || server.sql(NOT_SWEPT)).await;
    assert_eq!(server.sql("SHOW GLOBAL STATUS LIKE 'Com_stmt_prepare'"), "Com_stmt_prepare\t0");
}

/// One statement in the cache, such as that of a check at start-up, does not show that using it again would work.
#[tokio::test]
async fn a_transaction_works_on_a_connection_that_once_cached_a_statement() {
    let server = testbed::Postgres::start();
    let pooler = PgBouncer::before(&server, &["default_pool_size = 2", "server_round_robin = 1"]);
    let guard = settings("pooler").connect(pooler.url()).await.unwrap();
    let connect = async || PgConnection::connect_with(&options(&pooler)).await.unwrap();
    let (mut ours, mut other) = (connect().await, connect().await);
    let (mut first, second) = (ours.begin().await.unwrap(), other.begin().await.unwrap());
    sqlx::query("SELECT 1").execute(&mut *first).await.unwrap();
    first.commit().await.unwrap();
    second.commit().await.unwrap();

    for key in 0..10 {
        let mut transaction = ours.begin().await.unwrap();
        guard.claim_in(&mut transaction, order().key(&key)).await.unwrap();
        transaction.commit().await.unwrap();
    }
}
