//! Tells the store how a call ended, and keeps trying if the store is away.
//!
//! The [outbox](super::outbox) sees to the first try. Whatever follows is done on the background thread.

use std::pin::pin;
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
use crate::store::runtime::BACKGROUND;
use crate::store::{Completion, NoRoom, Store, StoreError, Ticket, format};

const FIRST_REPEAT: Duration = Duration::from_millis(100);

const QUICK_CLAIM: Duration = Duration::from_millis(1);
const QUICK_RESULT_BYTES: usize = 16 << 10;

impl<S: Store> Shared<S> {
    pub(super) fn end(self: &Arc<Self>, request: Request, lease: LeaseId, record: Option<Record>) -> Settling {
        let Some(lease) = self.leases.end(lease, self.lease) else { return Settling::DONE };
        let (memory, key, ended) = (request.memory(), request.memory_key(), std::time::Instant::now());
        let Some(record) = record else {
            memory.release(key, None);
            return self.send_awaited(FinalWrite::new(self, request, lease, Purpose::Release, ended));
        };
        let blocks_key = !request.may_copy(&record);
        if blocks_key {
            memory.advance(key, Phase::Asking, None);
        } else {
            self.copies.keep(memory, key, &record, lease.terms.owner.record_id(), ended);
        }
        let waits = self.waits_for_record(&request);
        let write = FinalWrite::new(self, request, lease, Purpose::Complete { record, blocks_key }, ended);
        if waits {
            return self.send_awaited(write);
        }
        self.defer(write);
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
        let mut lease = Lease::new(request.name, terms, Instant::now(), self.timeout);
        lease.has_stray_claim = true;
        self.defer(FinalWrite::new(self, request.clone(), lease, Purpose::Release, std::time::Instant::now()));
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
pub(super) struct FinalWrite<S: Store> {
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
    /// Whether the present try was begun by a caller's runtime too, so that the store may get it twice.
    pub(super) was_taken_over: bool,
}

/// One try at a [`FinalWrite`].
pub(super) enum WriteStep {
    Complete(Completion),
    Release(Ticket),
}

/// What the store made of a [`WriteStep`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Written {
    Completed,
    Released,
    /// It no longer held the call's claim, and so refused the record.
    Refused,
}

impl Written {
    pub(super) fn of_record(is_stored: bool) -> Self {
        if is_stored { Self::Completed } else { Self::Refused }
    }
}

impl WriteStep {
    pub(super) async fn send(&self, store: &impl Store) -> Result<Written, StoreError> {
        match self {
            Self::Complete(Completion { ticket, record, ttl }) => {
                store.complete(ticket, record, *ttl).await.map(Written::of_record)
            }
            Self::Release(ticket) => store.release(ticket).await.map(|()| Written::Released),
        }
    }
}

impl<S: Store> FinalWrite<S> {
    fn new(
        shared: &Arc<Shared<S>>,
        request: Request,
        mut lease: Lease,
        purpose: Purpose,
        ended: std::time::Instant,
    ) -> Self {
        let (budget, counted_bytes) =
            (shared.backlog.budget(shared.store.shard(&request.digest)), purpose.result_bytes());
        shared.backlog.enter(&budget, counted_bytes);
        lease.terms.ticket.is_deferred = true;
        let job = Some(request.engine.work.begin());
        Self {
            shared: Arc::clone(shared),
            budget,
            request,
            lease,
            purpose,
            counted_bytes,
            ended,
            job,
            caller: None,
            was_taken_over: false,
        }
    }

    /// Returns what the caller waits on. It is closed once the write is made, or is not worth waiting for any more.
    pub(super) fn awaited(&mut self) -> oneshot::Receiver<()> {
        let (caller, done) = oneshot::channel();
        self.caller = Some(caller);
        self.lease.terms.ticket.is_deferred = false;
        done
    }

    /// Whether the store is likely to answer within a millisecond or so.
    pub(super) fn is_quick(&self) -> bool {
        self.lease.claim_took < QUICK_CLAIM && self.counted_bytes <= QUICK_RESULT_BYTES
    }

    /// The time since the call ended.
    fn age(&self) -> Duration {
        self.ended.elapsed()
    }

    pub(super) fn step(&self) -> WriteStep {
        let (terms, window_left) = (&self.lease.terms, self.request.window.saturating_sub(self.age()));
        let ticket = terms.ticket.clone();
        match &self.purpose {
            Purpose::Complete { record, .. } if !window_left.is_zero() => {
                let record = format::finished(terms.owner, record).into();
                WriteStep::Complete(Completion { ticket, record, ttl: format::ttl(window_left) })
            }
            _ => WriteStep::Release(ticket),
        }
    }

    /// The guard's timeout is counted from `start`.
    async fn send(&self, start: Instant) -> Result<Written, StoreError> {
        self.shared.timed(start, pin!(self.step().send(&self.shared.store))).await
    }

    /// Takes the answer to the first try, which is nearly always the end of it.
    pub(super) fn follow_up(mut self, answer: Result<Written, StoreError>) {
        match answer {
            Ok(written @ (Written::Completed | Written::Released)) => self.conclude(written),
            answer => _ = BACKGROUND.spawn(self.recover(answer)),
        }
    }

    async fn recover(mut self, first_answer: Result<Written, StoreError>) {
        let start = Instant::from_std(self.ended);
        // Boxed, so that the many who wait for a retry do not each hold room for a store's large future.
        let Err(cause) = Box::pin(self.finish_try(start, first_answer)).await else { return };
        observe::warn(self.request.name, "settle_delayed", &cause);

        // A store that stays down must hold up neither the caller nor a shutdown for ever. The write goes on regardless.
        let mut waiting = JoinSet::new();
        waiting.spawn(drop_after(self.shared.lease, self.job.take()));
        // Only a record is worth waiting for through its retries. A late release costs no more than a refused retry.
        if let (Some(caller), Purpose::Complete { .. }) = (self.caller.take(), &self.purpose) {
            waiting.spawn(drop_after(self.shared.timeout.saturating_sub(self.age()), caller));
        }
        self.keep_trying().await;
        // In this order, so that whoever is woken finds the write gone from the backlog.
        drop((self, waiting));
    }

    async fn keep_trying(&mut self) {
        let budget = Arc::clone(&self.budget);
        let mut back_off = budget.back_off(self.shared.lease);
        // Past that, the claim and the window have both run out by themselves.
        while self.age() < self.lease.terms.ttl.max(self.request.window) {
            if back_off.retry(self.purpose.result_bytes(), || self.try_again()).await {
                return;
            }
        }
        self.give_up_record();
    }

    async fn try_again(&mut self) -> Result<(), StoreError> {
        self.was_taken_over = false;
        let start = Instant::now();
        let answer = self.send(start).await;
        self.finish_try(start, answer).await
    }

    /// Mends at once what the `answer` to a try shows to be wrong, if it can be mended.
    async fn finish_try(&mut self, start: Instant, mut answer: Result<Written, StoreError>) -> Result<(), StoreError> {
        loop {
            if matches!(answer, Ok(Written::Refused)) {
                let shared = Arc::clone(&self.shared);
                answer = shared.timed(start, self.restore()).await;
            }
            match answer {
                Ok(written) => {
                    self.conclude(written);
                    return Ok(());
                }
                // Duplicates are better told that the call completed than that it was interrupted.
                Err(cause) if cause.is::<NoRoom>() && self.purpose.drop_result() => {
                    observe::warn(self.request.name, "result_not_stored", &cause);
                }
                Err(cause) => return Err(cause),
            }
            answer = self.send(start).await;
        }
    }

    /// If nobody else has taken the key, the record can still stop later duplicates.
    async fn restore(&mut self) -> Result<Written, StoreError> {
        // An earlier copy of the record may have been stored, and then erased on purpose: by `forget`, or by a subject's
        // next call, which leaves no mark.
        if (self.was_taken_over && self.request.has_subject())
            || self.shared.is_forgotten(&self.request, self.lease.terms.owner.record_id()).await?
        {
            return Ok(Written::Refused);
        }
        self.lease.lose("the store no longer held this call's claim when it ended, so a duplicate may have run");
        // A subject's key may be free because a later call has erased this one.
        if let WriteStep::Complete(Completion { ticket, record, ttl }) = self.step()
            && !self.request.has_subject()
        {
            self.shared.store.claim(&Ticket::new(ticket.key, record, ticket.timeout), ttl).await?;
        }
        Ok(Written::Refused)
    }

    fn conclude(&mut self, written: Written) {
        if written == Written::Released {
            self.give_up_record();
        }
        if self.lease.has_stray_claim {
            let (shared, terms) = (Arc::clone(&self.shared), self.lease.terms.clone());
            BACKGROUND.spawn(shared.repeat_release(Arc::clone(&self.budget), terms));
        }
    }

    /// The window has passed with no record known to be stored, so only the claim held the key.
    fn give_up_record(&mut self) {
        if matches!(self.purpose, Purpose::Complete { .. }) {
            self.lease.check_lapse(self.shared.lease);
        }
    }
}

impl<S: Store> Drop for FinalWrite<S> {
    fn drop(&mut self) {
        self.shared.backlog.leave(&self.budget, self.counted_bytes);
        if let Purpose::Complete { record, blocks_key: true } = &self.purpose {
            self.request.memory().release(self.request.memory_key(), Some(record));
        }
    }
}

async fn drop_after<T>(span: Duration, value: T) {
    sleep(span).await;
    drop(value);
}
