//! First calls on Redis: how many a second, alone and with a replica, and how long each takes when Redis is further away.

use std::sync::Arc;
use std::time::Duration;

use benches::contestants::{HOUR, through_kit};
use benches::latency;
use benches::load::{Client, Load, race};
use benches::report::{Table, against, whole};
use benches::shop::{SMALL, place};
use idempotent::valkey::ValkeyStore;
use idempotent::{CachedResponse, ExecutionOutcome, IdempotencyKey, IdempotencyStore, Metadata};
use redis::IntoConnectionInfo as _;
use repeat_submit::Guard;
use testbed::Redis;

const NAMES: [&str; 5] = ["repeat-submit", "repeat-submit, `replay`", "idempotency-kit", "idempotent", "bare `SET NX`"];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    rates().await?;

    let (server, mut table) = (Redis::start(), Table::new("redis latency", latency::HEADER));
    let clients = clients(&latency::distant(&server.url(), server.port())?, true).await?;
    latency::measure(&mut table, "Redis", &NAMES.into_iter().zip(clients).collect::<Vec<_>>()).await;
    table.publish();
    Ok(())
}

async fn rates() -> anyhow::Result<()> {
    let ratios = ["Beside the fastest peer", "The same with `replay`", "Beside bare"];
    let mut table = Table::new("redis", [&["Replicas", "Tasks"][..], &NAMES, &ratios].concat());
    for replicas in [0, 1] {
        let server = Arc::new(Redis::start());
        let _replicas: Vec<_> = (0..replicas).map(|_| server.replica()).collect();
        // Otherwise a contestant would pay for the keys that another has left to grow the tables, or to expire.
        let clients = clients(&server.url(), false).await?.map(|client| {
            let server = Arc::clone(&server);
            client.preparing(move || _ = server.command(&["FLUSHALL"]))
        });
        for tasks in [1, 8, 64] {
            let load = Load { tasks, bytes: SMALL, turn: Duration::from_millis(150), rounds: 9 };
            let rates @ [ours, replaying, kit, idempotent, bare] = race(&clients, load).await;
            let peer = kit.max(idempotent);
            let ratios = [
                against(ours / peer, if replicas == 0 { 2.0 } else { 1.0 }),
                against(replaying / peer, 1.0),
                if (replicas, tasks) == (0, 1) { against(ours / bare, 0.75) } else { format!("{:.2}x", ours / bare) },
            ];
            table.row([replicas.to_string(), tasks.to_string()].into_iter().chain(rates.map(whole)).chain(ratios));
        }
    }
    table.publish();
    Ok(())
}

/// Bare `SET NX` is fastest with `nodelay` if the server is distant, and without it otherwise.
async fn clients(url: &str, nodelay: bool) -> anyhow::Result<[Client; 5]> {
    let (ours, replaying) = (Guard::connect(url).await?, Guard::connect(url).await?);
    let ours = Client::ours(ours, Duration::from_secs(5));
    Ok([ours, Client::replaying(replaying), kit(url).await?, idempotent(url).await?, bare(url, nodelay).await?])
}

async fn kit(url: &str) -> anyhow::Result<Client> {
    let store = idempotency_kit::RedisStore::new(redis_0_27::Client::open(url)?.get_connection_manager().await?);
    Ok(Client::new(store, |store, order| Box::pin(async { _ = through_kit(store, order).await })))
}

async fn idempotent(url: &str) -> anyhow::Result<Client> {
    let store = ValkeyStore::with_url(url).prefix("orders").try_build().await?;
    Ok(Client::new(store, |store, order| {
        Box::pin(async {
            let key = IdempotencyKey::new(order.user.to_string()).expect("a number is a valid key");
            let body =
                |_| async { Ok(CachedResponse::new(200, Metadata::new(), place(order).to_le_bytes().to_vec().into())) };
            let claim = store.claim(&key, Duration::from_secs(30)).fingerprint("orders", &order.to_json());
            let outcome = claim.execute_or_replay(HOUR, body).await.expect("idempotent answers");
            assert!(matches!(outcome, ExecutionOutcome::Executed(_)));
        })
    }))
}

/// One command, which neither hashes the arguments nor records an outcome.
async fn bare(url: &str, nodelay: bool) -> anyhow::Result<Client> {
    let tcp = redis::io::tcp::TcpSettings::default().set_nodelay(nodelay);
    let server = url.into_connection_info()?.set_tcp_settings(tcp);
    let connection = redis::Client::open(server)?.get_multiplexed_async_connection().await?;
    Ok(Client::new(connection, |connection, order| {
        Box::pin(async {
            let mut set = redis::cmd("SET");
            set.arg(format!("bare:{}", order.user)).arg(1).arg("NX").arg("PX").arg(HOUR.as_secs() * 1000);
            assert!(set.query_async::<bool>(&mut connection.clone()).await.expect("Redis answers"));
            place(order);
        })
    }))
}
