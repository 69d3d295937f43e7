//! MySQL and MariaDB.
//!
//! A write reports only how many rows it affected. So steps first go in a plain `INSERT` or `UPDATE`, which is all that
//! a first call needs. Only if that count falls short do we read the rows, and use the statement that covers every case.

use std::time::Instant;

use sqlx::mysql::{MySqlDatabaseError, MySqlRow};
use sqlx::{AssertSqlSafe, Error, MySql, MySqlConnection, Row as _, raw_sql};

use super::dialect::{Dialect, Place, Session, mysql_bytes as bytes};
use super::upsert::{Answers, Rows, Stored, Upsert, Upserted, all_written, expiry, unanswered};

const NOW: &str = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))";

/// MariaDB silently cuts the values of a `UNION` to 64 KiB, unless a part like this one gives the columns their types.
/// That puts the temporary table on disk, so it is only for statements with a value longer than `SHORT`.
const COLUMN_TYPES: &str =
    "SELECT k new_k, expires_at expiry, false claims, v owner, v new_v FROM repeat_submit WHERE false";
const SHORT: usize = 4096;

#[derive(Default)]
pub struct Server {
    /// Whether a write can be told not to wait for locks, as on MariaDB.
    has_writes_that_do_not_wait: bool,
}

/// Goes in front of such a write.
const DO_NOT_WAIT: &str = "SET STATEMENT innodb_lock_wait_timeout = 0 FOR ";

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

    /// One second is the shortest wait that MySQL allows, and it cannot be set for one statement. With safe updates,
    /// MariaDB refuses the sweep's join. No claim relies on these settings, so a proxy may refuse them.
    async fn configure(connection: &mut MySqlConnection, server: &mut Server) -> Result<(), Error> {
        accepts(connection, "SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1, sql_safe_updates = 0".into()).await?;
        server.has_writes_that_do_not_wait = accepts(connection, format!("{DO_NOT_WAIT}DO 0")).await?;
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

    async fn write(mut session: Session<'_, Self>, steps: &[&Upsert]) -> Result<Answers, Error> {
        let (claims, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.claims);
        let mut answers = if claims.is_empty() { Answers::new() } else { insert(&mut session, &claims).await? };
        if !others.is_empty() && update(&mut session, &others).await? {
            answers.extend(all_written(&others));
        }
        let free = not_locked(&mut session, &unanswered(steps, &answers)).await?;
        if !free.is_empty() {
            answers.extend(upsert(&mut session, &free).await?);
        }
        Ok(answers)
    }

    async fn peek(mut session: Session<'_, Self>, keys: &[[u8; 32]]) -> Result<Rows, Error> {
        read(&mut session, &[select(keys.iter().map(|key| &key[..]))]).await
    }

    /// Finds the rows without locking, and then locks them by primary key, as claims do: through the index on the
    /// expiry, it would deadlock with them. No lock outlasts a statement, so a node that hangs here holds up nobody.
    async fn sweep(mut session: Session<'_, Self>, limit: u16) -> Result<usize, Error> {
        let start = ("UPDATE", format!("SET old.expires_at = {NOW} - old.expires_at"), "< 0".to_owned());
        let delete = ("DELETE old FROM", String::new(), format!("BETWEEN 0 AND {NOW}"));
        let mut swept = 0;
        for (verb, assignment, expiry) in [start, delete] {
            let due = format!("SELECT k FROM repeat_submit WHERE expires_at {expiry} LIMIT {limit}");
            let due = query(&mut session, &[due]).await?;
            let keys = due.iter().map(|row| row.try_get(0)).collect::<Result<Vec<&[u8]>, _>>()?;
            if !keys.is_empty() {
                let rows = rows_of(keys.into_iter());
                let statement = format!(
                    "{verb} (
                         SELECT k {rows} AND expires_at {expiry} LIMIT {limit} FOR UPDATE SKIP LOCKED
                     ) AS due STRAIGHT_JOIN repeat_submit AS old FORCE INDEX (PRIMARY) ON old.k = due.k {assignment}"
                );
                swept = swept.max(change(&mut session, &[statement]).await?);
            }
        }
        Ok(swept.try_into().unwrap_or_default())
    }
}

/// Answers the claims whose keys have no row, and those whose keys somebody else holds.
async fn insert(session: &mut Session<'_, MySql>, claims: &[&Upsert]) -> Result<Answers, Error> {
    let row = |step: &&Upsert| format!("({}, {}, {})", bytes(&step.key), bytes(&step.value), expires_at(step));
    let (rows, sent) = (claims.iter().map(row).collect::<Vec<_>>().join(", "), Instant::now());
    let insert = format!("INSERT IGNORE INTO repeat_submit (k, v, expires_at) VALUES {rows}");
    if writes_all(session, claims, insert).await? {
        return Ok(all_written(claims));
    }
    let mut rows = read(session, &[select_committed(claims)]).await?;
    let elapsed = expiry(sent.elapsed());
    let answer = |step: &&Upsert| {
        let row = rows.remove(&step.key)?;
        // An earlier copy of the claim may have stored the same value. Its expiry must then be written again.
        let is_new = *row.value == *step.value && (step.expiry - elapsed..=step.expiry).contains(&row.remaining);
        Some((step.key, if is_new { Upserted::Written } else { step.refused_by(row)? }))
    };
    Ok(claims.iter().filter_map(answer).collect())
}

/// Takes the steps whose keys hold their owner tokens, and returns whether that was all of them.
async fn update(session: &mut Session<'_, MySql>, steps: &[&Upsert]) -> Result<bool, Error> {
    let by_key = |column: fn(&Upsert) -> String| {
        let cases: Vec<_> = steps.iter().map(|step| format!("WHEN {} THEN {}", bytes(&step.key), column(step))).collect();
        format!("CASE k {} END", cases.join(" "))
    };
    let (value, owner) = (by_key(|step| bytes(&step.value)), by_key(|step| bytes(&step.owner)));
    let update = format!(
        "UPDATE repeat_submit FORCE INDEX (PRIMARY) SET v = {value}, expires_at = {}
         WHERE k IN ({}) AND v = {owner} AND expires_at NOT BETWEEN 0 AND {NOW}",
        by_key(expires_at),
        list(keys(steps)),
    );
    writes_all(session, steps, update).await
}

/// Runs `write` unless one of the steps' rows is locked, and returns whether it affected them all.
async fn writes_all(session: &mut Session<'_, MySql>, steps: &[&Upsert], write: String) -> Result<bool, Error> {
    let statements = if session.notes.has_writes_that_do_not_wait {
        vec![format!("{DO_NOT_WAIT}{write}")]
    } else {
        vec![fail_if_locked(steps), write]
    };
    match change(session, &statements).await {
        Err(error) if MySql::is_contention(&error) => Ok(false),
        affected => Ok(affected? == steps.len() as u64),
    }
}

/// Every step is an upsert of its owner token: one that must not create its key inserts a row that has expired.
/// InnoDB does not write a row that stays the same.
async fn upsert(session: &mut Session<'_, MySql>, steps: &[&Upsert]) -> Result<Answers, Error> {
    let select = |step: &&Upsert| {
        let (key, owner, value) = (bytes(&step.key), bytes(&step.owner), bytes(&step.value));
        let (expiry, claims) = (step.expiry, step.claims);
        format!("SELECT {key} new_k, {expiry} expiry, {claims} claims, {owner} owner, {value} new_v")
    };
    let has_long_value = steps.iter().any(|step| step.owner.len().max(step.value.len()) > SHORT);
    let types = has_long_value.then(|| COLUMN_TYPES.to_owned());
    let rows = types.into_iter().chain(steps.iter().map(select)).collect::<Vec<_>>().join(" UNION ALL ");
    // The second assignment sees the first, which leaves this condition as it was.
    let applies = format!("IF(expires_at BETWEEN 0 AND {NOW}, claims, v IN (owner, new_v))");
    let expires_at = format!("expiry + IF(expiry > 0, {NOW}, 0)");
    let upsert = format!(
        "INSERT INTO repeat_submit (k, v, expires_at)
         SELECT new_k, owner, IF(claims, {expires_at}, 0) FROM ({rows}) AS step
         ON DUPLICATE KEY UPDATE v = IF({applies}, new_v, v), expires_at = IF({applies}, {expires_at}, expires_at)"
    );
    let mut rows = read(session, &[upsert, select_committed(steps)]).await?;
    Ok(steps.iter().filter_map(|step| Some((step.key, step.outcome(rows.remove(&step.key)?)?))).collect())
}

/// An insert cannot skip a locked row, so this looks first. The error does not say which row is locked, so the steps are
/// halved until it is found.
async fn not_locked<'a>(session: &mut Session<'_, MySql>, steps: &[&'a Upsert]) -> Result<Vec<&'a Upsert>, Error> {
    let (mut free, mut suspects) = (Vec::new(), vec![steps]);
    while let Some(steps) = suspects.pop().filter(|steps| !steps.is_empty()) {
        match query(session, &[fail_if_locked(steps)]).await {
            Ok(_) => free.extend(steps),
            Err(error) if !MySql::is_contention(&error) => return Err(error),
            Err(_) if steps.len() == 1 => {}
            Err(_) => suspects.extend(steps.chunks(steps.len().div_ceil(2)).rev()),
        }
    }
    Ok(free)
}

/// Only `NOWAIT` notices a row that is not committed yet.
fn fail_if_locked(steps: &[&Upsert]) -> String {
    format!("SELECT count(*) {} FOR UPDATE NOWAIT", rows_of(keys(steps)))
}

/// At any isolation level, a locking read gives only rows that are committed, and the latest of those.
fn select_committed(steps: &[&Upsert]) -> String {
    select(keys(steps)) + " FOR UPDATE SKIP LOCKED"
}

fn select<'a>(keys: impl Iterator<Item = &'a [u8]>) -> String {
    format!("SELECT k, v, IF(expires_at < 0, -expires_at, expires_at - {NOW}) {}", rows_of(keys))
}

/// Runs `statements`, of which one is a [`select`].
async fn read(session: &mut Session<'_, MySql>, statements: &[String]) -> Result<Rows, Error> {
    let stored = |row: &MySqlRow| {
        let key = row.try_get::<&[u8], _>(0)?.try_into().map_err(|error| Error::Decode(Box::new(error)))?;
        Ok((key, Stored { value: row.try_get(1)?, remaining: row.try_get(2)? }))
    };
    query(session, statements).await?.iter().map(stored).collect()
}

/// Runs `statements` and commits, in one round trip. Returns their rows.
async fn query(session: &mut Session<'_, MySql>, statements: &[String]) -> Result<Vec<MySqlRow>, Error> {
    let rows = fetch(session.connection, with_commit(session.preamble, statements)).await;
    commit_after_contention(session, rows).await
}

/// The same, but returns how many rows they affected.
async fn change(session: &mut Session<'_, MySql>, statements: &[String]) -> Result<u64, Error> {
    let done = raw_sql(AssertSqlSafe(with_commit(session.preamble, statements))).execute(&mut *session.connection).await;
    Ok(commit_after_contention(session, done).await?.rows_affected())
}

/// A session may have autocommit off. A claim would then seem to be stored, and vanish; and the next read would see this
/// one's snapshot.
fn with_commit(preamble: &str, statements: &[String]) -> String {
    statements.iter().flat_map(|statement| [preamble, statement, "; "]).chain([preamble, "COMMIT"]).collect()
}

/// An error skips the `COMMIT`, which would leave locks on a connection that we keep.
async fn commit_after_contention<T>(session: &mut Session<'_, MySql>, result: Result<T, Error>) -> Result<T, Error> {
    if result.as_ref().is_err_and(MySql::is_contention) {
        fetch(session.connection, with_commit(session.preamble, &[])).await?;
    }
    result
}

fn expires_at(step: &Upsert) -> String {
    if step.expiry > 0 { format!("{} + {NOW}", step.expiry) } else { step.expiry.to_string() }
}

fn keys<'a>(steps: &'a [&Upsert]) -> impl Iterator<Item = &'a [u8]> {
    steps.iter().map(|step| &step.key[..])
}

fn list<'a>(keys: impl Iterator<Item = &'a [u8]>) -> String {
    keys.map(bytes).collect::<Vec<_>>().join(", ")
}

/// Whether the server runs `sql`, or refuses it.
async fn accepts(connection: &mut MySqlConnection, sql: String) -> Result<bool, Error> {
    match fetch(connection, sql).await {
        Ok(_) => Ok(true),
        Err(Error::Database(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

fn rows_of<'a>(keys: impl Iterator<Item = &'a [u8]>) -> String {
    format!("FROM repeat_submit FORCE INDEX (PRIMARY) WHERE k IN ({})", list(keys))
}

fn number(error: &Error) -> Option<u16> {
    error.as_database_error()?.try_downcast_ref().map(MySqlDatabaseError::number)
}

async fn fetch(connection: &mut MySqlConnection, sql: String) -> Result<Vec<MySqlRow>, Error> {
    raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await
}
