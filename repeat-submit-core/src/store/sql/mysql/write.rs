//! Takes a batch of steps.
//!
//! A write reports only how many rows it affected. So steps first go in a plain `INSERT` or `UPDATE`, which is all that
//! a first call needs. Only if that count falls short do we read the rows, and use the statement that covers every case.

use std::fmt::{self, Display, Formatter};
use std::time::Instant;

use sqlx::{Error, MySql};

use super::{NOW, change, is_one_of, query, read, rows_of, select};
use crate::store::sql::dialect::{Dialect, Session};
use crate::store::sql::text::{list, mysql_bytes as bytes};
use crate::store::sql::upsert::{Answers, Upsert, Upserted, all_written, expiry, unanswered};

/// MariaDB silently cuts the values of a `UNION` to 64 KiB, unless a part like this one gives the columns their types.
/// That puts the temporary table on disk, so it is only for statements with a value longer than `SHORT`.
const COLUMN_TYPES: &str =
    "SELECT k new_k, expires_at expiry, false claims, v owner, v new_v FROM repeat_submit WHERE false";
const SHORT: usize = 4096;

pub(super) async fn steps(mut session: Session<'_, MySql>, steps: &[&Upsert]) -> Result<Answers, Error> {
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

/// Answers the claims whose keys have no row, and those whose keys somebody else holds.
async fn insert(session: &mut Session<'_, MySql>, claims: &[&Upsert]) -> Result<Answers, Error> {
    let rows =
        list(claims, ", ", |f, step| write!(f, "({}, {}, {})", bytes(&step.key), bytes(&step.value), expires_at(step)));
    let insert =
        format!("{}INSERT IGNORE INTO repeat_submit (k, v, expires_at) VALUES {rows}", session.notes.do_not_wait);
    let sent = Instant::now();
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
    writes_all(session, steps, update).await
}

/// Runs `write` unless one of the steps' rows is locked, and returns whether it affected them all.
async fn writes_all(session: &mut Session<'_, MySql>, steps: &[&Upsert], write: String) -> Result<bool, Error> {
    let look_first = session.notes.do_not_wait.is_empty().then(|| fail_if_locked(steps));
    let statements: Vec<_> = look_first.into_iter().chain([write]).collect();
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

fn expires_at(step: &Upsert) -> impl Display {
    fmt::from_fn(|f| if step.expiry > 0 { write!(f, "{} + {NOW}", step.expiry) } else { step.expiry.fmt(f) })
}

fn keys<'a>(steps: &'a [&Upsert]) -> impl Iterator<Item = &'a [u8]> + Clone {
    steps.iter().map(|step| &step.key[..])
}
