//! Decides who makes the first try at a call's [last write](super::settle), and when.
//!
//! Writes are gathered for a moment, and sent together by the background thread. Waking that thread costs more than a
//! write does, so the caller's runtime sends a write that its caller waits for, and a full parcel of others. That runtime
//! may block, stand idle or shut down at any time, so the background thread watches those parcels and takes over.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::Shared;
use super::parcel::{Courier, Parcel};
use super::settle::FinalWrite;
use crate::engine::Settling;
use crate::store::Store;
use crate::store::runtime::BACKGROUND;

/// How long writes are gathered.
const GATHERING: Duration = Duration::from_millis(1);

/// This many writes are sent at once, so that the store works on them while we prepare the next claims.
const FULL_PARCEL: usize = 30;

/// How long the caller's runtime has for a full parcel. It gets no more of them for `RESPITE` if it is late, since a
/// store that is merely slow would otherwise be sent everything twice.
const PATIENCE: Duration = Duration::from_millis(10);
const RESPITE: Duration = Duration::from_millis(50);

pub(super) struct Outbox<S: Store>(Mutex<Contents<S>>);

struct Contents<S: Store> {
    gathered: Vec<Option<FinalWrite<S>>>,
    /// The parcels that callers' runtimes have, and for how long each may keep its own.
    watched: Vec<(Arc<Parcel<S>>, Duration)>,
    last_takeover: Option<Instant>,
    /// Whether [`Shared::attend_outbox`] is running.
    is_attended: bool,
}

impl<S: Store> Default for Outbox<S> {
    fn default() -> Self {
        Self(Mutex::new(Contents {
            gathered: Vec::new(),
            watched: Vec::new(),
            last_takeover: None,
            is_attended: false,
        }))
    }
}

impl<S: Store> Shared<S> {
    /// Has the write made within milliseconds.
    pub(super) fn defer(self: &Arc<Self>, write: FinalWrite<S>) {
        let full = self.with_outbox(|outbox| {
            outbox.gathered.push(Some(write));
            if outbox.gathered.len() != FULL_PARCEL || outbox.last_takeover.is_some_and(|at| at.elapsed() < RESPITE) {
                return None;
            }
            let runtime = Handle::try_current().ok()?;
            let courier =
                Courier::new(mem::replace(&mut outbox.gathered, Vec::with_capacity(FULL_PARCEL)), self.timeout);
            outbox.watched.push((courier.parcel(), PATIENCE));
            Some((runtime, courier))
        });
        if let Some((runtime, courier)) = full {
            runtime.spawn(courier.deliver());
        }
    }

    /// Has the write made, and returns the wait for it.
    pub(super) fn send_awaited(self: &Arc<Self>, mut write: FinalWrite<S>) -> Settling {
        let done = write.awaited();
        let courier = Courier::new(vec![Some(write)], self.timeout);
        // The lease is no longer renewed, so a long timeout must not use it up.
        self.with_outbox(|outbox| outbox.watched.push((courier.parcel(), self.timeout.min(self.lease / 2))));
        Settling(Some(Box::pin(async move {
            courier.deliver().await;
            _ = done.await;
        })))
    }

    fn with_outbox<T>(self: &Arc<Self>, put: impl FnOnce(&mut Contents<S>) -> T) -> T {
        let mut outbox = self.outbox.0.lock();
        let result = put(&mut outbox);
        if !mem::replace(&mut outbox.is_attended, true) {
            drop(outbox);
            BACKGROUND.spawn(Arc::clone(self).attend_outbox());
        }
        result
    }

    async fn attend_outbox(self: Arc<Self>) {
        let mut watched = Vec::new();
        loop {
            sleep(GATHERING).await;
            let gathered = {
                let mut outbox = self.outbox.0.lock();
                watched.append(&mut outbox.watched);
                if watched.is_empty() && outbox.gathered.is_empty() {
                    outbox.is_attended = false;
                    return;
                }
                mem::take(&mut outbox.gathered)
            };
            Parcel::new(gathered, self.timeout).send_in_background();
            watched.retain(|(parcel, patience)| {
                if parcel.is_late(*patience) && parcel.send_in_background() {
                    self.outbox.0.lock().last_takeover = Some(Instant::now());
                }
                !parcel.is_empty()
            });
        }
    }
}
