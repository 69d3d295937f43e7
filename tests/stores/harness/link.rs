//! What stands between a guard and its store, to count steps and to make them fail.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use repeat_submit::Store;
use repeat_submit::store::{Held, NoRoom, StoreError, Ticket};

use super::{MOMENT, PATIENCE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Claim,
    Renew,
    Complete,
    Release,
    Peek,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The step is not applied, and fails.
    Refuse,
    /// The step is not applied, and fails as on a full store.
    NoRoom,
    /// The step is not applied, and never ends.
    Hang,
    /// The step is not applied, and panics.
    Panic,
    /// The step is applied after a moment, and succeeds.
    Delay,
    /// The step is applied, and fails.
    LoseReply,
    /// The step is applied, and never ends.
    WithholdReply,
}

#[derive(Clone, Default)]
pub struct Link(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Each step's fault, and how many more times it happens.
    faults: HashMap<Step, (Fault, usize)>,
    sent: HashMap<Step, usize>,
    applied: HashMap<Step, usize>,
    last_claim: Option<(Ticket, Duration)>,
}

impl Link {
    pub fn to(&self, store: AnyStore) -> impl Store + use<> {
        Linked { link: self.clone(), store }
    }

    pub fn fail_once(&self, step: Step, fault: Fault) {
        self.0.lock().unwrap().faults.insert(step, (fault, 1));
    }

    pub fn fail(&self, step: Step, fault: Fault) {
        self.0.lock().unwrap().faults.insert(step, (fault, usize::MAX));
    }

    pub fn fail_all(&self, fault: Fault) {
        for step in [Step::Claim, Step::Renew, Step::Complete, Step::Release, Step::Peek] {
            self.fail(step, fault);
        }
    }

    pub fn heal(&self) {
        self.0.lock().unwrap().faults.clear();
    }

    /// How often the guard has begun `step`.
    pub fn sent(&self, step: Step) -> usize {
        self.0.lock().unwrap().sent.get(&step).copied().unwrap_or(0)
    }

    /// How often the store has answered `step`.
    pub fn applied(&self, step: Step) -> usize {
        self.0.lock().unwrap().applied.get(&step).copied().unwrap_or(0)
    }

    /// The ticket and the `ttl` of the latest claim.
    pub fn last_claim(&self) -> (Ticket, Duration) {
        self.0.lock().unwrap().last_claim.clone().expect("a claim was sent")
    }

    async fn pass<T>(&self, step: Step, apply: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        let fault = {
            let mut state = self.0.lock().unwrap();
            *state.sent.entry(step).or_default() += 1;
            state.faults.get_mut(&step).filter(|(_, left)| *left > 0).map(|(fault, left)| {
                *left -= 1;
                *fault
            })
        };
        assert!(!matches!(fault, Some(Fault::Panic)), "a planted fault");
        if matches!(fault, Some(Fault::Delay)) {
            tokio::time::sleep(MOMENT).await;
        }
        let mut reply = None;
        if !matches!(fault, Some(Fault::Refuse | Fault::NoRoom | Fault::Hang)) {
            reply = Some(apply.await?);
            *self.0.lock().unwrap().applied.entry(step).or_default() += 1;
        }
        match (fault, reply) {
            (None | Some(Fault::Delay), Some(reply)) => return Ok(reply),
            (Some(Fault::Refuse | Fault::LoseReply), _) => return Err("the link is broken".into()),
            (Some(Fault::NoRoom), _) => return Err(NoRoom::new("the store is full").into()),
            _ => {}
        }
        pending().await
    }
}

struct Linked {
    link: Link,
    store: AnyStore,
}

impl Store for Linked {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        self.link.0.lock().unwrap().last_claim = Some((ticket.clone(), ttl));
        self.link.pass(Step::Claim, self.store.claim(ticket, ttl)).await
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        self.link.pass(Step::Renew, self.store.renew(ticket, ttl)).await
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        self.link.pass(Step::Complete, self.store.complete(ticket, record, ttl)).await
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        self.link.pass(Step::Release, self.store.release(ticket)).await
    }

    async fn peek(&self, key: &[u8; 32], timeout: Duration) -> Result<Option<Held>, StoreError> {
        self.link.pass(Step::Peek, self.store.peek(key, timeout)).await
    }
}

/// A store whose type is erased, so that the guard's code is compiled once.
pub struct AnyStore(Box<dyn Steps>);

impl AnyStore {
    pub fn new(store: impl Store) -> Self {
        Self(Box::new(store))
    }

    /// What `key` holds.
    pub async fn read(&self, key: [u8; 32]) -> Option<Held> {
        let probe = Ticket::new(key, *b"probe", PATIENCE);
        let held = self.claim(&probe, PATIENCE).await.unwrap();
        self.release(&probe).await.unwrap();
        held
    }

    /// Brings the expiry of `key` forward, as if that much time had passed in the store.
    pub async fn age(&self, key: [u8; 32], by: Duration) {
        let Some(Held { value, remaining }) = self.read(key).await else { return };
        let holder = Ticket::new(key, value, PATIENCE);
        match u64::try_from(remaining.saturating_sub(by).as_millis()).unwrap() {
            0 => self.release(&holder).await.unwrap(),
            left => assert!(self.renew(&holder, Duration::from_millis(left)).await.unwrap()),
        }
    }
}

impl std::ops::Deref for AnyStore {
    type Target = dyn Steps;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

type Reply<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// [`Store`], as a trait object.
pub trait Steps: Send + Sync {
    fn claim<'a>(&'a self, ticket: &'a Ticket, ttl: Duration) -> Reply<'a, Option<Held>>;
    fn renew<'a>(&'a self, ticket: &'a Ticket, ttl: Duration) -> Reply<'a, bool>;
    fn complete<'a>(&'a self, ticket: &'a Ticket, record: &'a [u8], ttl: Duration) -> Reply<'a, bool>;
    fn release<'a>(&'a self, ticket: &'a Ticket) -> Reply<'a, ()>;
    fn peek<'a>(&'a self, key: &'a [u8; 32], timeout: Duration) -> Reply<'a, Option<Held>>;
}

impl<S: Store> Steps for S {
    fn claim<'a>(&'a self, ticket: &'a Ticket, ttl: Duration) -> Reply<'a, Option<Held>> {
        Box::pin(Store::claim(self, ticket, ttl))
    }

    fn renew<'a>(&'a self, ticket: &'a Ticket, ttl: Duration) -> Reply<'a, bool> {
        Box::pin(Store::renew(self, ticket, ttl))
    }

    fn complete<'a>(&'a self, ticket: &'a Ticket, record: &'a [u8], ttl: Duration) -> Reply<'a, bool> {
        Box::pin(Store::complete(self, ticket, record, ttl))
    }

    fn release<'a>(&'a self, ticket: &'a Ticket) -> Reply<'a, ()> {
        Box::pin(Store::release(self, ticket))
    }

    fn peek<'a>(&'a self, key: &'a [u8; 32], timeout: Duration) -> Reply<'a, Option<Held>> {
        Box::pin(Store::peek(self, key, timeout))
    }
}
