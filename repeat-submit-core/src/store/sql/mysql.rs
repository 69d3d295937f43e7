//! MySQL and MariaDB.

use std::sync::LazyLock;

use sqlx::mysql::MySqlDatabaseError;
use sqlx::{AssertSqlSafe, Error, MySql, MySqlConnection, QueryBuilder, query, query_as, query_scalar, raw_sql};

use super::dialect::Dialect;
use super::step::{Outcome, Step};

const NOW: &str = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))";

/// In a transaction, only a locking read sees past the snapshot.
static READ: LazyLock<String> = LazyLock::new(|| {
    format!("SELECT v, IF(expires_at < 0, -expires_at, expires_at - {NOW}) FROM repeat_submit WHERE k = ? FOR UPDATE")
});

/// Assignments see those before them, so `expires_at` comes last. The count of affected rows cannot tell an insert from
/// a refusal, so the row is read back.
static CLAIM: LazyLock<String> = LazyLock::new(|| {
    format!(
        "INSERT INTO repeat_submit (k, v, expires_at) VALUES (?, ?, ? + IF(? > 0, {NOW}, 0))
         ON DUPLICATE KEY UPDATE v = IF(expires_at BETWEEN 0 AND {NOW}, ?, v),
             expires_at = IF(expires_at BETWEEN 0 AND {NOW} OR v = ?, ? + IF(? > 0, {NOW}, 0), expires_at)"
    )
});

/// It always changes the expiry, so its count is the same whether the connection counts found rows or changed ones.
static REPLACE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "UPDATE repeat_submit SET v = ?, expires_at = ? + IF(? > 0, {NOW}, 0)
         WHERE k = ? AND v IN (?, ?) AND expires_at NOT BETWEEN 0 AND {NOW}"
    )
});

impl Dialect for MySql {
    const DDL: &'static str = "\
CREATE TABLE IF NOT EXISTS repeat_submit (
    k BINARY(32) PRIMARY KEY,
    v MEDIUMBLOB NOT NULL,
    expires_at BIGINT NOT NULL,
    INDEX repeat_submit_expires_at (expires_at)
) ENGINE = InnoDB;
";

    // An insert cannot skip a locked row, which would hold up its whole batch. The pool is the only limit, and the server
    // commits concurrent statements as a group.
    const STEPS_PER_STATEMENT: usize = 1;
    const STATEMENTS_AT_ONCE: usize = 1024;

    fn is_contention(error: &Error) -> bool {
        // A row newer than the snapshot, a lock wait timeout, and a deadlock.
        let error = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>());
        matches!(error.map(MySqlDatabaseError::number), Some(1020 | 1205 | 1213))
    }

    async fn execute(connection: &mut MySqlConnection, sql: &'static str) -> Result<(), Error> {
        raw_sql(sql).execute(connection).await.map(drop)
    }

    async fn place(connection: &mut MySqlConnection) -> Result<String, Error> {
        query_scalar("SELECT COALESCE(DATABASE(), '')").fetch_one(connection).await
    }

    async fn write(connection: &mut MySqlConnection, steps: &[Step]) -> Result<Vec<Option<Outcome>>, Error> {
        let mut outcomes = Vec::new();
        for step in steps {
            outcomes.push(if step.claims { claim(connection, step).await? } else { replace(connection, step).await? });
        }
        Ok(outcomes)
    }

    /// A server may have autocommit off, and a `begin` that was cancelled returns its connection to sqlx's pool inside
    /// a transaction. A claim would then seem to be stored, and vanish.
    async fn commit(connection: &mut MySqlConnection) -> Result<(), Error> {
        Self::execute(connection, "COMMIT").await
    }

    /// Locks by primary key, as claims do: through the index on the expiry, it would deadlock with them.
    async fn sweep(connection: &mut MySqlConnection, limit: u16) -> Result<usize, Error> {
        let due = format!("SELECT k FROM repeat_submit WHERE expires_at <= {NOW} ORDER BY expires_at LIMIT {limit}");
        let mut keys: Vec<Vec<u8>> = query_scalar(AssertSqlSafe(due)).fetch_all(&mut *connection).await?;
        if !keys.is_empty() {
            Self::execute(connection, "BEGIN").await?;
            let mut lock = among("SELECT k FROM repeat_submit FORCE INDEX (PRIMARY)", &keys);
            lock.push(format!(" AND expires_at <= {NOW} FOR UPDATE SKIP LOCKED"));
            keys = lock.build_query_scalar().persistent(false).fetch_all(&mut *connection).await?;
        }
        if !keys.is_empty() {
            let start = format!("UPDATE repeat_submit FORCE INDEX (PRIMARY) SET expires_at = {NOW} - expires_at");
            let delete = "DELETE repeat_submit FROM repeat_submit FORCE INDEX (PRIMARY)";
            for (action, condition) in [(delete, " AND expires_at >= 0"), (&start, " AND expires_at < 0")] {
                among(action, &keys).push(condition).build().persistent(false).execute(&mut *connection).await?;
            }
        }
        Self::commit(connection).await?;
        Ok(keys.len())
    }
}

async fn claim(connection: &mut MySqlConnection, step: &Step) -> Result<Option<Outcome>, Error> {
    let (key, value, expiry) = (&step.key[..], &*step.value, step.expiry);
    let insert = query(CLAIM.as_str()).bind(key).bind(value).bind(expiry).bind(expiry);
    insert.bind(value).bind(value).bind(expiry).bind(expiry).execute(&mut *connection).await?;
    let row = query_as(READ.as_str()).bind(key).fetch_optional(connection).await?;
    Ok(row.and_then(|row| step.outcome(row)))
}

async fn replace(connection: &mut MySqlConnection, step: &Step) -> Result<Option<Outcome>, Error> {
    let (key, owner, value, expiry) = (&step.key[..], &*step.owner, &*step.value, step.expiry);
    // A claim that timed out on a locked row is withdrawn. That must not queue for the lock too.
    if expiry == 0 {
        let ours = query("SELECT 1 FROM repeat_submit WHERE k = ? AND v = ?").bind(key).bind(owner);
        if ours.fetch_optional(&mut *connection).await?.is_none() {
            return Ok(Some(Outcome::Refused(None)));
        }
    }
    let update = query(REPLACE.as_str()).bind(value).bind(expiry).bind(expiry).bind(key).bind(owner).bind(value);
    let changed = update.execute(connection).await?.rows_affected();
    Ok(Some(if changed == 0 { Outcome::Refused(None) } else { Outcome::Written }))
}

fn among(action: &str, keys: &[Vec<u8>]) -> QueryBuilder<MySql> {
    let mut sql = QueryBuilder::new(action);
    let mut list = sql.push(" WHERE k IN (").separated(", ");
    for key in keys {
        list.push_bind(key);
    }
    list.push_unseparated(")");
    sql
}
