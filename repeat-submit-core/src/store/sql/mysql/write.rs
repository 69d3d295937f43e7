//! Takes a batch of steps.
//!
//! A write reports only how many rows it affected. So steps first go in a plain `INSERT` or `UPDATE`, which is all that
//! a first call needs. Only if that count falls short do we read the rows, and use the statements that cover every case.

use std::fmt::{self, Display, Formatter};
use std::time::Instant;

use sqlx::{Error, MySql};

use super::{NOW, Output, is_one_of, rows_of, run, select};
use crate::store::sql::dialect::{Dialect, Session};
use crate::store::sql::text::{list, mysql_bytes as bytes};
use crate::store::sql::upsert::{Answers, Upsert, all_written, outcomes, unanswered};

/// MariaDB silently cuts the values of a `UNION` to 64 KiB, unless a part like this one gives the columns their types.
/// That puts the temporary table on disk, so it is only for statements with a value longer than `SHORT`.
const COLUMN_TYPES: &str = "SELECT k new_k, v new_v, expires_at expiry FROM repeat_submit WHERE false";
const SHORT: usize = 4096;

/// Ends a `SELECT`. At any isolation level, a locking read gives only rows that are committed, and the latest of those.
const COMMITTED: &str = " FOR UPDATE SKIP LOCKED";

/// Another node can replace a record as soon as it is committed. So one is written and read back in one transaction.
const BEGIN: &str = "START TRANSACTION";

pub(super) async fn steps(mut session: Session<'_, MySql>, steps: &[&Upsert]) -> Result<Answers, Error> {
    let (claims, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.claims);
    let mut answers = if claims.is_empty() { Answers::new() } else { insert(&mut session, &claims).await? };
    if !others.is_empty() {
        answers.extend(update(&mut session, &others).await?);
    }
    let free = not_locked(&mut session, &unanswered(steps, &answers)).await?;
    if !free.is_empty() {
        answers.extend(write_and_read(&mut session, &free).await?);
    }
    Ok(answers)
}

/// Answers the claims whose keys have no row, and those whose keys somebody else holds.
async fn insert(session: &mut Session<'_, MySql>, claims: &[&Upsert]) -> Result<Answers, Error> {
    let rows =
        list(claims, ", ", |f, step| write!(f, "({}, {}, {})", bytes(&step.key), bytes(&step.value), expires_at(step)));
    let insert =
        format!("{}INSERT IGNORE INTO repeat_submit (k, v, expires_at) VALUES {rows}", session.notes.do_not_wait);
    let sent = Instant::now();
    if unless_locked(session, claims, vec![insert]).await?.affected == claims.len() as u64 {
        return Ok(all_written(claims));
    }
    let mut rows = run(session, &[select(keys(claims)) + COMMITTED]).await?.selected()?;
    let answer = |step: &&Upsert| Some((step.key, step.claim_answered_by(rows.remove(&step.key)?, sent)?));
    Ok(claims.iter().filter_map(answer).collect())
}

/// Answers the steps whose keys hold their owner tokens.
async fn update(session: &mut Session<'_, MySql>, steps: &[&Upsert]) -> Result<Answers, Error> {
    let update = [session.notes.do_not_wait, &replace_if_owned(steps)].concat();
    let read_if_short = || format!("{} AND ROW_COUNT() < {}{COMMITTED}", select(keys(steps)), steps.len());
    let statements = if steps.len() == 1 { vec![update] } else { vec![BEGIN.into(), update, read_if_short()] };
    let sent = Instant::now();
    let output = unless_locked(session, steps, statements).await?;
    if output.affected == steps.len() as u64 {
        return Ok(all_written(steps));
    }
    let rows = output.selected()?;
    let is_written = |step: &&Upsert| rows.get(&step.key).is_some_and(|row| step.has_written(row, sent));
    Ok(all_written(&steps.iter().copied().filter(is_written).collect::<Vec<_>>()))
}

/// Runs `statements`, unless one of the steps' rows is locked. The output is then empty.
async fn unless_locked(
    session: &mut Session<'_, MySql>,
    steps: &[&Upsert],
    mut statements: Vec<String>,
) -> Result<Output, Error> {
    if session.notes.do_not_wait.is_empty() {
        statements.insert(0, fail_if_locked(steps));
    }
    match run(session, &statements).await {
        Err(error) if MySql::is_contention(&error) => Ok(Output::default()),
        output => output,
    }
}

/// Answers steps whatever their keys hold, by reading the rows back before the commit. It waits for a row that is locked.
async fn write_and_read(session: &mut Session<'_, MySql>, steps: &[&Upsert]) -> Result<Answers, Error> {
    let (claims, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.claims);
    let mut statements = vec![BEGIN.into()];
    statements.extend((!claims.is_empty()).then(|| claim_if_free(&claims)));
    statements.extend((!others.is_empty()).then(|| replace_if_owned(&others)));
    statements.push(select(keys(steps)) + " FOR UPDATE");
    Ok(outcomes(steps, run(session, &statements).await?.selected()?))
}

/// Also takes over a row that has expired. InnoDB does not write a row that stays the same.
fn claim_if_free(claims: &[&Upsert]) -> String {
    let as_row = |step: &&Upsert| {
        format!("SELECT {} new_k, {} new_v, {} expiry", bytes(&step.key), bytes(&step.value), expires_at(step))
    };
    let types = claims.iter().any(|step| step.value.len() > SHORT).then(|| COLUMN_TYPES.to_owned());
    let rows = types.into_iter().chain(claims.iter().map(as_row)).collect::<Vec<_>>().join(" UNION ALL ");
    // The second assignment sees the first, which leaves this condition as it was.
    let applies = format!("expires_at BETWEEN 0 AND {NOW} OR v = new_v");
    format!(
        "INSERT INTO repeat_submit (k, v, expires_at) SELECT new_k, new_v, expiry FROM ({rows}) AS step
         ON DUPLICATE KEY UPDATE v = IF({applies}, new_v, v), expires_at = IF({applies}, expiry, expires_at)"
    )
}

fn replace_if_owned(steps: &[&Upsert]) -> String {
    let cases = |column: fn(&mut Formatter, &Upsert) -> fmt::Result| {
        list(steps, " ", move |f, step| write!(f, "WHEN {} THEN ", bytes(&step.key)).and_then(|()| column(f, step)))
    };
    format!(
        "UPDATE repeat_submit FORCE INDEX (PRIMARY) SET v = CASE k {} END, expires_at = CASE k {} END
         WHERE {} AND v = CASE k {} END AND expires_at NOT BETWEEN 0 AND {NOW}",
        cases(|f, step| bytes(&step.value).fmt(f)),
        cases(|f, step| expires_at(step).fmt(f)),
        is_one_of(keys(steps)),
        cases(|f, step| bytes(&step.owner).fmt(f)),
    )
}

/// An insert cannot skip a locked row, so this looks first. The error does not say which row is locked, so the steps are
/// halved until it is found.
async fn not_locked<'a>(session: &mut Session<'_, MySql>, steps: &[&'a Upsert]) -> Result<Vec<&'a Upsert>, Error> {
    let (mut free, mut suspects) = (Vec::new(), if steps.is_empty() { Vec::new() } else { vec![steps] });
    while let Some(steps) = suspects.pop() {
        match run(session, &[fail_if_locked(steps)]).await {
            Ok(_) => free.extend(steps),
            Err(error) if !MySql::is_contention(&error) => return Err(error),
            Err(_) if steps.len() == 1 => {}
            // The first half comes off the stack first, so the keys stay in order.
            Err(_) => suspects.extend(steps.chunks(steps.len().div_ceil(2)).rev()),
        }
    }
    Ok(free)
}

/// Only `NOWAIT` notices a row that is not committed yet. The statement gives no rows.
fn fail_if_locked(steps: &[&Upsert]) -> String {
    format!("SELECT count(*) n {} HAVING n < 0 FOR UPDATE NOWAIT", rows_of(keys(steps)))
}

fn expires_at(step: &Upsert) -> impl Display {
    fmt::from_fn(|f| if step.expiry > 0 { write!(f, "{} + {NOW}", step.expiry) } else { step.expiry.fmt(f) })
}

fn keys<'a>(steps: &'a [&Upsert]) -> impl Iterator<Item = &'a [u8]> + Clone {
    steps.iter().map(|step| &step.key[..])
}
