//! A shared store that a test can break and look into.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use repeat_submit::store::{Held, ReferenceStore, StoreError, Ticket};
use repeat_submit::{Guard, Store};

use super::PATIENCE;

pub const SECRET_ADDRESS: &str = "db.internal:6379";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    Refuses,
    Hangs,
    ReleasesSlowly,
}

#[derive(Clone, Default)]
pub struct Faulty {
    inner: Arc<ReferenceStore>,
    fault: Fault,
    pub keys: Arc<Mutex<Vec<[u8; 32]>>>,
    pub records: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Faulty {
    pub fn that(fault: Fault) -> Self {
        Self { fault, ..Self::default() }
    }

    /// One more node on this store.
    pub fn guard(&self) -> Guard {
        Guard::builder().timeout(PATIENCE).lease(PATIENCE * 5).store(self.clone())
    }
}

impl Store for Faulty {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        self.keys.lock().unwrap().push(ticket.key);
        match self.fault {
            Fault::Refuses => Err(format!("{SECRET_ADDRESS} refused the connection").into()),
            Fault::Hangs => std::future::pending().await,
            _ => self.inner.claim(ticket, ttl).await,
        }
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        self.inner.renew(ticket, ttl).await
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        self.records.lock().unwrap().push(record.to_vec());
        self.inner.complete(ticket, record, ttl).await
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        if self.fault == Fault::ReleasesSlowly {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        self.inner.release(ticket).await
    }
}
