//! `inspect`, `forget` and `check` on a shared store. [`copies`](super::copies) explains the mark that `forget` leaves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Shared;
use super::claim::{BACKLOG_IS_FULL, RESEND_AFTER};
use crate::engine::Request;
use crate::key::Digest;
use crate::random::random;
use crate::record::{Phase, Record, RecordId};
use crate::store::format::{self, Owner};
use crate::store::{Held, Store, StoreError, Ticket, Unsupported};

const MARK: &[u8] = b"forgotten";

/// How long `forget` keeps the key if it is cut short between taking it and releasing it.
const TAKEN_FOR: Duration = Duration::from_secs(1);

/// How often to look whether a record that is on its way has arrived.
const RECORD_POLL: Duration = Duration::from_millis(5);

/// How many random keys `check` draws to find one on each shard.
const DRAWS: u16 = 512;

/// The call that holds a key.
struct Holder {
    record: Record,
    /// What the store has, or `None` if the record is from this node's memory.
    value: Option<Vec<u8>>,
    /// `None` if the call has not settled, or has failed open.
    id: Option<RecordId>,
}

impl<S: Store> Shared<S> {
    /// Drops memory's `copy` of the record `id` if that has been forgotten, and otherwise returns it.
    pub(super) async fn look_for_mark(&self, request: &Request, copy: Record, id: RecordId) -> Option<Record> {
        let (key, asked) = (request.memory_key(), std::time::Instant::now());
        match self.is_forgotten(request, id).await {
            Ok(true) => {
                request.memory().forget(key, Some(id));
                return None;
            }
            Ok(false) => self.copies.confirm(key, asked),
            // The copy still answers, which is the safe side. The next duplicates do not wait for the store again.
            Err(_) => self.copies.confirm(key, std::time::Instant::now()),
        }
        Some(Record { remaining: copy.remaining.saturating_sub(asked.elapsed()), ..copy })
    }

    /// Whether the store has a mark for that record. One that cannot look has none.
    pub(super) async fn is_forgotten(&self, request: &Request, id: RecordId) -> Result<bool, StoreError> {
        match self.peek(&mark_of(request, id)).await {
            Err(cause) if cause.is::<Unsupported>() => Ok(false),
            mark => Ok(mark?.is_some()),
        }
    }

    pub(super) async fn inspect_key(&self, request: &Request) -> Result<Option<Record>, StoreError> {
        Ok(self.holder(request).await?.map(|holder| holder.record))
    }

    pub(super) async fn forget_key(&self, request: &Request) -> Result<bool, StoreError> {
        let (memory, key) = (request.memory(), request.memory_key());
        // It may be of an earlier record than the store's, and must go too.
        let copy = memory.copy(key);
        let holder = self.holder(request).await?;
        if holder.as_ref().is_some_and(|holder| !holder.record.phase.is_finished()) {
            return Ok(false);
        }
        // The id and the time left of each record to erase: the holder's, and the copy's if that is another.
        let mut erased = Vec::from_iter(holder.as_ref().map(|holder| (holder.id, holder.record.remaining)));
        erased.extend(copy.map(|(copy, id)| (id, copy.remaining)));
        erased.dedup_by_key(|(id, _)| *id);
        // The marks come first, so that no copy can outlive its record.
        for &(id, remaining) in &erased {
            if let Some(id) = id {
                let mark = Ticket::new(mark_of(request, id), MARK, self.timeout);
                self.step(|| self.store.claim(&mark, format::ttl(remaining))).await?;
            }
        }
        let is_freed = match holder {
            Some(Holder { record, value: Some(value), .. }) => self.remove(request, &record, value).await?,
            copy => copy.is_some(),
        };
        for (id, _) in erased {
            memory.forget(key, id);
        }
        Ok(is_freed)
    }

    /// Claims a key on each shard, for the shortest time that a store allows.
    pub(super) async fn check_shards(self: Arc<Self>) -> Result<(), StoreError> {
        let seed = random();
        let keys = (0..DRAWS).map(|draw| Digest::from(blake3::keyed_hash(&seed, &draw.to_le_bytes())));
        let shards: HashMap<_, _> = keys.map(|key| (self.store.shard(&key), key)).collect();
        let mut claims = JoinSet::new();
        for (shard, key) in shards {
            if self.backlog.is_full_for(|| shard) {
                return Err(BACKLOG_IS_FULL.into());
            }
            let (shared, ticket) = (Arc::clone(&self), Ticket::new(key, passing_claim(None), self.timeout));
            claims.spawn(async move { shared.step(|| shared.store.claim(&ticket, Duration::from_millis(1))).await });
        }
        while let Some(claim) = claims.join_next().await {
            claim??;
        }
        Ok(())
    }

    async fn holder(&self, request: &Request) -> Result<Option<Holder>, StoreError> {
        let (memory, key) = (request.memory(), request.memory_key());
        // Read first, or it could be the record of a call that began after the store had answered.
        let copy = memory.copy(key);
        let stored = self.stored_holder(request).await?;
        // Even if its lease has run out in the store.
        if let Some(record) = memory.holder(key).filter(|record| record.phase == Phase::Running) {
            return Ok(Some(Holder { record, value: None, id: None }));
        }
        Ok(match (stored, copy) {
            (None, Some((_, Some(id)))) if self.is_forgotten(request, id).await? => None,
            (None, Some((record, id))) => Some(Holder { record, value: None, id }),
            (stored, _) => stored,
        })
    }

    /// A call that has just ended here is still running as far as the store knows, so this waits for its record.
    async fn stored_holder(&self, request: &Request) -> Result<Option<Holder>, StoreError> {
        let start = Instant::now();
        loop {
            let here = request.memory().holder(request.memory_key());
            let Some(held) = self.peek(&request.digest).await? else { return Ok(None) };
            let format::Decoded { record, unsettled_by, id } = format::decode(&held)?;
            let is_our_claim = unsettled_by.is_some_and(|owner| owner.node == self.node);
            if !is_our_claim || here.is_none_or(|here| here.phase == Phase::Running) {
                return Ok(Some(Holder { record, value: Some(held.value), id }));
            }
            self.timed(start, sleep(RECORD_POLL).map(Ok)).await?;
        }
    }

    /// Frees the key if it still holds `value`, which no other call has. Returns whether it did.
    async fn remove(&self, request: &Request, record: &Record, value: Vec<u8>) -> Result<bool, StoreError> {
        // A claim whose lease had run out keeps its value if it is renewed after all, so look again.
        if record.phase == Phase::Interrupted
            && !self.holder(request).await?.is_some_and(|holder| holder.record.phase.is_finished())
        {
            return Ok(false);
        }
        // Unlike a release, this swap says whether it took effect, and Redis confirms it with a replica.
        let (finished, ours) = (Ticket::new(request.digest, value, self.timeout), passing_claim(Some(record)));
        if !self.step(|| self.store.complete(&finished, &ours, TAKEN_FOR)).await? {
            return Ok(false);
        }
        let ours = Ticket::new(request.digest, ours, self.timeout);
        // If this fails, our claim soon expires.
        _ = self.step(|| self.store.release(&ours)).await;
        Ok(true)
    }

    async fn peek(&self, key: &Digest) -> Result<Option<Held>, StoreError> {
        self.step(|| self.store.peek(key, self.timeout)).await
    }

    /// Takes a step within the timeout. As with a claim, it is sent again if it fails: most often a connection has broken.
    async fn step<T: Send, F>(&self, send: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let start = Instant::now();
        let mut answer = self.timed(start, send()).await;
        for pause in RESEND_AFTER {
            if !answer.as_ref().is_err_and(|cause| !cause.is::<Unsupported>() && start.elapsed() + pause < self.timeout)
            {
                break;
            }
            drop(answer);
            sleep(pause).await;
            answer = self.timed(start, send()).await;
        }
        answer
    }
}

fn mark_of(request: &Request, id: RecordId) -> Digest {
    blake3::derive_key("repeat-submit 2 forgotten", &[&request.digest[..], &id].concat())
}

/// The owner token of a claim that runs no call. With the fingerprint of the record that it replaces, a duplicate that
/// meets it is `InFlight`, and not a `Mismatch`.
fn passing_claim(replaced: Option<&Record>) -> Vec<u8> {
    format::running(Owner { node: random(), serial: 0 }, replaced.and_then(|record| record.fingerprint), Duration::ZERO)
}
