//! One connection to a primary, and one exchange on it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Cmd, Pipeline, Value, cmd, from_redis_value};
use tokio::time::Instant;

use super::RedisOptions;
use super::script::{self, By, Outcome, Step};
use super::server::{self, Info, Server};
use crate::store::StoreError;

/// Replicas come and go, so a batch asks after them in passing if the last answer is older than this.
const REPLICA_CHECK: Duration = Duration::from_millis(10);

pub(super) struct Link {
    connection: MultiplexedConnection,
    /// A script's keys must share a slot in a Cluster, so there each step is a call of its own.
    clustered: bool,
    confirm: bool,
    has_replica: AtomicBool,
    checked: Mutex<Instant>,
    spent: AtomicBool,
}

impl Link {
    pub(super) async fn open(server: &Server, options: RedisOptions) -> Result<Self, StoreError> {
        server::promptly(async {
            let mut connection = server.connect().await?;
            let info = Info::ask(&mut connection).await?;
            info.check_primary()?;
            if !options.allow_eviction {
                info.check_eviction()?;
            }
            script::call(&[], By::Source).exec_async(&mut connection).await?;
            Ok(Self {
                connection,
                clustered: info.is_cluster(),
                confirm: options.wait_for_replica,
                has_replica: info.has_replica().into(),
                checked: Instant::now().into(),
                spent: false.into(),
            })
        })
        .await
    }

    pub(super) fn has_replica(&self) -> bool {
        self.has_replica.load(Relaxed)
    }

    /// Whether a batch may send `WAIT`, which holds up everything behind it.
    pub(super) fn may_block(&self) -> bool {
        self.confirm && self.has_replica()
    }

    /// Whether to look for the primary anew.
    pub(super) fn is_spent(&self) -> bool {
        self.spent.load(Relaxed)
    }

    pub(super) fn retire(&self) {
        self.spent.store(true, Relaxed);
    }

    /// Takes one round trip, unless the server has forgotten the script or gained its first replica.
    pub(super) async fn exchange(&self, steps: &[Step], timeout: Duration) -> Result<Vec<Outcome>, StoreError> {
        let steps_per_call = if self.clustered { 1 } else { steps.len() };
        let must_survive = steps.iter().any(Step::must_survive);
        let waits = must_survive && self.may_block();
        let checks = waits || self.is_check_due();

        let mut replies = Vec::new();
        for by in [By::Hash, By::Source] {
            let mut pipeline = Pipeline::new();
            for call in steps.chunks(steps_per_call) {
                if call[0].asking {
                    pipeline.cmd("ASKING");
                }
                pipeline.add_command(script::call(call, by));
            }
            if waits {
                pipeline.add_command(wait(timeout));
            }
            if checks {
                pipeline.cmd("INFO").arg("replication");
            }
            replies = self.connection.clone().req_packed_commands(&pipeline, 0, pipeline.len()).await?;
            if !replies.iter().any(script::is_missing) {
                break;
            }
        }

        let mut replies = replies.into_iter();
        let mut next = || replies.next().ok_or("Redis left a command unanswered");
        let mut outcomes = vec![Outcome::Applied; steps.len()];
        for (call, outcomes) in steps.chunks(steps_per_call).zip(outcomes.chunks_mut(steps_per_call)) {
            if call[0].asking {
                next()?;
            }
            script::read(next()?, outcomes)?;
        }
        let mut copies = waits.then(&mut next).transpose()?;
        if checks {
            self.learn(&Info::read(next()?)?)?;
        }
        if copies.is_none() && must_survive && self.may_block() {
            copies = Some(self.connection.clone().req_packed_command(&wait(timeout)).await?);
        }
        if let Some(copies) = copies {
            confirm(copies, steps, &mut outcomes)?;
        }
        Ok(outcomes)
    }

    fn is_check_due(&self) -> bool {
        self.checked.lock().elapsed() > REPLICA_CHECK
    }

    fn learn(&self, info: &Info) -> Result<(), StoreError> {
        info.check_primary()?;
        if info.has_replica() {
            self.has_replica.store(true, Relaxed);
        } else if self.has_replica() {
            // The last replica may have left because it was promoted.
            self.retire();
        }
        *self.checked.lock() = Instant::now();
        Ok(())
    }
}

/// Leaves half of the time for another try, which succeeds at once if the replica has gone.
fn wait(timeout: Duration) -> Cmd {
    cmd("WAIT").arg(1).arg(script::millis(timeout / 2)).take()
}

fn confirm(copies: Value, steps: &[Step], outcomes: &mut [Outcome]) -> Result<(), StoreError> {
    if from_redis_value::<u64>(copies.extract_error()?)? == 0 {
        for (step, outcome) in steps.iter().zip(outcomes) {
            if step.must_survive() && matches!(outcome, Outcome::Applied) {
                *outcome = Outcome::Failed("no Redis replica confirmed the write in time".into());
            }
        }
    }
    Ok(())
}
