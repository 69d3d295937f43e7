//! Asks for a key, and answers with a permit or a rejection.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::{Attempt, BoxFuture, Engine, Permit, Request, Waiter, subject, wait};
use crate::memory::{Claimed, PlainClaim};
use crate::observe;
use crate::record::{Phase, Record};
use crate::rejection::Rejection;

/// The future of [`Call::claim`](crate::Call::claim). Dropped at any point, it leaves the key free.
#[must_use = "futures do nothing unless awaited"]
pub struct Claim {
    /// Until the first poll. As a variant of `Stage`, it would be copied on its way to the permit.
    request: Option<Request>,
    stage: Option<Stage>,
}

enum Stage {
    Invalid(Box<Rejection>),
    /// Only a call that has to wait, for a store or for another call, pays for an allocation.
    Waiting(BoxFuture<'static, Result<Permit, Rejection>>),
}

impl Claim {
    #[inline(always)]
    pub(crate) fn new(name: &'static str, request: Result<Request, Rejection>) -> Self {
        #[cfg(feature = "http")]
        super::notes::claim(request.as_ref().ok().map(|request| &request.engine));
        #[cfg(feature = "http")]
        if let Some(veto) = super::veto::current() {
            return Self::invalid(name, *veto);
        }
        match request {
            Ok(request) => Self { request: Some(request), stage: None },
            Err(rejection) => Self::invalid(name, rejection),
        }
    }

    #[inline]
    fn invalid(name: &'static str, rejection: Rejection) -> Self {
        Self { request: None, stage: Some(Stage::Invalid(refuse(name, rejection).into())) }
    }

    /// The guard that will be asked, if it has not been yet.
    pub(crate) fn engine(&self) -> Option<&Engine> {
        self.request.as_ref().map(|request| &request.engine)
    }

    /// For a claim that is made in a transaction instead.
    #[cfg(feature = "_sql")]
    pub(super) fn into_request(self) -> Result<Request, Rejection> {
        self.request.ok_or_else(|| match self.stage {
            Some(Stage::Invalid(rejection)) => *rejection,
            _ => Rejection::unavailable("the claim was already made elsewhere"),
        })
    }
}

impl Future for Claim {
    type Output = Result<Permit, Rejection>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The request is checked by reference, to avoid moving it.
        if let Some(request) = &self.request
            && request.is_plain()
            && memory_may_answer(request)
        {
            match request.memory().claim_plain(request.memory_key(), request.window) {
                Some(PlainClaim::Acquired) => return Poll::Ready(Ok(self.admit())),
                Some(PlainClaim::Held { phase, remaining }) => {
                    let holder = Record::new(phase, None, remaining);
                    return Poll::Ready(Err(refuse(request.name, request.refusal(holder))));
                }
                None => {}
            }
        }
        self.poll_any(cx)
    }
}

impl Claim {
    #[inline(always)]
    fn admit(&mut self) -> Permit {
        Permit::new(self.request.take().expect("it was just borrowed"), None)
    }

    #[inline(never)]
    fn poll_any(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Rejection>> {
        match &self.request {
            Some(request) if !request.is_guarded => return Poll::Ready(Ok(self.admit())),
            Some(request) if memory_may_answer(request) => match claim_memory(request) {
                Claimed::Acquired => return Poll::Ready(Ok(self.admit())),
                Claimed::Held(holder) if !request.waits_for(&holder) => {
                    return Poll::Ready(Err(refuse(request.name, request.refusal(holder))));
                }
                Claimed::Held(_) | Claimed::Full => {}
            },
            _ => {}
        }
        self.poll_waiting(cx)
    }

    #[inline(never)]
    fn poll_waiting(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Rejection>> {
        let mut waiting = match (self.request.take(), self.stage.take()) {
            (Some(request), _) => Box::pin(claim(request)),
            (_, Some(Stage::Invalid(rejection))) => return Poll::Ready(Err(*rejection)),
            (_, Some(Stage::Waiting(waiting))) => waiting,
            (None, None) => panic!("a `Claim` was polled after it finished"),
        };
        let poll = waiting.as_mut().poll(cx);
        if poll.is_pending() {
            self.stage = Some(Stage::Waiting(waiting));
        }
        poll
    }
}

async fn claim(request: Request) -> Result<Permit, Rejection> {
    // A copy that stands is the answer. If we looked again, its window might have ended during the review.
    if let Some(review) = request.engine.remote.as_ref().and_then(|remote| remote.review_copy(&request))
        && let Some(copy) = review.await
    {
        return Err(refuse(request.name, request.refusal(copy)));
    }
    let attempt = if request.has_subject() {
        Box::pin(subject::claim_in_turn(&request)).await
    } else {
        wait::claim_in_turn(&request).await
    };
    match attempt {
        Attempt::Admitted(lease) => Ok(Permit::new(request, lease)),
        Attempt::Held(holder) => Err(refuse(request.name, request.refusal(holder))),
        Attempt::Refused(rejection) => Err(refuse(request.name, rejection)),
    }
}

/// Tries once.
pub(super) async fn attempt(request: &Request, waiter: &mut Waiter) -> Attempt {
    match &request.engine.remote {
        Some(remote) => Arc::clone(remote).attempt(request, waiter).await,
        None => claim_memory(request).into(),
    }
}

/// Whether the call needs neither a shared store nor a place in a queue.
#[inline(always)]
fn memory_may_answer(request: &Request) -> bool {
    let (engine, queues) = (&request.engine, &request.engine.queues);
    engine.remote.is_none() && !(queues.may_have(request.memory_key()) && queues.has(request.queue_id()))
}

#[inline(always)]
fn claim_memory(request: &Request) -> Claimed {
    if request.has_subject() {
        return request.memory().claim_subject(request.memory_key(), request.fingerprint, request.window);
    }
    request.memory().claim(request.memory_key(), Phase::Running, request.fingerprint, request.window)
}

#[inline]
fn refuse(name: &'static str, rejection: Rejection) -> Rejection {
    observe::refusal(name, &rejection);
    rejection
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").finish_non_exhaustive()
    }
}
