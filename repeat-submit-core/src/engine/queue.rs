//! The calls on this node that wait for one key, in their order of arrival.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Instant;

use parking_lot::Mutex;

use crate::key::Fingerprint;
use crate::memory::Key;
use crate::record::Record;
use crate::rejection::Rejection;

const SHARDS: usize = 64;

/// Calls with another fingerprint are not duplicates, and do not wait for each other. A subject's calls do, so its queue
/// has no fingerprint.
pub(super) type QueueId = (Key, Option<Fingerprint>);

/// What everybody in a queue is told: how the call that they waited for ended, or why nobody can find out.
pub(super) type Verdict = Result<Record, Rejection>;

/// A subject's latest call, as one waiter found it and passes it on to the next.
pub(super) struct Finding {
    pub(super) record: Record,
    /// It was still the latest at some time after this.
    pub(super) asked: Instant,
}

pub(super) struct Queues(Box<[Shard; SHARDS]>);

#[derive(Default)]
struct Shard {
    /// The number of queues. Every call reads it, and takes the lock only if it is not zero.
    len: AtomicUsize,
    queues: Mutex<HashMap<QueueId, Queue>>,
}

#[derive(Default)]
struct Queue {
    /// By the number of their place.
    waiters: BTreeMap<u64, Option<Waker>>,
    /// The running call that the first waiter last found.
    holder: Option<Record>,
    finding: Option<Box<Finding>>,
    /// Set as the queue is removed. Its places keep it.
    verdict: Arc<OnceLock<Verdict>>,
}

impl Default for Queues {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| Shard::default())))
    }
}

impl Queues {
    /// Never false if the key has a queue, and seldom true if it has none.
    #[inline]
    pub(super) fn may_have(&self, key: Key) -> bool {
        self.shard(key).len.load(SeqCst) > 0
    }

    /// The running call that somebody is waiting for, if anybody is.
    pub(super) fn holder(&self, id: QueueId) -> Option<Record> {
        self.shard(id.0).queues.lock().get(&id)?.holder.clone()
    }

    pub(super) fn has(&self, id: QueueId) -> bool {
        self.shard(id.0).queues.lock().contains_key(&id)
    }

    pub(super) fn join(&self, id: QueueId) -> Place<'_> {
        let shard = self.shard(id.0);
        let mut queues = shard.queues.lock();
        let queue = queues.entry(id).or_default();
        let number = queue.waiters.last_key_value().map_or(0, |(last, _)| last + 1);
        queue.waiters.insert(number, None);
        let verdict = Arc::clone(&queue.verdict);
        shard.len.store(queues.len(), SeqCst);
        Place { shard, id, number, verdict }
    }

    #[inline]
    fn shard(&self, key: Key) -> &Shard {
        &self.0[key.shard as usize % SHARDS]
    }
}

/// A call's place in a queue, until it is dropped.
pub(super) struct Place<'a> {
    shard: &'a Shard,
    id: QueueId,
    number: u64,
    verdict: Arc<OnceLock<Verdict>>,
}

impl Place<'_> {
    /// Waits until this is the first place, or the queue has its verdict.
    pub(super) async fn turn(&self) -> Option<&Verdict> {
        poll_fn(|cx| {
            let is_behind = self.with_queue(|queue| {
                queue.waiters.insert(self.number, Some(cx.waker().clone()));
                queue.waiters.keys().next() != Some(&self.number)
            });
            if is_behind == Some(true) { Poll::Pending } else { Poll::Ready(self.verdict.get()) }
        })
        .await
    }

    pub(super) fn holder(&self) -> Option<Record> {
        self.with_queue(|queue| queue.holder.clone()).flatten()
    }

    pub(super) fn set_holder(&self, holder: &Record) {
        self.with_queue(|queue| queue.holder = Some(holder.clone()));
    }

    pub(super) fn take_finding(&self) -> Option<Finding> {
        self.with_queue(|queue| queue.finding.take()).flatten().map(|finding| *finding)
    }

    pub(super) fn leave_finding(&self, finding: Finding) {
        self.with_queue(|queue| queue.finding = Some(finding.into()));
    }

    /// Gives everybody in the queue `verdict`. Whoever comes later starts a new queue.
    pub(super) fn close_queue(&self, verdict: Verdict) {
        let mut queues = self.shard.queues.lock();
        let queue = self.verdict.set(verdict).ok().and_then(|()| queues.remove(&self.id));
        self.shard.len.store(queues.len(), SeqCst);
        drop(queues);
        queue.into_iter().flat_map(|queue| queue.waiters.into_values().skip(1).flatten()).for_each(Waker::wake);
    }

    /// Returns `None` if the queue is closed.
    fn with_queue<T>(&self, work: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        self.shard.queues.lock().get_mut(&self.id).filter(|_| self.verdict.get().is_none()).map(work)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut queues = self.shard.queues.lock();
        let Some(queue) = queues.get_mut(&self.id).filter(|_| self.verdict.get().is_none()) else { return };
        queue.waiters.remove(&self.number);
        let next = match queue.waiters.first_entry() {
            Some(mut first) if *first.key() > self.number => first.get_mut().take(),
            Some(_) => None,
            None => queues.remove(&self.id).and(None),
        };
        self.shard.len.store(queues.len(), SeqCst);
        drop(queues);
        if let Some(next) = next {
            next.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_lasts_for_as_long_as_anybody_is_in_it() {
        let (queues, id) = (Queues::default(), (Key::of(0), None));
        let (first, second) = (queues.join(id), queues.join(id));
        drop(first);
        assert!(Arc::ptr_eq(&second.verdict, &queues.join(id).verdict));
        drop(second);
        assert!(!queues.may_have(id.0) && !queues.has(id));
    }
}
