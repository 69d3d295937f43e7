//! Ways to keep an order from being placed twice by one process, each with a window of an hour.

use std::convert::Infallible;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use cached::macros::cached;
use dashmap::{DashMap, Entry};
use idempotency_kit::{IdempotencyExecutor, IdempotencyKey, MemoryStore};
use md5::{Digest, Md5};
use repeat_submit::{Guard, Rejection, repeat_submit};

use crate::shop::{Order, Receipt, place, place_for_receipt};
use crate::trial::Scenario;

pub const HOUR: Duration = Duration::from_hours(1);

/// Submits one order.
pub type Submit = Box<dyn Fn(&Order) + Sync>;

#[derive(Clone, Copy)]
pub struct Contestant {
    pub name: &'static str,
    pub start: fn(Scenario) -> Submit,
}

/// Costs what the harness and the body cost.
pub const UNGUARDED: Contestant =
    Contestant { name: "unguarded", start: |_| Box::new(|order| finish(async { place(order) })) };

#[repeat_submit(interval_ms = 3_600_000)]
pub async fn place_order(order: &Order) -> Result<u64, Rejection> {
    Ok(place(order))
}

pub const OURS: Contestant =
    Contestant { name: "repeat-submit", start: |_| Box::new(|order| finish(place_order(order))) };

#[repeat_submit(guard = guard, interval_ms = window.as_millis() as u64, key = [order])]
pub async fn place_under(guard: &Guard, window: Duration, order: &Order) -> Result<u64, Rejection> {
    Ok(place(order))
}

pub const OURS_REPLAYING: Contestant = Contestant {
    name: "repeat-submit, `replay`",
    start: |_| {
        #[repeat_submit(interval_ms = 3_600_000, scope = (), replay)]
        async fn submit(order: &Order) -> Result<Receipt, Rejection> {
            Ok(place_for_receipt(order))
        }
        Box::new(|order| finish(async { submit(order).await.expect("a duplicate gets the receipt") }))
    },
};

pub const GOVERNOR: Contestant = Contestant {
    name: "governor",
    start: |_| {
        let limiter = governor::RateLimiter::keyed(governor::Quota::with_period(HOUR).expect("an hour is not zero"));
        Box::new(move |order| finish(async { limiter.check_key(order).map(|()| place(order)) }))
    },
};

/// `serde_json`, MD5 and `dashmap`.
pub const BY_HAND: Contestant = Contestant {
    name: "by hand",
    start: |_| {
        let deadlines = DashMap::<[u8; 16], Instant>::new();
        let admits = move |order: &Order| {
            let now = Instant::now();
            match deadlines.entry(Md5::digest(order.to_json()).into()) {
                Entry::Occupied(deadline) if *deadline.get() > now => return false,
                entry => entry.insert(now + HOUR),
            };
            true
        };
        Box::new(move |order| finish(async { admits(order).then(|| place(order)) }))
    },
};

#[expect(clippy::unused_async, reason = "every contestant guards an async function")]
pub const CACHED: Contestant = Contestant {
    name: "cached",
    start: |_| {
        #[cached(ttl_secs = 3600, sync_writes = "by_key", key = "Order", convert = { order.clone() })]
        async fn submit(order: &Order) -> Result<u64, Infallible> {
            Ok(place(order))
        }
        Box::new(|order| finish(submit(order)))
    },
};

#[expect(clippy::unused_async, reason = "every contestant guards an async function")]
pub const CACHED_REPLAYING: Contestant = Contestant {
    name: "cached, with a receipt",
    start: |_| {
        #[cached(ttl_secs = 3600, sync_writes = "by_key", key = "Order", convert = { order.clone() })]
        async fn submit(order: &Order) -> Result<Receipt, Infallible> {
            Ok(place_for_receipt(order))
        }
        Box::new(|order| finish(submit(order)))
    },
};

pub const KIT: Contestant = Contestant {
    name: "idempotency-kit",
    start: |scenario| {
        let store = MemoryStore::with_capacity(2 * scenario.keys as usize);
        Box::new(move |order| finish(through_kit(&store, order)))
    },
};

pub async fn through_kit(store: &impl idempotency_kit::IdempotencyStore, order: &Order) -> Vec<u8> {
    let key = IdempotencyKey::derive("orders", &order.to_json()).expect("the scope is valid");
    let body = || async { Ok::<_, Infallible>(place(order).to_le_bytes().to_vec()) };
    IdempotencyExecutor::execute(store, &key, HOUR, body).await.expect("idempotency-kit answers")
}

pub const MOKA: Contestant = Contestant {
    name: "moka",
    start: |_| {
        let cache = moka::future::Cache::<Order, u64>::builder().time_to_live(HOUR).build();
        Box::new(move |order| finish(cache.entry_by_ref(order).or_insert_with(async { place(order) })))
    },
};

pub const PEERS: [Contestant; 5] = [GOVERNOR, BY_HAND, CACHED, KIT, MOKA];

/// Polls a future to its end, so that no executor's cost is measured.
#[inline]
pub fn finish(future: impl Future) {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            black_box(&output);
            return;
        }
        std::hint::spin_loop();
    }
}
