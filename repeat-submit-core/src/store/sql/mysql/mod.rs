//! MySQL and MariaDB.

mod tls;
mod write;

use std::fmt::Display;
use std::io;

use futures_util::TryStreamExt as _;
use sqlx::mysql::{MySqlConnectOptions, MySqlDatabaseError, MySqlRow};
use sqlx::{AssertSqlSafe, Either, Error, FromRow, MySql, MySqlConnection, Row as _, raw_sql};

use super::dialect::{Dialect, Place, Session};
use super::text::{list, mysql_bytes as bytes};
use super::upsert::{Answers, Rows, Upsert, by_key};

const NOW: &str = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))";

#[derive(Default)]
pub struct Server {
    /// Goes in front of a write, to make it fail at once on a locked row. It is empty on MySQL, which has no such thing.
    do_not_wait: &'static str,
}

impl Dialect for MySql {
    type Notes = Server;

    const DDL: &'static str = "\
CREATE TABLE IF NOT EXISTS repeat_submit (
    k BINARY(32) PRIMARY KEY,
    v MEDIUMBLOB NOT NULL,
    expires_at BIGINT NOT NULL,
    INDEX repeat_submit_expires_at (expires_at)
) ENGINE = InnoDB;
";

    const NOW: &'static str = NOW;
    const LOCKS_GAPS: bool = true;
    const STEPS_PER_STATEMENT: usize = 256;
    const STATEMENTS_AT_ONCE: usize = 2;

    async fn would_use_tls(options: &MySqlConnectOptions) -> io::Result<bool> {
        tls::would_be_used(options).await
    }

    /// One second is the shortest wait that MySQL allows, and it cannot be set for one statement. With safe updates,
    /// MariaDB refuses the sweep's join. No claim relies on these settings, so a proxy may refuse them.
    async fn configure(connection: &mut MySqlConnection, server: &mut Server) -> Result<(), Error> {
        accepts(connection, "SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1, sql_safe_updates = 0".into())
            .await?;
        let do_not_wait = "SET STATEMENT innodb_lock_wait_timeout = 0 FOR ";
        server.do_not_wait = if accepts(connection, format!("{do_not_wait}DO 0")).await? { do_not_wait } else { "" };
        Ok(())
    }

    /// Every user may see their own statements.
    async fn is_running(connection: &mut MySqlConnection, tag: &str) -> Result<bool, Error> {
        let sql = format!("SELECT 1 FROM information_schema.processlist WHERE info LIKE '{tag}%'");
        Ok(!fetch(connection, sql).await?.is_empty())
    }

    fn is_contention(error: &Error) -> bool {
        // A row newer than the snapshot, a lock wait timeout, a deadlock, and a lock that `NOWAIT` met.
        matches!(number(error), Some(1020 | 1205 | 1213 | 3572))
    }

    fn is_disconnection(error: &Error) -> bool {
        // The server is shutting down, MariaDB has killed the connection, and MySQL has ended it for being idle.
        matches!(number(error), Some(1053 | 1927 | 4031))
    }

    async fn execute(connection: &mut MySqlConnection, sql: String) -> Result<(), Error> {
        fetch(connection, sql).await.map(drop)
    }

    async fn place(connection: &mut MySqlConnection) -> Result<Place, Error> {
        let row = raw_sql("SELECT COALESCE(DATABASE(), '')").fetch_one(connection).await?;
        Ok(Place { database: row.try_get(0)?, schema: None })
    }

    async fn write(session: Session<'_, Self>, steps: &[&Upsert]) -> Result<Answers, Error> {
        write::steps(session, steps).await
    }

    async fn peek(mut session: Session<'_, Self>, keys: &[[u8; 32]]) -> Result<Rows, Error> {
        run(&mut session, &[select(keys.iter().map(|key| &key[..]))]).await?.selected()
    }

    /// Finds the rows without locking, and then locks them by primary key, as claims do: through the index on the
    /// expiry, it would deadlock with them. No lock outlasts a statement, so a node that hangs here holds up nobody.
    async fn sweep(mut session: Session<'_, Self>, limit: u16) -> Result<usize, Error> {
        let start = ("UPDATE", format!("SET old.expires_at = {NOW} - old.expires_at"), "< 0".to_owned());
        let delete = ("DELETE old FROM", String::new(), format!("BETWEEN 0 AND {NOW}"));
        let mut swept = 0;
        for (verb, assignment, expiry) in [start, delete] {
            let due = format!("SELECT k FROM repeat_submit WHERE expires_at {expiry} LIMIT {limit}");
            let due = run(&mut session, &[due]).await?.rows;
            let keys = due.iter().map(|row| row.try_get(0)).collect::<Result<Vec<&[u8]>, _>>()?;
            if !keys.is_empty() {
                let rows = rows_of(keys.into_iter());
                let statement = format!(
                    "{verb} (
                         SELECT k {rows} AND expires_at {expiry} LIMIT {limit} FOR UPDATE SKIP LOCKED
                     ) AS due STRAIGHT_JOIN repeat_submit AS old FORCE INDEX (PRIMARY) ON old.k = due.k {assignment}"
                );
                swept = swept.max(run(&mut session, &[statement]).await?.affected);
            }
        }
        Ok(swept.try_into().unwrap_or_default())
    }
}

fn select<'a>(keys: impl Iterator<Item = &'a [u8]> + Clone) -> String {
    format!("SELECT k, v, IF(expires_at < 0, -expires_at, expires_at - {NOW}) {}", rows_of(keys))
}

/// What the statements of one round trip gave.
#[derive(Default)]
struct Output {
    affected: u64,
    rows: Vec<MySqlRow>,
}

impl Output {
    /// The rows that a [`select`] gave.
    fn selected(&self) -> Result<Rows, Error> {
        Ok(by_key(self.rows.iter().map(FromRow::from_row).collect::<Result<_, _>>()?))
    }
}

/// Runs `statements` and commits, in one round trip.
async fn run(session: &mut Session<'_, MySql>, statements: &[String]) -> Result<Output, Error> {
    let sql = AssertSqlSafe(with_commit(session.preamble, statements));
    let results: Result<Vec<_>, _> = raw_sql(sql).fetch_many(&mut *session.connection).try_collect().await;
    // An error skips the `COMMIT`, which would leave locks on a connection that we keep.
    if results.as_ref().is_err_and(MySql::is_contention) {
        fetch(session.connection, with_commit(session.preamble, &[])).await?;
    }
    let mut output = Output::default();
    for result in results? {
        match result {
            Either::Left(done) => output.affected += done.rows_affected(),
            Either::Right(row) => output.rows.push(row),
        }
    }
    Ok(output)
}

/// A session may have autocommit off. A claim would then seem to be stored, and vanish; and the next read would see this
/// one's snapshot.
fn with_commit(preamble: &str, statements: &[String]) -> String {
    let statements = statements.iter().flat_map(|statement| [preamble, statement, "; "]);
    statements.chain([preamble, "COMMIT"]).collect::<Vec<_>>().concat()
}

fn is_one_of<'a>(keys: impl Iterator<Item = &'a [u8]> + Clone) -> String {
    format!("k IN ({})", list(keys, ", ", |f, key| bytes(key).fmt(f)))
}

/// Whether the server runs `sql`, or refuses it.
async fn accepts(connection: &mut MySqlConnection, sql: String) -> Result<bool, Error> {
    match fetch(connection, sql).await {
        Ok(_) => Ok(true),
        Err(Error::Database(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

fn rows_of<'a>(keys: impl Iterator<Item = &'a [u8]> + Clone) -> String {
    format!("FROM repeat_submit FORCE INDEX (PRIMARY) WHERE {}", is_one_of(keys))
}

fn number(error: &Error) -> Option<u16> {
    error.as_database_error()?.try_downcast_ref().map(MySqlDatabaseError::number)
}

async fn fetch(connection: &mut MySqlConnection, sql: String) -> Result<Vec<MySqlRow>, Error> {
    raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await
}
