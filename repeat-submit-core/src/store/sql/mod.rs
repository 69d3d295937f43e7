//! The store for PostgreSQL, MySQL, MariaDB and SQLite.
//!
//! Every step of [`Store`] is a conditional write, an [`Upsert`]. A [`Dialect`] spells it in one database's SQL, and
//! a [`Sender`] gets it there over one of the store's own [`Links`].

mod dialect;
mod fence;
mod handover;
mod link;
#[cfg(feature = "mysql")]
mod mysql;
mod overdue;
mod peek;
#[cfg(feature = "postgres")]
mod postgres;
mod sender;
mod setup;
#[cfg(feature = "sqlite")]
mod sqlite;
mod sweep;
mod text;
mod tls;
mod transaction;
mod upsert;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sqlx::{Connection, Pool};

pub use dialect::SqlDatabase;
use fence::Fences;
use link::{Links, Source};
use overdue::Overdue;
use peek::Peeker;
use sender::Sender;
use sweep::Sweeper;
pub(crate) use transaction::Table;
pub use transaction::{SqlBackend, SqlStatement, SqlTransaction, SqlValue};
use upsert::{Upsert, Upserted};

use super::{ConnectError, Held, Store, StoreError, Ticket};
use crate::store::runtime::BACKGROUND;

/// Keeps keys in the table `repeat_submit`, which it creates if need be and sweeps of expired rows.
///
/// [`Guard::connect`](crate::Guard::connect) makes one from a URL. To use the settings of the application's pool, give
/// [`SqlStore::new`] to [`Builder::store`](crate::Builder::store).
///
/// ```
/// use repeat_submit::{Call, Guard, store::SqlStore};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # #[cfg(feature = "sqlite")] {
/// let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// let guard = Guard::builder().store(SqlStore::new(pool.clone()).await?);
///
/// Call::named("export").guard(&guard).claim().await?.succeed().await;
/// assert!(Call::named("export").guard(&guard).claim().await.is_err());
/// # }
/// # Ok(()) }
/// ```
pub struct SqlStore<DB: SqlDatabase> {
    source: Arc<Source<DB>>,
    calls: Arc<Sender<DB>>,
    /// Apart from the calls, so that a burst of those delays no renewal.
    renewals: Arc<Sender<DB>>,
    fences: Fences,
    peeker: Peeker<DB>,
    sweeper: Sweeper,
}

impl<DB: SqlDatabase> SqlStore<DB> {
    /// The statements that create the table, for those who migrate by hand.
    pub const DDL: &'static str = DB::DDL;

    /// Uses the database of the application's pool. It borrows one connection now, to prepare the table. After that it
    /// opens up to five of its own with the pool's settings, so it works however busy the pool is.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, or the table can neither be written nor created.
    pub async fn new(pool: Pool<DB>) -> Result<Self, ConnectError> {
        let mut connection = setup::acquire(&pool).await.map_err(ConnectError::new)?;
        Self::start(pool, &mut connection).await.map_err(ConnectError::new)
    }

    /// Opens up to five connections to the database at `url`.
    ///
    /// # Errors
    ///
    /// If the URL is not valid, and as [`new`](Self::new). The error never shows the password.
    pub async fn connect(url: &str) -> Result<Self, ConnectError> {
        let (pool, mut connection) = setup::open(url).await.map_err(ConnectError::new)?;
        let store = Self::start(pool, &mut connection).await.map_err(ConnectError::new)?;
        // Only now, as a database in memory lasts only while a connection to it is open.
        _ = connection.close().await;
        Ok(store)
    }

    /// Finds what is wrong with `url` without connecting.
    pub(crate) fn check_url(url: &str) -> Result<(), ConnectError> {
        setup::parse::<DB>(url).map(drop).map_err(ConnectError::new)
    }

    async fn start(pool: Pool<DB>, connection: &mut DB::Connection) -> Result<Self, StoreError> {
        let source = Arc::new(Source::new(pool, setup::prepare_table::<DB>(connection).await?));
        let overdue = Overdue::start(&source);
        let sender = |links| Sender::new(Links::new(&source, links), overdue.clone());
        // The last is for sweeps and fences, which can wait for a lock. No call must wait behind them.
        let (calls, renewals, upkeep) = (sender(DB::STATEMENTS_AT_ONCE), sender(DB::STATEMENTS_AT_ONCE), sender(1));

        let checked = Arc::clone(&calls);
        BACKGROUND.spawn(async move { setup::check_shared(&checked.links).await }).await??;
        let sweeper = Sweeper::start(Arc::clone(&upkeep));
        let peeker = Peeker::new(Arc::clone(&calls));
        Ok(Self { source, calls, renewals, fences: Fences::new(upkeep), peeker, sweeper })
    }
}

impl<DB: SqlDatabase> Store for SqlStore<DB> {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        self.calls.send(Upsert::claim(ticket, ttl), ticket.timeout).await.map(Upserted::holder)
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        let step = Upsert::replace(ticket, ticket.owner.clone(), ttl);
        Ok(self.renewals.send(step, ticket.timeout).await? == Upserted::Written)
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        let step = Upsert::complete(ticket, record, ttl);
        Ok(self.calls.send(step, ticket.timeout).await? == Upserted::Written)
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        self.calls.send(Upsert::release(ticket), ticket.timeout).await.map(drop)
    }

    async fn peek(&self, key: &[u8; 32], timeout: Duration) -> Result<Option<Held>, StoreError> {
        self.peeker.peek(*key, timeout).await
    }
}

impl<DB: SqlDatabase> fmt::Debug for SqlStore<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.source.place.to_string();
        f.debug_struct("SqlStore").field("database", &DB::NAME).field("place", &place).finish_non_exhaustive()
    }
}
