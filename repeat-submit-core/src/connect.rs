//! Chooses a store by URL. This is the only place that knows every store.

use std::error::Error;
use std::fmt;

#[cfg(feature = "_sql")]
use crate::store::SqlStore;
use crate::store::StoreError;
use crate::{Builder, Guard};

impl Guard {
    /// Connects to the store at `url` with the default settings. See [`Builder::connect`].
    ///
    /// # Errors
    ///
    /// If the URL is not valid, its scheme's feature is off, or the store refuses us.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, ConnectError> {
        Self::builder().connect(url).await
    }
}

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
    /// If the URL is not valid, its scheme's feature is off, or the store refuses us. The error never shows the
    /// password.
    #[allow(clippy::unused_async, reason = "only the stores behind features await")]
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Guard, ConnectError> {
        let url = url.as_ref().trim();
        let scheme = url.split_once(':').map_or("", |(scheme, _)| scheme).to_ascii_lowercase();
        let feature = match scheme.as_str() {
            "memory" => return Ok(self.memory()),

            // Redis
            #[cfg(feature = "redis")]
            scheme if scheme.starts_with("redis") || scheme.starts_with("valkey") => {
                return Ok(self.store(crate::store::RedisStore::connect(url).await?));
            }

            // SQL
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => return Ok(self.store(SqlStore::<sqlx::Postgres>::connect(url).await?)),
            #[cfg(feature = "mysql")]
            "mysql" | "mariadb" => return Ok(self.store(SqlStore::<sqlx::MySql>::connect(url).await?)),
            #[cfg(feature = "sqlite")]
            "sqlite" => return Ok(self.store(SqlStore::<sqlx::Sqlite>::connect(url).await?)),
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

/// Why a guard could not connect to its store. It never shows a password.
#[derive(Debug)]
pub struct ConnectError(StoreError);

impl ConnectError {
    pub(crate) fn new(cause: impl Into<StoreError>) -> Self {
        Self(cause.into())
    }
}

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot connect to the store: {}", self.0)
    }
}

impl Error for ConnectError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}
