//! The SQL that runs in the application's transaction. A first call needs only `claim` and `replace`.
//!
//! A claim and a read check for themselves that the transaction is on the store's database, which saves a round trip.

use super::driver::SqlBackend::{self, MySql, Postgres, Sqlite};
use super::driver::SqlStatement;
use super::driver::SqlValue::{self, Bytes, Integer, Text};
use crate::key::Digest;
use crate::record::Record;
use crate::store::sql::dialect::Place;
use crate::store::sql::upsert::{expiry, lock_id};

/// A row to write.
pub(super) struct Row<'a> {
    key: &'a Digest,
    value: &'a [u8],
    expires_at: i64,
    holds_result: bool,
}

impl<'a> Row<'a> {
    /// `value` is `record`, encoded. Its window begins only when the sweeper sees the row, and so after the commit.
    pub(super) fn new(key: &'a Digest, value: &'a [u8], record: &Record) -> Self {
        // With no window, any time in the past will do but 0, which MySQL's claim writes first.
        let expires_at = if record.remaining.is_zero() { 1 } else { -expiry(record.remaining) };
        Self { key, value, expires_at, holds_result: record.result.is_some() }
    }
}

pub(super) struct Statements<'a> {
    pub(super) backend: SqlBackend,
    /// The database's clock.
    now: &'static str,
    /// Where the store's table is.
    pub(super) place: &'a Place,
    /// On PostgreSQL, the table's name with its schema.
    table: String,
}

impl<'a> Statements<'a> {
    pub(super) fn new(backend: SqlBackend, now: &'static str, place: &'a Place) -> Self {
        let table = place.schema.as_ref().map(|schema| format!("{schema}.repeat_submit")).unwrap_or_default();
        Self { backend, now, place, table }
    }
}

impl Statements<'_> {
    /// Waits for any other transaction that has the key, locks it, and stores the row if there is none.
    pub(super) fn claim<'a>(&'a self, row: &Row<'a>) -> SqlStatement<'a> {
        self.insert(row, "pg_advisory_xact_lock(?) IS NOT NULL")
    }

    /// The same for a claim that has gone missing. It may be in another transaction of the very task that would wait for
    /// it, and by default PostgreSQL waits for ever.
    pub(super) fn claim_again<'a>(&'a self, row: &Row<'a>) -> SqlStatement<'a> {
        self.insert(row, "pg_try_advisory_xact_lock(?)")
    }

    /// If a claim affects at least this many rows, the key is ours. If it affects fewer, only a read can tell.
    pub(super) fn rows_of_a_claim(&self) -> u64 {
        if self.backend == MySql { 3 } else { 1 }
    }

    fn insert<'a>(&'a self, row: &Row<'a>, postgres_lock: &str) -> SqlStatement<'a> {
        const INSERT: &str = "INSERT INTO repeat_submit (k, v, expires_at)";
        let (key, value, expires_at) = (Bytes(row.key), Bytes(row.value), Integer(row.expires_at));
        let ((is_here, here), has_expired) = (self.is_here(), self.has_expired());
        match self.backend {
            // `DO NOTHING` neither writes nor locks a row that is there.
            Postgres => self.statement(
                format!("{INSERT} SELECT ?, ?, ? WHERE {postgres_lock} AND {is_here} ON CONFLICT DO NOTHING"),
                [&[key, value, expires_at, Integer(lock_id(row.key))], &*here].concat(),
            ),
            // MySQL has no `RETURNING`, and to most drivers it reports one row both for an insert and for a row that it
            // left alone. So the key is offered twice: first as an expired row, which counts 1, and then to take that row
            // over, which counts 2. A live row counts at most 1 each time, and is not written.
            //
            // Rows that a `WHERE` could leave out would need a temporary table. So in another database, the expired row is
            // inserted all the same, and not taken over, until `remove_placeholder` follows.
            MySql => {
                let is_free = format!("{is_here} AND {has_expired}");
                self.statement(
                    format!(
                        "{INSERT} VALUES (?, 'free', 0), (?, 'free', 0) \
                         ON DUPLICATE KEY UPDATE v = IF({is_free}, ?, v), expires_at = IF({is_free}, ?, expires_at)"
                    ),
                    [&[key, key], &*here, &[value], &here, &[expires_at]].concat(),
                )
            }
            Sqlite => self.statement(
                format!("{INSERT} SELECT ?, ?, ? WHERE {is_here} ON CONFLICT DO NOTHING"),
                [&[key, value, expires_at], &*here].concat(),
            ),
        }
    }

    /// Removes the expired row that a claim leaves in the wrong database, where no store may sweep. Only MySQL's does.
    pub(super) fn remove_placeholder<'a>(&self, key: &'a Digest) -> Option<SqlStatement<'a>> {
        let sql = "DELETE FROM repeat_submit WHERE k = ? AND v = 'free' AND expires_at = 0";
        (self.backend == MySql).then(|| self.statement(sql.to_owned(), [Bytes(key)]))
    }

    /// Gives the microseconds for which the key is still live, a space, and its value in hexadecimal. Unlike bytes, that
    /// text does not depend on a session's settings.
    pub(super) fn read<'a>(&'a self, key: &'a Digest) -> SqlStatement<'a> {
        let remaining = format!("CASE WHEN expires_at < 0 THEN -expires_at ELSE expires_at - {} END", self.now);
        let (text, lock) = match self.backend {
            Postgres => (format!("{remaining} || ' ' || encode(v, 'hex')"), ""),
            // Only a locking read sees past the transaction's snapshot.
            MySql => (format!("CONCAT({remaining}, ' ', HEX(v))"), " FOR UPDATE"),
            // A claim that was released is not overdue, so the value of an `expires_at` of 0 is left out.
            Sqlite => (format!("{remaining} || ' ' || iif(expires_at = 0, '', hex(v))"), ""),
        };
        let (is_here, here) = self.is_here();
        let sql = format!("SELECT {text} FROM repeat_submit WHERE k = ? AND {is_here}{lock}");
        self.statement(sql, [&[Bytes(key)], &*here].concat())
    }

    /// Stores the row in place of one that has expired.
    pub(super) fn take_over<'a>(&'a self, row: &Row<'a>) -> SqlStatement<'a> {
        let sql = format!("UPDATE repeat_submit SET v = ?, expires_at = ? WHERE k = ? AND {}", self.has_expired());
        self.statement(sql, [Bytes(row.value), Integer(row.expires_at), Bytes(row.key)])
    }

    /// Stores the row's value if its key holds `claim`, which no other call can have written.
    pub(super) fn replace<'a>(&'a self, claim: &'a [u8], row: &Row<'a>) -> SqlStatement<'a> {
        let sql = "UPDATE repeat_submit SET v = ? WHERE k = ? AND v = ?".to_owned();
        let values = [Bytes(row.value), Bytes(row.key), Bytes(claim)];
        SqlStatement { holds_result: row.holds_result, ..self.statement(sql, values) }
    }

    /// Gives the place where the transaction finds the table.
    pub(super) fn find_place(&self) -> SqlStatement<'_> {
        self.statement(format!("SELECT {}", self.their_place()), [])
    }

    /// Spelled as a `Place` displays itself.
    fn their_place(&self) -> &'static str {
        match self.backend {
            Postgres => {
                "concat(current_database(), '.', \
                 (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = to_regclass('repeat_submit')))"
            }
            MySql => "DATABASE()",
            Sqlite => "(SELECT file FROM pragma_database_list WHERE name = 'main')",
        }
    }

    /// The condition that the transaction's table is the store's, and its values.
    fn is_here(&self) -> (String, Vec<SqlValue<'_>>) {
        let (theirs, database) = (self.their_place(), &self.place.database);
        match self.backend {
            // Planning the subquery of `their_place` would take almost as long as all the rest of a claim.
            Postgres => (
                "current_database() = ? AND 'repeat_submit'::regclass = to_regclass(?)".to_owned(),
                vec![Text(database), Text(&self.table)],
            ),
            MySql => (format!("CAST({theirs} AS BINARY) = ?"), vec![Bytes(database.as_bytes())]),
            Sqlite => (format!("{theirs} = ?"), vec![Text(database)]),
        }
    }

    fn has_expired(&self) -> String {
        format!("expires_at BETWEEN 0 AND {}", self.now)
    }

    fn statement<'a>(&self, template: String, values: impl Into<Vec<SqlValue<'a>>>) -> SqlStatement<'a> {
        SqlStatement { backend: self.backend, template, values: values.into(), holds_result: false }
    }
}
