//! sqlx's transactions, and its connections while they are in one.

use sqlx::{AssertSqlSafe, Connection, Database, Error, Row as _, Transaction, query, raw_sql};

use super::{SqlBackend, SqlStatement, SqlTransaction, SqlValue};
use crate::store::{SqlDatabase, StoreError};

/// Keeps the impl for any sqlx connection apart from those of other drivers.
pub enum SqlxConnection {}

#[diagnostic::do_not_recommend]
impl<C: Connection<Database: SqlDatabase + Database<Connection = C>>> SqlTransaction<SqlxConnection> for &mut C {
    fn backend(&self) -> Option<SqlBackend> {
        Some(C::Database::BACKEND)
    }

    fn is_open(&mut self) -> bool {
        self.is_in_transaction()
    }

    async fn execute(&mut self, statement: &SqlStatement<'_>) -> Result<u64, StoreError> {
        Ok(C::Database::rows_affected_by(self, statement).await?)
    }

    async fn fetch(&mut self, statement: &SqlStatement<'_>) -> Result<Option<String>, StoreError> {
        Ok(C::Database::text_found_by(self, statement).await?)
    }
}

impl<DB: SqlDatabase> SqlTransaction for &mut Transaction<'_, DB> {
    fn backend(&self) -> Option<SqlBackend> {
        Some(DB::BACKEND)
    }

    fn is_open(&mut self) -> bool {
        true
    }

    async fn execute(&mut self, statement: &SqlStatement<'_>) -> Result<u64, StoreError> {
        Ok(DB::rows_affected_by(self, statement).await?)
    }

    async fn fetch(&mut self, statement: &SqlStatement<'_>) -> Result<Option<String>, StoreError> {
        Ok(DB::text_found_by(self, statement).await?)
    }
}

/// Runs statements on one of sqlx's databases, which have too little in common for generic code.
pub trait RunsStatements: Database {
    const BACKEND: SqlBackend;

    fn rows_affected_by(
        on: &mut Self::Connection,
        statement: &SqlStatement,
    ) -> impl Future<Output = Result<u64, Error>> + Send;

    fn text_found_by(
        on: &mut Self::Connection,
        statement: &SqlStatement,
    ) -> impl Future<Output = Result<Option<String>, Error>> + Send;
}

/// Runs a statement as plain text, or prepared.
///
/// A connection caches ours only if it already caches some of the application's. On PostgreSQL, plain text is used even
/// then, since a pooler may have given the cached statement's name to another client.
///
/// A result is always bound, because sqlx logs the text. If that statement is not cached, it takes a second round trip.
macro_rules! run {
    ($method:ident, $connection:ident, $statement:ident) => {{
        let is_kept = Self::BACKEND == SqlBackend::Sqlite || $connection.cached_statements_size() > 0;
        match if is_kept && Self::BACKEND != SqlBackend::Postgres { None } else { $statement.written_out() } {
            Some(sql) => raw_sql(AssertSqlSafe(sql)).$method($connection).await,
            None => {
                let unbound = query(AssertSqlSafe($statement.sql())).persistent(is_kept);
                let bound = $statement.values().iter().fold(unbound, |query, value| match *value {
                    SqlValue::Bytes(bytes) => query.bind(bytes),
                    SqlValue::Integer(number) => query.bind(number),
                    SqlValue::Text(text) => query.bind(text),
                });
                bound.$method($connection).await
            }
        }
    }};
}

macro_rules! databases {
    ($($feature:literal: $database:ident,)*) => {$(
        #[cfg(feature = $feature)]
        impl RunsStatements for sqlx::$database {
            const BACKEND: SqlBackend = SqlBackend::$database;

            async fn rows_affected_by(on: &mut Self::Connection, statement: &SqlStatement<'_>) -> Result<u64, Error> {
                Ok(run!(execute, on, statement)?.rows_affected())
            }

            async fn text_found_by(on: &mut Self::Connection, statement: &SqlStatement<'_>) -> Result<Option<String>, Error> {
                run!(fetch_all, on, statement)?.first().map(|row| row.try_get(0)).transpose()
            }
        }
    )*};
}

databases! {
    "postgres": Postgres,
    "mysql": MySql,
    "sqlite": Sqlite,
}
