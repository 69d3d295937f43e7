//! Gets steps to the database. Those that are waiting at the same moment share a statement, which the background
//! thread sends. A step that has no company is sent by its caller.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use sqlx::Error;
use tokio::time::{sleep, timeout};

use super::dialect::Dialect;
use super::link::{Borrowed, Links};
use super::overdue::Overdue;
use super::upsert::{Answer, Upsert, Upserted};
use crate::store::StoreError;
use crate::store::batch::{Batch, Batcher};
use crate::store::runtime::BACKGROUND;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// How long a step that nobody waits for is held back to share a commit, since every commit delays the claims.
const GATHER_FOR: Duration = Duration::from_millis(5);

/// A step's answer, or the error that its whole batch met.
type Reply = Result<Answer, Arc<Error>>;

pub(super) struct Sender<DB: Dialect> {
    /// While a batch waits for one of these, it grows.
    pub(super) links: Links<DB>,
    awaited: Batcher<Upsert, Reply>,
    deferred: Batcher<Upsert, Reply>,
    /// Counts the awaited steps, each of which holds a clone.
    under_way: Arc<()>,
    overdue: Option<Arc<Overdue<DB>>>,
}

impl<DB: Dialect> Sender<DB> {
    pub(super) fn new(links: Links<DB>, overdue: Option<Arc<Overdue<DB>>>) -> Arc<Self> {
        let batcher = || Batcher::new(DB::STEPS_PER_STATEMENT);
        Arc::new(Self { links, awaited: batcher(), deferred: batcher(), under_way: Arc::default(), overdue })
    }

    /// Whether any store on this database has [announced](Overdue::is_announced) leases that it has yet to extend.
    pub(super) fn leases_are_overdue(&self) -> bool {
        self.overdue.as_deref().is_some_and(Overdue::is_announced)
    }

    /// Sends `step` until it has an outcome.
    pub(super) async fn send(self: &Arc<Self>, step: Upsert, limit: Duration) -> Result<Upserted, StoreError> {
        let attempts = async {
            let under_way = (!step.is_deferred).then(|| Arc::clone(&self.under_way));
            let mut is_alone = under_way.as_ref().is_some_and(|count| Arc::strong_count(count) == 2);
            let mut pause = FIRST_PAUSE;
            loop {
                let alone = if take(&mut is_alone) { self.send_alone(step.clone(), limit).await? } else { None };
                let reply = match alone {
                    Some(reply) => reply,
                    None => self.join_batch(step.clone(), limit).await?,
                };
                match reply {
                    Ok(Some(outcome)) => return Ok(outcome),
                    Ok(None) => {}
                    // A statement on a broken connection may still arrive later. That matters only for a claim, which
                    // could take a key that has been released. The guard must hear of it, and resends it itself.
                    Err(error) if matches!(*error, Error::Io(_)) && !step.claims => {}
                    Err(error) => return Err(error.into()),
                }
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        timeout(limit, attempts).await.map_err(|_| "the database is slow or away, or the key's row is locked")?
    }

    /// Sends the step from the caller's task. Returns `None` if no link is ready.
    async fn send_alone(self: &Arc<Self>, step: Upsert, limit: Duration) -> Result<Option<Reply>, StoreError> {
        let sender = Arc::clone(self);
        let sending = async move {
            let link = sender.links.try_borrow()?;
            sender.write(Ok(Some(link)), &[step], limit).await.pop()
        };
        Ok(self.links.handover.drive(sending).await?)
    }

    fn join_batch(self: &Arc<Self>, step: Upsert, limit: Duration) -> impl Future<Output = Result<Reply, StoreError>> {
        let _runtime = BACKGROUND.enter();
        let (bytes, is_deferred) = (step.value.len().max(step.owner.len()), step.is_deferred);
        let batcher = if is_deferred { &self.deferred } else { &self.awaited };
        batcher.run(step, bytes, move |batch| Arc::clone(self).send_batch(batch, is_deferred, limit))
    }

    /// `limit` is the first caller's timeout. If it runs out, those who joined later send their steps again.
    async fn send_batch(self: Arc<Self>, batch: Batch<Upsert, Reply>, is_deferred: bool, limit: Duration) {
        if is_deferred {
            sleep(GATHER_FOR).await;
        }
        let link = self.links.borrow(limit).await;
        let (steps, replies) = batch.close().await;
        replies.send(Ok(self.write(link, &steps, limit).await));
    }

    async fn write(
        &self,
        link: Result<Option<Borrowed<'_, DB>>, Error>,
        steps: &[Upsert],
        limit: Duration,
    ) -> Vec<Reply> {
        let answers = match link {
            Ok(Some(link)) if !steps.is_empty() && !self.leases_are_overdue() => {
                write_each_key_once(link, steps, limit).await
            }
            link => link.map(|_| vec![None; steps.len()]),
        };
        if let (Some(overdue), Ok(answers)) = (&self.overdue, &answers) {
            overdue.note(steps, answers);
        }
        match answers {
            Ok(answers) => answers.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(Arc::new(error)); steps.len()],
        }
    }
}

/// Leaves for a later batch all but the first step on each key: a statement cannot write a row twice. The keys go in
/// order, so that no two nodes lock them in opposite ways.
async fn write_each_key_once<DB: Dialect>(
    link: Borrowed<'_, DB>,
    steps: &[Upsert],
    limit: Duration,
) -> Result<Vec<Answer>, Error> {
    let mut chosen: Vec<_> = steps.iter().collect();
    chosen.sort_by_key(|step| step.key);
    chosen.dedup_by_key(|step| step.key);
    let written = link.run(limit, &chosen[..], |session, steps| Box::pin(DB::write(session, steps)));
    let mut answers = written.await?.unwrap_or_default();
    Ok(steps.iter().map(|step| answers.remove(&step.key)).collect())
}
