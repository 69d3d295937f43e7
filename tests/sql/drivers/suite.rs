//! What every driver must do, on each database that it has.

use std::pin::pin;

use futures_util::future::join_all;
use repeat_submit::{Guard, Reason};
use sqlx::{MySql, Postgres, Sqlite};
use testbed::Proxy;
use tokio::sync::Notify;

use super::{
    DieselMySql, DieselPostgres, DieselSqlite, Driver, Ending, Failure, ORDERS, Order, Placed, SeaOrm, Sqlx, Sqlx08,
    TokioPostgres,
};
use crate::logs::{record_log, was_logged};
use crate::support::{Db, Engine, assert_waits};

macro_rules! suite {
    ($($module:ident: $driver:ty, $engine:ty, [$($more:ident),*];)*) => {$(
        suite!($module, $driver, $engine, [
            a_retry_gets_the_result_and_other_arguments_are_a_mismatch,
            racing_duplicates_write_once_and_get_one_result,
            a_rollback_leaves_nothing_and_a_waiting_duplicate_runs,
            a_failed_or_dropped_call_that_is_committed_is_interrupted,
            a_savepoint_takes_the_claim_with_the_work,
            a_call_whose_claim_was_rolled_back_fails,
            a_result_that_cannot_be_stored_is_completed,
            an_expired_key_is_taken_over,
            a_transaction_on_another_database_is_refused,
            the_result_stays_out_of_the_log,
            $($more),*
        ]);
    )*};
    ($module:ident, $driver:ty, $engine:ty, [$($test:ident),* $(,)?]) => {
        mod $module {
            use super::*;
            $(
                #[tokio::test]
                async fn $test() {
                    let db = Db::<$engine>::create().await;
                    db.run(ORDERS).await;
                    let guard = db.guard().await;
                    let test = Box::pin(super::$test::<$driver, _>(&db, &guard));
                    tokio::time::timeout(testbed::PATIENCE * 2, test).await.expect("the test hangs");
                    db.remove().await;
                }
            )*
        }
    };
}

suite! {
    sqlx_postgres: Sqlx<Postgres>, Postgres, [a_call_takes_two_round_trips];
    sqlx_mysql: Sqlx<MySql>, MySql, [a_call_takes_two_round_trips];
    sqlx_sqlite: Sqlx<Sqlite>, Sqlite, [];
    sqlx_0_8: Sqlx08, Postgres, [a_call_takes_two_round_trips];
    sea_orm_postgres: SeaOrm, Postgres, [a_call_takes_two_round_trips];
    sea_orm_mysql: SeaOrm, MySql, [a_call_takes_two_round_trips];
    sea_orm_sqlite: SeaOrm, Sqlite, [];
    diesel_postgres: DieselPostgres, Postgres, [a_call_takes_two_round_trips];
    diesel_mysql: DieselMySql, MySql, [a_call_takes_two_round_trips];
    diesel_sqlite: DieselSqlite, Sqlite, [];
    tokio_postgres: TokioPostgres, Postgres, [a_call_takes_two_round_trips];
}

/// Submits an order that has no earlier run to meet.
async fn assert_runs(driver: &mut impl Driver, order: &Order<'_>) {
    assert_eq!(driver.submit(order).await.as_ref(), Ok(&order.receipt));
}

#[track_caller]
fn assert_unavailable(placed: &Placed, cause: &str) {
    assert!(matches!(placed, Err(Failure::Unavailable(text)) if text.contains(cause)), "{placed:?}");
}

async fn a_retry_gets_the_result_and_other_arguments_are_a_mismatch<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let (mut driver, first, other_node) = (D::connect(&db.url).await, Order::new(guard, 1), db.guard().await);
    assert_runs(&mut driver, &first).await;
    assert_eq!(driver.submit(&Order::new(&other_node, 1)).await, Ok(first.receipt));
    let changed = Order { quantity: 2, ..Order::new(guard, 1) };
    assert_eq!(driver.submit(&changed).await, Err(Failure::Refused(Reason::Mismatch)));
    assert_eq!(db.count("orders").await, 1);

    assert_runs(&mut driver, &Order::new(guard, 2)).await;
    assert_runs(&mut driver, &Order { user: 2, ..Order::new(guard, 1) }).await;
}

async fn racing_duplicates_write_once_and_get_one_result<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let mut drivers = join_all((0..4).map(|_| D::connect(&db.url))).await;
    for id in 0..8 {
        let answers =
            join_all(drivers.iter_mut().map(async |driver| driver.submit(&Order::new(guard, id)).await)).await;
        assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
        assert_eq!(db.count(&format!("orders WHERE receipt = '{}'", answers[0].as_ref().unwrap())).await, 1);
    }
    assert_eq!(db.count("orders").await, 8);
}

async fn a_rollback_leaves_nothing_and_a_waiting_duplicate_runs<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let (mut one, mut other) = (D::connect(&db.url).await, D::connect(&db.url).await);
    let failing = Order { ending: Ending::Fails, ..Order::new(guard, 1) };
    assert_eq!(one.submit(&failing).await, Err(Failure::Declined));

    // Both use one guard, whose memory must not know of a success that was never committed.
    let (mut transaction, retry) = (one.begin().await, Order::new(guard, 1));
    D::place(&mut transaction, &Order::new(guard, 1)).await.unwrap();
    let mut duplicate = pin!(assert_runs(&mut other, &retry));
    assert_waits(&mut duplicate).await;
    D::end(transaction, false).await;
    duplicate.await;
    assert_eq!(db.count("orders").await, 1);
}

async fn a_failed_or_dropped_call_that_is_committed_is_interrupted<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let mut driver = D::connect(&db.url).await;
    let mut transaction = driver.begin().await;
    let failing = Order { ending: Ending::Fails, ..Order::new(guard, 1) };
    assert_eq!(D::place(&mut transaction, &failing).await, Err(Failure::Declined));
    let hanging = Order { ending: Ending::Hangs(Notify::new()), ..Order::new(guard, 2) };
    let Ending::Hangs(has_written) = &hanging.ending else { unreachable!() };
    tokio::select! {
        placed = D::place(&mut transaction, &hanging) => panic!("{placed:?}"),
        () = has_written.notified() => {}
    }
    D::end(transaction, true).await;

    for id in [1, 2] {
        assert_eq!(driver.submit(&Order::new(guard, id)).await, Err(Failure::Refused(Reason::Interrupted)));
    }
    assert_eq!(db.count("orders").await, 2);
}

async fn a_savepoint_takes_the_claim_with_the_work<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let (mut driver, mut kept) = (D::connect(&db.url).await, Order::new(guard, 2));
    let mut transaction = driver.begin().await;
    D::run(&mut transaction, "SAVEPOINT around").await.unwrap();
    D::place(&mut transaction, &Order::new(guard, 1)).await.unwrap();
    D::run(&mut transaction, "ROLLBACK TO SAVEPOINT around").await.unwrap();
    // One that the body makes for itself does not reach the claim.
    kept.statements.splice(..0, ["SAVEPOINT inside".into(), "ROLLBACK TO SAVEPOINT inside".into()]);
    D::place(&mut transaction, &kept).await.unwrap();
    D::end(transaction, true).await;

    assert_runs(&mut driver, &Order::new(guard, 1)).await;
    assert_eq!(driver.submit(&Order::new(guard, 2)).await, Ok(kept.receipt));
    assert_eq!(db.count("orders").await, 2);
}

async fn a_call_whose_claim_was_rolled_back_fails<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let mut driver = D::connect(&db.url).await;
    for (id, commit) in [(1, false), (2, true)] {
        let (mut transaction, mut order) = (driver.begin().await, Order::new(guard, id));
        D::run(&mut transaction, "SAVEPOINT earlier").await.unwrap();
        order.statements.insert(0, "ROLLBACK TO SAVEPOINT earlier".into());
        assert_unavailable(&D::place(&mut transaction, &order).await, "claim is not in this transaction");
        D::end(transaction, commit).await;
    }
    assert_runs(&mut driver, &Order::new(guard, 1)).await;
    assert_eq!(driver.submit(&Order::new(guard, 2)).await, Err(Failure::Refused(Reason::Interrupted)));
    assert_eq!(db.count("orders").await, 2);
}

async fn a_result_that_cannot_be_stored_is_completed<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let mut driver = D::connect(&db.url).await;
    for (id, length, is_stored) in [(1, 100_000, true), (2, (1 << 20) + 1, false)] {
        let first = Order { receipt: "x".repeat(length), ..Order::new(guard, id) };
        assert!(driver.submit(&first).await.is_ok_and(|receipt| receipt == first.receipt));
        let expected = if is_stored { Ok(first.receipt) } else { Err(Failure::Refused(Reason::Completed)) };
        assert!(driver.submit(&Order::new(guard, id)).await == expected, "with {length} bytes");
    }
    assert_eq!(db.count("orders").await, 2);
}

async fn an_expired_key_is_taken_over<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let (mut driver, second) = (D::connect(&db.url).await, Order::new(guard, 1));
    assert_runs(&mut driver, &Order::new(guard, 1)).await;
    // In the same transaction, so that the sweeper cannot get there first.
    let mut transaction = driver.begin().await;
    D::run(&mut transaction, "UPDATE repeat_submit SET expires_at = 7").await.unwrap();
    assert_eq!(D::place(&mut transaction, &second).await.as_ref(), Ok(&second.receipt));
    D::end(transaction, true).await;
    assert_eq!(driver.submit(&Order::new(guard, 1)).await, Ok(second.receipt));
}

async fn a_transaction_on_another_database_is_refused<D: Driver, DB: Engine>(db: &Db<DB>, _: &Guard) {
    let (mut driver, elsewhere) = (D::connect(&db.url).await, Db::<DB>::create().await);
    for guard in [Guard::memory(), Guard::connect("sqlite::memory:").await.unwrap(), elsewhere.guard().await] {
        let mut transaction = driver.begin().await;
        assert_unavailable(&D::place(&mut transaction, &Order::new(&guard, 1)).await, "the transaction");
        D::end(transaction, true).await;
    }
    // The shorter values are fences, and the store's own check that it may write.
    assert_eq!((db.count("orders").await, db.count("repeat_submit WHERE length(v) > 5").await), (0, 0));
    elsewhere.remove().await;
}

async fn the_result_stays_out_of_the_log<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let (_recording, mut driver) = (record_log(), D::connect(&db.url).await);
    let order = Order { statements: vec![], ..Order::new(guard, 1) };
    assert_runs(&mut driver, &order).await;
    assert_eq!(driver.submit(&Order::new(guard, 1)).await.as_ref(), Ok(&order.receipt));

    let in_hexadecimal = order.receipt.bytes().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat();
    let as_a_list = format!("{:?}", order.receipt.as_bytes()).replace(['[', ']'], "");
    for spelling in [&order.receipt, &in_hexadecimal, &in_hexadecimal.to_uppercase(), &as_a_list] {
        assert!(!was_logged(spelling, D::HIDES_VALUES_UP_TO), "{spelling}");
    }
}

async fn a_call_takes_two_round_trips<D: Driver, DB: Engine>(db: &Db<DB>, guard: &Guard) {
    let (proxy, url) = Proxy::before(&db.url);
    let (mut driver, mut counts) = (D::connect(&url).await, Vec::new());
    for id in [1, 1, 2, 2] {
        let mut transaction = driver.begin().await;
        let before = proxy.round_trips();
        D::place(&mut transaction, &Order { statements: vec![], ..Order::new(guard, id) }).await.unwrap();
        counts.push(proxy.round_trips() - before);
        D::end(transaction, true).await;
    }
    // The first call and the first duplicate also prepare their statements, as hand-written ones would.
    assert_eq!(counts[2..], [2, 2]);
}
