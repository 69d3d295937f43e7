//! The smallest store that keeps the [`Store`] contract.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Held, Store, StoreError, Ticket};
use crate::clock::{Clock, Micros, TestClock, micros};

/// A [`Store`] in memory, for tests: guards built on its clones behave like the nodes of a cluster. It is also the
/// shortest example of the contract. It frees an expired key only when that key is used again.
///
/// ```
/// use repeat_submit::{Call, Guard, Reason, store::ReferenceStore};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = ReferenceStore::new();
/// let (node_a, node_b) = (Guard::builder().store(store.clone()), Guard::builder().store(store));
///
/// let _running = Call::named("export").guard(&node_a).claim().await?;
/// let refusal = Call::named("export").guard(&node_b).claim().await.unwrap_err();
/// assert_eq!(refusal.reason(), Reason::InFlight);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ReferenceStore {
    entries: Arc<Mutex<HashMap<[u8; 32], Entry>>>,
    clock: Clock,
}

#[derive(Debug)]
struct Entry {
    value: Vec<u8>,
    expires: Micros,
}

impl Default for ReferenceStore {
    fn default() -> Self {
        Self { entries: Arc::default(), clock: Clock::Real }
    }
}

impl ReferenceStore {
    /// An empty store on the real clock.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty store whose values expire by `clock`.
    #[must_use]
    pub fn with_clock(clock: &TestClock) -> Self {
        Self { entries: Arc::default(), clock: Clock::Test(clock.clone()) }
    }

    /// Stores `value` if `allowed` accepts what the key holds, and otherwise returns that.
    fn set_if(
        &self,
        ticket: &Ticket,
        value: &[u8],
        ttl: Duration,
        allowed: impl Fn(Option<&[u8]>) -> bool,
    ) -> Result<(), Option<Held>> {
        let mut entries = self.entries.lock();
        let now = self.clock.now();
        let live = entries.get(&ticket.key).filter(|entry| entry.expires > now);
        if !allowed(live.map(|entry| &entry.value[..])) {
            let remaining = |entry: &Entry| Duration::from_micros(entry.expires - now);
            return Err(live.map(|entry| Held { value: entry.value.clone(), remaining: remaining(entry) }));
        }
        entries.insert(ticket.key, Entry { value: value.to_vec(), expires: now + micros(ttl) });
        Ok(())
    }
}

impl Store for ReferenceStore {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        let owner = &*ticket.owner;
        Ok(self.set_if(ticket, owner, ttl, |held| held.is_none_or(|held| held == owner)).err().flatten())
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        self.complete(ticket, &ticket.owner, ttl).await
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        Ok(self.set_if(ticket, record, ttl, |held| held == Some(&ticket.owner) || held == Some(record)).is_ok())
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        self.renew(ticket, Duration::ZERO).await.map(drop)
    }

    async fn peek(&self, key: &[u8; 32], timeout: Duration) -> Result<Option<Held>, StoreError> {
        Ok(self.set_if(&Ticket::new(*key, [], timeout), &[], Duration::ZERO, |_| false).err().flatten())
    }
}
