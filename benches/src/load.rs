//! Measures calls a second on a server.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use repeat_submit::{Guard, Rejection, repeat_submit};
use tokio::task::JoinSet;

use crate::contestants::{HOUR, place_under};
use crate::median;
use crate::shop::{Order, place};

type BoxFuture<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// With the first, a record follows its call. With the second, the caller waits for it.
pub const WINDOWS: [(&str, Duration); 2] = [("5 s", Duration::from_secs(5)), ("1 h", HOUR)];

/// Submits first calls. It must panic if one is not admitted.
#[derive(Clone)]
pub struct Client {
    submit: Arc<dyn Fn(&Order) -> BoxFuture<'_> + Send + Sync>,
    /// Its deferred writes are waited for, and count.
    guard: Option<Guard>,
    prepare: Arc<dyn Fn() + Send + Sync>,
}

impl Client {
    /// `state` lives as long as the process.
    pub fn new<S: Sync + 'static>(state: S, submit: for<'a> fn(&'a S, &'a Order) -> BoxFuture<'a>) -> Self {
        let state: &S = Box::leak(Box::new(state));
        Self { submit: Arc::new(move |order| submit(state, order)), guard: None, prepare: Arc::new(|| ()) }
    }

    pub fn ours(guard: Guard, window: Duration) -> Self {
        let client = Self::new((guard.clone(), window), |(guard, window), order| {
            Box::pin(async { _ = place_under(guard, *window, order).await.expect("a first call runs") })
        });
        Self { guard: Some(guard), ..client }
    }

    /// With `replay` and a window of an hour, so that each call waits for its record.
    pub fn replaying(guard: Guard) -> Self {
        #[repeat_submit(guard = guard, interval_ms = 3_600_000, scope = (), key = [order], replay)]
        async fn submit(guard: &Guard, order: &Order) -> Result<u64, Rejection> {
            Ok(place(order))
        }
        Self::new(guard, |guard, order| Box::pin(async { _ = submit(guard, order).await.expect("a first call runs") }))
    }

    /// Has `prepare` called before each of its turns in a [`race`], outside the timing.
    #[must_use]
    pub fn preparing(self, prepare: impl Fn() + Send + Sync + 'static) -> Self {
        Self { prepare: Arc::new(prepare), ..self }
    }

    /// Takes one turn, and returns how many calls it made.
    pub async fn run(&self, load: Load) -> f64 {
        self.time_calls(load).await.len() as f64
    }

    /// Takes one turn, and returns how long each call took.
    pub async fn time_calls(&self, load: Load) -> Vec<Duration> {
        static USERS: AtomicU64 = AtomicU64::new(0);
        let start = Instant::now();
        let tasks = (0..load.tasks).map(|_| {
            let submit = Arc::clone(&self.submit);
            async move {
                let (mut order, mut waits) = (Order::new(0, load.bytes), Vec::new());
                let mut elapsed = start.elapsed();
                while elapsed < load.turn {
                    order.user = USERS.fetch_add(1, Relaxed);
                    submit(&order).await;
                    let began = mem::replace(&mut elapsed, start.elapsed());
                    waits.push(elapsed.saturating_sub(began));
                }
                waits
            }
        });
        let waits = tasks.collect::<JoinSet<_>>().join_all().await;
        if let Some(guard) = &self.guard {
            guard.drain().await;
        }
        waits.concat()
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
            (client.prepare)();
            let start = Instant::now();
            rates.push(client.run(load).await / start.elapsed().as_secs_f64());
        }
    }
    rates.map(|rates| median(rates.into_iter().skip(1)))
}
