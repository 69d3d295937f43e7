//! A store that connects in the background, so that an application can start while it is down.
//!
//! No step reaches the store before its own `connect` has succeeded, with every check that this makes.

use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use super::runtime::BACKGROUND;
use super::{Completion, ConnectError, Held, Store, StoreError, Ticket};

/// A failure answers every step for this long, so that a busy application does not flood a store that is starting.
const PAUSE: Duration = Duration::from_millis(50);

type Connecting<S> = Pin<Box<dyn Future<Output = Result<S, ConnectError>> + Send>>;

/// One try at connecting. It holds the error once there is one, and is closed when the try is over.
type Attempt = watch::Receiver<Option<Arc<dyn Error + Send + Sync>>>;

pub(crate) struct Lazy<S> {
    store: Arc<OnceLock<S>>,
    connect: Box<dyn Fn() -> Connecting<S> + Send + Sync>,
    latest: Mutex<Option<Attempt>>,
}

impl<S: Store> Lazy<S> {
    /// Makes the first try at once, so that the first call does not have to.
    pub(crate) fn start<F>(connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<S, ConnectError>> + Send + 'static,
    {
        let lazy = Self { store: Arc::default(), connect: Box::new(move || Box::pin(connect())), latest: None.into() };
        lazy.attempt();
        lazy
    }

    /// The store, or why the latest try could not connect to it.
    async fn connected(&self) -> Result<&S, StoreError> {
        loop {
            if let Some(store) = self.store.get() {
                return Ok(store);
            }
            if let Some(mut attempt) = self.attempt()
                && let Ok(Some(cause)) = attempt.wait_for(Option::is_some).await.as_deref()
            {
                return Err(Arc::clone(cause).into());
            }
        }
    }

    /// Joins the try that is under way, or starts one. It goes on after its callers have given up, since connecting may
    /// take longer than their timeout. Returns `None` once the store is connected.
    fn attempt(&self) -> Option<Attempt> {
        let mut latest = self.latest.lock();
        if let Some(attempt) = latest.as_ref().filter(|attempt| attempt.has_changed().is_ok()) {
            return Some(attempt.clone());
        }
        if self.store.get().is_some() {
            return None;
        }
        let ((failure, attempt), store, connecting) = (watch::channel(None), Arc::clone(&self.store), (self.connect)());
        BACKGROUND.spawn(async move {
            // In a task of its own, so that a driver's panic is reported like any failure.
            let cause: StoreError = match tokio::spawn(connecting).await {
                Ok(Ok(connected)) => return drop(store.set(connected)),
                Ok(Err(cause)) => cause.into(),
                Err(panic) => panic.into(),
            };
            failure.send_replace(Some(Arc::from(cause)));
            sleep(PAUSE).await;
        });
        Some(latest.insert(attempt).clone())
    }
}

/// The `S` that `store` is, or that it is a [`Lazy`] for.
#[cfg(feature = "_sql")]
pub(crate) async fn downcast<S: Store>(store: &(dyn std::any::Any + Send + Sync)) -> Result<Option<&S>, StoreError> {
    match store.downcast_ref::<Lazy<S>>() {
        Some(lazy) => lazy.connected().await.map(Some),
        None => Ok(store.downcast_ref()),
    }
}

impl<S: Store> Store for Lazy<S> {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        self.connected().await?.claim(ticket, ttl).await
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        self.connected().await?.renew(ticket, ttl).await
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        self.connected().await?.complete(ticket, record, ttl).await
    }

    async fn complete_all(&self, completions: &[Completion]) -> Option<Vec<Result<bool, StoreError>>> {
        self.store.get()?.complete_all(completions).await
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        match self.store.get() {
            Some(store) => store.release(ticket).await,
            // No claim has been sent yet, so there is none to take back.
            None => Ok(()),
        }
    }

    async fn peek(&self, key: &[u8; 32], timeout: Duration) -> Result<Option<Held>, StoreError> {
        self.connected().await?.peek(key, timeout).await
    }

    fn shard(&self, key: &[u8; 32]) -> u16 {
        self.store.get().map_or(0, |store| store.shard(key))
    }
}
