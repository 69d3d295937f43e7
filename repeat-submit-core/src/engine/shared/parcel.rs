//! Makes the first try at some [last writes](super::settle), in one task and under one timeout.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use super::settle::{FinalWrite, Step};
use crate::store::Store;
use crate::store::runtime::{BACKGROUND, timed_out};

/// A caller who has not begun to send by then is doing something else first.
const TIME_TO_BEGIN: Duration = Duration::from_millis(1);

pub(super) struct Parcel<S: Store> {
    /// Whoever takes a write out must see it through.
    writes: Mutex<Vec<Option<FinalWrite<S>>>>,
    /// Not Tokio's clock, which a test may have paused on the caller's runtime.
    packed: Instant,
    timeout: Duration,
    is_sent: AtomicBool,
}

impl<S: Store> Parcel<S> {
    pub(super) fn new(writes: Vec<Option<FinalWrite<S>>>, timeout: Duration) -> Self {
        Self { writes: Mutex::new(writes), packed: Instant::now(), timeout, is_sent: false.into() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.writes.lock().is_empty()
    }

    /// Whether its courier has had it for longer than `patience`, or is not even sending it.
    pub(super) fn is_late(&self, patience: Duration) -> bool {
        self.packed.elapsed() > if self.is_sent.load(Relaxed) { patience } else { TIME_TO_BEGIN }
    }

    /// Moves the writes that have no answer yet to the background thread. Returns whether there were any.
    pub(super) fn send_in_background(&self) -> bool {
        let writes = mem::take(&mut *self.writes.lock());
        let has_writes = writes.iter().any(Option::is_some);
        if has_writes {
            let rest = Self { packed: self.packed, ..Self::new(writes, self.timeout) };
            BACKGROUND.spawn(async move { rest.send().await });
        }
        has_writes
    }

    async fn send(&self) {
        self.is_sent.store(true, Relaxed);
        let send = async |(index, step): (usize, Option<Step<S>>)| {
            let answer = step?.send().await;
            let write = self.writes.lock().get_mut(index)?.take()?;
            write.follow_up(answer);
            Some(())
        };
        let tries =
            join_all(self.writes.lock().iter().map(|write| Some(write.as_ref()?.step())).enumerate().map(&send));
        // Tokio would otherwise break off after every 128 answers.
        _ = timeout(self.timeout.saturating_sub(self.packed.elapsed()), unconstrained(tries)).await;
        let unanswered = mem::take(&mut *self.writes.lock());
        unanswered.into_iter().flatten().for_each(|write| write.follow_up(Err(timed_out(self.timeout))));
    }
}

/// Sends a parcel from a caller's runtime. If it is dropped first, the background thread does so at once.
pub(super) struct Courier<S: Store>(Arc<Parcel<S>>);

impl<S: Store> Courier<S> {
    pub(super) fn new(writes: Vec<Option<FinalWrite<S>>>, timeout: Duration) -> Self {
        Self(Parcel::new(writes, timeout).into())
    }

    pub(super) fn parcel(&self) -> Arc<Parcel<S>> {
        Arc::clone(&self.0)
    }

    pub(super) async fn deliver(self) {
        // A store needs Tokio, and a permit may be settled on any executor.
        if Handle::try_current().is_ok() {
            self.0.send().await;
        }
    }
}

impl<S: Store> Drop for Courier<S> {
    fn drop(&mut self) {
        self.0.send_in_background();
    }
}
