//! The statements that calls need, which a busy connection prepares: planning one costs as much as running it.
//!
//! That is done with SQL's `PREPARE`, so each use is still plain text and one round trip. A name is a hash of its
//! statement, so whichever server connection a pooler picks, it either runs that statement or reports that it has none.

use std::fmt::{Display, Write, from_fn};

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use once_cell::sync::Lazy;
use sqlx::error::DatabaseError;
use sqlx::{Error, Postgres};

use super::{NOW, Output, fetch};
use crate::store::format;
use crate::store::sql::dialect::{Dialect, Session};
use crate::store::sql::text::{fill, hex, list, numbered, postgres_bytes};
use crate::store::sql::upsert::{Upsert, lock_id};

/// A connection prepares after this many round trips, so a quiet one never does.
const PREPARE_AFTER: u8 = 16;

/// The server reads a value that is longer than this faster in Base64, outside an array's text.
const LONG: usize = 1024;

/// A plan is kept while the table grows, so it must use the index even if the table is empty now.
const USE_INDEX: &str = "SET LOCAL enable_seqscan = off; SET LOCAL plan_cache_mode = force_generic_plan; ";

/// Unlike `DO UPDATE`, `DO NOTHING` does not even lock a row that is there. As a subquery, the clock is read only once.
static INSERT: Lazy<Template> = Lazy::new(|| {
    let sql = format!(
        "INSERT INTO repeat_submit (k, v, expires_at)
         SELECT k, v, CASE WHEN expiry > 0 THEN expiry + (SELECT {NOW}) ELSE expiry END
         FROM (SELECT unnest(?::bytea[]), unnest(?::bytea[]), unnest(?::bigint[]), unnest(?::bigint[]))
             AS step (k, v, expiry, id)
         WHERE pg_try_advisory_xact_lock(id)
         ON CONFLICT DO NOTHING"
    );
    Template::new("", sql)
});

/// The same for a lone claim, which takes a fifth less work without the arrays.
static INSERT_ONE: Lazy<Template> = Lazy::new(|| {
    let sql = format!(
        "INSERT INTO repeat_submit (k, v, expires_at)
         SELECT ?::bytea, ?::bytea, ?::bigint + {NOW} WHERE pg_try_advisory_xact_lock(?::bigint)
         ON CONFLICT DO NOTHING"
    );
    Template::new("", sql)
});

/// With a plain `=`, the planner could join by reading the whole index.
static UPDATE: Lazy<Template> = Lazy::new(|| {
    let sql = format!(
        "UPDATE repeat_submit AS stored
         SET v = step.v, expires_at = CASE
             WHEN NOT claims AND stored.v <> owner THEN expires_at
             WHEN expiry > 0 THEN expiry + (SELECT {NOW}) ELSE expiry END
         FROM (
             SELECT unnest(?::bytea[]), unnest(?::bytea[]), unnest(?::bigint[]), unnest(?::bigint[]),
                 unnest(?::bytea[]), unnest(?::boolean[])
         ) AS step (k, v, expiry, id, owner, claims)
         WHERE stored.k = ANY (ARRAY[step.k]) AND pg_try_advisory_xact_lock(id)
             AND CASE WHEN expires_at BETWEEN 0 AND (SELECT {NOW}) THEN claims ELSE stored.v IN (owner, step.v) END
         RETURNING encode(stored.k, 'hex')"
    );
    Template::new(USE_INDEX, sql)
});

static READ: Lazy<Template> = Lazy::new(|| {
    let sql = format!(
        "SELECT encode(k, 'hex'), encode(v, 'hex'), CASE WHEN expires_at < 0 THEN -expires_at ELSE expires_at - {NOW} END
         FROM repeat_submit WHERE k = ANY (?::bytea[])"
    );
    Template::new(USE_INDEX, sql)
});

struct Template {
    name: String,
    settings: &'static str,
    /// Has a `?` for each argument.
    sql: String,
}

impl Template {
    fn new(settings: &'static str, sql: String) -> Self {
        Self { name: format!("repeat_submit_{:.32}", blake3::hash(sql.as_bytes()).to_hex()), settings, sql }
    }

    fn prepare(&self) -> String {
        format!("PREPARE {} AS {}; ", self.name, numbered(&self.sql))
    }
}

pub(super) struct Statement {
    template: &'static Template,
    arguments: Vec<String>,
    /// If so it is never sent by name, since the server logs the text of an `EXECUTE` whose name it does not know.
    holds_result: bool,
}

impl Statement {
    /// Stores the claims whose keys have no row. It gives only their number, as that is enough if all are new.
    pub(super) fn insert(claims: &[&Upsert]) -> Option<Self> {
        let (template, arguments) = match claims {
            [] => return None,
            [claim] if claim.expiry > 0 && claim.value.len() <= LONG => (&INSERT_ONE, new_row(claim)),
            _ => (&INSERT, new_rows(claims)),
        };
        Some(Self { template, arguments, holds_result: hold_result(claims) })
    }

    /// Takes the steps that apply to a row that is there, and gives their keys.
    pub(super) fn update(steps: &[&Upsert]) -> Option<Self> {
        (!steps.is_empty()).then(|| {
            let mut arguments = new_rows(steps);
            arguments.push(bytes_array(steps.iter().map(|step| &*step.owner)));
            arguments.push(array(steps.iter().map(|step| step.claims)));
            Self { template: &UPDATE, arguments, holds_result: hold_result(steps) }
        })
    }

    /// Gives each row's key, its value, and the microseconds for which that is still live.
    pub(super) fn read(keys: &[[u8; 32]]) -> Self {
        Self { template: &READ, arguments: vec![bytes_array(keys.iter().map(|key| &key[..]))], holds_result: false }
    }

    fn push_in_full(&self, sql: &mut String) {
        _ = write!(sql, "{}{}; ", self.template.settings, fill(&self.template.sql, &self.arguments));
    }

    fn push_by_name(&self, sql: &mut String) {
        let arguments = list(&self.arguments, ", ", |f, argument| f.write_str(argument));
        _ = write!(sql, "{}EXECUTE {} ({arguments}); ", self.template.settings, self.template.name);
    }
}

/// Whether a link uses prepared statements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Preparation {
    /// Its connection has made this many round trips.
    NotYet(u8),
    Done,
    /// The server has refused them or lost them, as happens behind a pooler. Each further try would only log an error.
    Never,
}

impl Preparation {
    /// Returns whether this round trip is to use prepared statements.
    fn count_round_trip(&mut self) -> bool {
        match self {
            Self::NotYet(PREPARE_AFTER) | Self::Done => true,
            Self::NotYet(round_trips) => {
                *round_trips += 1;
                false
            }
            Self::Never => false,
        }
    }
}

impl Default for Preparation {
    fn default() -> Self {
        Self::NotYet(0)
    }
}

/// Runs `first` and then `statements` in one transaction, and returns what they all gave.
pub(super) async fn run(
    session: &mut Session<'_, Postgres>,
    first: &str,
    statements: &[Option<Statement>],
) -> Result<Output, Error> {
    let preamble = session.preamble;
    let text = |push: fn(&Statement, &mut String)| {
        let mut sql = format!("{preamble}{first}");
        statements.iter().flatten().for_each(|statement| push(statement, &mut sql));
        sql
    };
    let holds_result = statements.iter().flatten().any(|statement| statement.holds_result);
    let mut was_refused = false;
    if !holds_result && session.notes.count_round_trip() {
        match run_by_name(session, text(Statement::push_by_name)).await {
            Err(error) if is_refusal(&error) => was_refused = true,
            output => return output,
        }
    }
    let output = fetch(session.connection, text(Statement::push_in_full)).await?;
    // Only now is it clear that preparing was at fault.
    if was_refused {
        *session.notes = Preparation::Never;
    }
    Ok(output)
}

async fn run_by_name(session: &mut Session<'_, Postgres>, sql: String) -> Result<Output, Error> {
    if *session.notes != Preparation::Done {
        let prepare = [&INSERT, &INSERT_ONE, &UPDATE, &READ].map(|template| template.prepare()).concat();
        fetch(session.connection, format!("{}{prepare}", session.preamble)).await?;
        *session.notes = Preparation::Done;
    }
    fetch(session.connection, sql).await
}

/// Whether the server has surely not run the statements, and might run them in full.
fn is_refusal(error: &Error) -> bool {
    // Class 08 is a pooler's report that it has lost its own connection.
    let is_from_server =
        error.as_database_error().and_then(DatabaseError::code).is_some_and(|code| !code.starts_with("08"));
    is_from_server && !Postgres::is_contention(error) && !Postgres::is_disconnection(error)
}

fn hold_result(steps: &[&Upsert]) -> bool {
    steps.iter().any(|step| format::holds_result(&step.value) || format::holds_result(&step.owner))
}

/// The step's key, value, expiry and advisory lock.
fn new_row(step: &Upsert) -> Vec<String> {
    let [key, value] = [&step.key[..], &step.value].map(|bytes| postgres_bytes(bytes).to_string());
    // In quotes, since a cast would bind more tightly than a minus sign.
    vec![key, value, step.expiry.to_string(), format!("'{}'", lock_id(&step.key))]
}

/// The same as four arrays.
fn new_rows(steps: &[&Upsert]) -> Vec<String> {
    vec![
        bytes_array(steps.iter().map(|step| &step.key[..])),
        bytes_array(steps.iter().map(|step| &*step.value)),
        array(steps.iter().map(|step| step.expiry)),
        array(steps.iter().map(|step| lock_id(&step.key))),
    ]
}

fn bytes_array<'a>(items: impl Iterator<Item = &'a [u8]> + Clone) -> String {
    if items.clone().all(|bytes| bytes.len() <= LONG) {
        return array(items.map(|bytes| from_fn(move |f| write!(f, r"\\x{}", hex(bytes)))));
    }
    let items = list(items, ", ", |f, bytes| write!(f, "decode('{}', 'base64')", Base64Display::new(bytes, &STANDARD)));
    format!("ARRAY[{items}]")
}

/// Text between dollars means the same whatever `standard_conforming_strings` is.
fn array(items: impl Iterator<Item: Display> + Clone) -> String {
    format!("$${{{}}}$$", list(items, ",", |f, item| item.fmt(f)))
}
