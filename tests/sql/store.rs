//! The store by itself: its contract, its table and its sweeper.

use std::time::Duration;

use futures_util::future::join_all;
use repeat_submit::store::{SqlStore, Store, Ticket, conformance};
use repeat_submit::{Call, Reason};
use sqlx::pool::PoolOptions;
use tokio::time::{sleep, timeout};

use crate::support::{Db, Engine, HOUR, order, settings, ticket, until};

on!([postgres, mysql, sqlite]: [
    conforms_from_a_url,
    conforms_on_the_applications_pool,
    many_nodes_create_the_table_at_once,
    the_manual_shows_the_table,
    expired_rows_are_swept,
    sweeping_ends_with_the_store,
    nodes_racing_for_many_keys_in_opposite_orders_share_them_out,
    steps_on_one_key_in_one_batch_each_take_effect,
    each_kind_of_step_gets_its_own_answer_in_one_batch,
    a_lone_claim_works_in_full_and_prepared,
    a_late_copy_of_a_record_does_not_lengthen_its_window,
    records_that_nobody_waits_for_are_stored,
    records_of_all_sizes_share_a_batch,
    dropped_steps_leave_the_store_working,
    renewal_needs_neither_the_pool_nor_the_runtime,
    a_duplicate_writes_nothing,
    a_burst_of_different_calls_runs,
]);

async fn conforms_from_a_url<DB: Engine>(db: &Db<DB>) {
    conformance::check(db.store().await).await;
}

async fn conforms_on_the_applications_pool<DB: Engine>(db: &Db<DB>) {
    conformance::check(SqlStore::new(db.pool.clone()).await.unwrap()).await;
}

#[tokio::test]
async fn conforms_in_memory() {
    conformance::check(SqlStore::<sqlx::Sqlite>::connect("sqlite::memory:").await.unwrap()).await;
    conformance::check(SqlStore::new(sqlx::SqlitePool::connect("sqlite::memory:").await.unwrap()).await.unwrap()).await;
}

async fn many_nodes_create_the_table_at_once<DB: Engine>(db: &Db<DB>) {
    for _ in 0..3 {
        let nodes = join_all((0..12).map(|_| db.guard())).await;
        let claims = join_all(nodes.iter().map(|node| order().guard(node).claim())).await;
        assert_eq!(claims.iter().flatten().count(), 1);
        drop(claims);
        join_all(nodes.iter().map(repeat_submit::Guard::drain)).await;
        drop(nodes);
        db.run("DROP TABLE repeat_submit").await;
    }
}

async fn the_manual_shows_the_table<DB: Engine>(db: &Db<DB>) {
    assert!(include_str!("../../docs/sql.md").contains(&format!("```sql\n{}```", SqlStore::<DB>::DDL)));
    db.run(SqlStore::<DB>::DDL).await;
    assert_eq!(db.count("repeat_submit").await, 0);
}

async fn expired_rows_are_swept<DB: Engine>(db: &Db<DB>) {
    let (store, _second_sweeper) = (db.store().await, db.store().await);
    let tickets: Vec<_> = (0..1500).map(|key| ticket(key, 1)).collect();
    let (live, expiring) = tickets.split_at(10);
    for (tickets, ttl) in [(live, HOUR), (expiring, Duration::from_millis(1))] {
        join_all(tickets.iter().map(async |ticket| store.claim(ticket, ttl).await.unwrap())).await;
    }
    until("only live rows are left", async || db.count("repeat_submit").await == 10).await;
    for ticket in live {
        assert!(store.renew(ticket, HOUR).await.unwrap());
    }
}

async fn sweeping_ends_with_the_store<DB: Engine>(db: &Db<DB>) {
    let store = db.store().await;
    store.claim(&ticket(0, 1), HOUR).await.unwrap();
    until("the first sweep is over", async || db.count("repeat_submit").await == 1).await;
    drop(store);
    sleep(Duration::from_secs(1)).await;
    db.run("UPDATE repeat_submit SET expires_at = 0").await;
    sleep(Duration::from_secs(3)).await;
    assert_eq!(db.count("repeat_submit").await, 1);
}

async fn nodes_racing_for_many_keys_in_opposite_orders_share_them_out<DB: Engine>(db: &Db<DB>) {
    let (one, other) = (db.guard().await, db.guard().await);
    for round in 0..5 {
        let submit = async |guard, key: u32| {
            let permit = order().guard(guard).key(&(round, key)).claim().await;
            let permit = permit.inspect_err(|refusal| assert!(refusal.is_duplicate(), "{refusal:?}")).ok()?;
            permit.succeed().await;
            Some(key)
        };
        let (up, down) = tokio::join!(
            join_all((0..64).map(|key| submit(&one, key))),
            join_all((0..64).rev().map(|key| submit(&other, key)))
        );
        let mut ran: Vec<u32> = up.into_iter().chain(down).flatten().collect();
        ran.sort_unstable();
        assert_eq!(ran, (0..64).collect::<Vec<_>>());
    }
    tokio::join!(one.drain(), other.drain());
}

async fn steps_on_one_key_in_one_batch_each_take_effect<DB: Engine>(db: &Db<DB>) {
    let (store, owner, rival) = (db.store().await, ticket(0, 1), ticket(0, 2));
    store.claim(&owner, HOUR).await.unwrap();
    let (refused, released, completed) =
        tokio::join!(store.claim(&rival, HOUR), store.release(&rival), store.complete(&owner, b"done", HOUR));
    assert!(refused.unwrap().is_some() && released.is_ok() && completed.unwrap());
    assert_eq!(store.claim(&rival, HOUR).await.unwrap().unwrap().value, b"done");
}

/// Often enough that PostgreSQL's connections prepare their statements on the way.
async fn each_kind_of_step_gets_its_own_answer_in_one_batch<DB: Engine>(db: &Db<DB>) {
    let store = db.store().await;
    for round in 0..10 {
        let [first, new, held, released, resent, ours, lost, absent] =
            std::array::from_fn(|index| ticket(round * 8 + u32::try_from(index).unwrap(), 1));
        let rivals = |ticket: &Ticket| Ticket::new(ticket.key, [2], ticket.timeout);
        for ticket in [&rivals(&held), &rivals(&released), &rivals(&lost), &resent, &ours] {
            assert_eq!(store.claim(ticket, HOUR).await.unwrap(), None);
        }
        store.release(&rivals(&released)).await.unwrap();

        // The first step finds the store idle, and goes alone.
        let claims = [&first, &new, &held, &released, &resent].map(|ticket| store.claim(ticket, HOUR * 3));
        let records = [&ours, &lost, &absent].map(|ticket| store.complete(ticket, b"done", HOUR * 3));
        let (claims, records) = tokio::join!(join_all(claims), join_all(records));
        let holders: Vec<_> = claims.into_iter().map(|claim| claim.unwrap().map(|held| held.value)).collect();
        assert_eq!(holders, [None, None, Some(vec![2]), None, None]);
        assert_eq!(records.into_iter().map(Result::unwrap).collect::<Vec<_>>(), [true, false, false]);

        for (ticket, value) in [(&new, &[1][..]), (&released, &[1]), (&resent, &[1]), (&ours, b"done")] {
            let stored = store.peek(&ticket.key, ticket.timeout).await.unwrap().unwrap();
            assert!(stored.value == value && stored.remaining > HOUR * 2, "{stored:?}");
        }
        assert_eq!(store.peek(&absent.key, absent.timeout).await.unwrap(), None);
    }
}

/// The keys give PostgreSQL's lowest and highest advisory locks.
async fn a_lone_claim_works_in_full_and_prepared<DB: Engine>(db: &Db<DB>) {
    let store = db.store().await;
    for round in 0..20 {
        for lock in [i64::MIN, i64::MAX] {
            let mut claim = ticket(0, 1);
            claim.key[..8].copy_from_slice(&lock.to_le_bytes());
            claim.key[8] = round;
            assert_eq!(store.claim(&claim, HOUR).await.unwrap(), None);
            let held = store.peek(&claim.key, claim.timeout).await.unwrap().unwrap();
            assert!(held.value == [1] && held.remaining <= HOUR && held.remaining > HOUR / 2, "{held:?}");
        }
    }
}

/// The first copy goes alone, and the others share a batch with a record that is new.
async fn a_late_copy_of_a_record_does_not_lengthen_its_window<DB: Engine>(db: &Db<DB>) {
    let (store, tickets) = (db.store().await, [0, 1, 2, 3].map(|key| ticket(key, 1)));
    for ticket in &tickets {
        store.claim(ticket, HOUR * 3).await.unwrap();
    }
    for (tickets, ttl) in [(&tickets[..3], HOUR), (&tickets[..], HOUR * 2)] {
        let stored = join_all(tickets.iter().map(|ticket| store.complete(ticket, b"done", ttl))).await;
        assert!(stored.into_iter().all(Result::unwrap));
    }
    for (ticket, ttl) in tickets.iter().zip([HOUR, HOUR, HOUR, HOUR * 2]) {
        let remaining = store.peek(&ticket.key, ticket.timeout).await.unwrap().unwrap().remaining;
        assert!(remaining <= ttl && remaining + HOUR / 2 > ttl, "{remaining:?} remained of {ttl:?}");
    }
}

async fn records_that_nobody_waits_for_are_stored<DB: Engine>(db: &Db<DB>) {
    let (guard, other_node) = (db.guard().await, db.guard().await);
    let call = || order().interval_ms(600_000);
    for key in 0..40 {
        call().guard(&guard).key(&key).claim().await.unwrap().succeed().await;
    }
    guard.drain().await;
    for key in 0..40 {
        assert_eq!(call().guard(&other_node).key(&key).claim().await.unwrap_err().reason(), Reason::Completed);
    }
}

async fn records_of_all_sizes_share_a_batch<DB: Engine>(db: &Db<DB>) {
    let store = db.store().await;
    let round_trip = async |size: u32| {
        let record: Vec<u8> = (0..=u8::MAX).rev().cycle().take(size as usize).collect();
        assert_eq!(store.claim(&ticket(size, 1), HOUR).await.unwrap(), None);
        assert!(store.complete(&ticket(size, 1), &record, HOUR).await.unwrap());
        assert!(store.claim(&ticket(size, 2), HOUR).await.unwrap().unwrap().value == record);
    };
    join_all([1, 300, 4096, 20_000, 65_536, 70_000, 200_000, 2].map(round_trip)).await;
}

async fn dropped_steps_leave_the_store_working<DB: Engine>(db: &Db<DB>) {
    let guard = db.guard().await;
    for key in 0..100_u64 {
        let claim = order().guard(&guard).key(&key).claim();
        if let Ok(permit) = timeout(Duration::from_micros(key % 3 * 500), claim).await {
            permit.unwrap().fail().await;
        }
    }
    for key in 0..100_u64 {
        order().guard(&guard).key(&key).claim().await.unwrap().succeed().await;
    }
    guard.drain().await;
}

async fn renewal_needs_neither_the_pool_nor_the_runtime<DB: Engine>(db: &Db<DB>) {
    let lease = Duration::from_secs(3);
    let pool = PoolOptions::<DB>::new().max_connections(1).connect(&db.url).await.unwrap();
    let guard = settings(&db.name).lease(lease).store(SqlStore::new(pool.clone()).await.unwrap());
    let call = || Call::named("slow").interval_ms(0);
    let permit = call().guard(&guard).claim().await.unwrap();

    let only_connection = pool.acquire().await.unwrap();
    std::thread::sleep(lease * 2);
    drop(only_connection);

    assert_eq!(call().guard(&db.guard().await).claim().await.unwrap_err().reason(), Reason::InFlight);
    permit.fail().await;
}

async fn a_duplicate_writes_nothing<DB: Engine>(db: &Db<DB>) {
    let (guard, other_node) = (db.guard().await, db.guard().await);
    let _running = order().guard(&guard).claim().await.unwrap();
    // Each of these changes when the row is written. On PostgreSQL it also does when the row is only locked.
    let version = match DB::NAME {
        "PostgreSQL" => {
            "SELECT sum(xmin::text::bigint + xmax::text::bigint)::bigint FROM repeat_submit WHERE expires_at > 0"
        }
        "SQLite" => "PRAGMA data_version",
        _ => "SELECT CAST(bit_xor(crc32(concat(v, expires_at))) AS SIGNED) FROM repeat_submit WHERE length(v) > 5",
    };
    until("the row that tested the table is swept", async || db.count("repeat_submit").await == 1).await;
    let mut observer = db.pool.acquire().await.unwrap();
    let before = DB::number(&mut observer, version).await;

    assert_eq!(order().guard(&other_node).wait_ms(100).claim().await.unwrap_err().reason(), Reason::InFlight);
    assert_eq!(db.submit(&other_node, order()).await, Err(Reason::InFlight));
    assert_eq!(DB::number(&mut observer, version).await, before);
}

/// Enough to fill several of the largest statements.
async fn a_burst_of_different_calls_runs<DB: Engine>(db: &Db<DB>) {
    let guard = db.guard().await;
    let submit = async |key: u32| order().guard(&guard).key(&key).claim().await.unwrap().succeed().await;
    join_all((0..3000).map(submit)).await;
    guard.drain().await;
    assert_eq!(db.count("repeat_submit WHERE expires_at > 0 AND length(v) > 5").await, 3000);
}
