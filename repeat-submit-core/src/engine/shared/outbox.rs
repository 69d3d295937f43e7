//! Decides where the [first try](super::first_try) at a call's last write is made, and when.
//!
//! Writes that nobody waits for are gathered for a moment, and then sent together by the background thread. Waking that
//! thread takes about as long as a round trip to a store that is near. So with such a store, the caller's runtime sends a
//! write that its caller waits for, and a full batch of the others. That runtime may block, stand idle or shut down at any
//! time, so the background thread watches those tries, and takes over any that is late.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::Shared;
use super::first_try::{CallersTry, FirstTry};
use super::settle::FinalWrite;
use crate::engine::Settling;
use crate::store::Store;
use crate::store::runtime::BACKGROUND;

const GATHER_FOR: Duration = Duration::from_millis(1);

/// This many writes are sent without waiting for more, so that the store works on them while we prepare the next claims.
const FULL_BATCH: usize = 30;

pub(super) struct Outbox<S: Store>(Mutex<Contents<S>>);

struct Contents<S: Store> {
    gathered: Vec<FinalWrite<S>>,
    watched: Vec<Arc<FirstTry<S>>>,
    /// Whether [`Shared::flush_outbox`] is running.
    is_flushing: bool,
}

impl<S: Store> Default for Outbox<S> {
    fn default() -> Self {
        Self(Mutex::new(Contents { gathered: Vec::new(), watched: Vec::new(), is_flushing: false }))
    }
}

impl<S: Store> Shared<S> {
    /// Has the write made within milliseconds.
    pub(super) fn defer(self: &Arc<Self>, write: FinalWrite<S>) {
        let full = self.with_outbox(|outbox| {
            outbox.gathered.push(write);
            if outbox.gathered.len() != FULL_BATCH || !outbox.gathered.iter().all(FinalWrite::is_quick) {
                return None;
            }
            let runtime = Handle::try_current().ok()?;
            let first_try = FirstTry::new(self, outbox.gathered.drain(..));
            outbox.watched.push(Arc::clone(&first_try));
            Some((runtime, CallersTry(first_try)))
        });
        if let Some((runtime, first_try)) = full {
            runtime.spawn(first_try.make());
        }
    }

    /// Has the write made, and returns the wait for it.
    pub(super) fn send_awaited(self: &Arc<Self>, mut write: FinalWrite<S>) -> Settling {
        let done = write.awaited();
        if !write.is_quick() {
            FirstTry::in_background(self, vec![write], Duration::ZERO);
            return Settling(Some(Box::pin(async { _ = done.await })));
        }
        let first_try = FirstTry::new(self, [write]);
        self.with_outbox(|outbox| outbox.watched.push(Arc::clone(&first_try)));
        let first_try = CallersTry(first_try);
        Settling(Some(Box::pin(async {
            first_try.make().await;
            _ = done.await;
        })))
    }

    fn with_outbox<T>(self: &Arc<Self>, put: impl FnOnce(&mut Contents<S>) -> T) -> T {
        let mut outbox = self.outbox.0.lock();
        let result = put(&mut outbox);
        if !mem::replace(&mut outbox.is_flushing, true) {
            drop(outbox);
            BACKGROUND.spawn(Arc::clone(self).flush_outbox());
        }
        result
    }

    /// Runs until there is nothing left to send or to watch.
    async fn flush_outbox(self: Arc<Self>) {
        let mut watched = Vec::new();
        loop {
            sleep(GATHER_FOR).await;
            let gathered = {
                let mut outbox = self.outbox.0.lock();
                watched.append(&mut outbox.watched);
                if watched.is_empty() && outbox.gathered.is_empty() {
                    outbox.is_flushing = false;
                    return;
                }
                mem::take(&mut outbox.gathered)
            };
            if !gathered.is_empty() {
                FirstTry::in_background(&self, gathered, Duration::ZERO);
            }
            watched.retain(|first_try| {
                if first_try.is_late() {
                    first_try.move_to_background();
                }
                !first_try.is_over()
            });
        }
    }
}
