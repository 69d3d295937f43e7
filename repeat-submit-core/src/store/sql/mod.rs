//! The store for PostgreSQL, MySQL, MariaDB and SQLite.
//!
//! Every step of [`Store`] is one conditional write, a [`Step`]. A [`Dialect`] spells it in one database's SQL, and
//! a [`Lane`] gets it there.

mod claim_in;
mod dialect;
mod lane;
mod loan;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod setup;
#[cfg(feature = "sqlite")]
mod sqlite;
mod step;
mod sweep;

use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::Pool;

pub use dialect::SqlDatabase;
use lane::Lane;
use step::{Outcome, Step};
use sweep::Sweeper;

use super::{Held, Store, StoreError, Ticket};
use crate::ConnectError;
use crate::run::BACKGROUND;

/// For renewals, and one for the sweeper.
const BACKGROUND_CONNECTIONS: u32 = 3;

/// Keeps keys in the table `repeat_submit`, which it creates if need be and sweeps of expired rows.
///
/// [`Guard::connect`](crate::Guard::connect) makes one from a URL. To share the application's pool, give
/// [`SqlStore::new`] to [`Builder::store`](crate::Builder::store).
pub struct SqlStore<DB: SqlDatabase> {
    calls: Lane<DB>,
    renewals: Lane<DB>,
    sweeper: Sweeper,
    /// Tells this table from one of the same name in another database.
    place: String,
    /// A database in memory lasts only while a connection to it is open.
    _anchor: Option<Mutex<DB::Connection>>,
}

impl<DB: SqlDatabase> SqlStore<DB> {
    /// The statements that create the table, for those who migrate by hand.
    pub const DDL: &'static str = DB::DDL;

    /// Uses the application's pool. Renewals and sweeping open up to three more connections with the same settings.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, or the table can neither be written nor created.
    pub async fn new(pool: Pool<DB>) -> Result<Self, ConnectError> {
        Self::start(pool, None).await.map_err(ConnectError::new)
    }

    /// Opens a pool of its own.
    ///
    /// # Errors
    ///
    /// If the URL is not valid, and as [`new`](Self::new). The error never shows the password.
    pub async fn connect(url: &str) -> Result<Self, ConnectError> {
        let (pool, anchor) = setup::open(url).await.map_err(ConnectError::new)?;
        Self::start(pool, anchor).await.map_err(ConnectError::new)
    }

    async fn start(pool: Pool<DB>, anchor: Option<DB::Connection>) -> Result<Self, StoreError> {
        let place = setup::prepare_table(&pool).await?;
        // Only the background runtime drives these connections, so they work whatever the application is doing.
        let background = {
            let _runtime = BACKGROUND.enter();
            let settings = pool.options().clone().min_connections(0).max_connections(BACKGROUND_CONNECTIONS);
            settings.connect_lazy_with((*pool.connect_options()).clone())
        };
        BACKGROUND.spawn(setup::check_shared(background.clone())).await??;
        Ok(Self {
            calls: Lane::new(pool.clone()),
            renewals: Lane::new(background.clone()),
            sweeper: Sweeper::start(background, pool),
            place,
            _anchor: anchor.map(Mutex::new),
        })
    }
}

impl<DB: SqlDatabase> Store for SqlStore<DB> {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        self.calls.send(Step::claim(ticket, ttl), ticket.timeout).await.map(Outcome::holder)
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        let step = Step::replace(ticket, ticket.owner.clone(), ttl);
        Ok(self.renewals.send(step, ticket.timeout).await? == Outcome::Written)
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        let step = Step::replace(ticket, record.into(), ttl);
        Ok(self.calls.send(step, ticket.timeout).await? == Outcome::Written)
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        self.calls.send(Step::release(ticket), ticket.timeout).await.map(drop)
    }
}

impl<DB: SqlDatabase> fmt::Debug for SqlStore<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlStore").field("database", &DB::NAME).field("place", &self.place).finish_non_exhaustive()
    }
}
