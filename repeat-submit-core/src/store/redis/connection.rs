//! One connection to a primary, and one exchange on it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Cmd, ConnectionAddr, Pipeline, Value, cmd, from_redis_value};
use tokio::time::Instant;

use super::RedisOptions;
use super::info::Info;
use super::script::{self, Action, By, Step, StepResult};
use super::server::{self, Server};
use crate::store::StoreError;

/// Replicas come and go, so a batch also asks for their number if the last answer is older than this.
const REPLICA_CHECK: Duration = Duration::from_millis(10);

/// The server does nothing else while a script runs, and Lua's stack is small.
const STEPS_PER_CALL: usize = 128;

pub(super) struct Connection {
    inner: MultiplexedConnection,
    pub(super) address: ConnectionAddr,
    pub(super) opened: Instant,
    /// On a sharded server a script's keys must share a slot, so there each step is a call of its own. A Cluster says
    /// that it is sharded. A proxy in front of shards only shows it by refusing a call.
    is_sharded: AtomicBool,
    wait_for_replica: bool,
    /// The highest number of replicas that this connection has seen.
    replicas: AtomicUsize,
    checked: Mutex<Instant>,
    retired: AtomicBool,
}

impl Connection {
    pub(super) async fn open(server: &Server, options: RedisOptions) -> Result<Self, StoreError> {
        server::with_connect_timeout(async {
            let mut connection = server.connect().await?;
            let info = Info::ask(&mut connection).await?;
            info.check_primary()?;
            if !options.allow_eviction {
                info.check_eviction()?;
            }
            script::load(&mut connection).await?;
            Ok(Self {
                inner: connection,
                address: server.address().clone(),
                opened: Instant::now(),
                is_sharded: info.is_cluster().into(),
                wait_for_replica: options.wait_for_replica,
                replicas: info.replicas().into(),
                checked: Instant::now().into(),
                retired: false.into(),
            })
        })
        .await
    }

    /// Fails if claims would have to wait for a replica, and the server has no `WAIT`.
    pub(super) async fn check_wait(&self) -> Result<(), StoreError> {
        if self.may_block() {
            // Waiting for no replicas returns at once.
            let ask = async { Ok(self.inner.clone().req_packed_command(cmd("WAIT").arg(0).arg(1)).await?) };
            read_copies(server::with_connect_timeout(ask).await?)?;
        }
        Ok(())
    }

    pub(super) fn has_replica(&self) -> bool {
        self.replicas.load(Relaxed) > 0
    }

    /// Whether a batch may send `WAIT`, which holds up everything behind it.
    pub(super) fn may_block(&self) -> bool {
        self.wait_for_replica && self.has_replica()
    }

    /// Whether to close this connection and look for the primary again.
    pub(super) fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    pub(super) fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    /// Takes one round trip, unless the server has forgotten the script, gained its first replica, has one that is slow, or
    /// turned out to be sharded.
    pub(super) async fn exchange(&self, steps: &[Step], timeout: Duration) -> Result<Vec<StepResult>, StoreError> {
        let must_survive = steps.iter().any(Step::must_survive);
        let waits = must_survive && self.may_block();
        let checks = self.checked.lock().elapsed() > REPLICA_CHECK;
        let scripted: Vec<_> = steps.iter().filter(|step| !matches!(step.action, Action::PlainClaim(_))).collect();

        let send = async |steps_per_call, by| {
            let mut pipeline = commands(steps, &scripted, steps_per_call, by);
            if waits {
                pipeline.add_command(self.wait(timeout));
            }
            if checks {
                pipeline.add_command(ask_for_replicas());
            }
            self.inner.clone().req_packed_commands(&pipeline, 0, pipeline.len()).await
        };
        let mut steps_per_call = if self.is_sharded.load(Relaxed) { 1 } else { STEPS_PER_CALL };
        let mut by = By::Hash;
        let replies = loop {
            let replies = send(steps_per_call, by).await?;
            if steps_per_call > 1 && replies.iter().any(script::spans_shards) {
                self.is_sharded.store(true, Relaxed);
                steps_per_call = 1;
            } else if matches!(by, By::Hash) && replies.iter().any(script::is_missing) {
                by = By::Source;
            } else {
                break replies;
            }
        };

        let mut replies = replies.into_iter();
        let mut next = || replies.next().ok_or("Redis left a command unanswered");
        let mut results = vec![StepResult::Applied; scripted.len()];
        for (call, results) in scripted.chunks(steps_per_call).zip(results.chunks_mut(steps_per_call)) {
            if call[0].asking {
                next()?;
            }
            script::read(next()?, results)?;
        }
        for (index, _) in steps.iter().enumerate().filter(|(_, step)| matches!(step.action, Action::PlainClaim(_))) {
            results.insert(index, if next()? == Value::Okay { StepResult::Applied } else { StepResult::Refused });
        }
        let mut copies = waits.then(&mut next).transpose()?;
        if checks {
            self.update_replicas(next()?)?;
        }
        if self.is_retired() && steps.iter().any(|step| matches!(step.action, Action::Renew(_))) {
            // No replica confirms a renewal, so this one may have gone to a primary that was replaced.
            return Err("a Redis replica has left, perhaps to become the primary".into());
        }
        if copies.is_none() && must_survive && self.may_block() {
            copies = Some(self.inner.clone().req_packed_command(&self.wait(timeout)).await?);
        }
        if let Some(copies) = copies
            && !self.is_confirmed(read_copies(copies)?).await?
        {
            for (step, result) in steps.iter().zip(&mut results) {
                if step.must_survive() && matches!(result, StepResult::Applied) {
                    *result = StepResult::Failed("no Redis replica confirmed the write in time".into());
                }
            }
        }
        Ok(results)
    }

    /// Whether it is enough that this many replicas have a write.
    async fn is_confirmed(&self, copies: usize) -> Result<bool, StoreError> {
        if copies >= self.replicas.load(Relaxed) {
            return Ok(true);
        }
        self.update_replicas(self.inner.clone().req_packed_command(&ask_for_replicas()).await?)?;
        // One confirmation is enough if the other replicas are merely slow. If one has disconnected, it may be the new
        // primary, so all must confirm.
        Ok(copies > 0 && !self.is_retired())
    }

    fn update_replicas(&self, info: Value) -> Result<(), StoreError> {
        let info = Info::read(info)?;
        info.check_primary()?;
        if self.replicas.fetch_max(info.replicas(), Relaxed) > info.replicas() {
            // A replica may have left because it was promoted.
            self.retire();
        }
        *self.checked.lock() = Instant::now();
        Ok(())
    }

    /// Waits for every replica, since any may be promoted. Leaves half of the time for another try, which succeeds at
    /// once if a replica has gone.
    fn wait(&self, timeout: Duration) -> Cmd {
        cmd("WAIT").arg(self.replicas.load(Relaxed)).arg(script::millis(timeout / 2)).take()
    }
}

/// The calls of the script for the `scripted` ones among the `steps`, and then the plain claims.
fn commands(steps: &[Step], scripted: &[&Step], steps_per_call: usize, by: By) -> Pipeline {
    let mut pipeline = Pipeline::with_capacity(steps.len() - scripted.len() + 3);
    for call in scripted.chunks(steps_per_call) {
        if call[0].asking {
            pipeline.cmd("ASKING");
        }
        pipeline.add_command(script::call(call, by));
    }
    for step in steps {
        if let Action::PlainClaim(ttl) = step.action {
            pipeline.add_command(script::plain_claim(&step.ticket, ttl));
        }
    }
    pipeline
}

/// Reads the reply to `WAIT`: how many replicas have this connection's writes.
fn read_copies(reply: Value) -> Result<usize, StoreError> {
    let copies = reply.extract_error().map_err(|cause| {
        format!(
            "this Redis server has a replica, but refused WAIT, which confirms that the replica has a claim ({cause}). \
             Allow that command, or accept that a failover can lose claims with `?wait_for_replica=false` in the URL \
             or `RedisOptions::wait_for_replica`"
        )
    })?;
    Ok(from_redis_value(copies)?)
}

fn ask_for_replicas() -> Cmd {
    cmd("INFO").arg("replication").take()
}
