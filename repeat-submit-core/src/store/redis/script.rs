//! Steps as calls of `steps.lua`, and its replies as results.

use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::Lazy;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, RedisError, Script, ServerErrorKind, Value};

use crate::store::{Held, StoreError, Ticket};

const SOURCE: &str = include_str!("steps.lua");
static SCRIPT: Lazy<Script> = Lazy::new(|| Script::new(SOURCE));

const PREFIX: &[u8] = b"repeat-submit:";

#[derive(Clone)]
pub(super) struct Step {
    pub(super) ticket: Ticket,
    pub(super) action: Action,
    /// Whether it follows a Cluster's `ASK` redirect.
    pub(super) asking: bool,
}

#[derive(Clone)]
pub(super) enum Action {
    Claim(Duration),
    /// A claim as a plain `SET`, which takes the server two thirds of the time. If that does not take the key, it is
    /// `Refused`, and only the script can tell why.
    PlainClaim(Duration),
    Renew(Duration),
    Complete(Duration, Arc<[u8]>),
    Release,
    Peek,
}

#[derive(Clone, Debug)]
pub(super) enum StepResult {
    Applied,
    /// The key does not hold the step's owner token, or a peek found it free.
    Refused,
    Held(Held),
    /// In a Cluster, the key is on another node: for good, or with `asking` while its slot moves.
    Redirected {
        host: String,
        port: u16,
        asking: bool,
    },
    Failed(String),
}

pub(super) fn key(digest: &[u8; 32]) -> [u8; PREFIX.len() + 64] {
    let mut key = [0; PREFIX.len() + 64];
    let (prefix, digits) = key.split_at_mut(PREFIX.len());
    prefix.copy_from_slice(PREFIX);
    hex::encode_to_slice(digest, digits).expect("there are two digits for each byte");
    key
}

impl Step {
    pub(super) fn new(ticket: &Ticket, action: Action) -> Self {
        Self { ticket: ticket.clone(), action, asking: false }
    }

    pub(super) fn bytes(&self) -> usize {
        self.ticket.owner.len() + if let Action::Complete(_, record) = &self.action { record.len() } else { 0 }
    }

    /// Whether a duplicate could run if a failover lost this step. A lost renewal is made good by the next one.
    pub(super) fn must_survive(&self) -> bool {
        matches!(self.action, Action::Claim(_) | Action::PlainClaim(_) | Action::Complete(..))
    }

    fn letter(&self) -> u8 {
        match self.action {
            Action::Claim(_) | Action::PlainClaim(_) => b'c',
            Action::Renew(_) => b'n',
            Action::Complete(..) => b'f',
            Action::Release => b'r',
            Action::Peek => b'p',
        }
    }
}

/// How a call names the script.
#[derive(Clone, Copy)]
pub(super) enum By {
    Hash,
    /// Also puts it in the server's cache.
    Source,
}

pub(super) fn call(steps: &[&Step], by: By) -> Cmd {
    let bytes = steps.iter().map(|step| 100 + step.bytes()).sum::<usize>();
    let mut call = Cmd::with_capacity(4 + 4 * steps.len(), 64 + bytes);
    match by {
        By::Hash => call.arg("EVALSHA").arg(SCRIPT.get_hash()),
        By::Source => call.arg("EVAL").arg(SOURCE),
    };
    call.arg(steps.len());
    for step in steps {
        call.arg(&key(&step.ticket.key)[..]);
    }
    call.arg(&steps.iter().map(|step| step.letter()).collect::<Vec<_>>()[..]);
    for step in steps {
        call.arg(&*step.ticket.owner);
        match &step.action {
            Action::Claim(ttl) | Action::PlainClaim(ttl) | Action::Renew(ttl) => _ = call.arg(millis(*ttl)),
            Action::Complete(ttl, record) => _ = call.arg(millis(*ttl)).arg(&**record),
            Action::Release | Action::Peek => {}
        }
    }
    call
}

pub(super) fn plain_claim(ticket: &Ticket, ttl: Duration) -> Cmd {
    let mut set = Cmd::with_capacity(6, 128 + ticket.owner.len());
    set.arg("SET").arg(&key(&ticket.key)[..]).arg(&*ticket.owner).arg("NX").arg("PX").arg(millis(ttl));
    set
}

/// Never 0, which is an error to `SET` and for ever to `WAIT`.
pub(super) fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX).max(1)
}

pub(super) fn is_missing(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error) if error.kind() == Some(ServerErrorKind::NoScript))
}

/// Whether the server is sharded, and refused a call because its keys are not on one shard. Some proxies give that
/// error no code of its own.
pub(super) fn spans_shards(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error) if error.to_string().to_ascii_uppercase().contains("CROSSSLOT"))
}

/// Puts the script in the server's cache, and so checks that we may run it.
pub(super) async fn load(connection: &mut MultiplexedConnection) -> Result<(), StoreError> {
    // A call without keys suits any node of a Cluster, but some services refuse it.
    if connection.send_packed_command(&call(&[], By::Source)).await?.extract_error().is_ok() {
        return Ok(());
    }
    // This changes nothing, since no call has that owner token.
    let release = Step::new(&Ticket::new([0; 32], *b"nobody", Duration::ZERO), Action::Release);
    let mut results = [StepResult::Applied];
    read(connection.send_packed_command(&call(&[&release], By::Source)).await?, &mut results)?;
    match results {
        [StepResult::Failed(cause)] => Err(cause.into()),
        _ => Ok(()),
    }
}

/// Reads the reply to one call into the results of its steps, which start as `Applied`.
///
/// An error means that the connection is of no more use.
pub(super) fn read(reply: Value, results: &mut [StepResult]) -> Result<(), StoreError> {
    const UNEXPECTED: &str = "Redis gave an unexpected reply to the script";
    let exceptions = match reply {
        Value::Array(exceptions) => exceptions,
        Value::ServerError(error) => {
            let asking = error.kind() == Some(ServerErrorKind::Ask);
            let error = RedisError::from(error);
            results.fill(match error.redirect_node().and_then(|(node, _slot)| node.rsplit_once(':')) {
                Some((host, port)) => StepResult::Redirected { host: host.to_owned(), port: port.parse()?, asking },
                None => failure(error.to_string())?,
            });
            return Ok(());
        }
        _ => return Err(UNEXPECTED.into()),
    };
    for exception in exceptions {
        let Value::Array(mut fields) = exception else { return Err(UNEXPECTED.into()) };
        let [Value::Int(index), details @ ..] = &mut fields[..] else { return Err(UNEXPECTED.into()) };
        let place = usize::try_from(*index)?.wrapping_sub(1);
        *results.get_mut(place).ok_or(UNEXPECTED)? = match details {
            [] => StepResult::Refused,
            [Value::BulkString(message)] => failure(String::from_utf8_lossy(message).into_owned())?,
            [Value::BulkString(value), Value::Int(ttl)] => match u64::try_from(*ttl) {
                Ok(ttl) => {
                    StepResult::Held(Held { value: std::mem::take(value), remaining: Duration::from_millis(ttl) })
                }
                Err(_) => StepResult::Failed("the key holds a value that never expires, which no guard wrote".into()),
            },
            _ => return Err(UNEXPECTED.into()),
        };
    }
    Ok(())
}

/// `READONLY` is sought in the text, because Redis 6 gives it no code of its own inside a script.
fn failure(message: String) -> Result<StepResult, StoreError> {
    if message.contains("READONLY") { Err(message.into()) } else { Ok(StepResult::Failed(message)) }
}
