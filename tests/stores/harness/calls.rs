//! Calls whose bodies the test directs.

use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::join_all;
use repeat_submit::{Guard, KeyPart, Reason, Rejection};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::eventually;
use super::link::Link;

/// A receipt that no other body returns.
pub type Answer = Result<u64, Error>;

#[derive(Debug)]
pub enum Error {
    Failed,
    Refused(Rejection),
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        Self::Refused(rejection)
    }
}

/// The argument through which a test directs a guarded function's body. It adds nothing to the key.
#[derive(KeyPart)]
pub struct Body {
    #[key_part(ignore)]
    began: watch::Sender<bool>,
    #[key_part(ignore)]
    ending: oneshot::Receiver<Answer>,
}

impl Body {
    pub async fn run(self) -> Answer {
        self.began.send_replace(true);
        // Unlike `panic!`, this prints nothing.
        self.ending.await.unwrap_or_else(|_| std::panic::resume_unwind(Box::new("the body panics")))
    }
}

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    Ran,
    Replayed(u64),
    Refused(Reason),
}

#[derive(Clone)]
pub struct Node {
    pub guard: Guard,
    pub link: Link,
}

/// A guarded function, or a closure that gives one its other arguments.
pub trait Function: Fn(Body) -> Self::Future {
    type Future: Future<Output = Answer> + Send + 'static;
}

impl<F: Fn(Body) -> Fut, Fut: Future<Output = Answer> + Send + 'static> Function for F {
    type Future = Fut;
}

impl Node {
    /// Starts a call in a task of its own.
    pub fn spawn(&self, function: impl Function) -> Call {
        static RECEIPTS: AtomicU64 = AtomicU64::new(0);
        let ((began, has_begun), (end, ending)) = (watch::channel(false), oneshot::channel());
        let task = tokio::spawn(self.guard.scope(function(Body { began, ending })));
        let receipt = RECEIPTS.fetch_add(1, Ordering::Relaxed);
        Call { receipt, guard: self.guard.clone(), has_begun, end, task }
    }

    /// Starts a call, which must be admitted, and returns while its body runs.
    pub async fn begin(&self, function: impl Function) -> Call {
        let mut call = self.spawn(function);
        assert!(call.is_admitted().await, "the call was not admitted: {:?}", call.answer().await);
        call
    }

    /// Makes a call whose body succeeds at once, and waits until the store knows.
    pub async fn call(&self, function: impl Function) -> Verdict {
        self.spawn(function).succeed().await
    }

    /// As [`call`](Self::call), but waits for no write, since the store may be away.
    pub async fn ask(&self, function: impl Function) -> Verdict {
        self.spawn(function).verdict().await
    }

    /// Makes a call that must be refused.
    pub async fn refusal(&self, function: impl Function) -> Rejection {
        match self.spawn(function).answer().await {
            Err(Error::Refused(rejection)) => rejection,
            answer => panic!("the call was not refused: {answer:?}"),
        }
    }

    /// Calls until the verdict is `wanted`. No other call may run meanwhile.
    pub async fn until(&self, wanted: Verdict, function: impl Function) {
        eventually(&format!("a call gets {wanted:?}"), async || {
            let verdict = self.ask(&function).await;
            assert!(verdict == wanted || verdict != Verdict::Ran, "a call ran, where one should get {wanted:?}");
            verdict == wanted
        })
        .await;
    }
}

pub struct Call {
    /// What its body returns if it succeeds.
    pub receipt: u64,
    guard: Guard,
    has_begun: watch::Receiver<bool>,
    end: oneshot::Sender<Answer>,
    task: JoinHandle<Answer>,
}

impl Call {
    /// Waits until the body has begun, or the call has ended without it.
    pub async fn is_admitted(&mut self) -> bool {
        self.has_begun.wait_for(|&began| began).await.is_ok()
    }

    pub fn has_begun(&self) -> bool {
        *self.has_begun.borrow()
    }

    /// Lets the body succeed, if it runs, and returns what the caller gets.
    pub async fn answer(self) -> Answer {
        _ = self.end.send(Ok(self.receipt));
        self.task.await.unwrap()
    }

    /// As [`answer`](Self::answer), summed up.
    pub async fn verdict(self) -> Verdict {
        let (own, has_begun) = (self.receipt, self.has_begun.clone());
        match (self.answer().await, *has_begun.borrow()) {
            (Ok(receipt), true) if receipt == own => Verdict::Ran,
            (Ok(receipt), false) => Verdict::Replayed(receipt),
            (Err(Error::Refused(rejection)), false) => Verdict::Refused(rejection.reason()),
            (answer, began) => panic!("the caller got {answer:?}, and whether its body began is {began}"),
        }
    }

    /// The verdicts of `calls`, whose bodies are all let go at once.
    pub async fn verdicts(calls: impl IntoIterator<Item = Self>) -> Vec<Verdict> {
        join_all(calls.into_iter().map(Self::verdict)).await
    }

    /// As [`verdict`](Self::verdict), and waits until the store knows.
    pub async fn succeed(self) -> Verdict {
        let guard = self.guard.clone();
        let verdict = self.verdict().await;
        guard.drain().await;
        verdict
    }

    /// Makes the body fail, and returns as soon as the caller has the error.
    pub async fn fail(self) {
        self.end.send(Err(Error::Failed)).unwrap();
        assert!(matches!(self.task.await.unwrap(), Err(Error::Failed)));
    }

    /// Drops the call's future, and returns the means to end a body that goes on.
    pub async fn leave(self) -> oneshot::Sender<Answer> {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
        self.end
    }

    /// Drops the call's future, and waits until the store knows.
    pub async fn cancel(self) {
        let guard = self.guard.clone();
        drop(self.leave().await);
        guard.drain().await;
    }

    /// Makes the body panic, and waits until the store knows.
    pub async fn panic(self) {
        drop(self.end);
        assert!(self.task.await.unwrap_err().is_panic());
        self.guard.drain().await;
    }
}
