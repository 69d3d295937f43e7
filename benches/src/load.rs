//! Measures calls a second on a server.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use repeat_submit::{Guard, Rejection, repeat_submit};
use tokio::task::JoinSet;

use crate::median;
use crate::shop::{Order, place};

type BoxFuture<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// Submits first calls. It must panic if one is not admitted.
#[derive(Clone)]
pub struct Client {
    submit: Arc<dyn Fn(&Order) -> BoxFuture<'_> + Send + Sync>,
    /// Its deferred writes are waited for, and count.
    guard: Option<Guard>,
}

impl Client {
    /// `state` lives as long as the process.
    pub fn new<S: Sync + 'static>(state: S, submit: for<'a> fn(&'a S, &'a Order) -> BoxFuture<'a>) -> Self {
        let state: &S = Box::leak(Box::new(state));
        Self { submit: Arc::new(move |order| submit(state, order)), guard: None }
    }

    pub fn ours(guard: Guard) -> Self {
        #[repeat_submit(interval_ms = 3_600_000, guard = guard, ignore = [guard])]
        async fn submit(guard: &Guard, order: &Order) -> Result<u64, Rejection> {
            Ok(place(order))
        }
        let client = Self::new(guard.clone(), |guard, order| {
            Box::pin(async { _ = submit(guard, order).await.expect("a first call runs") })
        });
        Self { guard: Some(guard), ..client }
    }

    async fn rate(&self, load: Load) -> f64 {
        static USERS: AtomicU64 = AtomicU64::new(0);
        let (start, before) = (Instant::now(), USERS.load(Relaxed));
        let tasks = (0..load.tasks).map(|_| {
            let submit = Arc::clone(&self.submit);
            async move {
                let mut order = Order::new(0, load.bytes);
                while start.elapsed() < load.turn {
                    order.user = USERS.fetch_add(1, Relaxed);
                    submit(&order).await;
                }
            }
        });
        tasks.collect::<JoinSet<_>>().join_all().await;
        if let Some(guard) = &self.guard {
            guard.drain().await;
        }
        (USERS.load(Relaxed) - before) as f64 / start.elapsed().as_secs_f64()
    }
}

#[derive(Clone, Copy)]
pub struct Load {
    pub tasks: usize,
    /// The size of the arguments.
    pub bytes: usize,
    /// How long a client runs before the next one does.
    pub turn: Duration,
    pub rounds: usize,
}

/// Lets the clients take turns, and returns each one's median calls a second. A first round only warms up.
pub async fn race<const N: usize>(clients: &[Client; N], load: Load) -> [f64; N] {
    let mut rates = [const { Vec::new() }; N];
    for _ in 0..=load.rounds {
        for (client, rates) in clients.iter().zip(&mut rates) {
            rates.push(client.rate(load).await);
        }
    }
    rates.map(|rates| median(rates.into_iter().skip(1)))
}
