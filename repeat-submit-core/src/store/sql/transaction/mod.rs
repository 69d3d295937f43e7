//! Writes a key inside the application's own transaction, through whichever driver it uses.
//!
//! A driver only has to run one statement with bound values, which is all that some of them can do. So these steps do
//! not share the statements of the store's batches.

#[cfg(feature = "diesel-async")]
mod diesel;
mod driver;
#[cfg(feature = "sea-orm")]
mod sea_orm;
pub(super) mod sqlx;
mod statements;
#[cfg(feature = "tokio-postgres")]
mod tokio_postgres;

use std::any::Any;
use std::time::Duration;

pub use driver::{SqlBackend, SqlStatement, SqlTransaction, SqlValue};
use statements::{Row, Statements};

use super::fence::Fences;
use super::sweep::Sweeper;
use super::{SqlDatabase, SqlStore};
use crate::key::Digest;
use crate::record::{Phase, Record};
use crate::store::format::{self, Owner};
use crate::store::{Held, StoreError, lazy};

/// A claim starts again only if its row is swept between two of its statements.
const TRIES: usize = 4;

/// The table of a [`SqlStore`], whichever database that is on.
pub(crate) struct Table<'a> {
    statements: Statements<'a>,
    fences: &'a Fences,
    sweeper: &'a Sweeper,
    leases_are_overdue: Box<dyn Fn() -> bool + Send + Sync + 'a>,
}

impl<'a> Table<'a> {
    /// `None` if `store` is not a [`SqlStore`]. One that connects lazily is waited for, and fails as it would fail a claim.
    pub(crate) async fn of(store: &'a (dyn Any + Send + Sync)) -> Result<Option<Self>, StoreError> {
        #[cfg(feature = "postgres")]
        if let Some(store) = lazy::downcast(store).await? {
            return Ok(Some(Self::on::<::sqlx::Postgres>(store)));
        }
        #[cfg(feature = "mysql")]
        if let Some(store) = lazy::downcast(store).await? {
            return Ok(Some(Self::on::<::sqlx::MySql>(store)));
        }
        #[cfg(feature = "sqlite")]
        if let Some(store) = lazy::downcast(store).await? {
            return Ok(Some(Self::on::<::sqlx::Sqlite>(store)));
        }
        Ok(None)
    }

    fn on<DB: SqlDatabase>(store: &'a SqlStore<DB>) -> Self {
        Self {
            statements: Statements::new(DB::BACKEND, DB::NOW, &store.source.place),
            fences: &store.fences,
            sweeper: &store.sweeper,
            leases_are_overdue: Box::new(|| store.calls.leases_are_overdue()),
        }
    }

    /// Stores `record` if the key is free, and otherwise returns the key's holder. It waits for any other transaction
    /// that has the key.
    pub(crate) async fn claim<D>(
        &self,
        transaction: &mut impl SqlTransaction<D>,
        key: &Digest,
        owner: Owner,
        record: &Record,
    ) -> Result<Option<Record>, StoreError> {
        let ours = self.statements.backend;
        if let Some(theirs) = transaction.backend().filter(|&theirs| theirs != ours) {
            return Err(format!("the transaction is on {theirs}, but the guard's store is on {ours}").into());
        }
        if !transaction.is_open() {
            return Err("the connection is not in a transaction, so its claim would not commit with the work".into());
        }
        let value = format::finished(owner, record);
        let row = Row::new(key, &value, record);
        for _ in 0..TRIES {
            let written = self.fences.if_waiting(*key, transaction.execute(&self.statements.claim(&row))).await?;
            if written < self.statements.rows_of_a_claim() {
                match self.read(transaction, key).await? {
                    None => continue,
                    Some(held) if held.value == value => {}
                    Some(held) if !held.remaining.is_zero() => return Ok(Some(format::decode(&held)?.record)),
                    Some(expired) => {
                        if let Some(running) = self.overdue_holder(&expired) {
                            return Ok(Some(running));
                        }
                        if transaction.execute(&self.statements.take_over(&row)).await? == 0 {
                            continue;
                        }
                    }
                }
            }
            self.sweeper.expect_commit();
            return Ok(None);
        }
        Err("the transaction can neither write the key's row nor read it".into())
    }

    /// Replaces `claimed`, which [`claim`](Self::claim) stored, with `record`.
    pub(crate) async fn complete<D>(
        &self,
        transaction: &mut impl SqlTransaction<D>,
        key: &Digest,
        owner: Owner,
        claimed: &Record,
        record: &Record,
    ) -> Result<(), StoreError> {
        let (claim, value) = (format::finished(owner, claimed), format::finished(owner, record));
        let replaced = transaction.execute(&self.statements.replace(&claim, &Row::new(key, &value, record))).await?;
        self.sweeper.expect_commit();
        if replaced > 0 {
            return Ok(());
        }
        // Some of the call's writes may have gone with its claim, and others may not. If the caller commits those, the
        // claim must be there to stop a retry. The call has failed whether or not this works.
        if transaction.is_open() {
            _ = transaction.execute(&self.statements.claim_again(&Row::new(key, &claim, claimed))).await;
            self.remove_placeholder(transaction, key).await;
        }
        Err("the call's claim is not in this transaction: it was rolled back, or made in another one".into())
    }

    /// What the key holds. Nothing remains of a value that has expired.
    async fn read<D>(
        &self,
        transaction: &mut impl SqlTransaction<D>,
        key: &Digest,
    ) -> Result<Option<Held>, StoreError> {
        if let Some(text) = transaction.fetch(&self.statements.read(key)).await? {
            let (remaining, value) = text.split_once(' ').ok_or("the driver returned something other than the row")?;
            let remaining = Duration::from_micros(remaining.parse::<i64>()?.try_into().unwrap_or_default());
            return Ok(Some(Held { value: hex::decode(value)?, remaining }));
        }
        let ours = self.statements.place.to_string();
        let theirs = transaction.fetch(&self.statements.find_place()).await?.unwrap_or_default();
        if theirs == ours {
            return Ok(None);
        }
        self.remove_placeholder(transaction, key).await;
        Err(format!("the transaction is on `{theirs}`, but the guard's store is on `{ours}`").into())
    }

    /// A failure is not reported, since the call is failing with an error that says more.
    async fn remove_placeholder<D>(&self, transaction: &mut impl SqlTransaction<D>, key: &Digest) {
        if let Some(statement) = self.statements.remove_placeholder(key) {
            _ = transaction.execute(&statement).await;
        }
    }

    /// The call that holds the key, if its lease may have expired only because an SQLite file was locked. We cannot wait
    /// to see whether it is extended, since our own transaction now has that lock.
    fn overdue_holder(&self, expired: &Held) -> Option<Record> {
        let holder = format::decode(expired).ok()?;
        let is_running = holder.unsettled_by.is_some() && (self.leases_are_overdue)();
        is_running.then_some(Record { phase: Phase::Running, ..holder.record })
    }
}
