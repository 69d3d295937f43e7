//! Lets a caller drive its own statement, which saves waking the background thread and being woken by it.
//!
//! The caller's thread may block or give up while the statement has a connection, or locks. So the statement is kept
//! here, and is handed over to the background thread if it is dropped, takes long, or stands in another's way.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot::{self, error::RecvError};
use tokio::time::sleep;

use crate::store::runtime::BACKGROUND;

/// Work is handed over once it has been found here twice in a row.
const CHECK_EVERY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Handover(Mutex<State>);

#[derive(Default)]
struct State {
    work: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    /// Whether work has begun since the last check.
    is_new: bool,
    /// Whether [`Handover::watch`] is running.
    is_watched: bool,
}

impl Handover {
    /// Runs `work` on this task until it is handed over, and returns its output either way.
    pub(super) async fn drive<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, RecvError> {
        let (reply, mut output) = oneshot::channel();
        {
            let mut state = self.0.lock();
            state.hand_over();
            state.work = Some(Box::pin(async move { _ = reply.send(work.await) }));
            state.is_new = true;
            if !mem::replace(&mut state.is_watched, true) {
                BACKGROUND.spawn(Arc::clone(self).watch());
            }
        }
        let _if_dropped = HandOverOnDrop(self);
        poll_fn(|context| {
            self.poll_work(context);
            Pin::new(&mut output).poll(context)
        })
        .await
    }

    fn poll_work(&self, context: &mut Context<'_>) {
        // Its timers must be the background runtime's, as its socket is.
        let (_runtime, kept) = (BACKGROUND.enter(), &mut self.0.lock().work);
        *kept = kept.take().and_then(|mut work| work.as_mut().poll(context).is_pending().then_some(work));
    }

    /// Makes the background thread finish the work, if there is any.
    pub(super) fn hand_over(&self) {
        self.0.lock().hand_over();
    }

    /// Runs for as long as new work keeps coming.
    async fn watch(self: Arc<Self>) {
        loop {
            sleep(CHECK_EVERY).await;
            let mut state = self.0.lock();
            if !mem::take(&mut state.is_new) {
                state.is_watched = false;
                return state.hand_over();
            }
        }
    }
}

impl State {
    fn hand_over(&mut self) {
        if let Some(work) = self.work.take() {
            BACKGROUND.spawn(work);
        }
    }
}

struct HandOverOnDrop<'a>(&'a Handover);

impl Drop for HandOverOnDrop<'_> {
    fn drop(&mut self) {
        self.0.hand_over();
    }
}
