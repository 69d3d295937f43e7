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
use super::link::Link;
use super::script::{Action, Outcome, Step};
use super::sentinel::Sentinels;
use super::server::{Server, within};
use crate::observe;
use crate::store::StoreError;
use crate::store::batch::{Batch, Batcher};

/// Small enough that the server works on one batch while we prepare the next.
const STEPS_PER_BATCH: usize = 64;

/// How many batches of one runtime can wait for a replica at once. Without a replica, one connection serves all.
const LANES: usize = 8;

/// Without it, a busy application would flood the Sentinels with connections just when they are needed.
const RECONNECT_PAUSE: Duration = Duration::from_millis(25);

/// A replaced primary gives itself away by losing a replica. One that has none is trusted for only this long.
const TRUST_ALONE: Duration = Duration::from_secs(1);

pub(super) enum Location {
    Fixed(Server),
    Sentinels(Sentinels),
}

pub(super) struct Primary {
    location: Location,
    options: RedisOptions,
    calls: Batcher<Step, Outcome>,
    renewals: Batcher<Step, Outcome>,
    pools: Mutex<Vec<Arc<Pool>>>,
    /// Where the latest connection found it.
    address: Mutex<Option<ConnectionAddr>>,
    failed_to_open: Mutex<Option<Instant>>,
    reported_alone: AtomicBool,
}

/// A connection works only while the runtime that opened it does, so each runtime has its own.
struct Pool {
    runtime: runtime::Id,
    for_renewals: bool,
    /// A task that ends only with that runtime.
    witness: JoinHandle<()>,
    lanes: [Lane; LANES],
    turns: AtomicUsize,
}

type Lane = AsyncMutex<Option<Arc<Link>>>;
type Turn<'a> = MutexGuard<'a, Option<Arc<Link>>>;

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
        })
    }

    /// Opens this runtime's first connection, which checks the server.
    pub(super) async fn check(&self) -> Result<(), StoreError> {
        self.link(&mut self.pool(false).turn().await).await.map(drop)
    }

    pub(super) fn run(self: &Arc<Self>, step: Step) -> impl Future<Output = Result<Outcome, StoreError>> {
        let (is_renewal, timeout, bytes) = (matches!(step.action, Action::Renew(_)), step.ticket.timeout, step.bytes());
        let batcher = if is_renewal { &self.renewals } else { &self.calls };
        batcher.run(step, bytes, move |batch| Arc::clone(self).send(batch, is_renewal, timeout))
    }

    async fn send(self: Arc<Self>, batch: Batch<Step, Outcome>, for_renewals: bool, timeout: Duration) {
        let pool = self.pool(for_renewals);
        let ready = self.prepare(&pool, timeout).await;
        let (steps, replies) = batch.close().await;
        let Some(timeout) = steps.iter().map(|step| step.ticket.timeout).max() else { return };
        let (link, _exclusive) = match ready {
            Ok(ready) => ready,
            Err(cause) => return replies.send(Err(cause)),
        };
        let outcomes = within(timeout, link.exchange(&steps, timeout)).await;
        if outcomes.is_err() || link.is_spent() {
            link.retire();
            pool.close_idle();
        }
        replies.send(outcomes);
    }

    /// Finds a connection for a batch, and keeps its lane if the next batch could get stuck behind this one.
    async fn prepare<'a>(
        &self,
        pool: &'a Pool,
        timeout: Duration,
    ) -> Result<(Arc<Link>, Option<Turn<'a>>), StoreError> {
        let mut turn = within(timeout, async { Ok(pool.turn().await) }).await?;
        let link = self.link(&mut turn).await?;
        let exclusive = (link.may_block() && !pool.for_renewals).then_some(turn);
        Ok((link, exclusive))
    }

    fn pool(&self, for_renewals: bool) -> Arc<Pool> {
        let runtime = Handle::current().id();
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.iter().find(|pool| pool.runtime == runtime && pool.for_renewals == for_renewals) {
            return Arc::clone(pool);
        }
        pools.retain(|pool| !pool.witness.is_finished());
        let witness = tokio::spawn(std::future::pending());
        let pool = Arc::new(Pool { runtime, for_renewals, witness, lanes: <_>::default(), turns: 0.into() });
        pools.push(Arc::clone(&pool));
        pool
    }

    /// The lane's connection, which is opened if need be.
    async fn link(&self, turn: &mut Turn<'_>) -> Result<Arc<Link>, StoreError> {
        if let Some(link) = turn.as_ref().filter(|link| self.is_current(link)) {
            if link.has_replica() {
                self.reported_alone.store(false, Relaxed);
            }
            return Ok(Arc::clone(link));
        }
        **turn = None;
        let failed = *self.failed_to_open.lock();
        if let Some(failed) = failed {
            sleep_until(failed + RECONNECT_PAUSE).await;
        }
        let link = Box::pin(self.open()).await.inspect_err(|_| *self.failed_to_open.lock() = Some(Instant::now()))?;
        Ok(Arc::clone(turn.insert(link.into())))
    }

    /// A connection that lay idle has missed what the others have learned since.
    fn is_current(&self, link: &Link) -> bool {
        let has_sentinels = matches!(self.location, Location::Sentinels(_));
        let is_in_doubt = has_sentinels && !link.has_replica() && link.opened.elapsed() > TRUST_ALONE;
        !link.is_spent() && !is_in_doubt && self.address.lock().as_ref() == Some(&link.address)
    }

    async fn open(&self) -> Result<Link, StoreError> {
        let link = match &self.location {
            Location::Fixed(server) => Link::open(server, self.options).await?,
            Location::Sentinels(sentinels) => {
                let primary = sentinels.primary().await?;
                let link = Link::open(&primary, self.options).await?;
                // A paused primary answers when it wakes, and may have been replaced meanwhile.
                if sentinels.primary().await?.address() != primary.address() {
                    return Err("the Sentinels have replaced the Redis primary".into());
                }
                link
            }
        };
        *self.address.lock() = Some(link.address.clone());
        let is_alone = self.options.wait_for_replica && !link.has_replica();
        if !self.reported_alone.swap(is_alone, Relaxed) && is_alone {
            observe::trouble(
                "",
                "no_replica",
                &"the Redis primary has no replica, so it holds the only copy of claims",
            );
        }
        Ok(link)
    }
}

impl Pool {
    /// The first free lane, so that no more connections are opened than the load needs.
    async fn turn(&self) -> Turn<'_> {
        match self.lanes.iter().find_map(|lane| lane.try_lock().ok()) {
            Some(turn) => turn,
            None => self.lanes[self.turns.fetch_add(1, Relaxed) % LANES].lock().await,
        }
    }

    /// What broke one connection has probably broken the others, and a call has only a few tries.
    fn close_idle(&self) {
        self.lanes.iter().filter_map(|lane| lane.try_lock().ok()).for_each(|mut idle| *idle = None);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.witness.abort();
    }
}
