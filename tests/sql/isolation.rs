//! Sessions that are not set up the default way.

use std::pin::pin;

use repeat_submit::Reason;
use repeat_submit::store::{SqlStore, Store, conformance};
use sqlx::mysql::{MySqlConnectOptions, MySqlDatabaseError, MySqlPoolOptions};
use sqlx::postgres::PgPoolOptions;
use sqlx::{MySql, Postgres, Sqlite, Transaction};

use crate::support::{Db, Engine, HOUR, assert_waits, cause, order, ticket};

on!(postgres: [the_store_retries_serialization_failures, a_waiting_duplicate_fails_to_serialize]);
on!(mysql: [
    the_store_suits_any_session,
    a_duplicate_sees_past_its_snapshot,
    two_waiters_may_deadlock_after_a_rollback,
]);
on!(sqlite: [a_transaction_that_read_first_cannot_wait]);

fn database_error(refusal: &repeat_submit::Rejection) -> &dyn sqlx::error::DatabaseError {
    cause(refusal).downcast_ref::<sqlx::Error>().unwrap().as_database_error().unwrap()
}

async fn the_store_retries_serialization_failures(db: &Db<Postgres>) {
    let options = (*db.pool.connect_options()).clone().options([("default_transaction_isolation", "serializable")]);
    conformance::check(SqlStore::new(PgPoolOptions::new().connect_lazy_with(options)).await.unwrap()).await;
}

async fn a_waiting_duplicate_fails_to_serialize(db: &Db<Postgres>) {
    let guard = db.guard().await;
    for begin in ["BEGIN ISOLATION LEVEL REPEATABLE READ", "BEGIN ISOLATION LEVEL SERIALIZABLE"] {
        let mut first = db.pool.begin_with(begin).await.unwrap();
        guard.claim_in(&mut first, order().key(begin)).await.unwrap();
        let mut second = db.pool.begin_with(begin).await.unwrap();
        Postgres::run(&mut second, "SELECT 1").await.unwrap();
        let refusal = {
            let mut duplicate = pin!(guard.claim_in(&mut second, order().key(begin)));
            assert_waits(&mut duplicate).await;
            first.commit().await.unwrap();
            duplicate.await.unwrap_err()
        };
        assert_eq!(database_error(&refusal).code().unwrap(), "40001");
        second.rollback().await.unwrap();

        crate::support::until("the retry is told the truth", async || {
            let mut retry = db.pool.begin_with(begin).await.unwrap();
            guard.claim_in(&mut retry, order().key(begin)).await.unwrap_err().reason() == Reason::Completed
        })
        .await;
    }
}

async fn the_store_suits_any_session(db: &Db<MySql>) {
    let pool = || {
        let options = db.url.parse::<MySqlConnectOptions>().unwrap().found_rows(false);
        let session = "SET autocommit = 0, time_zone = '+08:00'; SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE";
        let settings =
            MySqlPoolOptions::new().after_connect(move |connection, _| Box::pin(MySql::run(connection, session)));
        settings.connect_lazy_with(options)
    };
    conformance::check(SqlStore::new(pool()).await.unwrap()).await;

    let store = SqlStore::new(pool()).await.unwrap();
    store.claim(&ticket(0, 1), HOUR).await.unwrap();
    let held = db.store().await.claim(&ticket(0, 2), HOUR).await.unwrap().unwrap();
    assert!((HOUR / 2..=HOUR).contains(&held.remaining));
}

async fn begin_at(db: &Db<MySql>, level: &str) -> Transaction<'static, MySql> {
    db.pool.begin_with(sqlx::AssertSqlSafe(format!("SET TRANSACTION ISOLATION LEVEL {level}; BEGIN"))).await.unwrap()
}

async fn a_duplicate_sees_past_its_snapshot(db: &Db<MySql>) {
    let guard = db.guard().await;
    db.run("CREATE TABLE orders (id INT)").await;
    for level in ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"] {
        let mut second = begin_at(db, level).await;
        MySql::run(&mut second, "SELECT * FROM orders").await.unwrap();
        db.submit(&guard, order().key(level)).await.unwrap();

        let refusal = guard.claim_in(&mut second, order().key(level)).await.unwrap_err();
        // MariaDB's `innodb_snapshot_isolation` refuses to look past the snapshot.
        if refusal.reason() != Reason::Completed {
            assert_eq!(database_error(&refusal).downcast_ref::<MySqlDatabaseError>().number(), 1020);
        }
    }
}

async fn two_waiters_may_deadlock_after_a_rollback(db: &Db<MySql>) {
    let (guard, mut first) = (db.guard().await, db.begin().await);
    guard.claim_in(&mut first, order()).await.unwrap();
    let mut waiters = pin!(futures_util::future::join_all([(); 2].map(async |()| {
        let mut transaction = db.begin().await;
        guard.claim_in(&mut transaction, order()).await?;
        transaction.commit().await.unwrap();
        Ok::<_, repeat_submit::Rejection>(())
    })));
    assert_waits(&mut waiters).await;
    first.rollback().await.unwrap();

    let refusals: Vec<_> = waiters.await.into_iter().filter_map(Result::err).collect();
    let [refusal] = &refusals[..] else { panic!("exactly one must run: {refusals:?}") };
    assert!(refusal.reason() == Reason::Completed || database_error(refusal).code().unwrap() == "40001");
}

async fn a_transaction_that_read_first_cannot_wait(db: &Db<Sqlite>) {
    let guard = db.guard().await;
    let mut second = db.begin().await;
    Sqlite::run(&mut second, "SELECT * FROM repeat_submit").await.unwrap();
    db.submit(&guard, order()).await.unwrap();

    let refusal = guard.claim_in(&mut second, order()).await.unwrap_err();
    assert_eq!(database_error(&refusal).message(), "database is locked");
}
