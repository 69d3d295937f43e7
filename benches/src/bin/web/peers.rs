//! What `idempotency_keys()` adds to a first request, beside the layers of `idempotent` and `axum-idempotent`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::routing::MethodRouter;
use axum_idempotent::{IdempotentLayer, IdempotentOptions};
use benches::least;
use benches::report::{Table, against, size, whole};
use benches::shop::SMALL;
use fred::prelude::{Builder, ClientLike, Config, TcpConfig};
use idempotent::IdempotencyStore;
use idempotent::memory::MemoryStore;
use idempotent::middleware::IdempotencyLayer;
use idempotent::valkey::ValkeyStore;
use repeat_submit::{Credentials, Guard, RepeatSubmitLayer};
use ruts::store::SessionStore;
use ruts::store::moka::MokaStore;
use ruts::store::redis::RedisStore;
use ruts::{CookieOptions, SessionLayer};
use testbed::Redis;
use tower_cookies::CookieManagerLayer;

use crate::bodies::Shape;
use crate::in_process::{Contestant, Traffic, added, plain, roomy_guard};
use crate::is_chosen;

const SIZES: [usize; 3] = [SMALL, 4 << 10, 1 << 20];
const DAY_SECONDS: i64 = 24 * 60 * 60;

pub async fn run() -> anyhow::Result<()> {
    let names = ["repeat-submit", "idempotent", "axum-idempotent, hashing", "axum-idempotent, key only"];
    let ratios = ["Beside the fastest that reads the body", "Beside the fastest"];
    let mut table = Table::new("web peers", [&["Store", "Body"][..], &names, &ratios].concat());
    if SIZES.iter().any(|&bytes| is_chosen(&row("memory", bytes))) {
        let sessions = MokaStore::builder().max_capacity(u64::MAX).build();
        let mut contestants = vec![ours(roomy_guard()), idempotent(MemoryStore::builder().try_build()?)];
        contestants.extend(axum_idempotent(sessions));
        compare(&mut table, "memory", contestants).await;
    }
    if SIZES.iter().any(|&bytes| is_chosen(&row("Redis", bytes))) {
        let server = Redis::start();
        let url = server.url();
        let pool = Builder::from_config(Config::from_url(&url)?)
            .with_connection_config(|config| config.tcp = TcpConfig { nodelay: Some(true), ..TcpConfig::default() })
            .build_pool(1)?;
        pool.init().await?;
        let store = ValkeyStore::with_url(&url).prefix("orders").try_build().await?;
        let mut contestants = vec![ours(Guard::connect(&url).await?), idempotent(store)];
        let mut sessions = axum_idempotent(RedisStore::new(Arc::new(pool)).await?);
        if has_field_expiry(&url)? {
            contestants.append(&mut sessions);
        }
        compare(&mut table, "Redis", contestants).await;
    }
    table.publish();
    Ok(())
}

fn row(store: &str, bytes: usize) -> String {
    format!("peers: {store}, {}", size(bytes))
}

/// The session store of `axum-idempotent` needs `HEXPIRE`, which came with Redis 7.4.
fn has_field_expiry(url: &str) -> anyhow::Result<bool> {
    let mut connection = redis::Client::open(url)?.get_connection()?;
    Ok(redis::cmd("HEXPIRE").arg(&["none", "1", "FIELDS", "1", "none"]).exec(&mut connection).is_ok())
}

async fn compare(table: &mut Table, store: &str, mut contestants: Vec<Contestant>) {
    for bytes in SIZES.into_iter().filter(|&bytes| is_chosen(&row(store, bytes))) {
        let shape = Shape::order(bytes);
        for contestant in &mut contestants {
            assert!(contestant.replays(&shape).await, "each layer replays");
        }
        let added = added(&mut contestants, &shape).await;
        let times = (0..4).map(|column| added.get(column).map_or("needs Redis 7.4".into(), |&time| whole(time)));
        let beside = |peers| against(least(added[1..].iter().copied().take(peers)) / added[0], 2.0);
        table.row([store.into(), size(bytes)].into_iter().chain(times).chain([beside(2), beside(3)]));
    }
}

fn ours(guard: Guard) -> Contestant {
    let layer = RepeatSubmitLayer::new(guard).credentials(Credentials::header("x-user")).idempotency_keys();
    Contestant::new(plain().layer(layer), plain(), Traffic::First)
}

fn idempotent(store: impl IdempotencyStore + Clone) -> Contestant {
    let layer = IdempotencyLayer::new(store)
        .scope(|head| Some(head.headers.get("x-user")?.to_str().ok()?.to_owned()))
        .max_body_size(2 << 20);
    Contestant::new(plain().layer(layer), plain(), Traffic::First)
}

/// Its two modes. The first hashes the body and the headers, among them the key. The second never looks at the body.
///
/// It needs two more layers for sessions. An application may have those anyway, so its unguarded route has them too.
fn axum_idempotent<S: SessionStore>(store: S) -> Vec<Contestant> {
    let sessions = SessionLayer::new(Arc::new(store)).with_cookie_options(CookieOptions::build().name("session"));
    let in_session =
        |route: MethodRouter| route.layer::<_, Infallible>(sessions.clone()).layer(CookieManagerLayer::new());
    let hashing = IdempotentOptions::new(DAY_SECONDS);
    let contestant = |options| {
        Contestant::new(
            in_session(plain().layer(IdempotentLayer::<S>::new(options))),
            in_session(plain()),
            Traffic::First,
        )
    };
    vec![contestant(hashing.clone()), contestant(hashing.use_idempotency_key_header(None, true))]
}
