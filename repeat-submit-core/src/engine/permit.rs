//! The right to run a body, and each way of giving it up.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::{BoxFuture, LeaseId, Policy, Request};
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
    /// `None` once a shared store has been given it.
    request: Option<Request>,
    lease: Option<LeaseId>,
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
    #[inline]
    pub(super) fn new(request: Request, lease: Option<LeaseId>) -> Self {
        let name = request.name;
        let permit = Self { request: Some(request), lease, on_drop: Some(Ending::Interrupted) };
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
        let result = self.request.as_ref().and_then(|request| result_to_keep(request, save));
        self.end(Ending::Succeeded, result)
    }

    pub(super) fn end(&mut self, ending: Ending, result: Option<Saved>) -> Settling {
        // Whatever became of the calls inside this one, its result is its own.
        #[cfg(feature = "http")]
        super::notes::last_call(Default::default);
        // The request is used by reference, to avoid moving it.
        let (Some(request), Some(_)) = (&self.request, self.on_drop.take()) else { return Settling::DONE };
        if !request.is_guarded {
            return Settling::DONE;
        }
        let (outcome, phase, policy) = match ending {
            Ending::Succeeded => ("succeeded", Phase::Completed, Policy::Hold),
            // A held failure may or may not have taken effect.
            Ending::Failed => ("failed", Phase::Interrupted, request.on_error),
            #[cfg(feature = "http")]
            Ending::Declined => ("failed", Phase::Interrupted, Policy::Release),
            Ending::Interrupted => ("cut_short", Phase::Interrupted, request.on_interrupt),
            Ending::NeverBegan => ("never_began", Phase::Interrupted, Policy::Release),
        };
        let is_held = policy == Policy::Hold && !request.window.is_zero();
        let record = Record { result, ..Record::new(phase, request.fingerprint, request.window) };
        observe::debug(request.name, outcome);

        if let Some(remote) = &request.engine.remote {
            if let Some(lease) = self.lease {
                let remote = Arc::clone(remote);
                let request = self.request.take().expect("it was just borrowed");
                return remote.settle(request, lease, is_held.then_some(record));
            } else if is_held {
                remote.trust_copy(request);
            }
        }
        if !is_held {
            request.memory().release(request.memory_key(), None);
        } else if !request.memory().finish(request.memory_key(), &record) {
            observe::warn(request.name, "result_not_stored", &"the guard's memory for results is full");
        }
        Settling::DONE
    }
}

/// What `save` returns, if the call replays.
#[inline]
pub(super) fn result_to_keep(request: &Request, save: impl FnOnce() -> Option<Saved>) -> Option<Saved> {
    if !request.replay || request.window.is_zero() {
        return None;
    }
    let result = save();
    if result.is_none() {
        let cause = "the result is streamed, too large, or would come back changed";
        observe::warn(request.name, "result_not_stored", &cause);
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
        f.debug_struct("Permit")
            .field("name", &self.request.as_ref().map(|request| request.name))
            .finish_non_exhaustive()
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
