//! The part of the life cycle that only a shared store needs: asking it, renewing leases, and settling.

mod backlog;
mod claim;
mod copies;
mod first_try;
mod leases;
mod operate;
mod outbox;
mod settle;
mod turn;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::Instant;
pub(super) use turn::Turn;

use super::{Attempt, BoxFuture, LeaseId, Policy, Remote, Request, Settings, Settling, Waiter};
use crate::random::random;
use crate::record::Record;
use crate::store::format::{self, Owner};
use crate::store::runtime::{BACKGROUND, within};
use crate::store::{Store, StoreError, Ticket};

pub(crate) struct Shared<S: Store> {
    store: S,
    lease: Duration,
    timeout: Duration,
    fail_open: bool,
    node: [u8; 16],
    serials: AtomicU64,
    leases: leases::Leases,
    outbox: outbox::Outbox<S>,
    backlog: backlog::Backlog,
    recent_releases: turn::RecentReleases,
    copies: copies::Copies,
}

/// What one call sends to the store, to claim its key and to renew the claim.
#[derive(Clone)]
struct LeaseTerms {
    owner: Owner,
    ticket: Ticket,
    /// A lease, plus the time for which a crash holds the key.
    ttl: Duration,
}

impl<S: Store> Shared<S> {
    pub(crate) fn start(store: S, settings: &Settings) -> Arc<Self> {
        let shared = Arc::new(Self {
            store,
            lease: settings.lease,
            timeout: settings.timeout,
            fail_open: settings.fail_open,
            node: random(),
            serials: AtomicU64::new(0),
            leases: leases::Leases::default(),
            outbox: outbox::Outbox::default(),
            backlog: backlog::Backlog::default(),
            recent_releases: turn::RecentReleases::default(),
            copies: copies::Copies::default(),
        });
        BACKGROUND.spawn(Self::keep_renewing(Arc::downgrade(&shared), shared.lease));
        shared
    }

    fn terms(&self, request: &Request) -> LeaseTerms {
        let owner = Owner { node: self.node, serial: self.serials.fetch_add(1, Ordering::Relaxed) };
        let hold = if request.on_interrupt == Policy::Hold { request.window } else { Duration::ZERO };
        let ticket = Ticket::new(request.digest, format::running(owner, request.fingerprint, hold), self.timeout);
        LeaseTerms { owner, ticket, ttl: format::ttl(self.lease + hold) }
    }

    /// Gives `step` the guard's timeout, counted from `start`. Hot paths pin it first, to avoid storing it twice.
    fn timed<T, F>(&self, start: Instant, step: F) -> impl Future<Output = F::Output> + use<S, T, F>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        within(start, self.timeout, step)
    }
}

impl<S: Store> Remote for Shared<S> {
    #[cfg(feature = "_sql")]
    fn store(&self) -> &(dyn std::any::Any + Send + Sync) {
        &self.store
    }

    #[cfg(feature = "_sql")]
    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn attempt<'a>(self: Arc<Self>, request: &'a Request, waiter: &'a mut Waiter) -> BoxFuture<'a, Attempt> {
        Box::pin(self.claim(request, waiter))
    }

    fn settle(self: Arc<Self>, request: Request, lease: LeaseId, record: Option<Record>) -> Settling {
        // A subject's record does not keep this node's next call from taking the key.
        if record.is_none() || request.has_subject() {
            self.recent_releases.add(&request);
        }
        self.end(request, lease, record)
    }

    fn review_copy<'a>(&'a self, request: &'a Request) -> Option<BoxFuture<'a, Option<Record>>> {
        // The store has no record of a call that failed open, so no other node can have forgotten it.
        let (copy, Some(id)) = request.memory().copy(request.memory_key())? else { return None };
        let is_due = !self.copies.is_trusted(request.memory_key());
        is_due.then(|| Box::pin(self.look_for_mark(request, copy, id)) as _)
    }

    fn inspect<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Option<Record>, StoreError>> {
        Box::pin(self.inspect_key(request))
    }

    fn forget<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<bool, StoreError>> {
        Box::pin(self.forget_key(request))
    }

    fn check(self: Arc<Self>) -> BoxFuture<'static, Result<(), StoreError>> {
        Box::pin(self.check_shards())
    }
}
