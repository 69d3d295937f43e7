//! The other ways through a memory guard, at the usual size and at ten times it.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use benches::contestants::{Contestant, HOUR, OURS, Submit, finish, place_order, place_under};
use benches::report::{Table, whole};
use benches::shop::{Order, Receipt, SMALL, place, place_for_receipt, placed};
use benches::trial::{self, Scenario};
use benches::{least, rounds};
use repeat_submit::store::{Held, StoreError, Ticket};
use repeat_submit::{Call, Guard, KeyPart, Rejection, Serde, Store, repeat_submit};
use tokio::task::JoinSet;

/// How many calls a round of [`time`] makes.
const CALLS: u64 = 2000;

/// The capacity of the full guard.
const FULL: u64 = 1_000_000;

const PATHS: [Contestant; 18] = [
    OURS,
    Contestant { name: "Without the attribute", start: |_| Box::new(|order| finish(without_the_attribute(order))) },
    Contestant { name: "`guard =`", start: |_| under(Guard::memory()) },
    Contestant {
        name: "`Guard::scope`",
        start: |_| {
            let guard = Guard::memory();
            Box::new(move |order| finish(guard.scope(place_order(order))))
        },
    },
    Contestant { name: "`detach`", start: |_| Box::new(|order| finish(detached(order.clone()))) },
    Contestant { name: "`Serde(..)` in the key", start: |_| Box::new(|order| finish(by_serde(order))) },
    Contestant { name: "A list in the key", start: |scenario| keyed_by(entries(scenario).collect::<Vec<_>>()) },
    Contestant { name: "A map in the key", start: |scenario| keyed_by(entries(scenario).collect::<HashMap<_, _>>()) },
    Contestant {
        name: "A JSON object in the key",
        start: |scenario| keyed_by(entries(scenario).collect::<serde_json::Value>()),
    },
    Contestant {
        name: "`idempotency_key`",
        start: |scenario| {
            let keys = client_keys(scenario);
            Box::new(move |order| finish(by_client_key(&keys[order.user as usize], order)))
        },
    },
    Contestant {
        name: "`idempotency_key`, `replay`",
        start: |scenario| {
            let keys = client_keys(scenario);
            Box::new(move |order| finish(replayed_by_client_key(&keys[order.user as usize], order)))
        },
    },
    Contestant {
        name: "`token`",
        start: |scenario| {
            let issue = |user| Guard::current().issue_token(&user, HOUR).expect("a memory guard issues tokens");
            let tokens: Vec<_> = (0..scenario.keys).map(issue).collect();
            Box::new(move |order| finish(by_token(&tokens[order.user as usize], order)))
        },
    },
    Contestant {
        name: "`idempotency_key`, without the attribute",
        start: |scenario| {
            let keys = client_keys(scenario);
            Box::new(move |order| finish(by_client_key_by_hand(&keys[order.user as usize], order)))
        },
    },
    Contestant {
        name: "`idempotency_key`, `key_id`",
        start: |scenario| {
            let keys = client_keys(scenario);
            Box::new(move |order| finish(with_key_id(&keys[order.user as usize], order)))
        },
    },
    Contestant { name: "`subject`", start: |_| Box::new(|order| finish(on_subject(order))) },
    Contestant { name: "`is_failure`", start: |_| Box::new(|order| finish(judged(order))) },
    Contestant { name: "`wait_ms`, with nobody to wait for", start: |_| Box::new(|order| finish(patient(order))) },
    // Room to spare, so that no first call is refused.
    Contestant { name: "Bloom", start: |scenario| under(Guard::builder().bloom(10 * scenario.keys as usize, 1e-6)) },
];

fn main() {
    trial::serve(&PATHS);
    let [usual, tenfold] = [SMALL, 10 * SMALL]
        .map(|bytes| trial::race(PATHS, Scenario { bytes, keys: 20_000, threads: 1 }, Duration::from_secs(5)));
    let mut table = Table::new("paths", ["Path", "First, 70 B", "Duplicate, 70 B", "First, 700 B", "Duplicate, 700 B"]);
    for ((path, usual), tenfold) in PATHS.iter().zip(usual).zip(tenfold) {
        let times = [usual.first, usual.duplicate, tenfold.first, tenfold.duplicate];
        table.row([path.name.into()].into_iter().chain(times.map(whole)));
    }
    table.publish();

    let mut table =
        Table::new("waiting", ["Callers on one key", "Given the first's result", "Each in turn, as a lock"]);
    for callers in [100, 1000] {
        let times = [crowd(callers, 1, awaited), crowd(callers, callers, locked)];
        table.row([callers as f64].into_iter().chain(times).map(whole));
    }
    table.publish();

    operations();
    shared_hashing();
}

/// The nanoseconds a call of `work`, which gets the numbers below `CALLS` and whatever `prepare` has made for the round.
fn time<T>(prepare: impl Fn() -> T, work: impl Fn(&T, u64)) -> f64 {
    least(rounds(Duration::from_millis(100)).map(|_| {
        let (prepared, start) = (prepare(), Instant::now());
        (0..CALLS).for_each(|number| work(&prepared, number));
        start.elapsed().as_nanos() as f64 / CALLS as f64
    }))
}

fn operations() {
    fn call(user: &u64) -> Call<'_, (), impl KeyPart> {
        Call::named("operated").interval_ms(3_600_000).key(user)
    }
    let filled = |guard: Guard, keys: u64| {
        for user in 0..keys {
            finish(async { call(&user).guard(&guard).claim().await.expect("there is room").succeed().await });
        }
        guard
    };
    let holding = || filled(Guard::memory(), CALLS);
    let full = filled(Guard::builder().capacity(FULL as usize).memory(), FULL);
    let refuse = |(): &(), user| {
        finish(async { call(&(FULL + user)).guard(&full).claim().await.expect_err("the guard is full") });
    };
    let mut table = Table::new("operations", ["`inspect`", "`forget`", "A refusal by a guard full of a million keys"]);
    table.row(
        [
            time(holding, |guard, user| finish(guard.inspect(call(&user)))),
            time(holding, |guard, user| finish(guard.forget(call(&user)))),
            time(|| (), refuse),
        ]
        .map(whole),
    );
    table.publish();
}

#[derive(KeyPart, serde::Serialize)]
struct Basket {
    lines: Vec<Order>,
    coupon: Option<String>,
}

struct Unasked;

impl Store for Unasked {
    async fn claim(&self, _: &Ticket, _: Duration) -> Result<Option<Held>, StoreError> {
        unreachable!()
    }

    async fn renew(&self, _: &Ticket, _: Duration) -> Result<bool, StoreError> {
        unreachable!()
    }

    async fn complete(&self, _: &Ticket, _: &[u8], _: Duration) -> Result<bool, StoreError> {
        unreachable!()
    }

    async fn release(&self, _: &Ticket) -> Result<(), StoreError> {
        unreachable!()
    }
}

/// What a shared guard spends on hashing, before it asks its store anything. The claims are never awaited.
fn shared_hashing() {
    fn times(guard: &Guard, basket: &impl KeyPart) -> [f64; 2] {
        let call = || Call::named("checkout").guard(guard).scope(&7);
        let key = "0".repeat(36);
        [
            time(|| (), |(), _| drop(black_box(call().key(basket).claim()))),
            time(|| (), |(), _| drop(black_box(call().idempotency_key(&key).key(basket).claim()))),
        ]
    }
    let guard = Guard::builder().store(Unasked);
    let header = ["Orders in a basket", "Derived", "With a key", "`Serde(..)`", "`Serde(..)`, with a key"];
    let mut table = Table::new("shared hashing", header);
    for lines in [1, 10, 100] {
        let basket = Basket { lines: (0..lines).map(|user| Order::new(user, SMALL)).collect(), coupon: None };
        let times = [times(&guard, &basket), times(&guard, &Serde(&basket))];
        table.row([lines as f64].into_iter().chain(times.into_iter().flatten()).map(whole));
    }
    table.publish();
}

fn under(guard: Guard) -> Submit {
    Box::new(move |order| finish(place_under(&guard, HOUR, order)))
}

async fn without_the_attribute(order: &Order) -> Result<u64, Rejection> {
    let permit = Call::named("place_order").interval_ms(3_600_000).key(order).claim().await?;
    let id = place(order);
    permit.succeed().await;
    Ok(id)
}

#[repeat_submit(interval_ms = 3_600_000, detach)]
async fn detached(order: Order) -> Result<u64, Rejection> {
    Ok(place(&order))
}

#[repeat_submit(interval_ms = 3_600_000, key = [Serde(order)])]
async fn by_serde(order: &Order) -> Result<u64, Rejection> {
    Ok(place(order))
}

/// Pairs of 14 bytes each.
fn entries(scenario: Scenario) -> impl Iterator<Item = (String, u32)> {
    (0..scenario.bytes as u32 / 14).map(|index| (format!("sku-{index:06}"), index))
}

fn keyed_by(basket: impl KeyPart + Sync + 'static) -> Submit {
    #[repeat_submit(interval_ms = 3_600_000, key = [order.user, basket])]
    async fn submit(order: &Order, basket: &impl KeyPart) -> Result<u64, Rejection> {
        Ok(place(order))
    }
    Box::new(move |order| finish(submit(order, &basket)))
}

/// As long as UUIDs.
fn client_keys(scenario: Scenario) -> Vec<String> {
    (0..scenario.keys).map(|user| format!("{user:036}")).collect()
}

#[repeat_submit(name = "keyed", scope = order.user, idempotency_key = key, ignore = [key])]
async fn by_client_key(key: &str, order: &Order) -> Result<u64, Rejection> {
    Ok(place(order))
}

#[repeat_submit(name = "replayed", scope = order.user, idempotency_key = key, ignore = [key], replay)]
async fn replayed_by_client_key(key: &str, order: &Order) -> Result<Receipt, Rejection> {
    Ok(place_for_receipt(order))
}

async fn by_client_key_by_hand(key: &str, order: &Order) -> Result<u64, Rejection> {
    let permit = Call::named("by_hand").scope(&order.user).idempotency_key(key).key(order).claim().await?;
    let id = place(order);
    permit.succeed().await;
    Ok(id)
}

#[repeat_submit(name = "with_id", scope = order.user, idempotency_key = key, ignore = [key], key_id = id)]
async fn with_key_id(key: &str, order: &Order) -> Result<u64, Rejection> {
    black_box(id);
    Ok(place(order))
}

#[repeat_submit(interval_ms = 3_600_000, subject = order.user)]
async fn on_subject(order: &Order) -> Result<u64, Rejection> {
    Ok(place(order))
}

#[repeat_submit(interval_ms = 3_600_000, is_failure = |result| matches!(result, Err(_) | Ok(u64::MAX)))]
async fn judged(order: &Order) -> Result<u64, Rejection> {
    Ok(place(order))
}

#[repeat_submit(interval_ms = 3_600_000, wait_ms = 1000)]
async fn patient(order: &Order) -> Result<u64, Rejection> {
    Ok(place(order))
}

#[repeat_submit(scope = order.user, token = token, ignore = [token])]
async fn by_token(token: &str, order: &Order) -> Result<u64, Rejection> {
    Ok(place(order))
}

#[repeat_submit(interval_ms = 3_600_000, scope = (), replay)]
async fn awaited(order: Order) -> Result<u64, Rejection> {
    tokio::task::yield_now().await;
    Ok(place(&order))
}

#[repeat_submit(interval_ms = 0, wait_ms = 60_000)]
async fn locked(order: Order) -> Result<u64, Rejection> {
    tokio::task::yield_now().await;
    Ok(place(&order))
}

/// The nanoseconds a caller, task included, when all come at once and `runs` of them are to run.
fn crowd<F>(callers: u64, runs: u64, submit: fn(Order) -> F) -> f64
where
    F: Future<Output = Result<u64, Rejection>> + Send + 'static,
{
    // The first caller yields, and goes on only when all the others have had their turn.
    let runtime =
        tokio::runtime::Builder::new_current_thread().event_interval(u32::MAX).build().expect("a runtime starts");
    least(rounds(Duration::from_millis(500)).map(|_| {
        let (order, before, start) = (Order::new(placed(), SMALL), placed(), Instant::now());
        let outcomes = runtime
            .block_on(async { (0..callers).map(|_| submit(order.clone())).collect::<JoinSet<_>>().join_all().await });
        let elapsed = start.elapsed();
        assert!(outcomes.iter().all(Result::is_ok) && placed() - before == runs);
        elapsed.as_nanos() as f64 / callers as f64
    }))
}
