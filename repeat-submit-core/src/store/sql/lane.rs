//! Gets steps to the database over one pool. Those that are waiting at the same moment share a statement.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use sqlx::{Error, Pool};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::dialect::Dialect;
use super::loan::Loan;
use super::step::{Outcome, Step};
use crate::store::StoreError;
use crate::store::batch::{Batch, Batcher};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// `None` tells a step's caller to send it again.
type Answer = Option<Outcome>;

pub(super) struct Lane<DB: Dialect> {
    pool: Pool<DB>,
    batcher: Batcher<Step, Answer>,
    /// While a batch waits for its turn, it grows.
    turns: Arc<Semaphore>,
}

impl<DB: Dialect> Lane<DB> {
    pub(super) fn new(pool: Pool<DB>) -> Self {
        let turns = Arc::new(Semaphore::new(DB::STATEMENTS_AT_ONCE));
        Self { pool, batcher: Batcher::new(DB::STEPS_PER_STATEMENT), turns }
    }

    /// Sends `step` until it has an outcome.
    pub(super) async fn send(&self, step: Step, patience: Duration) -> Result<Outcome, StoreError> {
        let send = |batch| send_batch(self.pool.clone(), Arc::clone(&self.turns), batch, patience);
        let attempts = async {
            let mut pause = FIRST_PAUSE;
            loop {
                if let Some(outcome) = self.batcher.run(step.clone(), step.value.len(), send).await? {
                    return Ok(outcome);
                }
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        timeout(patience, attempts).await.map_err(|_| "the database is slow or away, or the key's row is locked")?
    }
}

/// If it runs out of time, callers who joined late and still have some send their steps again.
async fn send_batch<DB: Dialect>(
    pool: Pool<DB>,
    turns: Arc<Semaphore>,
    batch: Batch<Step, Answer>,
    patience: Duration,
) {
    let ready = timeout(patience, async { (turns.acquire().await, Loan::take(&pool).await) }).await;
    let (steps, replies) = batch.close().await;
    let answers = match ready {
        Ok((_turn, Ok(loan))) => timeout(patience, write(loan, &steps)).await.ok(),
        Ok((_, Err(error))) => Some(Err(error)),
        Err(_) => None,
    };
    replies.send(match answers {
        Some(Ok(answers)) => Ok(answers),
        // After a restart, every connection in the pool is found broken once.
        Some(Err(error)) if !DB::is_contention(&error) && !DB::is_disconnection(&error) => Err(error.into()),
        _ => Ok(steps.iter().map(|_| None).collect()),
    });
}

/// A statement cannot write a row twice, so only the first step on each key is taken.
async fn write<DB: Dialect>(mut loan: Loan<DB>, steps: &[Step]) -> Result<Vec<Answer>, Error> {
    let mut keys = HashSet::with_capacity(steps.len());
    let is_first: Vec<bool> = steps.iter().map(|step| keys.insert(step.key)).collect();
    let firsts: Vec<Step> =
        steps.iter().zip(&is_first).filter(|(_, first)| **first).map(|(step, _)| step.clone()).collect();

    let mut outcomes = Vec::new().into_iter();
    if !firsts.is_empty() {
        outcomes = DB::write(loan.connection(), &firsts).await?.into_iter();
        DB::commit(loan.connection()).await?;
    }
    loan.give_back();
    Ok(is_first.into_iter().map(|first| if first { outcomes.next().flatten() } else { None }).collect())
}
