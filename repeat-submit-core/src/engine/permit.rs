//! The right to run a body, and each way of giving it up.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{BoxFuture, Engine, LeaseId, Policy, Request};
use crate::key::Fingerprint;
use crate::memory::Key;
use crate::observe;
use crate::record::{Phase, Record};
use crate::saved::Saved;

/// A claimed key. Do the work, then call [`succeed`](Self::succeed) or [`fail`](Self::fail); or let [`run`](Self::run)
/// do both.
///
/// Dropping it counts as an interruption: the work may or may not have taken effect.
///
/// ```
/// use repeat_submit::{Call, Reason};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let export = || Call::named("export").claim();
///
/// export().await?.fail().await; // A failure frees the key,
/// drop(export().await?); // and an interruption holds it.
/// assert_eq!(export().await.unwrap_err().reason(), Reason::Interrupted);
/// # Ok(()) }
/// ```
#[must_use = "dropping a permit counts as an interrupted call"]
pub struct Permit {
    // A permit is moved several times in each call, so it takes from its request only what memory needs.
    engine: Engine,
    name: &'static str,
    /// `None` if the call is not guarded.
    key: Option<Key>,
    fingerprint: Option<Fingerprint>,
    window: Duration,
    on_error: Policy,
    on_interrupt: Policy,
    keeps_result: bool,
    /// If a shared store has the claim. It has none of a call that failed open.
    leased: Option<Box<(Request, LeaseId)>>,
    /// `None` once settled.
    pub(super) on_drop: Option<Ending>,
}

#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
    /// It failed, and is known to have had no effect.
    #[cfg(feature = "http")]
    Declined,
    Interrupted,
    NeverBegan,
}

impl Permit {
    #[inline(always)]
    pub(super) fn new(request: Request, lease: Option<LeaseId>) -> Self {
        let Request { name, fingerprint, window, on_error, on_interrupt, .. } = request;
        let (key, keeps_result) = (request.is_guarded.then(|| request.memory_key()), request.keeps_result());
        let (engine, leased) = match lease {
            None => (request.engine, None),
            Some(lease) => (request.engine.clone(), Some(Box::new((request, lease)))),
        };
        let on_drop = Some(Ending::Interrupted);
        let permit =
            Self { engine, name, key, fingerprint, window, on_error, on_interrupt, keeps_result, leased, on_drop };
        observe::debug(name, "admitted");
        permit
    }

    /// Reports success: duplicates are refused as `Completed` for the window.
    #[inline]
    pub fn succeed(mut self) -> Settling {
        self.end(Ending::Succeeded, None)
    }

    /// Reports failure: the key is free again, unless [`on_error`](crate::Call::on_error) holds it as `Interrupted`.
    #[inline]
    pub fn fail(mut self) -> Settling {
        self.end(Ending::Failed, None)
    }

    /// Reports a failure that is known to have had no effect, which frees the key whatever `on_error` says.
    #[cfg(feature = "http")]
    pub(crate) fn decline(mut self) -> Settling {
        self.end(Ending::Declined, None)
    }

    /// Reports success, and if the call replays, keeps what `save` returns for its duplicates.
    #[inline]
    #[cfg(feature = "replay")]
    pub(crate) fn succeed_saving(mut self, save: impl FnOnce() -> Option<Saved>) -> Settling {
        self.end_saving(save)
    }

    #[inline]
    pub(super) fn end_saving(&mut self, save: impl FnOnce() -> Option<Saved>) -> Settling {
        let result = result_to_keep(self.name, self.keeps_result, save);
        self.end(Ending::Succeeded, result)
    }

    pub(super) fn end(&mut self, ending: Ending, result: Option<Saved>) -> Settling {
        // Whatever became of the calls inside this one, its result is its own.
        #[cfg(feature = "http")]
        super::notes::last_call(Default::default);
        let (Some(key), Some(_)) = (self.key, self.on_drop.take()) else { return Settling::DONE };
        let (outcome, phase, policy) = match ending {
            Ending::Succeeded => ("succeeded", Phase::Completed, Policy::Hold),
            // A held failure may or may not have taken effect.
            Ending::Failed => ("failed", Phase::Interrupted, self.on_error),
            #[cfg(feature = "http")]
            Ending::Declined => ("failed", Phase::Interrupted, Policy::Release),
            Ending::Interrupted => ("cut_short", Phase::Interrupted, self.on_interrupt),
            Ending::NeverBegan => ("never_began", Phase::Interrupted, Policy::Release),
        };
        let is_held = policy == Policy::Hold && !self.window.is_zero();
        let record = Record { result, ..Record::new(phase, self.fingerprint, self.window) };
        observe::debug(self.name, outcome);

        if let (Some(remote), Some(leased)) = (&self.engine.remote, self.leased.take()) {
            let (request, lease) = *leased;
            return Arc::clone(remote).settle(request, lease, is_held.then_some(record));
        }
        if !is_held {
            self.engine.memory.release(key, None);
        } else if !self.engine.memory.finish(key, &record) {
            observe::warn(self.name, "result_not_stored", &"the guard's memory for results is full");
        }
        Settling::DONE
    }
}

/// What `save` returns, if the call keeps its result.
#[inline]
pub(super) fn result_to_keep(
    name: &'static str,
    keeps_result: bool,
    save: impl FnOnce() -> Option<Saved>,
) -> Option<Saved> {
    if !keeps_result {
        return None;
    }
    let result = save();
    if result.is_none() {
        let cause = "the result is streamed, too large, or would come back changed";
        observe::warn(name, "result_not_stored", &cause);
    }
    result
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if let Some(ending) = self.on_drop {
            _ = self.end(ending, None);
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The future of reporting an outcome to a [`Permit`]. The outcome reaches the store even if you do not await it.
///
/// Await it before you answer the client. It waits until a shared store knows, for at most the guard's timeout:
///
/// - if the key was freed, so that a retry on another node is not refused;
/// - if the call has `replay`, an idempotency key, a token or a window longer than the lease, so that its record
///   outlives the process.
#[must_use = "await it before you answer the client"]
pub struct Settling(pub(super) Option<BoxFuture<'static, ()>>);

impl Settling {
    pub(crate) const DONE: Self = Self(None);
}

impl Future for Settling {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().map_or(Poll::Ready(()), |released| released.as_mut().poll(cx))
    }
}

impl fmt::Debug for Settling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settling").finish_non_exhaustive()
    }
}
