//! Claims a key in memory, and then in the store.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::leases::Lease;
use super::{LeaseTerms, Shared, Turn};
use crate::engine::{Attempt, Request, Waiter};
use crate::memory::{Claimed, Key};
use crate::observe;
use crate::record::{Phase, Record, RecordId, Source};
use crate::rejection::Rejection;
use crate::store::{Held, Store, StoreError, Ticket, format};

/// The pauses before a claim is sent again: long enough to replace a broken connection, and well within the timeout.
pub(super) const RESEND_AFTER: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(50)];

pub(super) const BACKLOG_IS_FULL: &str = "too many writes are waiting for the store";

enum Answer {
    /// The key is ours, with a lease that began no earlier than the claim was sent.
    Granted {
        sent: Instant,
        took: Duration,
    },
    /// With an id, unless the holder has not settled.
    Held(Record, Option<RecordId>),
    Unreadable(StoreError),
}

impl<S: Store> Shared<S> {
    /// One call on this node asks the store at a time. Its duplicates wait for the answer, since until then nobody
    /// knows whether they are duplicates.
    pub(super) async fn claim(self: Arc<Self>, request: &Request, waiter: &mut Waiter) -> Attempt {
        // Yields now and then. If the store always answers at once, a loop of calls would never let its own writes run.
        #[allow(deprecated, reason = "its new path needs Tokio 1.44")]
        tokio::task::consume_budget().await;
        let (start, memory, key) = (Instant::now(), request.memory(), request.memory_key());
        // The answer to a claim that was sent before this call arrived may be out of date.
        let mut is_fresh = false;
        loop {
            match memory.claim(key, Phase::Asking, None, request.window) {
                Claimed::Acquired => return self.claim_in_store(request, start, waiter).await,
                Claimed::Held(Record { phase: Phase::Asking, .. }) => {}
                claimed => return claimed.into(),
            }
            let Some(signal) = memory.watch(key, Phase::Asking) else { continue };
            match self.timed(start, async { Ok(signal.wait().await) }).await {
                Ok(Some(holder)) if is_fresh && !request.supersedes(holder) => return Attempt::Held(holder.clone()),
                Ok(holder) => {
                    is_fresh = true;
                    waiter.knows_key_is_held |= holder.is_some();
                }
                Err(late) => return Attempt::Refused(Rejection::unavailable(late)),
            }
        }
    }

    async fn claim_in_store(self: &Arc<Self>, request: &Request, start: Instant, waiter: &mut Waiter) -> Attempt {
        let mut pending =
            PendingClaim { shared: self, request, has_key: true, terms: self.terms(request), unanswered: false };
        let answer = if self.backlog.is_full_for(|| self.store.shard(&request.digest)) {
            Err(BACKLOG_IS_FULL.into())
        } else {
            let mut failure = None;
            // If the time runs out during a resend, report the error that caused the resend: it says more than a timeout.
            let answer = self.timed(start, pin!(pending.ask(&mut waiter.turn, &mut failure))).await;
            answer.map_err(|cause| failure.unwrap_or(cause))
        };
        match answer {
            Ok(Answer::Granted { sent, took }) => {
                let mut lease = Lease::new(request.name, pending.terms.clone(), sent, took);
                // An earlier copy may still be on its way. From here on, that is dealt with when the call ends.
                lease.has_stray_claim = std::mem::take(&mut pending.unanswered);
                pending.admit();
                Attempt::Admitted(Some(self.leases.begin(lease)))
            }
            Ok(Answer::Held(holder, id)) => {
                pending.share(&holder, id, start);
                Attempt::Held(holder)
            }
            // A fingerprint means a token, an idempotency key or a subject, whose promise memory alone cannot keep.
            Err(cause) if self.fail_open && request.fingerprint.is_none() && !waiter.knows_key_is_held => {
                observe::warn(request.name, "failed_open", &cause);
                pending.admit();
                Attempt::Admitted(None)
            }
            Ok(Answer::Unreadable(cause)) | Err(cause) => Attempt::Refused(Rejection::unavailable(cause)),
        }
    }
}

/// A claim that the store has not answered yet. Unless its call is admitted, dropping it frees the key, in memory and in
/// the store.
struct PendingClaim<'a, S: Store> {
    shared: &'a Arc<Shared<S>>,
    request: &'a Request,
    /// Whether it has the key in memory, which it does until it hands that on.
    has_key: bool,
    terms: LeaseTerms,
    /// Whether a claim was sent that the store may have applied, or may yet apply.
    unanswered: bool,
}

impl<S: Store> PendingClaim<'_, S> {
    async fn ask(&mut self, turn: &mut Turn, failure: &mut Option<StoreError>) -> Result<Answer, StoreError> {
        if self.shared.must_give_way(self.request, turn).await {
            // The other node's waiter is as good as running. On a subject, it may be a different call.
            let fingerprint = self.request.fingerprint.filter(|_| !self.request.has_subject());
            let running = Record::new(Phase::Running, fingerprint, Duration::ZERO);
            return Ok(Answer::Held(Record { source: Source::Store, ..running }, None));
        }
        let mut pauses = RESEND_AFTER.iter();
        loop {
            match self.ask_once(turn).await {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => tokio::task::yield_now().await,
                Err(cause) => {
                    *failure = None;
                    let Some(&pause) = pauses.next() else { return Err(cause) };
                    *failure = Some(cause);
                    sleep(pause).await;
                }
            }
        }
    }

    /// Returns `None` if the claim must be sent again.
    async fn ask_once(&mut self, turn: &mut Turn) -> Result<Option<Answer>, StoreError> {
        let (shared, sent) = (self.shared, Instant::now());
        let was_unanswered = std::mem::replace(&mut self.unanswered, true);
        let Some(held) = shared.store.claim(&self.terms.ticket, self.terms.ttl).await? else {
            return Ok(self.granted(sent, was_unanswered));
        };
        self.unanswered = was_unanswered;
        // Boxed, so that a first call's future is small enough for the allocator's quickest path.
        Box::pin(self.meet_holder(held, sent, turn)).await
    }

    /// The claim that was `sent` found its key `held`. Returns `None` if it must be sent again.
    async fn meet_holder(&mut self, held: Held, sent: Instant, turn: &mut Turn) -> Result<Option<Answer>, StoreError> {
        let shared = self.shared;
        let format::Decoded { mut record, unsettled_by, id } = match format::decode(&held) {
            Ok(decoded) => decoded,
            Err(cause) => return Ok(Some(Answer::Unreadable(cause))),
        };
        if unsettled_by.is_some_and(|owner| owner.node == shared.node) {
            // This guard made that claim, but the key was free in its memory. So that call has ended, and its release has
            // not reached the store yet.
            shared.store.release(&Ticket::new(self.request.digest, held.value, shared.timeout)).await?;
            return Ok(None);
        }
        if self.request.supersedes(&record) {
            return self.take_over(held.value).await;
        }
        if let Some(owner) = unsettled_by {
            turn.saw_holder(self.request, owner);
        }
        record.remaining = record.remaining.saturating_sub(sent.elapsed());
        Ok(Some(Answer::Held(record, id)))
    }

    /// Swaps a subject's `earlier` record for our owner token. That is one step, so no duplicate of the earlier call can
    /// find the key free in between. Returns `None` if the claim must be sent again.
    async fn take_over(&mut self, earlier: Vec<u8>) -> Result<Option<Answer>, StoreError> {
        let (shared, sent) = (self.shared, Instant::now());
        let was_unanswered = std::mem::replace(&mut self.unanswered, true);
        let earlier = Ticket::new(self.request.digest, earlier, shared.timeout);
        if shared.store.complete(&earlier, &self.terms.ticket.owner, self.terms.ttl).await? {
            return Ok(self.granted(sent, was_unanswered));
        }
        self.unanswered = was_unanswered;
        Ok(None)
    }

    /// The store has given us the key. Returns `None` if that took so long, waiting for a lock, that much of the lease
    /// is used up and the claim must be sent again.
    fn granted(&mut self, sent: Instant, was_unanswered: bool) -> Option<Answer> {
        let took = sent.elapsed();
        if took >= self.shared.lease / 2 {
            return None;
        }
        self.unanswered = was_unanswered;
        Some(Answer::Granted { sent, took })
    }

    fn take_key(&mut self) -> Option<Key> {
        std::mem::take(&mut self.has_key).then(|| self.request.memory_key())
    }

    fn admit(&mut self) {
        if let Some(key) = self.take_key() {
            self.request.memory().advance(key, Phase::Running, self.request.fingerprint);
        }
    }

    /// Passes the store's answer to this node's duplicates, and keeps it if only `forget` can change it.
    fn share(&mut self, holder: &Record, id: Option<RecordId>, asked: Instant) {
        let (memory, Some(key)) = (self.request.memory(), self.take_key()) else { return };
        match id.filter(|_| holder.phase == Phase::Completed && self.request.may_copy(holder)) {
            // Not Tokio's clock, which a test may have paused.
            Some(id) => {
                let now = std::time::Instant::now();
                self.shared.copies.keep(memory, key, holder, id, now.checked_sub(asked.elapsed()).unwrap_or(now));
            }
            None => memory.release(key, Some(holder)),
        }
    }
}

impl<S: Store> Drop for PendingClaim<'_, S> {
    fn drop(&mut self) {
        if let Some(key) = self.take_key() {
            self.request.memory().release(key, None);
        }
        if self.unanswered {
            self.shared.withdraw(self.request, self.terms.clone());
        }
    }
}
