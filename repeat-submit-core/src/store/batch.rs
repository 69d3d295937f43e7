//! Gathers the steps that are waiting at the same moment, so that a store can send them together.
//!
//! There is no timer, and no batch waits for the one before it. A step that finds no open batch opens one and starts a
//! task to send it. Others join until that task closes it, which it does once it has a connection.

use std::error::Error;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use super::StoreError;

/// A step counts once more for each time that it carries this many bytes, which keeps large records apart.
const BYTES_PER_STEP: usize = 4096;

type Reply<A> = oneshot::Sender<Result<A, StoreError>>;
type Waiting<S, A> = Arc<Mutex<Option<Vec<(S, Reply<A>)>>>>;

/// Batches steps of type `S`, whose answers are of type `A`.
pub(crate) struct Batcher<S, A> {
    limit: usize,
    /// The latest batch of each runtime. Runtimes share none, as one may be blocked or shutting down.
    open: Mutex<Vec<Open<S, A>>>,
}

struct Open<S, A> {
    runtime: runtime::Id,
    room: usize,
    waiting: Waiting<S, A>,
}

impl<S, A> Batcher<S, A> {
    /// A batch holds at most `limit` steps.
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, open: Mutex::default() }
    }

    /// Adds a step that carries `bytes` at once, and returns a future for its answer. If that opens a batch, `send` is
    /// spawned with it. That task outlives callers who give up, so it must limit its own time.
    ///
    /// Not an `async fn`, whose future would hold room for the step and be copied with every call.
    pub(crate) fn run<G, F>(
        &self,
        step: S,
        bytes: usize,
        send: G,
    ) -> impl Future<Output = Result<A, StoreError>> + use<S, A, G, F>
    where
        G: FnOnce(Batch<S, A>) -> F,
        F: Future<Output = ()> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        if let Some(batch) = self.join(step, reply, 1 + bytes / BYTES_PER_STEP) {
            tokio::spawn(send(batch));
        }
        async { answer.await.unwrap_or_else(|_| Err("the step was dropped without an answer".into())) }
    }

    /// Returns the batch if it is a new one.
    fn join(&self, step: S, reply: Reply<A>, weight: usize) -> Option<Batch<S, A>> {
        let runtime = Handle::current().id();
        let mut open = self.open.lock();
        if let Some(batch) = open.iter_mut().find(|batch| batch.runtime == runtime && batch.room >= weight)
            && let Some(waiting) = &mut *batch.waiting.lock()
        {
            batch.room -= weight;
            waiting.push((step, reply));
            return None;
        }
        open.retain(|batch| batch.runtime != runtime && batch.waiting.lock().is_some());
        let waiting = Arc::new(Mutex::new(Some(vec![(step, reply)])));
        open.push(Open { runtime, room: self.limit.saturating_sub(weight), waiting: Arc::clone(&waiting) });
        Some(Batch(waiting))
    }
}

/// A batch that steps can still join. Dropping it fails them.
pub(crate) struct Batch<S, A>(Waiting<S, A>);

impl<S, A> Batch<S, A> {
    /// Lets the tasks that are ready to run join, and takes the steps whose callers still wait. There may be none.
    pub(crate) async fn close(self) -> (Vec<S>, Replies<A>) {
        go_to_the_back_of_the_run_queue().await;
        let waiting = self.0.lock().take().unwrap_or_default();
        let (steps, replies) = waiting.into_iter().filter(|(_, reply)| !reply.is_closed()).unzip();
        (steps, Replies(replies))
    }
}

impl<S, A> Drop for Batch<S, A> {
    fn drop(&mut self) {
        let _unsent = self.0.lock().take();
    }
}

/// Unlike `tokio::task::yield_now`, this does not wait for the runtime to poll for I/O, which is a system call.
async fn go_to_the_back_of_the_run_queue() {
    let mut yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// The callers of a closed batch.
pub(crate) struct Replies<A>(Vec<Reply<A>>);

impl<A> Replies<A> {
    /// Hands out one answer for each step, in order, or the same error to all.
    pub(crate) fn send(self, answers: Result<Vec<A>, StoreError>) {
        match answers {
            Ok(answers) => self.0.into_iter().zip(answers).for_each(|(reply, answer)| _ = reply.send(Ok(answer))),
            Err(cause) => {
                let cause = Arc::<dyn Error + Send + Sync>::from(cause);
                self.0.into_iter().for_each(|reply| _ = reply.send(Err(Arc::clone(&cause).into())));
            }
        }
    }
}
