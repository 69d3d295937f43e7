//! Tells the store how a call ended, and keeps trying if the store is away.
//!
//! That write is always made on the background thread. The caller's runtime may block, stand idle or shut down as soon
//! as the call has returned.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::backlog::Budget;
use super::leases::Lease;
use super::{LeaseTerms, Shared};
use crate::engine::work::Job;
use crate::engine::{LeaseId, Policy, Request, Settling};
use crate::observe;
use crate::record::{Phase, Record};
use crate::store::runtime::{BACKGROUND, spawn_soon};
use crate::store::{NoRoom, Store, StoreError, Ticket, format};

const FIRST_REPEAT: Duration = Duration::from_millis(100);

impl<S: Store> Shared<S> {
    pub(super) fn end(self: &Arc<Self>, request: Request, lease: LeaseId, record: Option<Record>) -> Settling {
        let Some(lease) = self.leases.end(lease, self.lease) else { return Settling::DONE };
        let (memory, key) = (request.memory(), request.memory_key());
        let Some(record) = record else {
            memory.release(key, None);
            return FinalWrite::new(self, request, lease, Purpose::Release).send_awaited();
        };
        self.copies.begin_write(key);
        let blocks_key = !request.may_copy(&record);
        if blocks_key {
            memory.advance(key, Phase::Asking, None);
        } else {
            memory.finish(key, &record);
        }
        let waits = self.waits_for_record(&request);
        let write = FinalWrite::new(self, request, lease, Purpose::Complete { record, blocks_key });
        if waits {
            return write.send_awaited();
        }
        write.send();
        Settling::DONE
    }

    /// Whether the caller must not go on, and perhaps exit, before the store has its record.
    fn waits_for_record(&self, request: &Request) -> bool {
        // Without its record, a success looks like a crash. That costs little only if the window is short, and no client
        // is owed a result or an answer for its key or token.
        let is_missed = request.replay || request.fingerprint.is_some() || request.window > self.lease;
        // Until the record is stored only the claim holds the key, and this kind of claim may not last the window.
        let claim_is_too_short = request.on_interrupt == Policy::Release && request.window > self.lease / 2;
        is_missed || claim_is_too_short
    }

    /// Releases a claim that got no answer, in case the store applied it.
    pub(super) fn withdraw(self: &Arc<Self>, request: &Request, terms: LeaseTerms) {
        let mut lease = Lease::new(request.name, terms, Instant::now());
        lease.has_stray_claim = true;
        FinalWrite::new(self, request.clone(), lease, Purpose::Release).send();
    }

    /// A claim that got no answer can reach the store after its call's last write, and take the key again with nobody
    /// to free it. So the key is released again and again for about a lease. That never touches a record.
    async fn repeat_release(self: Arc<Self>, budget: Arc<Budget>, LeaseTerms { ticket, ttl, .. }: LeaseTerms) {
        let Some(_permit) = budget.permit_to_repeat_release() else { return };
        let (start, mut pause) = (Instant::now(), FIRST_REPEAT);
        while pause < self.lease {
            sleep(pause).await;
            let release = || self.timed(Instant::now(), self.store.release(&ticket));
            let mut back_off = budget.back_off(self.lease);
            while start.elapsed() < ttl && !back_off.retry(0, release).await {}
            pause *= 2;
        }
    }
}

enum Purpose {
    Release,
    Complete {
        record: Record,
        /// Memory keeps no copy of the record, so this node's duplicates wait until the store has it.
        blocks_key: bool,
    },
}

impl Purpose {
    fn result_bytes(&self) -> usize {
        match self {
            Self::Complete { record: Record { result: Some(result), .. }, .. } => result.len(),
            _ => 0,
        }
    }

    /// Returns whether there was one.
    fn drop_result(&mut self) -> bool {
        match self {
            Self::Complete { record, .. } => record.result.take().is_some(),
            Self::Release => false,
        }
    }
}

/// A call's last write.
struct FinalWrite<S: Store> {
    shared: Arc<Shared<S>>,
    budget: Arc<Budget>,
    request: Request,
    lease: Lease,
    purpose: Purpose,
    /// The size of result that the backlog has counted for it.
    counted_bytes: usize,
    /// Not Tokio's clock, which a test may have paused on the caller's runtime.
    ended: std::time::Instant,
    /// `drain` waits until this is dropped.
    job: Option<Job>,
    /// The caller waits until this is dropped.
    caller: Option<oneshot::Sender<()>>,
}

impl<S: Store> FinalWrite<S> {
    fn new(shared: &Arc<Shared<S>>, request: Request, lease: Lease, purpose: Purpose) -> Box<Self> {
        let (budget, counted_bytes) =
            (shared.backlog.budget(shared.store.shard(&request.digest)), purpose.result_bytes());
        shared.backlog.enter(&budget, counted_bytes);
        let (job, ended) = (Some(request.engine.work.begin()), std::time::Instant::now());
        Box::new(Self {
            shared: Arc::clone(shared),
            budget,
            request,
            lease,
            purpose,
            counted_bytes,
            ended,
            job,
            caller: None,
        })
    }

    fn send(mut self: Box<Self>) {
        self.lease.terms.ticket.is_deferred = true;
        spawn_soon(self.deliver());
    }

    /// Sends the write at once, and lets the caller wait for it.
    fn send_awaited(mut self: Box<Self>) -> Settling {
        let (caller, waiter) = oneshot::channel();
        self.caller = Some(caller);
        BACKGROUND.spawn(self.deliver());
        Settling(Some(Box::pin(async { _ = waiter.await })))
    }

    async fn deliver(mut self: Box<Self>) {
        // Boxed, so that the many who wait for a retry do not each hold room for a store's large future.
        let Err(cause) = Box::pin(self.try_once()).await else { return };
        observe::warn(self.request.name, "settle_delayed", &cause);

        // A store that stays down must hold up neither the caller nor a shutdown for ever. The write goes on regardless.
        let mut waiting = JoinSet::new();
        waiting.spawn(drop_after(self.shared.lease, self.job.take()));
        // Only a record is worth waiting for through its retries. A late release costs no more than a refused retry.
        if let (Some(caller), Purpose::Complete { .. }) = (self.caller.take(), &self.purpose) {
            waiting.spawn(drop_after(self.shared.timeout.saturating_sub(self.ended.elapsed()), caller));
        }
        self.keep_trying().await;
        // In this order, so that whoever is woken finds the write gone from the backlog.
        drop((self, waiting));
    }

    async fn keep_trying(&mut self) {
        let budget = Arc::clone(&self.budget);
        let mut back_off = budget.back_off(self.shared.lease);
        // Past that, the claim and the window have both run out by themselves.
        while self.ended.elapsed() < self.lease.terms.ttl.max(self.request.window) {
            if back_off.retry(self.purpose.result_bytes(), || self.try_once()).await {
                return;
            }
        }
        self.give_up_record();
    }

    /// The window has passed with no record known to be stored, so only the claim held the key.
    fn give_up_record(&mut self) {
        if matches!(self.purpose, Purpose::Complete { .. }) {
            self.lease.check_lapse(self.shared.lease);
        }
    }

    async fn try_once(&mut self) -> Result<(), StoreError> {
        let (shared, start) = (Arc::clone(&self.shared), Instant::now());
        while let Err(cause) = shared.timed(start, self.apply()).await {
            // Duplicates are better told that the call completed than that it was interrupted.
            if !(cause.is::<NoRoom>() && self.purpose.drop_result()) {
                return Err(cause);
            }
            observe::warn(self.request.name, "result_not_stored", &cause);
        }
        if self.lease.has_stray_claim {
            tokio::spawn(shared.repeat_release(Arc::clone(&self.budget), self.lease.terms.clone()));
        }
        Ok(())
    }

    async fn apply(&mut self) -> Result<(), StoreError> {
        let (store, ticket) = (&self.shared.store, &self.lease.terms.ticket);
        let window_left = self.request.window.saturating_sub(self.ended.elapsed());
        let (Purpose::Complete { record, .. }, false) = (&self.purpose, window_left.is_zero()) else {
            store.release(ticket).await?;
            self.give_up_record();
            return Ok(());
        };
        let (value, ttl) = (format::finished(self.lease.terms.owner, record), format::ttl(window_left));
        if !store.complete(ticket, &value, ttl).await? {
            let restored = Ticket::new(ticket.key, value, ticket.timeout);
            self.lease.lose("the store no longer held this call's claim when it ended, so a duplicate may have run");
            // If nobody else has taken the key, the record can still stop later duplicates. But a subject's key may be
            // free because a later call has erased this one.
            if !self.request.has_subject() {
                store.claim(&restored, ttl).await?;
            }
        }
        Ok(())
    }
}

impl<S: Store> Drop for FinalWrite<S> {
    fn drop(&mut self) {
        self.shared.backlog.leave(&self.budget, self.counted_bytes);
        if let Purpose::Complete { record, blocks_key } = &self.purpose {
            let key = self.request.memory_key();
            if *blocks_key {
                self.request.memory().release(key, Some(record));
            }
            self.shared.copies.end_write(key);
        }
    }
}

async fn drop_after<T>(span: Duration, value: T) {
    sleep(span).await;
    drop(value);
}
