//! `inspect`, `forget` and `check` on a shared store. [`copies`](super::copies) explains the mark that `forget` leaves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Shared;
use super::claim::{BACKLOG_IS_FULL, RESEND_AFTER};
use crate::engine::Request;
use crate::key::Digest;
use crate::random::random;
use crate::record::{Phase, Record};
use crate::store::format::{self, Owner};
use crate::store::{Held, Store, StoreError, Ticket, Unsupported};

const MARK: &[u8] = b"forgotten";

/// How long `forget` keeps the key if it is cut short between taking it and releasing it.
const TAKEN_FOR: Duration = Duration::from_secs(1);

/// How many random keys `check` draws to find one on each shard.
const DRAWS: u16 = 512;

/// The call that holds a key.
struct Holder {
    record: Record,
    /// What the store has, or `None` if the record is from this node's memory.
    value: Option<Vec<u8>>,
}

impl<S: Store> Shared<S> {
    /// Drops memory's copy of the key's record if the key has been forgotten, and otherwise returns that `copy`.
    pub(super) async fn look_for_mark(&self, request: &Request, copy: Record) -> Option<Record> {
        let (key, asked) = (request.memory_key(), std::time::Instant::now());
        match self.is_forgotten(request).await {
            Ok(true) => {
                self.copies.discard(key, request.memory());
                return None;
            }
            Ok(false) => self.copies.confirm(key, asked.elapsed()),
            // The copy still answers, which is the safe side. The next duplicates do not wait for the store again.
            Err(_) => self.copies.confirm(key, Duration::ZERO),
        }
        Some(Record { remaining: copy.remaining.saturating_sub(asked.elapsed()), ..copy })
    }

    /// Whether the store has a mark for the key. One that cannot look has none.
    pub(super) async fn is_forgotten(&self, request: &Request) -> Result<bool, StoreError> {
        match self.peek(&mark_of(request)).await {
            Err(cause) if cause.is::<Unsupported>() => Ok(false),
            mark => Ok(mark?.is_some()),
        }
    }

    pub(super) async fn inspect_key(&self, request: &Request) -> Result<Option<Record>, StoreError> {
        Ok(self.holder(request).await?.map(|holder| holder.record))
    }

    pub(super) async fn forget_key(&self, request: &Request) -> Result<bool, StoreError> {
        let holder = self.holder(request).await?;
        if holder.as_ref().is_some_and(|holder| !holder.record.phase.is_finished()) {
            return Ok(false);
        }
        // First, so that no copy can outlive its record. And even if the key looks free, since another node may have a
        // copy of a record that the store has lost.
        let remaining = holder.as_ref().map_or(Duration::ZERO, |holder| holder.record.remaining);
        self.leave_mark(request, remaining.max(request.window)).await?;

        let is_freed = match holder {
            Some(Holder { record, value: Some(value) }) => self.remove(request, &record, value).await?,
            copy => copy.is_some(),
        };
        self.copies.discard(request.memory_key(), request.memory());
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
        let key = request.memory_key();
        // A call that has just ended here is still running as far as the store knows.
        let written = async {
            while self.copies.is_being_written(key) {
                sleep(Duration::from_millis(1)).await;
            }
            Ok(())
        };
        self.timed(Instant::now(), written).await?;

        let held = self.peek(&request.digest).await?;
        let from_memory = |record| Some(Holder { record, value: None });
        Ok(match (request.memory().holder(key), held) {
            // Even if its lease has run out in the store.
            (Some(record), _) if record.phase == Phase::Running => from_memory(record),
            (_, Some(held)) => Some(Holder { record: format::decode(&held)?.record, value: Some(held.value) }),
            (Some(copy), None) if copy.phase.is_finished() && !self.is_forgotten(request).await? => from_memory(copy),
            _ => None,
        })
    }

    /// Leaves a mark that lasts for `span`, or as long as an earlier one does.
    async fn leave_mark(&self, request: &Request, span: Duration) -> Result<(), StoreError> {
        let ticket = Ticket::new(mark_of(request), MARK, self.timeout);
        if self.peek(&ticket.key).await?.is_none_or(|earlier| earlier.remaining < span) {
            self.step(|| self.store.claim(&ticket, format::ttl(span))).await?;
        }
        Ok(())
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

fn mark_of(request: &Request) -> Digest {
    blake3::derive_key("repeat-submit 2 forgotten", &request.digest)
}

/// The owner token of a claim that runs no call. With the fingerprint of the record that it replaces, a duplicate that
/// meets it is `InFlight`, and not a `Mismatch`.
fn passing_claim(replaced: Option<&Record>) -> Vec<u8> {
    format::running(Owner { node: random(), serial: 0 }, replaced.and_then(|record| record.fingerprint), Duration::ZERO)
}
