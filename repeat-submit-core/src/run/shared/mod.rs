//! The part of the life cycle that only a shared store needs: asking it, renewing leases, and settling.

mod ask;
mod backlog;
mod leases;
mod settle;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use once_cell::sync::Lazy;
use tokio::runtime::{self, Runtime};
use tokio::time::{Instant, timeout_at};

use super::{Attempt, BoxFuture, LeaseId, Remote, Request, Settling};
use crate::guard::random;
use crate::store::format::{self, Owner};
use crate::store::{Record, Store, StoreError, Ticket};
use crate::{Builder, Policy};

/// One thread for all guards. It renews leases and retries writes whatever the application's threads are doing.
pub(crate) static BACKGROUND: Lazy<Runtime> = Lazy::new(|| {
    let mut builder = runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("repeat-submit").enable_all();
    builder.build().expect("the operating system refused to start a thread")
});

pub(crate) struct Shared<S> {
    store: S,
    lease: Duration,
    timeout: Duration,
    fail_open: bool,
    node: [u8; 16],
    serials: AtomicU64,
    leases: leases::Leases,
    backlog: backlog::Backlog,
}

/// What one call needs to speak to the store.
#[derive(Clone)]
struct Stake {
    owner: Owner,
    ticket: Ticket,
    /// A lease, plus the time for which a crash holds the key.
    ttl: Duration,
}

impl<S: Store> Shared<S> {
    pub(crate) fn start(store: S, settings: &Builder) -> Arc<Self> {
        let shared = Arc::new(Self {
            store,
            lease: settings.lease,
            timeout: settings.timeout,
            fail_open: settings.fail_open,
            node: random(),
            serials: AtomicU64::new(0),
            leases: leases::Leases::default(),
            backlog: backlog::Backlog::default(),
        });
        BACKGROUND.spawn(Self::keep_renewing(Arc::downgrade(&shared), shared.lease));
        shared
    }

    fn stake(&self, request: &Request) -> Stake {
        let owner = Owner { node: self.node, serial: self.serials.fetch_add(1, Ordering::Relaxed) };
        let hold = if request.on_interrupt == Policy::Hold { request.window } else { Duration::ZERO };
        let ticket = Ticket::new(request.digest, format::running(owner, request.fingerprint, hold), self.timeout);
        Stake { owner, ticket, ttl: format::ttl(self.lease + hold) }
    }

    /// Gives `step` the guard's timeout, counted from `start`. Hot paths pin it first, or it takes up room twice.
    fn timed<T, F>(&self, start: Instant, step: F) -> impl Future<Output = F::Output> + use<S, T, F>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        within(start, self.timeout, step)
    }
}

async fn within<T>(
    start: Instant,
    patience: Duration,
    step: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let late = |_| format!("the store did not answer within {patience:?}");
    timeout_at(start + patience, step).await.map_err(late)?
}

impl<S: Store> Remote for Shared<S> {
    #[cfg(feature = "_sql")]
    fn store(&self) -> &dyn std::any::Any {
        &self.store
    }

    fn attempt(self: Arc<Self>, request: &Request, known_held: bool) -> BoxFuture<'_, Attempt> {
        Box::pin(async move { self.claim(request, known_held).await })
    }

    fn settle(self: Arc<Self>, request: Request, lease: LeaseId, record: Option<Record>) -> Settling {
        self.end(request, lease, record)
    }
}
