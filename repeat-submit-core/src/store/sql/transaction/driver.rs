//! What a database driver must do for `transaction`.

use std::fmt;

use crate::store::StoreError;
use crate::store::sql::text::{fill, mysql_bytes, numbered, postgres_bytes, postgres_text};

/// A reference to an open transaction, in which a call is claimed and recorded.
///
/// | Driver | Feature | Implemented for |
/// |---|---|---|
/// | sqlx | `postgres`, `mysql` or `sqlite` | `&mut Transaction`, and `&mut` a connection that is in one |
/// | SeaORM | also `sea-orm` | `&DatabaseTransaction` |
/// | diesel-async | also `diesel-async` | `&mut` a connection that is in a transaction |
/// | tokio-postgres | `tokio-postgres` | `&Transaction` and `&mut Transaction` |
///
/// For any other driver, implement it with a type of your own as `Driver`. Rust then allows the impl although both the
/// trait and the transaction come from other crates. `examples/sqlx-0-8` does so for sqlx 0.8.
///
/// Return the driver's errors as they are, so that the application can tell which are worth a retry.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a transaction that a call can be claimed in",
    label = "the claim must commit or roll back with the function's own writes",
    note = "take a transaction, such as `&mut sqlx::Transaction<'_, Postgres>`, and not a pool",
    note = "for `sea-orm`, `diesel-async` or `tokio-postgres`, enable the feature of that name",
    note = "for another driver, implement `repeat_submit::store::SqlTransaction`"
)]
pub trait SqlTransaction<Driver = ()>: Send {
    /// The kind of database, if the driver can tell. It only makes the error for a wrong one clearer.
    fn backend(&self) -> Option<SqlBackend>;

    /// Whether statements run inside a transaction. A type that exists only while one is open returns `true`.
    fn is_open(&mut self) -> bool;

    /// Runs a statement, and returns the number of affected rows that the database reports.
    fn execute(&mut self, statement: &SqlStatement<'_>) -> impl Future<Output = Result<u64, StoreError>> + Send;

    /// Runs a query that gives at most one row of one text column, and returns that text.
    fn fetch(
        &mut self,
        statement: &SqlStatement<'_>,
    ) -> impl Future<Output = Result<Option<String>, StoreError>> + Send;
}

/// A kind of database.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlBackend {
    /// PostgreSQL.
    Postgres,
    /// MySQL or MariaDB.
    MySql,
    /// SQLite.
    Sqlite,
}

impl fmt::Display for SqlBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Postgres => "PostgreSQL",
            Self::MySql => "MySQL",
            Self::Sqlite => "SQLite",
        })
    }
}

/// A value to bind to a [`SqlStatement`]. It has no `Debug`, as it may hold a call's result.
#[derive(Clone, Copy)]
pub enum SqlValue<'a> {
    /// A `bytea` or a blob.
    Bytes(&'a [u8]),
    /// A `bigint`.
    Integer(i64),
    /// Text.
    Text(&'a str),
}

/// One statement for a [`SqlTransaction`] to run. There are only a few texts, so a driver may cache them.
pub struct SqlStatement<'a> {
    pub(super) backend: SqlBackend,
    /// Has a `?` for each value, and no other.
    pub(super) template: String,
    pub(super) values: Vec<SqlValue<'a>>,
    /// If so, its values must stay out of its text, which drivers log.
    pub(super) holds_result: bool,
}

impl<'a> SqlStatement<'a> {
    /// The text, with the database's own placeholders.
    #[must_use]
    pub fn sql(&self) -> String {
        match self.backend {
            SqlBackend::Postgres => numbered(&self.template),
            SqlBackend::MySql | SqlBackend::Sqlite => self.template.clone(),
        }
    }

    /// The values to bind, one for each placeholder, in order.
    #[must_use]
    pub fn values(&self) -> &[SqlValue<'a>] {
        &self.values
    }

    /// The text with its values written out, so that a server need not prepare it. `None` if they must be bound.
    pub(super) fn written_out(&self) -> Option<String> {
        if self.holds_result || self.backend == SqlBackend::Sqlite {
            return None;
        }
        let bytes = |value| match self.backend {
            SqlBackend::Postgres => postgres_bytes(value).to_string(),
            _ => mysql_bytes(value).to_string(),
        };
        let literal = |value: &SqlValue<'a>| match *value {
            SqlValue::Bytes(value) => bytes(value),
            SqlValue::Text(value) if self.backend == SqlBackend::Postgres => postgres_text(value),
            SqlValue::Text(value) => bytes(value.as_bytes()),
            SqlValue::Integer(value) => value.to_string(),
        };
        Some(fill(&self.template, self.values.iter().map(literal)))
    }
}

impl fmt::Debug for SqlStatement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlStatement").field("sql", &self.sql()).finish_non_exhaustive()
    }
}
