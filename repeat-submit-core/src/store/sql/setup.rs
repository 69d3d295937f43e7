//! Opens the database and makes sure of the table.

use std::io::ErrorKind;
use std::time::Duration;

use sqlx::pool::{PoolConnection, PoolOptions};
use sqlx::{Connection, Error, Pool};
use tokio::time::{Instant, sleep, timeout_at};

use super::dialect::{Dialect, Options, Place, Session};
use super::link::Links;
use super::tls;
use super::upsert::Upsert;
use crate::random::random;
use crate::store::runtime::BACKGROUND;
use crate::store::{StoreError, Ticket};

const TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(10);

/// Short enough that the server has ended our last statement soon after we give up.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Fails unless the table exists.
const PROBE: &str = "SELECT k, v, expires_at FROM repeat_submit WHERE 1 = 0";

pub(super) fn parse<DB: Dialect>(url: &str) -> Result<Options<DB>, StoreError> {
    let (scheme, rest) = url.split_once(':').unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    if !DB::URL_SCHEMES.contains(&scheme.as_str()) {
        return Err(format!("a {} URL must start with {}:", DB::NAME, DB::URL_SCHEMES[0]).into());
    }
    if !DB::EMBEDDED && misplaces_password(rest) {
        let form = "//user:password@host/database, with any of / ? # @ in the password percent-encoded";
        return Err(format!("the URL must have the form {scheme}:{form}").into());
    }
    Ok(DB::tune(format!("{scheme}:{rest}").parse()?))
}

/// Returns a pool with the URL's settings, and a connection that shows them to work.
pub(super) async fn open<DB: Dialect>(url: &str) -> Result<(Pool<DB>, DB::Connection), StoreError> {
    let options = parse::<DB>(url)?;
    retry_contention::<DB, _, _>(|| tls::check::<DB>(&options)).await?;
    // A pool would keep trying a server that refuses us, and then report only a timeout.
    let first = retry_contention::<DB, _, _>(|| DB::Connection::connect_with(&options)).await?;
    let _runtime = BACKGROUND.enter();
    Ok((PoolOptions::new().connect_lazy_with(options), first))
}

/// Whether part of a password might be read as the database's name, which a server repeats in its errors.
fn misplaces_password(after_scheme: &str) -> bool {
    let Some(rest) = after_scheme.strip_prefix("//") else { return true };
    let before_query = rest.split(['?', '#']).next().unwrap_or_default();
    before_query.split_once('/').is_some_and(|(_, path)| path.contains('@'))
}

/// Creates the table unless it is there, checks that we may write to it, and returns its place.
pub(super) async fn prepare_table<DB: Dialect>(connection: &mut DB::Connection) -> Result<Place, StoreError> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(place) = attempt::<DB, _>(deadline, try_to_prepare_table::<DB>(connection)).await? {
            return Ok(place);
        }
    }
}

async fn try_to_prepare_table<DB: Dialect>(connection: &mut DB::Connection) -> Result<Place, Error> {
    let preamble = DB::preamble(None, STATEMENT_TIMEOUT);
    let probe = || format!("{preamble}{PROBE}");
    // Probing first spares the user the right to create tables. Probing again after a failure covers the case in
    // which another node created the table at the same moment.
    if DB::execute(connection, probe()).await.is_err()
        && let Err(error) = create_table::<DB>(connection, &preamble).await
    {
        if DB::is_contention(&error) {
            return Err(error);
        }
        DB::execute(connection, probe()).await.map_err(|_| {
            Error::Configuration(format!("cannot read the table `repeat_submit`, nor create it: {error}").into())
        })?;
    }
    // One needs the right to insert, and the other the right to update.
    let ticket = || Ticket::new(random(), [0], TIMEOUT);
    let session = Session { connection, preamble: &preamble, notes: &mut Default::default() };
    DB::write(session, &[&Upsert::claim(&ticket(), Duration::ZERO), &Upsert::release(&ticket())]).await?;
    DB::place(connection).await
}

async fn create_table<DB: Dialect>(connection: &mut DB::Connection, preamble: &str) -> Result<(), Error> {
    let mut transaction = connection.begin().await?;
    DB::execute(&mut transaction, format!("{preamble}{}", DB::DDL)).await?;
    transaction.commit().await?;
    DB::execute(connection, format!("{preamble}{PROBE}")).await
}

/// Borrows a connection of the application's, for preparing the table where the application would find it.
pub(super) async fn acquire<DB: Dialect>(pool: &Pool<DB>) -> Result<PoolConnection<DB>, StoreError> {
    let (options, deadline) =
        (pool.connect_options(), Instant::now() + TIMEOUT.min(pool.options().get_acquire_timeout()));
    let is_refused = |error: &Error| matches!(error, Error::Io(cause) if cause.kind() == ErrorKind::ConnectionRefused);
    retry_contention::<DB, _, _>(|| async {
        // Like the pool, this waits for a server that is still starting.
        while let Err(error) = tls::check::<DB>(&options).await {
            if !is_refused(&error) || Instant::now() + PAUSE * 20 > deadline {
                return Err(error);
            }
            sleep(PAUSE * 10).await;
        }
        pool.acquire().await
    })
    .await
}

/// Checks that the store's own connections find the table too, which in a private SQLite database they do not.
pub(super) async fn check_shared<DB: Dialect>(links: &Links<DB>) -> Result<(), StoreError> {
    let probe = || async {
        let Some(link) = links.borrow(TIMEOUT).await? else { return Ok(None) };
        let limit = STATEMENT_TIMEOUT;
        link.run(limit, &(), |Session { connection, preamble, .. }, ()| {
            Box::pin(DB::execute(connection, format!("{preamble}{PROBE}")))
        })
        .await
    };
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match attempt::<DB, _>(deadline, probe()).await {
            Ok(Some(Some(()))) => return Ok(()),
            Ok(_) => sleep(PAUSE).await,
            Err(error) => return Err(format!("a second connection with the same options fails: {error}").into()),
        }
    }
}

async fn retry_contention<DB: Dialect, T, F>(work: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, Error>>,
{
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(value) = attempt::<DB, _>(deadline, work()).await? {
            return Ok(value);
        }
    }
}

/// Returns `None`, after a pause, if `work` met contention. It does when many nodes start at once.
async fn attempt<DB: Dialect, T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<Option<T>, StoreError> {
    match timeout_at(deadline, work).await {
        Ok(Err(error)) if DB::is_contention(&error) && Instant::now() + PAUSE * 10 < deadline => {
            sleep(PAUSE).await;
            Ok(None)
        }
        Ok(Err(Error::Configuration(error))) => Err(error),
        Ok(result) => Ok(Some(result?)),
        Err(_) => Err(format!("the database did not answer within {TIMEOUT:?}").into()),
    }
}
