//! Keeps the claims of running calls alive.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::{LeaseTerms, Shared};
use crate::engine::LeaseId;
use crate::observe;
use crate::store::runtime::within;
use crate::store::{Store, StoreError};

/// Often enough that a renewal can fail several times before the lease runs out.
const CHECKS_PER_LEASE: u32 = 12;
/// For each shard, so that renewals that wait for a silent one do not hold up the others.
const RENEWALS_AT_ONCE: usize = 256;

#[derive(Default)]
pub(super) struct Leases {
    running: Mutex<HashMap<LeaseId, Lease>>,
    renewals: Mutex<HashMap<u16, Arc<Semaphore>>>,
}

pub(super) struct Lease {
    name: &'static str,
    pub(super) terms: LeaseTerms,
    /// When the last claim or renewal that succeeded was sent.
    confirmed: Instant,
    /// How long the store took to grant it.
    pub(super) claim_took: Duration,
    /// Whether a claim was sent that got no answer. It may still reach the store after the call has ended.
    pub(super) has_stray_claim: bool,
    renewing: bool,
    lost: bool,
}

impl Leases {
    pub(super) fn begin(&self, lease: Lease) -> LeaseId {
        let id = lease.terms.owner.serial;
        self.running.lock().insert(id, lease);
        id
    }

    /// Stops renewing.
    pub(super) fn end(&self, id: LeaseId, length: Duration) -> Option<Lease> {
        let mut lease = self.running.lock().remove(&id)?;
        lease.check_lapse(length);
        Some(lease)
    }

    fn renewals(&self, shard: u16) -> Arc<Semaphore> {
        Arc::clone(self.renewals.lock().entry(shard).or_insert_with(|| Semaphore::new(RENEWALS_AT_ONCE).into()))
    }

    /// Returns `None` if the call has ended.
    fn update<T>(&self, id: LeaseId, change: impl FnOnce(&mut Lease) -> T) -> Option<T> {
        self.running.lock().get_mut(&id).map(change)
    }
}

impl Lease {
    pub(super) fn new(name: &'static str, terms: LeaseTerms, confirmed: Instant, claim_took: Duration) -> Self {
        Self { name, terms, confirmed, claim_took, has_stray_claim: false, renewing: false, lost: false }
    }

    pub(super) fn check_lapse(&mut self, length: Duration) {
        if self.confirmed.elapsed() > length {
            self.lose("no renewal succeeded for a whole lease, so a duplicate may have run");
        }
    }

    /// Reports the loss, once.
    pub(super) fn lose(&mut self, cause: &'static str) {
        if !std::mem::replace(&mut self.lost, true) {
            observe::warn(self.name, "lost_lease", &cause);
        }
    }
}

impl<S: Store> Shared<S> {
    /// Runs for as long as the guard exists.
    pub(super) async fn keep_renewing(shared: Weak<Self>, length: Duration) {
        loop {
            sleep(length / CHECKS_PER_LEASE).await;
            let Some(shared) = shared.upgrade() else { return };
            for (&id, lease) in shared.leases.running.lock().iter_mut() {
                lease.check_lapse(length);
                // Due after a quarter, so that a renewal is never later than a third of the lease.
                if !lease.renewing && lease.confirmed.elapsed() >= length / 4 {
                    lease.renewing = true;
                    tokio::spawn(Arc::clone(&shared).renew(id, lease.terms.ticket.key));
                }
            }
        }
    }

    async fn renew(self: Arc<Self>, id: LeaseId, key: [u8; 32]) {
        let _turn = self.leases.renewals(self.store.shard(&key)).acquire_owned().await;
        let Some(terms) = self.leases.update(id, |lease| lease.terms.clone()) else { return };
        let sent = Instant::now();
        // However long the guard's timeout, a renewal that hangs must leave time for another.
        let limit = self.timeout.min(self.lease / 2);
        let renewed = within(sent, limit, self.renew_or_retake(id, &terms)).await;

        self.leases.update(id, |lease| {
            lease.renewing = false;
            lease.check_lapse(self.lease);
            match renewed {
                Ok(true) => lease.confirmed = sent,
                Ok(false) => {}
                Err(cause) => observe::warn(lease.name, "renewal_failed", &cause),
            }
        });
    }

    /// Returns whether the store holds the claim. If it had lost it, taking the key again stops later duplicates.
    async fn renew_or_retake(
        &self,
        id: LeaseId,
        LeaseTerms { ticket, ttl, .. }: &LeaseTerms,
    ) -> Result<bool, StoreError> {
        if self.store.renew(ticket, *ttl).await? {
            return Ok(true);
        }
        let lose = |lease: &mut Lease| {
            lease.lose("the store lost this call's claim, so a duplicate may have run");
            // The call may end before the claim below is answered.
            lease.has_stray_claim = true;
        };
        // If the call has ended meanwhile, the refusal only means that its last write came first.
        if self.leases.update(id, lose).is_none() || self.store.claim(ticket, *ttl).await?.is_some() {
            return Ok(false);
        }
        if self.leases.update(id, |_| ()).is_none() {
            self.store.release(ticket).await?;
        }
        Ok(true)
    }
}
