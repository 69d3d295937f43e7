//! Lets a caller drive its own statement, which saves waking the background thread and being woken by it.
//!
//! The caller's thread may block or give up while the statement has a connection. So the statement is kept here, from
//! where it can be handed over to the background thread at any time.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Context;

use parking_lot::Mutex;
use tokio::sync::oneshot::{self, error::RecvError};

use crate::store::runtime::BACKGROUND;

#[derive(Default)]
pub(super) struct Handover(Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>);

impl Handover {
    /// Runs `work` on this task until it is handed over, and returns its output either way. One caller at a time.
    pub(super) async fn drive<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, RecvError> {
        let (reply, mut output) = oneshot::channel();
        *self.0.lock() = Some(Box::pin(async move { _ = reply.send(work.await) }));
        let _if_dropped = HandOverOnDrop(self);
        poll_fn(|context| {
            self.poll_work(context);
            Pin::new(&mut output).poll(context)
        })
        .await
    }

    fn poll_work(&self, context: &mut Context<'_>) {
        // Its timers must be the background runtime's, as its socket is.
        let (_runtime, mut kept) = (BACKGROUND.enter(), self.0.lock());
        *kept = kept.take().and_then(|mut work| work.as_mut().poll(context).is_pending().then_some(work));
    }

    /// Makes the background thread finish the work, if there is any.
    pub(super) fn hand_over(&self) {
        let work = self.0.lock().take();
        if let Some(work) = work {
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
