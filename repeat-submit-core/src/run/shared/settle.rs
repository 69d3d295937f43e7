//! Tells the store how a call ended, without keeping its caller waiting, and keeps trying if the store is away.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep};

use super::leases::Lease;
use super::{BACKGROUND, Shared, Stake};
use crate::guard::Job;
use crate::observe;
use crate::run::{LeaseId, Request, Settling};
use crate::store::{Phase, Record, Store, StoreError, Ticket, format};

/// With this many writes waiting, new calls are refused: a write is never dropped to make room.
const MAX_BACKLOG: usize = 65_536;

/// Retries take turns, and one that fails rests in its turn, so a store that is down is barely troubled.
const RETRIES_AT_ONCE: usize = 32;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Backlog {
    writes: AtomicUsize,
    retries: Semaphore,
    echoes: Semaphore,
}

impl Default for Backlog {
    fn default() -> Self {
        Self {
            writes: AtomicUsize::new(0),
            retries: Semaphore::new(RETRIES_AT_ONCE),
            echoes: Semaphore::new(MAX_BACKLOG),
        }
    }
}

impl Backlog {
    pub(super) fn is_full(&self) -> bool {
        self.writes.load(Relaxed) >= MAX_BACKLOG
    }
}

impl<S: Store> Shared<S> {
    pub(super) fn end(self: &Arc<Self>, request: Request, lease: LeaseId, record: Option<Record>) -> Settling {
        let Some(lease) = self.leases.end(lease, self.lease) else { return Settling::DONE };
        let (memory, key) = (request.memory(), request.memory_key());
        let Some(record) = record else {
            memory.release(key, None);
            let (released, waiter) = oneshot::channel();
            Write::new(self, request, lease, Purpose::Release).send(Some(released));
            return Settling(Some(Box::pin(async { _ = waiter.await })));
        };
        let blocks_key = !memory.has_room_to_copy(&record);
        if blocks_key {
            memory.advance(key, Phase::Asking, None);
        } else {
            memory.finish(key, &record);
        }
        Write::new(self, request, lease, Purpose::Complete { record, blocks_key }).send(None);
        Settling::DONE
    }

    /// Takes back a claim whose fate is unknown.
    pub(super) fn withdraw(self: &Arc<Self>, request: &Request, stake: Stake) {
        Write::new(self, request.clone(), Lease::new(request.name, stake, Instant::now()), Purpose::Withdraw)
            .send(None);
    }

    /// A release can overtake the claim that it withdraws, on another connection. So it is repeated for about a lease.
    async fn echo(self: Arc<Self>, ticket: Ticket) {
        let Ok(_place) = self.backlog.echoes.try_acquire() else { return };
        let mut pause = RETRY_PAUSE * 2;
        while pause < self.lease {
            sleep(pause).await;
            let _turn = self.backlog.retries.acquire().await;
            if self.timed(Instant::now(), self.store.release(&ticket)).await.is_err() {
                // Leave the turns to the writes that are known to be needed.
                return;
            }
            pause *= 2;
        }
    }
}

enum Purpose {
    Release,
    Withdraw,
    Complete {
        record: Record,
        /// Memory had no room for the record, so this node's duplicates wait until the store has it.
        blocks_key: bool,
    },
}

/// A call's last write.
struct Write<S: Store> {
    shared: Arc<Shared<S>>,
    request: Request,
    lease: Lease,
    purpose: Purpose,
    ended: Instant,
    /// Keeps `drain` waiting.
    job: Option<Job>,
}

impl<S: Store> Write<S> {
    fn new(shared: &Arc<Shared<S>>, request: Request, lease: Lease, purpose: Purpose) -> Self {
        shared.backlog.writes.fetch_add(1, Relaxed);
        let job = Some(request.guard.state().work.begin());
        Self { shared: Arc::clone(shared), request, lease, purpose, ended: Instant::now(), job }
    }

    /// The first try runs on the caller's runtime, where it can share a round trip with the next claim. `tried` is
    /// dropped when that try is over.
    fn send(self, tried: Option<oneshot::Sender<()>>) {
        let mut unsent = Unsent(Some(self));
        let runtime = Handle::try_current().unwrap_or_else(|_| BACKGROUND.handle().clone());
        runtime.spawn(async move {
            if let Some(write) = &mut unsent.0 {
                match write.try_once().await {
                    Ok(()) => unsent.0 = None,
                    Err(cause) => observe::trouble(write.request.name, "settle_delayed", &cause),
                }
            }
            drop((unsent, tried));
        });
    }

    async fn keep_trying(mut self) {
        let shared = Arc::clone(&self.shared);
        // Past that, the claim and the window have both run out by themselves.
        while self.ended.elapsed() < self.lease.stake.ttl.max(self.request.window) {
            let _turn = shared.backlog.retries.acquire().await;
            if self.try_once().await.is_ok() {
                return;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn try_once(&mut self) -> Result<(), StoreError> {
        let shared = Arc::clone(&self.shared);
        shared.timed(Instant::now(), self.apply()).await?;
        if matches!(self.purpose, Purpose::Withdraw) {
            BACKGROUND.spawn(shared.echo(self.lease.stake.ticket.clone()));
        }
        Ok(())
    }

    async fn apply(&mut self) -> Result<(), StoreError> {
        let (store, ticket) = (&self.shared.store, &self.lease.stake.ticket);
        let window_left = self.request.window.saturating_sub(self.ended.elapsed());
        let (Purpose::Complete { record, .. }, false) = (&self.purpose, window_left.is_zero()) else {
            return store.release(ticket).await;
        };
        let (value, ttl) = (format::finished(self.lease.stake.owner, record), format::ttl(window_left));
        if !store.complete(ticket, &value, ttl).await? {
            let restored = Ticket::new(ticket.key, value, ticket.timeout);
            self.lease.lose("the store no longer held this call's claim when it ended, so a duplicate may have run");
            // If nobody else has taken the key, the record can still stop later duplicates.
            store.claim(&restored, ttl).await?;
        }
        Ok(())
    }
}

impl<S: Store> Drop for Write<S> {
    fn drop(&mut self) {
        self.shared.backlog.writes.fetch_sub(1, Relaxed);
        if let Purpose::Complete { record, blocks_key: true, .. } = &self.purpose {
            self.request.memory().release(self.request.memory_key(), Some(record));
        }
    }
}

/// Hands a write to the background if its first try fails, or dies with the caller's runtime.
struct Unsent<S: Store>(Option<Write<S>>);

impl<S: Store> Drop for Unsent<S> {
    fn drop(&mut self) {
        if let Some(mut write) = self.0.take() {
            let (job, patience) = (write.job.take(), write.shared.lease);
            let retrying = BACKGROUND.spawn(write.keep_trying());
            // A store that stays down must not hold up a shutdown for ever. The write goes on regardless.
            BACKGROUND.spawn(async move {
                _ = tokio::time::timeout(patience, retrying).await;
                drop(job);
            });
        }
    }
}
