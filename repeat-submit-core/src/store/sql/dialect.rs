//! What differs between the databases.
//!
//! A pooler may give each round trip to another of its server connections, on which other clients have run. So for a
//! server, every statement is plain text with its values written out. One that the driver prepares, named or not, takes
//! two round trips, and the second could run what another client has prepared.

use std::time::Duration;
use std::{fmt, io};

use sqlx::{Connection, Database, Error};

use super::transaction::sqlx::RunsStatements;
use super::upsert::{Answers, Rows, Upsert};

/// A database that [`SqlStore`](super::SqlStore) runs on: sqlx's `Postgres`, `MySql` or `Sqlite`.
pub trait SqlDatabase: Dialect {}

impl<DB: Dialect> SqlDatabase for DB {}

pub(super) type Options<DB> = <<DB as Database>::Connection as Connection>::Options;

/// Tells one table `repeat_submit` from another.
pub struct Place {
    /// Its name, or on SQLite its file. That is empty for a database in memory.
    pub(super) database: String,
    /// On PostgreSQL. It is quoted if it needs to be.
    pub(super) schema: Option<String>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.database)?;
        self.schema.iter().try_for_each(|schema| write!(f, ".{schema}"))
    }
}

/// A connection, ready for the store's statements.
pub struct Session<'a, DB: Dialect> {
    pub(super) connection: &'a mut DB::Connection,
    /// Text to send in front of each statement.
    pub(super) preamble: &'a str,
    #[cfg_attr(not(any(feature = "mysql", feature = "postgres")), expect(dead_code, reason = "SQLite keeps none"))]
    pub(super) notes: &'a mut DB::Notes,
}

pub trait Dialect: RunsStatements {
    /// What a link has learnt about its server. It makes statements cheaper, and the default is right for any server.
    type Notes: Default + Send;

    const DDL: &'static str;

    /// The database's clock, in microseconds since 1970.
    const NOW: &'static str;

    /// Whether the database runs inside this process.
    const EMBEDDED: bool = false;

    /// Whether a transaction that waits for a row can end up with a lock on the gap around it.
    const LOCKS_GAPS: bool = false;

    /// How many steps may share a statement.
    const STEPS_PER_STATEMENT: usize;

    /// How many such statements are worth running side by side.
    const STATEMENTS_AT_ONCE: usize;

    /// Adjusts the options that a URL gave.
    fn tune(options: Options<Self>) -> Options<Self> {
        options
    }

    /// For [`tls`](super::tls): whether a connection with `options` would use TLS, in a build that has it.
    fn would_use_tls(_options: &Options<Self>) -> impl Future<Output = io::Result<bool>> + Send {
        async { Ok(false) }
    }

    /// Makes the store's own connections give up soon on a lock that they meet while they are being opened.
    fn limit_waits_to_connect(options: Options<Self>) -> Options<Self> {
        options
    }

    /// Gives one of the store's own connections the settings that a preamble cannot, such as a short wait for locks.
    /// The `notes` are those of the connection that it replaces.
    fn configure(
        connection: &mut Self::Connection,
        notes: &mut Self::Notes,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Makes the statements that follow in the same round trip use `schema`, and end after `limit`.
    fn preamble(_schema: Option<&str>, _limit: Duration) -> String {
        String::new()
    }

    /// Whether the server is running a statement that starts with `tag`.
    fn is_running(_connection: &mut Self::Connection, _tag: &str) -> impl Future<Output = Result<bool, Error>> + Send {
        async { Ok(false) }
    }

    /// Whether the statement merely lost to another one or waited too long, and may be repeated.
    fn is_contention(error: &Error) -> bool;

    /// Whether this is the server's notice that it is closing the connection.
    fn is_disconnection(_error: &Error) -> bool {
        false
    }

    fn execute(connection: &mut Self::Connection, sql: String) -> impl Future<Output = Result<(), Error>> + Send;

    /// Where this connection finds the table.
    fn place(connection: &mut Self::Connection) -> impl Future<Output = Result<Place, Error>> + Send;

    /// Takes steps on distinct keys, of which there is at least one. It commits, and passes over the rows that are locked.
    fn write(session: Session<Self>, steps: &[&Upsert]) -> impl Future<Output = Result<Answers, Error>> + Send;

    /// Reads the committed rows of `keys`, of which there is at least one, and locks none.
    fn peek(session: Session<Self>, keys: &[[u8; 32]]) -> impl Future<Output = Result<Rows, Error>> + Send;

    /// Starts the windows that have not begun and deletes expired rows, for up to `limit` rows that nobody has locked.
    /// Returns how many there were.
    fn sweep(session: Session<Self>, limit: u16) -> impl Future<Output = Result<usize, Error>> + Send;

    /// For [`overdue`](super::overdue): gives each step's expiry to its owner token, even if that has expired.
    fn extend(_connection: &mut Self::Connection, _steps: &[Upsert]) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }
}
