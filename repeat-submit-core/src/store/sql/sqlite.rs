//! SQLite.

use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{
    AssertSqlSafe, Connection as _, Error, QueryBuilder, Row as _, Sqlite, SqliteConnection, query, query_scalar,
    raw_sql,
};

use super::dialect::{Dialect, Place, Session};
use super::upsert::{Answers, Rows, Upsert, all_written, by_key, outcomes};

const NOW: &str = "(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)";

/// SQLite's own back-off grows so long that a busy process starves the others. We keep it short, and retry.
const BUSY_TIMEOUT: Duration = Duration::from_millis(5);

impl Dialect for Sqlite {
    type Notes = ();

    const DDL: &'static str = "\
CREATE TABLE IF NOT EXISTS repeat_submit (
    k BLOB NOT NULL PRIMARY KEY,
    v BLOB NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS repeat_submit_expires_at ON repeat_submit (expires_at);
";

    const NOW: &'static str = NOW;
    const EMBEDDED: bool = true;
    const STEPS_PER_STATEMENT: usize = 1024;
    const STATEMENTS_AT_ONCE: usize = 1;

    fn tune(options: SqliteConnectOptions) -> SqliteConnectOptions {
        let options = options.create_if_missing(true).busy_timeout(BUSY_TIMEOUT);
        // The journal mode stays with a file, so somebody else's is left as it is.
        if options.get_filename().exists() { options } else { options.journal_mode(SqliteJournalMode::Wal) }
    }

    fn limit_waits_to_connect(options: SqliteConnectOptions) -> SqliteConnectOptions {
        options.busy_timeout(BUSY_TIMEOUT)
    }

    /// The pool's `after_connect` may have made the wait longer again.
    async fn configure(connection: &mut SqliteConnection, (): &mut ()) -> Result<(), Error> {
        Self::execute(connection, format!("PRAGMA busy_timeout = {}", BUSY_TIMEOUT.as_millis())).await
    }

    fn is_contention(error: &Error) -> bool {
        // `SQLITE_BUSY` and `SQLITE_LOCKED`, in the low byte of an extended code.
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        matches!(code.map(|code| code & 0xff), Some(5 | 6))
    }

    async fn execute(connection: &mut SqliteConnection, sql: String) -> Result<(), Error> {
        raw_sql(AssertSqlSafe(sql)).execute(connection).await.map(drop)
    }

    async fn place(connection: &mut SqliteConnection) -> Result<Place, Error> {
        Ok(Place {
            database: query("PRAGMA database_list").fetch_one(connection).await?.try_get("file")?,
            schema: None,
        })
    }

    async fn write(session: Session<'_, Self>, steps: &[&Upsert]) -> Result<Answers, Error> {
        if steps.len() == 1 || steps.iter().all(|step| step.claims) {
            return write(session.connection, steps).await;
        }
        // Unlike a claim, a record can be replaced by another node as soon as it is committed, and before we read it.
        let mut transaction = session.connection.begin_with("BEGIN IMMEDIATE").await?;
        let answers = write(&mut transaction, steps).await?;
        transaction.commit().await?;
        Ok(answers)
    }

    async fn peek(session: Session<'_, Self>, keys: &[[u8; 32]]) -> Result<Rows, Error> {
        read(session.connection, keys).await
    }

    /// Looks before it writes, so that an idle store never takes the database's one write lock.
    async fn sweep(Session { connection, .. }: Session<'_, Self>, limit: u16) -> Result<usize, Error> {
        let start = (format!("UPDATE repeat_submit SET expires_at = {NOW} - expires_at"), "< 0".to_owned());
        let delete = ("DELETE FROM repeat_submit".to_owned(), format!("BETWEEN 0 AND {NOW}"));
        let mut swept = 0;
        for (action, expiry) in [start, delete] {
            let due = format!("(SELECT k FROM repeat_submit WHERE expires_at {expiry} LIMIT {limit})");
            let count = AssertSqlSafe(format!("SELECT count(*) FROM {due}"));
            let count: u16 = query_scalar(count).fetch_one(&mut *connection).await?;
            if count > 0 {
                query(AssertSqlSafe(format!("{action} WHERE k IN {due}"))).execute(&mut *connection).await?;
            }
            swept = swept.max(count.into());
        }
        Ok(swept)
    }

    /// A row that was released has an `expires_at` of 0, and stays free.
    async fn extend(connection: &mut SqliteConnection, steps: &[Upsert]) -> Result<(), Error> {
        for steps in steps.chunks(Self::STEPS_PER_STATEMENT) {
            let mut update = with_steps(&steps.iter().collect::<Vec<_>>());
            update.push(format_args!(
                "UPDATE repeat_submit SET expires_at = max(expires_at, expiry + {NOW}) FROM step
                 WHERE repeat_submit.k = step.k AND repeat_submit.v = owner AND expires_at > 0"
            ));
            update.build().persistent(false).execute(&mut *connection).await?;
        }
        Ok(())
    }
}

/// Reads the rows back only if some step has written nothing.
async fn write(connection: &mut SqliteConnection, steps: &[&Upsert]) -> Result<Answers, Error> {
    if upsert(steps).build().execute(&mut *connection).await?.rows_affected() == steps.len() as u64 {
        return Ok(all_written(steps));
    }
    Ok(outcomes(steps, read(connection, &steps.iter().map(|step| step.key).collect::<Vec<_>>()).await?))
}

async fn read(connection: &mut SqliteConnection, keys: &[[u8; 32]]) -> Result<Rows, Error> {
    let mut select = QueryBuilder::<Sqlite>::new(format!(
        "SELECT k, v, iif(expires_at < 0, -expires_at, expires_at - {NOW}) FROM repeat_submit WHERE k IN ("
    ));
    select.push_values(padded(keys), |mut row, key| _ = row.push_bind(key.map(|key| &key[..]))).push(")");
    select.build_query_as().fetch_all(connection).await.map(by_key)
}

/// There is one writer, so no row changes between the join and the write.
fn upsert(steps: &[&Upsert]) -> QueryBuilder<Sqlite> {
    let mut sql = with_steps(steps);
    sql.push(format_args!(
        "INSERT INTO repeat_submit (k, v, expires_at)
         SELECT step.k, step.v, iif(claims OR old.v = owner, iif(expiry > 0, expiry + {NOW}, expiry), old.expires_at)
         FROM step LEFT JOIN repeat_submit AS old ON old.k = step.k
         WHERE iif(coalesce(old.expires_at, 0) BETWEEN 0 AND {NOW}, claims, old.v IN (owner, step.v))
         ON CONFLICT (k) DO UPDATE SET v = excluded.v, expires_at = excluded.expires_at"
    ));
    sql
}

/// Starts a statement that has the steps as a table.
fn with_steps(steps: &[&Upsert]) -> QueryBuilder<Sqlite> {
    let mut sql = QueryBuilder::new("WITH step (k, owner, v, expiry, claims) AS (");
    sql.push_values(padded(steps), |mut row, step| {
        row.push_bind(step.map(|step| &step.key[..]));
        row.push_bind(step.map(|step| &*step.owner)).push_bind(step.map(|step| &*step.value));
        row.push_bind(step.map(|step| step.expiry)).push_bind(step.map(|step| step.claims));
    });
    sql.push(") ");
    sql
}

/// Fills up to a power of two with `NULL`s, which match nothing. There are then few enough statements to keep them all
/// prepared.
fn padded<T>(items: &[T]) -> impl Iterator<Item = Option<&T>> {
    (0..items.len().next_power_of_two()).map(|index| items.get(index))
}
