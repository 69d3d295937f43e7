//! PostgreSQL.
//!
//! Whoever writes a key holds its advisory lock, and a step that cannot have it at once is left out. So a batch never
//! waits for an open transaction, and two batches cannot deadlock in whatever order their keys come.
//!
//! The statements of one round trip share a transaction.

mod statement;
mod tls;

use std::io;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt as _;
use hex::FromHex;
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::{AssertSqlSafe, Either, Error, PgConnection, Postgres, Row as _, raw_sql};

use super::dialect::{Dialect, Place, Session};
use super::text::{hex, list};
use super::upsert::{Answers, Rows, Stored, Upsert, Upserted, all_written, lock_id, unanswered};
use statement::{Preparation, Statement, run};

const NOW: &str = "(date_part('epoch', statement_timestamp()) * 1000000)::bigint";

impl Dialect for Postgres {
    type Notes = Preparation;

    const DDL: &'static str = "\
CREATE TABLE IF NOT EXISTS repeat_submit (
    k bytea PRIMARY KEY,
    v bytea NOT NULL,
    expires_at bigint NOT NULL
);
CREATE INDEX IF NOT EXISTS repeat_submit_expires_at ON repeat_submit (expires_at);
";

    const NOW: &'static str = NOW;

    /// Each step takes a lock, and the server's table of locks is small and shared with the application.
    const STEPS_PER_STATEMENT: usize = 128;
    const STATEMENTS_AT_ONCE: usize = 2;

    fn tune(options: PgConnectOptions) -> PgConnectOptions {
        // By default PgBouncer refuses a client that sets it, and we read no floats.
        options.extra_float_digits(None)
    }

    async fn would_use_tls(options: &PgConnectOptions) -> io::Result<bool> {
        tls::would_be_used(options).await
    }

    async fn configure(_: &mut PgConnection, preparation: &mut Preparation) -> Result<(), Error> {
        if *preparation != Preparation::Never {
            *preparation = Preparation::default();
        }
        Ok(())
    }

    /// `LOCAL` settings end with the round trip's transaction.
    fn preamble(schema: Option<&str>, limit: Duration) -> String {
        let millis = limit.as_millis().clamp(1, i32::MAX.unsigned_abs().into());
        let search_path = schema.map(|schema| format!("SET LOCAL search_path = {schema}; ")).unwrap_or_default();
        format!("SET LOCAL statement_timeout = {millis}; {search_path}")
    }

    async fn is_running(connection: &mut PgConnection, tag: &str) -> Result<bool, Error> {
        let sql = format!("SELECT FROM pg_stat_activity WHERE state = 'active' AND query LIKE '{tag}%'");
        Ok(!fetch(connection, sql).await?.rows.is_empty())
    }

    fn is_contention(error: &Error) -> bool {
        // A serialization failure, a deadlock, `lock_timeout` and `statement_timeout`.
        has_code(error, &["40001", "40P01", "55P03", "57014"])
    }

    fn is_disconnection(error: &Error) -> bool {
        // What a server sends when it shuts down, recovers from a crash, or ends an idle session.
        has_code(error, &["57P01", "57P02", "57P05"])
    }

    async fn execute(connection: &mut PgConnection, sql: String) -> Result<(), Error> {
        fetch(connection, sql).await.map(drop)
    }

    async fn place(connection: &mut PgConnection) -> Result<Place, Error> {
        let sql = "SELECT current_database()::text,
            (SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass('repeat_submit'))";
        let row = raw_sql(sql).fetch_one(connection).await?;
        Ok(Place { database: row.try_get(0)?, schema: row.try_get(1)? })
    }

    /// A first call needs only the first round trip, and a duplicate also the second.
    async fn write(mut session: Session<'_, Self>, steps: &[&Upsert]) -> Result<Answers, Error> {
        let (claims, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.claims);
        let sent = Instant::now();
        let output = run(&mut session, "", &[Statement::insert(&claims), Statement::update(&others)]).await?;
        if output.affected == steps.len() as u64 {
            return Ok(all_written(steps));
        }

        let updated = output.rows.iter().map(|row| Ok((bytes(row, 0)?, Upserted::Written)));
        let mut answers = updated.collect::<Result<Answers, Error>>()?;
        let mut left = unanswered(&others, &answers);
        if output.affected == (answers.len() + claims.len()) as u64 {
            answers.extend(all_written(&claims));
        } else {
            let mut rows = read(&mut session, &claims.iter().map(|step| step.key).collect::<Vec<_>>()).await?;
            for step in claims {
                match rows.remove(&step.key).map(|row| step.claim_answered_by(row, sent)) {
                    Some(Some(answer)) => _ = answers.insert(step.key, answer),
                    Some(None) => left.push(step),
                    // An open transaction has the key, or its row has been swept since the insert met it.
                    None => {}
                }
            }
        }
        if !left.is_empty() {
            answers.extend(lock_and_update(&mut session, &left).await?);
        }
        Ok(answers)
    }

    async fn peek(mut session: Session<'_, Self>, keys: &[[u8; 32]]) -> Result<Rows, Error> {
        read(&mut session, keys).await
    }

    /// A window starts at `clock_timestamp()`, which unlike the statement's start is surely after the row's commit.
    async fn sweep(Session { connection, preamble, .. }: Session<'_, Self>, limit: u16) -> Result<usize, Error> {
        let sql = format!(
            "{preamble}WITH due AS (
                 SELECT k, expires_at FROM repeat_submit WHERE expires_at <= (SELECT {NOW})
                 ORDER BY expires_at LIMIT {limit} FOR UPDATE SKIP LOCKED
             ), started AS (
                 UPDATE repeat_submit
                 SET expires_at = (extract(epoch FROM clock_timestamp()) * 1000000)::bigint - expires_at
                 WHERE k = ANY (ARRAY(SELECT k FROM due WHERE expires_at < 0))
             ), deleted AS (
                 DELETE FROM repeat_submit WHERE k = ANY (ARRAY(SELECT k FROM due WHERE expires_at >= 0))
             )
             SELECT count(*) FROM due"
        );
        let swept: i64 = raw_sql(AssertSqlSafe(sql)).fetch_one(connection).await?.try_get(0)?;
        Ok(swept.try_into().unwrap_or_default())
    }
}

/// Takes over rows that have expired, and tells the steps that are refused from those whose keys are locked.
async fn lock_and_update(session: &mut Session<'_, Postgres>, steps: &[&Upsert]) -> Result<Answers, Error> {
    let locks = list(steps, ", ", |f, step| write!(f, "('{}', {})", hex(&step.key), lock_id(&step.key)));
    let lock =
        format!("SELECT k, 'locked' FROM (VALUES {locks}) AS step (k, id) WHERE NOT pg_try_advisory_xact_lock(id); ");

    let mut answers: Answers =
        steps.iter().filter(|step| !step.claims).map(|step| (step.key, Upserted::Refused(None))).collect();
    // The rows for locked keys have two columns. They come first, since a lock may come free before the update.
    for row in run(session, &lock, &[Statement::update(steps)]).await?.rows {
        let (key, is_locked) = (bytes(&row, 0)?, row.len() == 2);
        _ = if is_locked { answers.remove(&key) } else { answers.insert(key, Upserted::Written) };
    }
    Ok(answers)
}

async fn read(session: &mut Session<'_, Postgres>, keys: &[[u8; 32]]) -> Result<Rows, Error> {
    let rows = run(session, "", &[Some(Statement::read(keys))]).await?.rows;
    rows.iter().map(|row| Ok((bytes(row, 0)?, Stored { value: bytes(row, 1)?, remaining: row.try_get(2)? }))).collect()
}

/// Bytes come as text of our choosing, since `bytea_output` is a session's setting.
fn bytes<T: FromHex<Error = hex::FromHexError>>(row: &PgRow, column: usize) -> Result<T, Error> {
    T::from_hex(row.try_get::<&str, _>(column)?).map_err(|error| Error::Decode(Box::new(error)))
}

/// What the statements of one round trip gave.
#[derive(Default)]
struct Output {
    affected: u64,
    rows: Vec<PgRow>,
}

async fn fetch(connection: &mut PgConnection, sql: String) -> Result<Output, Error> {
    let (mut results, mut output) = (raw_sql(AssertSqlSafe(sql)).fetch_many(connection), Output::default());
    while let Some(result) = results.try_next().await? {
        match result {
            Either::Left(done) => output.affected += done.rows_affected(),
            Either::Right(row) => output.rows.push(row),
        }
    }
    Ok(output)
}

fn has_code(error: &Error, codes: &[&str]) -> bool {
    error.as_database_error().and_then(DatabaseError::code).is_some_and(|code| codes.contains(&&*code))
}
