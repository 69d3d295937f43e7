//! Takes a batch of steps.
//!
//! A write reports only how many rows it affected. So steps first go in a plain `INSERT` or `UPDATE`, which is all that
//! a first call needs. Only if that count falls short do we read the rows, and use the statement that covers every case.

use std::fmt::{self, Display, Formatter};
use std::time::Instant;

use sqlx::{Error, MySql};

use super::{NOW, Output, is_one_of, rows_of, run, select};
use crate::store::sql::dialect::{Dialect, Session};
use crate::store::sql::text::{list, mysql_bytes as bytes};
use crate::store::sql::upsert::{Answers, Stored, Upsert, Upserted, all_written, expiry, unanswered};

/// MariaDB silently cuts the values of a `UNION` to 64 KiB, unless a part like this one gives the columns their types.
/// That puts the temporary table on disk, so it is only for statements with a value longer than `SHORT`.
const COLUMN_TYPES: &str =
    "SELECT k new_k, expires_at expiry, false claims, v owner, v new_v FROM repeat_submit WHERE false";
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
        answers.extend(upsert(&mut session, &free).await?);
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
    let answer = |step: &&Upsert| {
        let row = rows.remove(&step.key)?;
        Some((step.key, if was_written(step, &row, sent) { Upserted::Written } else { step.refused_by(row)? }))
    };
    Ok(claims.iter().filter_map(answer).collect())
}

/// Answers the steps whose keys hold their owner tokens.
async fn update(session: &mut Session<'_, MySql>, steps: &[&Upsert]) -> Result<Answers, Error> {
    let cases = |column: fn(&mut Formatter, &Upsert) -> fmt::Result| {
        list(steps, " ", move |f, step| write!(f, "WHEN {} THEN ", bytes(&step.key)).and_then(|()| column(f, step)))
    };
    let update = format!(
        "{}UPDATE repeat_submit FORCE INDEX (PRIMARY) SET v = CASE k {} END, expires_at = CASE k {} END
         WHERE {} AND v = CASE k {} END AND expires_at NOT BETWEEN 0 AND {NOW}",
        session.notes.do_not_wait,
        cases(|f, step| bytes(&step.value).fmt(f)),
        cases(|f, step| expires_at(step).fmt(f)),
        is_one_of(keys(steps)),
        cases(|f, step| bytes(&step.owner).fmt(f)),
    );
    let read_if_short = || format!("{} AND ROW_COUNT() < {}{COMMITTED}", select(keys(steps)), steps.len());
    let statements = if steps.len() == 1 { vec![update] } else { vec![BEGIN.into(), update, read_if_short()] };
    let sent = Instant::now();
    let output = unless_locked(session, steps, statements).await?;
    if output.affected == steps.len() as u64 {
        return Ok(all_written(steps));
    }
    let rows = output.selected()?;
    let is_written = |step: &&Upsert| rows.get(&step.key).is_some_and(|row| was_written(step, row, sent));
    Ok(all_written(&steps.iter().copied().filter(is_written).collect::<Vec<_>>()))
}

/// Whether `row` is what a step that was `sent` then has written. An earlier copy of the step may have stored the same
/// value, and then its expiry must be written again.
fn was_written(step: &Upsert, row: &Stored, sent: Instant) -> bool {
    *row.value == *step.value && (step.expiry - expiry(sent.elapsed())..=step.expiry).contains(&row.remaining)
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

/// Every step is an upsert of its owner token: one that must not create its key inserts a row that has expired.
/// InnoDB does not write a row that stays the same.
async fn upsert(session: &mut Session<'_, MySql>, steps: &[&Upsert]) -> Result<Answers, Error> {
    let as_row = |step: &&Upsert| {
        let (key, owner, value) = (bytes(&step.key), bytes(&step.owner), bytes(&step.value));
        let (expiry, claims) = (step.expiry, step.claims);
        format!("SELECT {key} new_k, {expiry} expiry, {claims} claims, {owner} owner, {value} new_v")
    };
    let has_long_value = steps.iter().any(|step| step.owner.len().max(step.value.len()) > SHORT);
    let types = has_long_value.then(|| COLUMN_TYPES.to_owned());
    let rows = types.into_iter().chain(steps.iter().map(as_row)).collect::<Vec<_>>().join(" UNION ALL ");
    // The second assignment sees the first, which leaves this condition as it was.
    let applies = format!("IF(expires_at BETWEEN 0 AND {NOW}, claims, v IN (owner, new_v))");
    let new_expiry = format!("expiry + IF(expiry > 0, {NOW}, 0)");
    let upsert = format!(
        "INSERT INTO repeat_submit (k, v, expires_at)
         SELECT new_k, owner, IF(claims, {new_expiry}, 0) FROM ({rows}) AS step
         ON DUPLICATE KEY UPDATE v = IF({applies}, new_v, v), expires_at = IF({applies}, {new_expiry}, expires_at)"
    );
    let mut rows = run(session, &[BEGIN.into(), upsert, select(keys(steps)) + COMMITTED]).await?.selected()?;
    Ok(steps.iter().filter_map(|step| Some((step.key, step.outcome(rows.remove(&step.key)?)?))).collect())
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
