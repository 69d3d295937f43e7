//! The server is frozen, killed and restarted, and connections are cut.

use std::time::Duration;

use futures_util::future::join_all;
use repeat_submit::store::{SqlStore, Store};
use repeat_submit::{Guard, Reason};
use sqlx::MySql;
use sqlx::mysql::MySqlPoolOptions;
use testbed::{PATIENCE, Process, Proxy};

use crate::support::{Db, Engine, HOUR, order, settings, ticket, until};

on!([postgres, mysql]: [
    calls_run_after_every_connection_is_cut,
    a_record_survives_a_cut_and_a_lost_reply,
    traffic_that_arrives_late_holds_no_key,
    a_claim_that_lands_after_its_call_has_released_the_key_is_taken_back,
]);

on!(only_mysql, sqlx::MySql, [a_connection_that_the_server_ended_for_idling_is_replaced]);

async fn submit(guard: &Guard, key: (&str, u32)) -> Result<(), Reason> {
    let permit = order().guard(guard).key(&key).claim().await.map_err(|refusal| refusal.reason())?;
    permit.succeed().await;
    Ok(())
}

/// More calls than the store has connections.
async fn assert_unavailable(guard: &Guard, name: &str) {
    let outcomes = join_all((0..20).map(|key| submit(guard, (name, key)))).await;
    assert_eq!(outcomes, [Err(Reason::Unavailable); 20]);
}

/// The calls that were refused hold no keys.
async fn assert_recovers(guard: &Guard, name: &str) {
    for key in 0..20 {
        until("the call is admitted", async || submit(guard, (name, key)).await.is_ok()).await;
    }
    guard.drain().await;
}

async fn impatient_guard(url: &str) -> Guard {
    settings("outages").timeout(Duration::from_secs(1)).connect(url).await.unwrap()
}

async fn survives(url: &str, server: &mut Process) {
    let guard = impatient_guard(url).await;
    assert_recovers(&guard, "before").await;

    server.freeze();
    assert_unavailable(&guard, "frozen").await;
    server.thaw();
    assert_recovers(&guard, "frozen").await;

    server.kill();
    assert_unavailable(&guard, "killed").await;
    server.restart();
    assert_recovers(&guard, "killed").await;

    let other_node = settings("outages").connect(url).await.unwrap();
    assert_eq!(submit(&other_node, ("before", 0)).await, Err(Reason::Completed));
}

#[tokio::test]
async fn postgres_is_frozen_killed_and_restarted() {
    let mut server = testbed::Postgres::start();
    survives(&server.url(), &mut server).await;
}

#[tokio::test]
async fn mariadb_is_frozen_killed_and_restarted() {
    let mut server = testbed::MariaDb::start();
    survives(&server.url(), &mut server).await;
}

/// A proxy that can read the statements, and the URL that leads through it.
fn proxy_without_tls<DB: Engine>(db: &Db<DB>) -> (Proxy, String) {
    let (proxy, url) = Proxy::before(&db.url);
    let mut url = url::Url::parse(&url).unwrap();
    url.query_pairs_mut().append_pair("sslmode", if DB::NAME == "MySQL" { "disabled" } else { "disable" });
    (proxy, url.into())
}

async fn calls_run_after_every_connection_is_cut<DB: Engine>(db: &Db<DB>) {
    let (proxy, url) = Proxy::before(&db.url);
    let guard = settings(&db.name).connect(&url).await.unwrap();
    // Enough to open all the connections for calls.
    assert_eq!(join_all((0..600).map(|key| submit(&guard, ("before", key)))).await, [Ok(()); 600]);
    proxy.cut();
    assert_eq!(submit(&guard, ("after", 0)).await, Ok(()));
}

async fn a_record_survives_a_cut_and_a_lost_reply<DB: Engine>(db: &Db<DB>) {
    let (proxy, url) = proxy_without_tls(db);
    let (store, late) = (SqlStore::<DB>::connect(&url).await.unwrap(), ticket(0, 1));
    assert_eq!(store.claim(&late, HOUR).await.unwrap(), None);
    assert!(store.renew(&late, HOUR).await.unwrap());

    proxy.cut();
    assert!(store.renew(&late, HOUR).await.unwrap());
    // The record, in hexadecimal.
    proxy.lose_reply_to(b"746865207265636f7264");
    assert!(store.complete(&late, b"the record", HOUR).await.unwrap());
    assert_eq!(proxy.lost_replies(), 1);
}

async fn traffic_that_arrives_late_holds_no_key<DB: Engine>(db: &Db<DB>) {
    let (proxy, url) = Proxy::before(&db.url);
    let guard = impatient_guard(&url).await;
    assert_recovers(&guard, "before").await;
    proxy.go_silent();
    assert_unavailable(&guard, "silent").await;
    proxy.resume();
    assert_recovers(&guard, "silent").await;
}

async fn a_claim_that_lands_after_its_call_has_released_the_key_is_taken_back<DB: Engine>(db: &Db<DB>) {
    let (proxy, url) = proxy_without_tls(db);
    // The guard looks for a late claim for about a lease.
    let guard = settings(&db.name).lease(PATIENCE).connect(&url).await.unwrap();
    proxy.stall_request(b"INTO repeat_submit");
    order().guard(&guard).claim().await.unwrap().fail().await;
    until("the released row is swept", async || db.count("repeat_submit").await == 0).await;

    // The row may be released again before we can see it, so a trigger notes its arrival.
    db.run("CREATE TABLE arrivals (expires_at bigint)").await;
    let note = "INSERT INTO arrivals VALUES (NEW.expires_at)";
    let trigger = "CREATE TRIGGER note AFTER INSERT ON repeat_submit FOR EACH ROW";
    db.run(&match DB::NAME {
        "MySQL" => format!("{trigger} {note}"),
        _ => format!(
            "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {note}; RETURN NULL; END';
             {trigger} EXECUTE FUNCTION note()"
        ),
    })
    .await;
    proxy.resume();
    until("the late claim lands", async || db.count("arrivals WHERE expires_at > 0").await == 1).await;
    let other_node = db.guard().await;
    until("the key is free again", async || order().guard(&other_node).claim().await.is_ok()).await;
}

/// MySQL says so with error 4031, and MariaDB only closes the connection.
async fn a_connection_that_the_server_ended_for_idling_is_replaced(db: &Db<MySql>) {
    let impatient = MySqlPoolOptions::new()
        .test_before_acquire(false)
        .after_connect(|connection, _| Box::pin(MySql::run(connection, "SET wait_timeout = 2")));
    let pool = impatient.connect_lazy(&db.url).unwrap();
    let guard = settings(&db.name).store(SqlStore::new(pool.clone()).await.unwrap());
    let store = SqlStore::new(pool).await.unwrap();
    assert_eq!(store.claim(&ticket(0, 1), HOUR).await.unwrap(), None);
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert!(store.complete(&ticket(0, 1), b"done", HOUR).await.unwrap());
    assert_eq!(submit(&guard, ("idle", 0)).await, Ok(()));
}
