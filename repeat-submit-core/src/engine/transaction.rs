//! The life cycle of a call that is claimed in the application's own transaction.
//!
//! Nobody else sees its row before the commit, so it needs no lease, and memory is told nothing. The row is written as
//! `Interrupted` and changed to `Completed` on success. So a call that fails or is dropped has nothing more to write.

use std::fmt;
use std::ops::ControlFlow;

use super::permit::result_to_keep;
use super::wait::Deadline;
use super::{Claim, Judge, Request};
use crate::observe;
use crate::random::random;
use crate::record::{Phase, Record};
use crate::rejection::{Reason, Rejection};
use crate::saved::Saved;
use crate::store::format::Owner;
use crate::store::{SqlTransaction, Table};

impl Claim {
    /// Makes the claim in `transaction`, where it commits or rolls back with the work that it guards. This is the
    /// attribute's `transaction` option, and needs the feature `postgres`, `mysql` or `sqlite`.
    ///
    /// ```
    /// use repeat_submit::{Call, Guard, store::SqlStore};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # #[cfg(feature = "sqlite")] {
    /// let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
    /// let guard = Guard::builder().store(SqlStore::new(pool.clone()).await?);
    /// let order = || Call::named("order").guard(&guard).scope(&42).idempotency_key("3f2a").replay().claim();
    ///
    /// let mut tx = pool.begin().await?;
    /// let permit = order().in_transaction(&mut tx).await?;
    /// // Write the order in `tx`, and then:
    /// permit.succeed_with(&mut tx, &1001).await?;
    /// tx.commit().await?;
    ///
    /// let retry = order().in_transaction(&mut pool.begin().await?).await.unwrap_err();
    /// assert_eq!(retry.replayed(), Some(1001));
    /// # } Ok(()) }
    /// ```
    ///
    /// A duplicate waits for the first call's transaction to end, for as long as the database allows. The guard's timeout
    /// does not apply, nor do the call's `wait_ms`, `on_error` and `on_interrupt`.
    ///
    /// # Errors
    ///
    /// As the claim itself. It is `Unavailable` if the guard's store is not the transaction's database, if the connection
    /// is not in a transaction, or if a statement fails. [`source`](std::error::Error::source) then says which, and in
    /// the last case it is the driver's error. Roll back after any error: until then the key stays locked.
    ///
    /// A call with a [`subject`](crate::Call::subject) is `InvalidKey`.
    pub fn in_transaction<D, T: SqlTransaction<D>>(
        self,
        transaction: T,
    ) -> impl Future<Output = Result<TransactionPermit, Rejection>> + Send {
        let written = self.write(transaction, Phase::Interrupted);
        async move {
            let (request, owner) = written.await?;
            Ok(TransactionPermit { request, owner, outcome: "cut_short" })
        }
    }

    /// Claims the key by storing a record in `phase`.
    pub(crate) async fn write<D>(
        self,
        mut transaction: impl SqlTransaction<D>,
        phase: Phase,
    ) -> Result<(Request, Owner), Rejection> {
        let (request, owner) = (self.into_request()?, Owner { node: random(), serial: 0 });
        let verdict = claim(&request, &mut transaction, owner, phase).await;
        verdict.inspect_err(|rejection| observe::refusal(request.name, rejection))?;
        observe::debug(request.name, "admitted");
        Ok((request, owner))
    }
}

async fn claim<D>(
    request: &Request,
    transaction: &mut impl SqlTransaction<D>,
    owner: Owner,
    phase: Phase,
) -> Result<(), Rejection> {
    if request.has_subject() {
        return Err(Rejection::new(Reason::InvalidKey, "A call with a `subject` cannot be claimed in a transaction."));
    }
    if !request.is_guarded {
        return Ok(());
    }
    let (table, record) = (table(request).await?, Record::new(phase, request.fingerprint, request.window));
    match table.claim(transaction, &request.digest, owner, &record).await.map_err(Rejection::unavailable)? {
        Some(holder) => Err(request.refusal(holder)),
        None => Ok(()),
    }
}

async fn table(request: &Request) -> Result<Table<'_>, Rejection> {
    let table = match &request.engine.remote {
        Some(remote) => {
            // A lazy store may still be connecting. On SQLite it cannot finish while our caller has the write lock.
            let timeout = remote.timeout();
            let table = Deadline::after(timeout).race(Table::of(remote.store())).await;
            let late = || Err(format!("the store did not connect within {timeout:?}").into());
            table.unwrap_or_else(late).map_err(Rejection::unavailable)?
        }
        None => None,
    };
    table.ok_or_else(|| Rejection::unavailable("the transaction needs a guard whose store is on the same database"))
}

/// A key that is claimed in a transaction. Do the work in that transaction, call [`succeed`](Self::succeed), and commit.
///
/// A rollback frees the key. If the transaction commits without a success, duplicates are refused as `Interrupted`,
/// since some of the work may have been committed.
///
/// ```
/// use repeat_submit::{Call, Guard, store::SqlStore};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # #[cfg(feature = "sqlite")] {
/// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// # let guard = Guard::builder().store(SqlStore::new(pool.clone()).await?);
/// let order = || Call::named("order").guard(&guard).scope(&42).idempotency_key("3f2a").claim();
///
/// let mut tx = pool.begin().await?;
/// order().in_transaction(&mut tx).await?.fail();
/// tx.rollback().await?;
///
/// let mut tx = pool.begin().await?;
/// let permit = order().in_transaction(&mut tx).await?; // The rollback freed the key.
/// permit.succeed(&mut tx).await?;
/// tx.commit().await?;
/// # }
/// # Ok(()) }
/// ```
#[must_use = "unless it succeeds, a commit leaves the call interrupted"]
pub struct TransactionPermit {
    request: Request,
    owner: Owner,
    /// What is reported when this is dropped.
    outcome: &'static str,
}

impl TransactionPermit {
    /// Records success in the transaction that holds the claim. After the commit, duplicates are `Completed`.
    ///
    /// # Errors
    ///
    /// `Unavailable`, if the statement fails or the claim is no longer in `transaction`. Do not commit then.
    pub fn succeed<D, T: SqlTransaction<D>>(
        self,
        transaction: T,
    ) -> impl Future<Output = Result<(), Rejection>> + Send {
        self.record(transaction, None)
    }

    /// Reports that the call failed. Nothing is written: roll back to free the key.
    pub fn fail(mut self) {
        self.outcome = "failed";
    }

    pub(crate) fn result_to_keep(&self, save: impl FnOnce() -> Option<Saved>) -> Option<Saved> {
        result_to_keep(self.request.name, self.request.keeps_result(), save)
    }

    pub(crate) async fn record<D>(
        mut self,
        mut transaction: impl SqlTransaction<D>,
        result: Option<Saved>,
    ) -> Result<(), Rejection> {
        let request = &self.request;
        // Even with no window to keep it for: only this write shows that the transaction still holds the call's work.
        if request.is_guarded {
            let claimed = Record::new(Phase::Interrupted, request.fingerprint, request.window);
            let record = Record { phase: Phase::Completed, result, ..claimed.clone() };
            let written =
                table(request).await?.complete(&mut transaction, &request.digest, self.owner, &claimed, &record).await;
            written.map_err(Rejection::unavailable).inspect_err(|failure| observe::refusal(request.name, failure))?;
        }
        self.outcome = "succeeded";
        Ok(())
    }

    /// For the attribute, whose body has returned `output`.
    #[doc(hidden)]
    pub fn returned<Output>(self, output: Output) -> Returned<Output> {
        Returned { permit: self, output, verdict: None }
    }
}

impl Drop for TransactionPermit {
    fn drop(&mut self) {
        // Whatever became of the calls inside this one, its result is its own.
        #[cfg(feature = "http")]
        super::notes::last_call(Default::default);
        if self.request.is_guarded {
            observe::debug(self.request.name, self.outcome);
        }
    }
}

impl fmt::Debug for TransactionPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionPermit").field("name", &self.request.name).finish_non_exhaustive()
    }
}

/// A body's output, before it is judged. Unlike a [`Run`](super::Run), this cannot hold the body, which has borrowed the
/// transaction.
pub struct Returned<Output> {
    permit: TransactionPermit,
    output: Output,
    /// Whether it failed, if the `is_failure` option has said.
    verdict: Option<bool>,
}

impl<Output> Returned<Output> {
    #[must_use]
    pub fn failing_if(self, is_failure: fn(&Output) -> bool) -> Self {
        Self { verdict: Some(is_failure(&self.output)), ..self }
    }

    /// Breaks with a result that needs no record.
    pub fn judge<R, Parked>(
        self,
        convert: fn(Output) -> R,
        judge: &Judge<R, Parked>,
    ) -> ControlFlow<R, Success<R, Parked>> {
        let (permit, mut result) = (self.permit, convert(self.output));
        let has_failed = self.verdict.unwrap_or_else(|| (judge.is_failure)(&result));
        let saved = if has_failed { None } else { permit.result_to_keep(|| (judge.save)(&mut result)) };
        match if has_failed { Err(result) } else { (judge.park)(result) } {
            Ok(parked) => ControlFlow::Continue(Success { permit, saved, parked, unpark: judge.unpark }),
            Err(result) => {
                permit.fail();
                ControlFlow::Break(result)
            }
        }
    }
}

/// A result that its caller gets only once it is recorded.
pub struct Success<R, Parked> {
    permit: TransactionPermit,
    saved: Option<Saved>,
    parked: Parked,
    unpark: fn(Parked) -> R,
}

impl<R, Parked> Success<R, Parked> {
    pub fn record<D, T: SqlTransaction<D>>(self, transaction: T) -> impl Future<Output = Result<R, Rejection>> {
        let Self { permit, saved, parked, unpark } = self;
        let recorded = known_to_be_send(permit.record(transaction, saved));
        async move { recorded.await.map(|()| unpark(parked)) }
    }
}

/// The compiler can prove this here, where the driver is generic, but not always in a caller that has erased lifetimes.
fn known_to_be_send<F: Future + Send>(future: F) -> impl Future<Output = F::Output> + Send {
    future
}
