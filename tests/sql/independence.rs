//! The store takes its settings from the application's pool, and needs nothing else of it, nor of any caller's runtime.

use std::sync::mpsc;
use std::thread;

use futures_util::FutureExt;
use futures_util::future::join_all;
use repeat_submit::store::{SqlStore, Store};
use repeat_submit::{Guard, Reason};
use sqlx::pool::PoolOptions;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Pool, Postgres};
use testbed::shared;
use tokio::runtime::{Builder, Runtime};

use crate::support::{Db, Engine, HOUR, order, settings, ticket, until};

on!([postgres, mysql, sqlite]: [
    calls_run_while_the_pool_is_exhausted,
    calls_run_while_the_runtime_that_made_the_guard_is_idle,
    calls_run_while_another_worker_is_blocked,
    a_step_that_its_caller_leaves_gives_its_connection_back,
]);
on!(only_postgres, sqlx::Postgres, [the_pools_after_connect_chooses_the_schema]);

async fn assert_calls_run(guard: &Guard) {
    let submit = async |key: u32| order().guard(guard).key(&key).claim().await.unwrap().succeed().await;
    join_all((0..20).map(submit)).await;
    guard.drain().await;
}

/// Like that of one actix worker.
fn single_threaded_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

async fn calls_run_while_the_pool_is_exhausted<DB: Engine>(db: &Db<DB>) {
    let parent = PoolOptions::<DB>::new().max_connections(1).connect_lazy(&db.url).unwrap();
    let pool = PoolOptions::<DB>::new().max_connections(1).parent(parent).connect_lazy(&db.url).unwrap();
    let guard = settings(&db.name).store(SqlStore::new(pool.clone()).await.unwrap());
    let _only_connection = pool.acquire().await.unwrap();
    assert_calls_run(&guard).await;
}

async fn calls_run_while_the_runtime_that_made_the_guard_is_idle<DB: Engine>(db: &Db<DB>) {
    let (url, settings) = (db.url.clone(), settings(&db.name));
    let start = thread::spawn(move || {
        let runtime = single_threaded_runtime();
        let guard = runtime.block_on(async {
            let guard = settings.store(SqlStore::new(Pool::<DB>::connect(&url).await.unwrap()).await.unwrap());
            order().guard(&guard).claim().await.unwrap().fail().await;
            guard
        });
        (runtime, guard)
    });
    let (idle, guard) = start.join().unwrap();
    assert_calls_run(&guard).await;
    idle.shutdown_background();
}

async fn calls_run_while_another_worker_is_blocked<DB: Engine>(db: &Db<DB>) {
    let store = db.store().await;
    let ((is_blocked, blocked), (unblock, unblocked)) = (mpsc::channel(), mpsc::channel::<()>());
    let store = std::sync::Arc::new(store);
    let shared = std::sync::Arc::clone(&store);
    let worker = thread::spawn(move || {
        single_threaded_runtime().block_on(async {
            // Each of these is on its way to the database when the worker blocks.
            let tickets: Vec<_> = (0..3).map(|key| ticket(key, 1)).collect();
            let mut claims: Vec<_> = tickets.iter().map(|ticket| Box::pin(shared.claim(ticket, HOUR))).collect();
            for claim in &mut claims {
                _ = claim.now_or_never();
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            }
            is_blocked.send(()).unwrap();
            _ = unblocked.recv();
        });
    });
    blocked.recv().unwrap();
    assert_eq!(store.claim(&ticket(9, 1), HOUR).await.unwrap(), None);
    drop(unblock);
    worker.join().unwrap();
}

/// A lone step is driven by its caller, which here stops doing so, and then drops the next one.
async fn a_step_that_its_caller_leaves_gives_its_connection_back<DB: Engine>(db: &Db<DB>) {
    let (store, tickets) = (db.store().await, [0, 1, 2, 3].map(|key| ticket(key, 1)));
    let mut neglected = Box::pin(store.claim(&tickets[0], HOUR));
    let answered_at_once = (&mut neglected).now_or_never();
    assert_eq!(store.claim(&tickets[1], HOUR).await.unwrap(), None);
    let answer = match answered_at_once {
        Some(answer) => answer,
        None => neglected.await,
    };
    assert_eq!(answer.unwrap(), None);

    _ = store.claim(&tickets[2], HOUR).now_or_never();
    assert_eq!(store.claim(&tickets[3], HOUR).await.unwrap(), None);
}

async fn the_pools_after_connect_chooses_the_schema(db: &Db<Postgres>) {
    let choose = format!("SET search_path = {}", db.name);
    let pool = PgPoolOptions::new().after_connect(move |connection, _| {
        let choose = choose.clone();
        Box::pin(async move { Postgres::run(connection, &choose).await })
    });
    let store = SqlStore::new(pool.connect_lazy(&shared::postgres_url()).unwrap()).await.unwrap();
    assert_calls_run(&settings(&db.name).store(store)).await;
    assert_eq!(db.submit(&db.guard().await, order().key(&0_u32)).await, Err(Reason::Completed));
}

#[tokio::test]
async fn a_rotated_password_is_taken_from_the_pool() {
    let server = testbed::Postgres::start();
    server.sql("CREATE USER app SUPERUSER PASSWORD 'old'");
    std::fs::write(server.sql("SHOW hba_file"), "host all postgres all trust\nhost all app all password\n").unwrap();
    server.sql("SELECT pg_reload_conf()");
    let options = |password| server.url().parse::<PgConnectOptions>().unwrap().username("app").password(password);
    until("the rules apply", async || Pool::<Postgres>::connect_with(options("wrong")).await.is_err()).await;

    let pool = Pool::<Postgres>::connect_lazy_with(options("old"));
    let guard = settings("rotation").store(SqlStore::new(pool.clone()).await.unwrap());
    server.sql("ALTER USER app PASSWORD 'new'");
    pool.set_connect_options(options("new"));
    server.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'");
    assert_calls_run(&guard).await;
}
