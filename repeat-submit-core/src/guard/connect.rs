//! Chooses a store by URL. This is the only place that knows every store.

use super::{Builder, Guard};
use crate::store::ConnectError;
#[cfg(feature = "redis")]
use crate::store::RedisStore;
#[cfg(any(feature = "redis", feature = "_sql"))]
use crate::store::lazy::Lazy;
#[cfg(feature = "_sql")]
use crate::store::{SqlDatabase, SqlStore};

impl Builder {
    /// Connects to the store at `url`.
    ///
    /// | Scheme | Feature |
    /// |---|---|
    /// | `memory:` | |
    /// | `redis:`, `rediss:` (one server or a Cluster), `redis+sentinel:`, `rediss+sentinel:`, `redis+unix:` | `redis` |
    /// | `postgres:`, `postgresql:` | `postgres` |
    /// | `mysql:`, `mariadb:` | `mysql` |
    /// | `sqlite:` | `sqlite` |
    ///
    /// # Errors
    ///
    /// If the URL is not valid, its scheme's feature is off, or the store is unreachable, rejects the login or is not
    /// set up safely. The error never shows the password.
    #[allow(clippy::unused_async, reason = "only the stores behind features await")]
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Guard, ConnectError> {
        let url = url.as_ref().trim();
        Ok(match Scheme::of(url)? {
            Scheme::Memory => self.memory(),
            #[cfg(feature = "redis")]
            Scheme::Redis => self.store(RedisStore::connect(url).await?),
            #[cfg(feature = "postgres")]
            Scheme::Postgres => self.store(SqlStore::<sqlx::Postgres>::connect(url).await?),
            #[cfg(feature = "mysql")]
            Scheme::MySql => self.store(SqlStore::<sqlx::MySql>::connect(url).await?),
            #[cfg(feature = "sqlite")]
            Scheme::Sqlite => self.store(SqlStore::<sqlx::Sqlite>::connect(url).await?),
        })
    }

    /// As [`connect`](Self::connect), but returns at once and connects in the background, so that the application
    /// starts while the store is down.
    ///
    /// Until the store has passed every check that `connect` makes, it counts as down: calls are `Unavailable`, and
    /// [`Guard::check`] says why. Each call and each check tries to connect again.
    ///
    /// # Errors
    ///
    /// If the URL is not valid, or its scheme's feature is off. The error never shows the password.
    pub fn connect_lazy(self, url: impl AsRef<str>) -> Result<Guard, ConnectError> {
        let url = url.as_ref().trim();
        Ok(match Scheme::of(url)? {
            Scheme::Memory => self.memory(),
            #[cfg(feature = "redis")]
            Scheme::Redis => self.store(lazy_redis(url.to_owned())?),
            #[cfg(feature = "postgres")]
            Scheme::Postgres => self.store(lazy_sql::<sqlx::Postgres>(url.to_owned())?),
            #[cfg(feature = "mysql")]
            Scheme::MySql => self.store(lazy_sql::<sqlx::MySql>(url.to_owned())?),
            #[cfg(feature = "sqlite")]
            Scheme::Sqlite => self.store(lazy_sql::<sqlx::Sqlite>(url.to_owned())?),
        })
    }
}

enum Scheme {
    Memory,
    #[cfg(feature = "redis")]
    Redis,
    #[cfg(feature = "postgres")]
    Postgres,
    #[cfg(feature = "mysql")]
    MySql,
    #[cfg(feature = "sqlite")]
    Sqlite,
}

impl Scheme {
    fn of(url: &str) -> Result<Self, ConnectError> {
        let scheme = url.split_once(':').map_or("", |(scheme, _)| scheme).to_ascii_lowercase();
        let feature = match scheme.as_str() {
            "memory" => return Ok(Self::Memory),
            #[cfg(feature = "redis")]
            scheme if scheme.starts_with("redis") || scheme.starts_with("valkey") => return Ok(Self::Redis),
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => return Ok(Self::Postgres),
            #[cfg(feature = "mysql")]
            "mysql" | "mariadb" => return Ok(Self::MySql),
            #[cfg(feature = "sqlite")]
            "sqlite" => return Ok(Self::Sqlite),
            #[cfg(not(feature = "postgres"))]
            "postgres" | "postgresql" => "postgres",
            #[cfg(not(feature = "mysql"))]
            "mysql" | "mariadb" => "mysql",
            #[cfg(not(feature = "sqlite"))]
            "sqlite" => "sqlite",
            scheme if scheme.starts_with("redis") || scheme.starts_with("valkey") => "redis",
            // What stands before the colon may be anything, so it is not repeated.
            _ => {
                return Err(ConnectError::new(
                    "the URL must start with memory:, redis:, rediss:, postgres:, mysql: or sqlite:",
                ));
            }
        };
        Err(ConnectError::new(format!("this URL needs the `{feature}` feature of `repeat-submit`")))
    }
}

#[cfg(feature = "redis")]
fn lazy_redis(url: String) -> Result<Lazy<RedisStore>, ConnectError> {
    RedisStore::check_url(&url)?;
    Ok(Lazy::start(move || RedisStore::connect(url.clone())))
}

#[cfg(feature = "_sql")]
fn lazy_sql<DB: SqlDatabase>(url: String) -> Result<Lazy<SqlStore<DB>>, ConnectError> {
    SqlStore::<DB>::check_url(&url)?;
    Ok(Lazy::start(move || {
        let url = url.clone();
        async move { SqlStore::connect(&url).await }
    }))
}
