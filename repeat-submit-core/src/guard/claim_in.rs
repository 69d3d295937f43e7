//! Claims a key inside the caller's own transaction.

use sqlx::Transaction;

use super::{Call, Guard};
use crate::key::KeyPart;
use crate::record::Phase;
use crate::rejection::Rejection;
use crate::store::SqlDatabase;

impl Guard {
    /// Claims `call`'s key in `transaction`, so that the claim commits or rolls back with the work that it guards. A
    /// crash then leaves neither a stuck key nor a second write. It needs the feature `postgres`, `mysql` or `sqlite`.
    ///
    /// It takes one statement, since any commit counts as success. To store a result, or for another driver than sqlx, use
    /// [`Claim::in_transaction`](crate::Claim::in_transaction).
    ///
    /// The guard's store must be a [`SqlStore`](crate::store::SqlStore) on the transaction's database. The window starts after the commit,
    /// however late that comes.
    ///
    /// A duplicate waits for the first call's transaction to end. It is then refused if that committed, and admitted if
    /// it rolled back. Like any statement of the transaction, it waits for as long as the database allows: the guard's
    /// timeout does not apply, nor do the call's `wait_ms`, `on_error` and `on_interrupt`.
    ///
    /// ```
    /// use repeat_submit::{Call, Guard, store::SqlStore};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # #[cfg(feature = "sqlite")] {
    /// let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
    /// let guard = Guard::builder().store(SqlStore::new(pool.clone()).await?);
    /// let order = || Call::named("order").scope(&42).idempotency_key("3f2a");
    ///
    /// let mut tx = pool.begin().await?;
    /// guard.claim_in(&mut tx, order()).await?;
    /// // Write the order in `tx`, and then:
    /// tx.commit().await?;
    ///
    /// let retry = guard.claim_in(&mut pool.begin().await?, order()).await;
    /// assert!(retry.unwrap_err().is_completed());
    /// # }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`Call::claim`]. It is `Unavailable` if the guard is on another store, or if the statement fails, and
    /// [`source`](std::error::Error::source) is then the `sqlx::Error`. Roll back after any error: until then the key's
    /// row may stay locked.
    ///
    /// A call with a [`subject`](Call::subject) is `InvalidKey`.
    pub fn claim_in<'t, 'c, DB: SqlDatabase, S: KeyPart, K: KeyPart, T: KeyPart>(
        &self,
        transaction: &'t mut Transaction<'c, DB>,
        call: Call<'_, S, K, T>,
    ) -> impl Future<Output = Result<(), Rejection>> + Send + use<'t, 'c, DB, S, K, T> {
        let claim = call.guard(self).claim();
        // Nobody sees the row before the commit, and by then the call has succeeded.
        async move { claim.write(transaction, Phase::Completed).await.map(drop) }
    }
}
