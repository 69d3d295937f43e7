//! The rest of `transaction`, which does not depend on the driver. `drivers/suite.rs` has what does.

use std::error::Error;
use std::rc::Rc;

use diesel_async::AsyncConnection;
use futures_util::future::join_all;
use repeat_submit::store::SqlStore;
use repeat_submit::{Call, Guard, Reason, Rejection, repeat_submit};
use sqlx::database::HasStatementCache;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, Postgres, Sqlite, SqliteConnection, Transaction};

use crate::drivers::{DieselPostgres, Driver, Failure, ORDERS, Order, Sqlx};
use crate::support::{Db, Engine, HOUR, cause, order, settings, until};

on!([postgres, mysql, sqlite]: [
    without_the_macro_it_is_the_same,
    a_connection_must_be_in_a_transaction,
    a_token_is_spent_by_a_commit_and_replays,
    results_are_shared_with_calls_outside_a_transaction,
    a_disabled_guard_needs_no_table,
    with_no_window_a_lost_claim_is_still_an_error,
    a_duplicate_in_the_same_transaction_does_not_wait,
    a_connection_that_caches_statements_is_given_ours_except_on_postgres,
]);
on!(
    only_postgres,
    sqlx::Postgres,
    [
        a_success_in_an_aborted_transaction_is_an_error,
        a_permit_that_is_given_another_transaction_does_not_hang,
        diesel_must_be_in_a_transaction,
        a_duplicate_writes_nothing,
        a_connection_that_caches_no_statements_is_given_none,
        other_keys_do_not_wait,
    ]
);
on!(
    only_mysql,
    sqlx::MySql,
    [other_keys_do_not_wait, either_way_of_counting_rows_works, the_wrong_database_is_left_no_row]
);
on!(only_sqlite, sqlx::Sqlite, [every_kind_of_function_can_have_one]);

async fn without_the_macro_it_is_the_same<DB: Engine>(db: &Db<DB>) {
    let guard = db.guard().await;
    let claim = |key: &str| order().guard(&guard).scope(&1).idempotency_key(key).replay().claim();
    let mut transaction = db.begin().await;
    let permit = claim("stored").in_transaction(&mut transaction).await.unwrap();
    permit.succeed_with(&mut transaction, "receipt").await.unwrap();
    claim("bare").in_transaction(&mut transaction).await.unwrap().succeed(&mut transaction).await.unwrap();
    claim("failed").in_transaction(&mut transaction).await.unwrap().fail();
    drop(claim("dropped").in_transaction(&mut transaction).await.unwrap());
    transaction.commit().await.unwrap();

    for (key, reason, result) in [
        ("stored", Reason::Completed, Some("receipt")),
        ("bare", Reason::Completed, None),
        ("failed", Reason::Interrupted, None),
        ("dropped", Reason::Interrupted, None),
        (" ", Reason::InvalidKey, None),
    ] {
        let refusal = claim(key).in_transaction(&mut db.begin().await).await.unwrap_err();
        assert_eq!((refusal.reason(), refusal.replayed::<String>().as_deref()), (reason, result));
    }
}

async fn a_connection_must_be_in_a_transaction<DB: Engine>(db: &Db<DB>) {
    let (guard, mut connection) = (db.guard().await, DB::Connection::connect(&db.url).await.unwrap());
    let refusal = order().guard(&guard).claim().in_transaction(&mut connection).await.unwrap_err();
    assert!(cause(&refusal).to_string().contains("not in a transaction"));

    let mut transaction = connection.begin().await.unwrap();
    let permit = order().guard(&guard).claim().in_transaction(&mut *transaction).await.unwrap();
    permit.succeed(&mut *transaction).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(db.submit(&guard, order()).await, Err(Reason::Completed));
}

async fn diesel_must_be_in_a_transaction(db: &Db<Postgres>) {
    let (guard, mut diesel) = (db.guard().await, DieselPostgres::connect(&db.url).await);
    let order = Order { statements: vec![], ..Order::new(&guard, 1) };
    let refused = DieselPostgres::place(&mut &mut diesel.0, &order).await;
    assert!(matches!(&refused, Err(Failure::Unavailable(cause)) if cause.contains("not in a transaction")));

    let placed = diesel.0.transaction(async |mut connection| {
        Ok::<_, diesel::result::Error>(DieselPostgres::place(&mut connection, &order).await)
    });
    assert_eq!(placed.await.unwrap().as_ref(), Ok(&order.receipt));
}

#[repeat_submit(transaction = tx, guard = guard, scope = (), token = token, key = [], replay)]
async fn vote<DB: Engine>(
    tx: &mut Transaction<'_, DB>,
    guard: &Guard,
    token: &str,
    ballot: u8,
) -> Result<u8, Rejection> {
    Ok(ballot)
}

async fn a_token_is_spent_by_a_commit_and_replays<DB: Engine>(db: &Db<DB>) {
    let guard = db.guard().await;
    let token = guard.issue_token(&(), HOUR).unwrap();
    for (ballot, commit, counted) in [(1, false, 1), (2, true, 2), (3, true, 2)] {
        let mut transaction = db.begin().await;
        assert_eq!(vote(&mut transaction, &guard, &token, ballot).await.unwrap(), counted);
        if commit { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
    assert_eq!(vote(&mut db.begin().await, &guard, "forged", 4).await.unwrap_err().reason(), Reason::InvalidToken);
}

async fn results_are_shared_with_calls_outside_a_transaction<DB: Engine>(db: &Db<DB>) {
    let (guard, mut driver) = (db.guard().await, Sqlx::<DB>::connect(&db.url).await);
    let plain =
        |id: &str| Call::named("order").guard(&guard).scope(&1_u32).idempotency_key(id).key(&1_u32).replay().claim();
    let receipt = driver.submit(&Order { statements: vec![], ..Order::new(&guard, 1) }).await.unwrap();
    assert_eq!(plain("1").await.unwrap_err().replayed(), Some(receipt));

    let running = plain("2").await.unwrap();
    assert_eq!(driver.submit(&Order::new(&guard, 2)).await, Err(Failure::Refused(Reason::InFlight)));
    running.succeed_with("plain").await;
    assert_eq!(driver.submit(&Order::new(&guard, 2)).await.unwrap(), "plain");
}

async fn a_disabled_guard_needs_no_table<DB: Engine>(db: &Db<DB>) {
    let (guard, mut driver) = (Guard::disabled(), Sqlx::<DB>::connect(&db.url).await);
    db.run(ORDERS).await;
    for _ in 0..2 {
        driver.submit(&Order::new(&guard, 1)).await.unwrap();
    }
    assert_eq!(db.count("orders").await, 2);
}

async fn a_duplicate_in_the_same_transaction_does_not_wait<DB: Engine>(db: &Db<DB>) {
    let (guard, mut transaction) = (db.guard().await, db.begin().await);
    let claim = || order().guard(&guard).scope(&1).replay().claim();
    let permit = claim().in_transaction(&mut transaction).await.unwrap();
    assert_eq!(claim().in_transaction(&mut transaction).await.unwrap_err().reason(), Reason::Interrupted);
    permit.succeed_with(&mut transaction, &7).await.unwrap();
    assert_eq!(claim().in_transaction(&mut transaction).await.unwrap_err().replayed(), Some(7));
}

async fn with_no_window_a_lost_claim_is_still_an_error<DB: Engine>(db: &Db<DB>) {
    let guard = db.guard().await;
    for is_lost in [false, false, true, false] {
        let mut transaction = db.begin().await;
        DB::run(&mut transaction, "SAVEPOINT earlier").await.unwrap();
        let permit = order().guard(&guard).interval_ms(0).claim().in_transaction(&mut transaction).await.unwrap();
        if is_lost {
            DB::run(&mut transaction, "ROLLBACK TO SAVEPOINT earlier").await.unwrap();
        }
        assert_eq!(permit.succeed(&mut transaction).await.is_err(), is_lost);
        transaction.commit().await.unwrap();
    }
}

#[repeat_submit(transaction = tx, guard = guard, ignore = [guard], interval_ms = window)]
async fn ignore_an_error(tx: &mut PgConnection, guard: &Guard, window: u64) -> Result<(), Rejection> {
    _ = Postgres::run(tx, "SELECT 1 / 0").await;
    Ok(())
}

#[repeat_submit(transaction = tx, guard = guard, ignore = [guard], on_reject = |refusal| refusal.status())]
async fn ignore_an_error_for_a_status(tx: &mut PgConnection, guard: &Guard) -> u16 {
    _ = Postgres::run(tx, "SELECT 1 / 0").await;
    200
}

/// PostgreSQL would answer the commit with a rollback, and sqlx would report that as a success.
async fn a_success_in_an_aborted_transaction_is_an_error(db: &Db<Postgres>) {
    let guard = db.guard().await;
    for window in [5000, 0] {
        let refusal = ignore_an_error(&mut *db.begin().await, &guard, window).await.unwrap_err();
        let error = cause(&refusal).downcast_ref::<sqlx::Error>().unwrap();
        assert_eq!(error.as_database_error().unwrap().code().unwrap(), "25P02");
    }
    assert_eq!(ignore_an_error_for_a_status(&mut *db.begin().await, &guard).await, 503);
}

async fn a_permit_that_is_given_another_transaction_does_not_hang(db: &Db<Postgres>) {
    let (guard, mut transaction) = (db.guard().await, db.begin().await);
    let permit = order().guard(&guard).claim().in_transaction(&mut transaction).await.unwrap();
    let refusal = permit.succeed(&mut db.begin().await).await.unwrap_err();
    assert!(cause(&refusal).to_string().contains("not in this transaction"));
}

/// PostgreSQL gives a transaction an id when it first writes or locks a row.
async fn a_duplicate_writes_nothing(db: &Db<Postgres>) {
    let (guard, mut driver) = (db.guard().await, Sqlx::<Postgres>::connect(&db.url).await);
    let has_id = "SELECT count(pg_current_xact_id_if_assigned())";
    for writes in [1, 0] {
        let (mut transaction, order) = (driver.begin().await, Order { statements: vec![], ..Order::new(&guard, 1) });
        Sqlx::<Postgres>::place(&mut transaction, &order).await.unwrap();
        assert_eq!(Postgres::number(&mut transaction, has_id).await, writes);
        transaction.commit().await.unwrap();
    }
}

async fn a_connection_that_caches_statements_is_given_ours_except_on_postgres<DB: Engine + HasStatementCache>(
    db: &Db<DB>,
) {
    let (guard, mut transaction) = (db.guard().await, db.begin().await);
    DB::number(&mut transaction, "SELECT count(*)").await;
    let call = || order().guard(&guard).claim();
    call().in_transaction(&mut transaction).await.unwrap().succeed(&mut transaction).await.unwrap();
    assert_eq!(call().in_transaction(&mut transaction).await.unwrap_err().reason(), Reason::Completed);
    // The application's, the claim, the record and the duplicate's read. On PostgreSQL ours are plain text.
    assert_eq!(transaction.cached_statements_size(), if DB::NAME == "PostgreSQL" { 1 } else { 4 });
}

async fn a_connection_that_caches_no_statements_is_given_none(db: &Db<Postgres>) {
    let (guard, (proxy, url)) = (db.guard().await, testbed::Proxy::before(&db.url));
    let mut connection = PgConnection::connect(&url).await.unwrap();
    let mut transaction = connection.begin().await.unwrap();
    // Only a result has to be bound, and so prepared.
    for (replays, round_trips) in [(false, 2), (true, 3)] {
        let (call, before) = (order().guard(&guard).scope(&replays), proxy.round_trips());
        let permit = if replays { call.replay() } else { call }.claim().in_transaction(&mut transaction).await;
        permit.unwrap().succeed_with(&mut transaction, "receipt").await.unwrap();
        assert_eq!(proxy.round_trips() - before, round_trips);
    }
    assert_eq!(transaction.cached_statements_size(), 0);
}

async fn other_keys_do_not_wait<DB: Engine>(db: &Db<DB>) {
    let guard = db.guard().await;
    let order = |id| Order { statements: vec![], ..Order::new(&guard, id) };
    // One open transaction has run a call, and one has replayed another.
    let mut driver = Sqlx::<DB>::connect(&db.url).await;
    driver.submit(&order(1)).await.unwrap();
    let mut open = [db.begin().await, db.begin().await];
    for (id, transaction) in (0..).zip(&mut open) {
        Sqlx::<DB>::place(transaction, &order(id)).await.unwrap();
    }
    for id in 2..20 {
        driver.submit(&order(id)).await.unwrap();
    }
    for permit in join_all((0..20).map(|key| crate::support::order().guard(&guard).key(&key).claim())).await {
        permit.unwrap().succeed().await;
    }
    guard.drain().await;
}

async fn either_way_of_counting_rows_works(db: &Db<sqlx::MySql>) {
    let guard = db.guard().await;
    for (id, found_rows) in [(1, true), (2, false)] {
        let options = (*db.pool.connect_options()).clone().found_rows(found_rows);
        let mut driver = Sqlx::<sqlx::MySql>(sqlx::MySqlConnection::connect_with(&options).await.unwrap());
        let order = || Order { statements: vec![], ..Order::new(&guard, id) };
        let first = driver.submit(&order()).await.unwrap();
        assert_eq!(driver.submit(&order()).await.as_ref(), Ok(&first));

        let mut transaction = driver.begin().await;
        sqlx::MySql::run(&mut transaction, "UPDATE repeat_submit SET expires_at = 7").await.unwrap();
        assert_ne!(Sqlx::<sqlx::MySql>::place(&mut transaction, &order()).await.unwrap(), first);
    }
}

/// No store sweeps that database, so a row would stay.
async fn the_wrong_database_is_left_no_row(db: &Db<sqlx::MySql>) {
    let (guard, elsewhere) = (db.guard().await, Db::<sqlx::MySql>::create().await);
    elsewhere.run(SqlStore::<sqlx::MySql>::DDL).await;
    let (mut right, mut wrong) = (db.begin().await, elsewhere.begin().await);
    let refusal = order().guard(&guard).key(&1).claim().in_transaction(&mut wrong).await.unwrap_err();
    assert!(cause(&refusal).to_string().contains("the guard's store is on"));

    let permit = order().guard(&guard).key(&2).claim().in_transaction(&mut right).await.unwrap();
    assert!(cause(&permit.succeed(&mut wrong).await.unwrap_err()).to_string().contains("not in this transaction"));
    wrong.commit().await.unwrap();
    assert_eq!(elsewhere.count("repeat_submit").await, 0);
    elsewhere.remove().await;
}

/// The names are written into the text of a statement.
#[tokio::test]
async fn postgres_tells_apart_databases_and_schemas_of_any_name() {
    const NAME: &str = r#""it's a \ ""é"".$$?""#;
    let server = testbed::Postgres::start();
    server.sql(&format!("CREATE DATABASE {NAME}"));
    let connect = async |database: &str, schema: &'static str| {
        let options = server.url().parse::<PgConnectOptions>().unwrap().database(database);
        let pool = PgPoolOptions::new().after_connect(move |connection, _| {
            let sql = format!("CREATE SCHEMA IF NOT EXISTS {schema}; SET search_path = {schema}");
            Box::pin(async move { Postgres::run(connection, &sql).await })
        });
        let pool = pool.connect_with(options).await.unwrap();
        (settings("names").store(SqlStore::new(pool.clone()).await.unwrap()), pool)
    };
    let odd = r#"it's a \ "é".$$?"#;
    let places = [connect(odd, NAME).await, connect(odd, "public").await, connect("postgres", NAME).await];

    for (ours, (guard, _)) in places.iter().enumerate() {
        for (theirs, (_, pool)) in places.iter().enumerate() {
            let mut transaction = pool.begin().await.unwrap();
            let verdict = guard.claim_in(&mut transaction, order()).await;
            if ours == theirs {
                verdict.unwrap();
                assert_eq!(guard.claim_in(&mut transaction, order()).await.unwrap_err().reason(), Reason::Completed);
            } else {
                assert!(cause(&verdict.unwrap_err()).to_string().contains("the guard's store is on"));
            }
            transaction.rollback().await.unwrap();
        }
    }
}

#[async_trait::async_trait]
trait Till {
    async fn ring(&self, tx: &mut SqliteConnection, cents: u32) -> Result<u32, Rejection>;
}

struct Shop;

#[async_trait::async_trait]
impl Till for Shop {
    #[repeat_submit(transaction = tx, ignore = [self], scope = (), replay, on_replay = |cents| cents + 1)]
    async fn ring(&self, tx: &mut SqliteConnection, cents: u32) -> Result<u32, Rejection> {
        Sqlite::run(tx, "SELECT 1").await.unwrap();
        Ok(cents)
    }
}

#[repeat_submit(transaction = tx, is_failure = |code| *code == 500, on_reject = |refusal| refusal.status() + offset)]
async fn answer(tx: &mut SqliteConnection, code: u16, offset: u16) -> u16 {
    code
}

#[repeat_submit(transaction = tx, message = format!("We have {note}."))]
async fn boxed_error(tx: &mut SqliteConnection, note: String) -> Result<String, Box<dyn Error>> {
    Ok(note)
}

#[repeat_submit(transaction = tx)]
async fn not_send(tx: &mut SqliteConnection) -> Result<Rc<u8>, Rejection> {
    Ok(Rc::new(1))
}

#[repeat_submit(transaction = tx)]
async fn respond(tx: &mut SqliteConnection, status: u16) -> impl axum::response::IntoResponse {
    axum::http::StatusCode::from_u16(status).unwrap()
}

#[repeat_submit(transaction = tx, interval_ms = 0)]
async fn take_turns(tx: &mut SqliteConnection) -> Result<(), Rejection> {
    Ok(())
}

async fn every_kind_of_function_can_have_one(db: &Db<Sqlite>) {
    use axum::response::IntoResponse;

    fn send<F: Send>(future: F) -> F {
        future
    }
    let (guard, mut transaction) = (db.guard().await, db.begin().await);
    let tx = &mut *transaction;
    let calls = async {
        assert_eq!([Shop.ring(tx, 5).await.unwrap(), Shop.ring(tx, 5).await.unwrap()], [5, 6]);

        assert_eq!([answer(tx, 200, 1).await, answer(tx, 200, 1).await], [200, 410]);
        assert_eq!([answer(tx, 500, 1).await, answer(tx, 500, 1).await], [500, 410]);

        send(boxed_error(tx, "it".into())).await.unwrap();
        assert_eq!(boxed_error(tx, "it".into()).await.unwrap_err().to_string(), "We have it.");

        not_send(tx).await.unwrap();
        assert!(not_send(tx).await.unwrap_err().is_completed());

        for (status, expected) in [(201, 201), (201, 409), (502, 502), (502, 409)] {
            assert_eq!(send(respond(tx, status)).await.into_response().status(), expected);
        }
        take_turns(tx).await.unwrap();
        take_turns(tx).await.unwrap();
    };
    guard.scope(calls).await;
    // The record's second byte is its state.
    let interrupted = "SELECT count(*) FROM repeat_submit WHERE substr(v, 2, 1) = x'49' AND expires_at < 0";
    assert_eq!(Sqlite::number(tx, interrupted).await, 2);
    transaction.commit().await.unwrap();
    until("the windows have started", async || db.count("repeat_submit WHERE expires_at < 0").await == 0).await;
}
