//! A primary, and the connections that carry batches of steps to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use redis::ConnectionAddr;
use tokio::runtime::{self, Handle};
use tokio::sync::{Mutex as AsyncMutex, MutexGuard};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::RedisOptions;
use super::connection::Connection;
use super::script::{Action, Step, StepResult};
use super::sentinel::Sentinels;
use super::server::Server;
use crate::observe;
use crate::store::batch::{Batch, Batcher};
use crate::store::runtime::within;
use crate::store::{StoreError, Ticket};

/// Small enough that the server works on one batch while we prepare the next.
const STEPS_PER_BATCH: usize = 32;

/// How many batches of one runtime can wait for a replica at once. Without a replica, one connection serves all.
const CONNECTIONS_PER_POOL: usize = 8;

/// Without it, a busy application would flood the Sentinels with connections just when they are needed.
const RECONNECT_PAUSE: Duration = Duration::from_millis(25);

/// When Sentinel promotes a replica, the old primary's replica count drops. That is how we notice a failover. A primary
/// with no replica shows no such sign, so the Sentinels are asked again after this long.
const RECHECK_WITHOUT_REPLICA: Duration = Duration::from_secs(1);

pub(super) enum Location {
    Fixed(Server),
    Sentinels(Sentinels),
}

pub(super) struct Primary {
    location: Location,
    options: RedisOptions,
    calls: Batcher<Step, StepResult>,
    renewals: Batcher<Step, StepResult>,
    pools: Mutex<Vec<Arc<Pool>>>,
    /// The primary's address when the latest connection was opened.
    address: Mutex<Option<ConnectionAddr>>,
    failed_to_open: Mutex<Option<Instant>>,
    reported_alone: AtomicBool,
    /// Counts the claims that are under way: each holds a clone.
    claims: Arc<()>,
    /// Whether the script's latest claim found its key held. Duplicates come in crowds, and a plain `SET` only delays them.
    met_duplicate: AtomicBool,
}

/// A connection works only while the runtime that opened it does, so each runtime has its own.
struct Pool {
    runtime: runtime::Id,
    for_renewals: bool,
    /// A task that never finishes by itself, so if it is gone, the runtime has shut down.
    liveness: JoinHandle<()>,
    entries: [Entry; CONNECTIONS_PER_POOL],
    next_entry: AtomicUsize,
}

type Entry = AsyncMutex<Option<Arc<Connection>>>;
type LockedEntry<'a> = MutexGuard<'a, Option<Arc<Connection>>>;

impl Primary {
    pub(super) fn new(location: Location, options: RedisOptions) -> Arc<Self> {
        Arc::new(Self {
            location,
            options,
            calls: Batcher::new(STEPS_PER_BATCH),
            renewals: Batcher::new(STEPS_PER_BATCH),
            pools: Mutex::default(),
            address: None.into(),
            failed_to_open: None.into(),
            reported_alone: false.into(),
            claims: Arc::default(),
            met_duplicate: false.into(),
        })
    }

    /// Opens this runtime's first connection, which checks the server.
    ///
    /// `WAIT` is tried only here. A later connection must open without it, to release the claims that it failed.
    pub(super) async fn check(&self) -> Result<(), StoreError> {
        self.connection(&mut self.pool(false).entries[0].lock().await).await?.check_wait().await
    }

    /// `asking` is whether the step follows a Cluster's `ASK` redirect.
    pub(super) async fn run(
        self: &Arc<Self>,
        ticket: &Ticket,
        action: &Action,
        asking: bool,
    ) -> Result<StepResult, StoreError> {
        let Action::Claim(ttl) = action else { return self.run_in_batch(ticket, action.clone(), asking).await };
        let _under_way = Arc::clone(&self.claims);
        // A plain claim costs a duplicate a second round trip, which is a good trade only while another claim is under way.
        // And never if each round trip may wait half the timeout for a replica: the duplicate would then get no answer.
        let is_busy = Arc::strong_count(&self.claims) > 2;
        if is_busy && !self.waits_for_replica() && !asking && !self.met_duplicate.load(Relaxed) {
            let result = self.run_in_batch(ticket, Action::PlainClaim(*ttl), false).await?;
            if !matches!(result, StepResult::Refused) {
                return Ok(result);
            }
        }
        let result = self.run_in_batch(ticket, action.clone(), asking).await?;
        self.met_duplicate.store(matches!(result, StepResult::Held(_)), Relaxed);
        Ok(result)
    }

    fn waits_for_replica(&self) -> bool {
        self.options.wait_for_replica && !self.reported_alone.load(Relaxed)
    }

    /// Sends `steps` as a batch of their own.
    pub(super) async fn run_all(self: &Arc<Self>, steps: Vec<Step>) -> Result<Vec<StepResult>, StoreError> {
        let (this, Some(timeout)) = (Arc::clone(self), timeout_of(&steps)) else { return Ok(Vec::new()) };
        // Like any batch, it outlives its caller, so that a silent connection is retired.
        tokio::spawn(async move {
            let pool = this.pool(false);
            let (connection, _exclusive) = this.prepare(&pool, timeout).await?;
            this.exchange(&pool, &connection, &steps, timeout).await
        })
        .await?
    }

    fn run_in_batch(
        self: &Arc<Self>,
        ticket: &Ticket,
        action: Action,
        asking: bool,
    ) -> impl Future<Output = Result<StepResult, StoreError>> {
        let step = Step { asking, ..Step::new(ticket, action) };
        let (is_renewal, timeout, bytes) = (matches!(step.action, Action::Renew(_)), step.ticket.timeout, step.bytes());
        let batcher = if is_renewal { &self.renewals } else { &self.calls };
        batcher.run(step, bytes, move |batch| Arc::clone(self).send(batch, is_renewal, timeout))
    }

    async fn send(self: Arc<Self>, batch: Batch<Step, StepResult>, for_renewals: bool, timeout: Duration) {
        let pool = self.pool(for_renewals);
        let ready = self.prepare(&pool, timeout).await;
        let (steps, replies) = batch.close().await;
        let Some(timeout) = timeout_of(&steps) else { return };
        replies.send(match ready {
            Ok((connection, _exclusive)) => self.exchange(&pool, &connection, &steps, timeout).await,
            Err(cause) => Err(cause),
        });
    }

    async fn exchange(
        &self,
        pool: &Pool,
        connection: &Connection,
        steps: &[Step],
        timeout: Duration,
    ) -> Result<Vec<StepResult>, StoreError> {
        let results = within(Instant::now(), timeout, connection.exchange(steps, timeout)).await;
        if results.is_err() || connection.is_retired() {
            connection.retire();
            pool.close_idle();
        } else if connection.has_replica() {
            // Only now: before the exchange, an idle connection still counts replicas that have left.
            self.reported_alone.store(false, Relaxed);
        }
        results
    }

    /// Finds a connection for a batch, and keeps its entry locked if the next batch could get stuck behind this one.
    async fn prepare<'a>(
        &self,
        pool: &'a Pool,
        timeout: Duration,
    ) -> Result<(Arc<Connection>, Option<LockedEntry<'a>>), StoreError> {
        // Batches that wait for no replica share the first entry, even while it is slow to connect.
        let may_block = self.waits_for_replica() && !pool.for_renewals;
        let lock = async { Ok(if may_block { pool.lock_entry().await } else { pool.entries[0].lock().await }) };
        let mut entry = within(Instant::now(), timeout, lock).await?;
        let connection = self.connection(&mut entry).await?;
        let exclusive = (connection.may_block() && !pool.for_renewals).then_some(entry);
        Ok((connection, exclusive))
    }

    fn pool(&self, for_renewals: bool) -> Arc<Pool> {
        let runtime = Handle::current().id();
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.iter().find(|pool| pool.runtime == runtime && pool.for_renewals == for_renewals) {
            return Arc::clone(pool);
        }
        pools.retain(|pool| !pool.liveness.is_finished());
        let liveness = tokio::spawn(std::future::pending());
        let pool = Arc::new(Pool { runtime, for_renewals, liveness, entries: <_>::default(), next_entry: 0.into() });
        pools.push(Arc::clone(&pool));
        pool
    }

    /// The entry's connection, which is opened if need be.
    async fn connection(&self, entry: &mut LockedEntry<'_>) -> Result<Arc<Connection>, StoreError> {
        if let Some(connection) = entry.as_ref().filter(|connection| self.is_current(connection)) {
            return Ok(Arc::clone(connection));
        }
        **entry = None;
        let failed = *self.failed_to_open.lock();
        if let Some(failed) = failed {
            sleep_until(failed + RECONNECT_PAUSE).await;
        }
        let connection =
            Box::pin(self.open()).await.inspect_err(|_| *self.failed_to_open.lock() = Some(Instant::now()))?;
        Ok(Arc::clone(entry.insert(connection.into())))
    }

    /// An idle connection may still lead to a primary that the other connections have seen replaced.
    fn is_current(&self, connection: &Connection) -> bool {
        let has_sentinels = matches!(self.location, Location::Sentinels(_));
        let needs_recheck =
            has_sentinels && !connection.has_replica() && connection.opened.elapsed() > RECHECK_WITHOUT_REPLICA;
        !connection.is_retired() && !needs_recheck && self.address.lock().as_ref() == Some(&connection.address)
    }

    async fn open(&self) -> Result<Connection, StoreError> {
        let connection = match &self.location {
            Location::Fixed(server) => Connection::open(server, self.options).await?,
            Location::Sentinels(sentinels) => {
                let primary = sentinels.primary().await?;
                let connection = Connection::open(&primary, self.options).await?;
                // A paused primary answers when it wakes, and may have been replaced meanwhile.
                if sentinels.primary().await?.address() != primary.address() {
                    return Err("the Sentinels have replaced the Redis primary".into());
                }
                connection
            }
        };
        *self.address.lock() = Some(connection.address.clone());
        let is_alone = self.options.wait_for_replica && !connection.has_replica();
        if !self.reported_alone.swap(is_alone, Relaxed) && is_alone {
            observe::warn("", "no_replica", &"the Redis primary has no replica, so it holds the only copy of claims");
        }
        Ok(connection)
    }
}

fn timeout_of(steps: &[Step]) -> Option<Duration> {
    steps.iter().map(|step| step.ticket.timeout).max()
}

impl Pool {
    /// The first free entry, so that no more connections are opened than the load needs.
    async fn lock_entry(&self) -> LockedEntry<'_> {
        match self.entries.iter().find_map(|entry| entry.try_lock().ok()) {
            Some(entry) => entry,
            None => self.entries[self.next_entry.fetch_add(1, Relaxed) % CONNECTIONS_PER_POOL].lock().await,
        }
    }

    /// What broke one connection has probably broken the others, and a call has only a few tries.
    fn close_idle(&self) {
        self.entries.iter().filter_map(|entry| entry.try_lock().ok()).for_each(|mut idle| *idle = None);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.liveness.abort();
    }
}
