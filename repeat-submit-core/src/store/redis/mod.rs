//! Redis and Valkey.
//!
//! A step goes to its [`Primary`], by way of the [`Cluster`] if there is one. There it joins a batch, which a
//! [`connection`] sends in one round trip: as a call of the [`script`], and as plain `SET`s.

mod cluster;
mod connection;
mod info;
mod primary;
mod script;
mod sentinel;
mod server;
mod url;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::{AsyncConnectionConfig, Client, StreamingCredentialsProvider};

use self::cluster::Cluster;
use self::info::Info;
use self::primary::{Location, Primary};
use self::script::{Action, Step, StepResult};
use self::sentinel::Sentinels;
use self::server::{Server, with_connect_timeout};
use super::{Completion, ConnectError, Held, NoRoom, Store, StoreError, Ticket};

/// Keeps keys in Redis or Valkey: one server, a primary found through Sentinel, or a Cluster.
///
/// [`Guard::connect`](crate::Guard::connect) makes one from a URL. To use the application's own client:
///
/// ```no_run
/// use repeat_submit::Guard;
/// use repeat_submit::store::{RedisOptions, RedisStore};
///
/// # async fn start() -> Result<(), Box<dyn std::error::Error>> {
/// let client = redis::Client::open("redis://127.0.0.1")?;
/// let guard = Guard::builder().store(RedisStore::from_client(&client, RedisOptions::new()).await?);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore(Topology);

#[derive(Clone)]
enum Topology {
    Single(Arc<Primary>),
    Cluster(Arc<Cluster>),
}

/// Options that relax a [`RedisStore`]'s safety checks. Each can also be set in its URL.
///
/// ```no_run
/// use repeat_submit::store::{RedisOptions, RedisStore};
///
/// # async fn start(client: redis::Client) -> Result<(), repeat_submit::ConnectError> {
/// let store = RedisStore::from_client(&client, RedisOptions::new().wait_for_replica(false)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RedisOptions {
    allow_eviction: bool,
    wait_for_replica: bool,
}

impl Default for RedisOptions {
    fn default() -> Self {
        Self { allow_eviction: false, wait_for_replica: true }
    }
}

impl RedisOptions {
    /// The safe defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to accept a server that may evict keys, or does not say: no by default. When it runs short of memory, a
    /// server whose `maxmemory-policy` is not `noeviction` deletes live keys, and duplicates run.
    pub fn allow_eviction(self, allow_eviction: bool) -> Self {
        Self { allow_eviction, ..self }
    }

    /// Whether a claim counts only once a replica has it, while one is connected: yes by default. Otherwise a failover
    /// can lose the latest claims, and their duplicates run.
    pub fn wait_for_replica(self, wait_for_replica: bool) -> Self {
        Self { wait_for_replica, ..self }
    }
}

impl RedisStore {
    /// Connects by URL. `rediss` in place of `redis` turns on TLS, which needs the feature `tokio-rustls-comp` or
    /// `tokio-native-tls-comp`.
    ///
    /// | Servers | URL |
    /// |---|---|
    /// | One | `redis://user:password@host:6379/db` |
    /// | Cluster | `redis://user:password@host1:6379,host2:6379` |
    /// | Sentinel | `redis+sentinel://user:password@host1:26379,host2:26379/service-name/db` |
    ///
    /// The query takes `allow_eviction` and `wait_for_replica` (see [`RedisOptions`]), `ca_file`, `sentinel_username`
    /// and `sentinel_password`. With `#insecure` at its end, TLS accepts any certificate.
    ///
    /// # Errors
    ///
    /// If the URL is not valid, or as [`from_client`](Self::from_client). The error never shows a password.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, ConnectError> {
        Self::from_url(url.as_ref(), AsyncConnectionConfig::new()).await.map_err(ConnectError::new)
    }

    /// Connects by URL, with credentials that change, such as IAM or Entra tokens.
    ///
    /// Every connection to a data server subscribes to `credentials`. It logs in with the first item, which must be
    /// the current one, and again with each later item. Connections are opened on any runtime that makes calls, and on
    /// the guard's background thread.
    ///
    /// # Errors
    ///
    /// If `credentials` gives none, or as [`connect`](Self::connect).
    pub async fn connect_with_credentials(
        url: impl AsRef<str>,
        credentials: impl StreamingCredentialsProvider + 'static,
    ) -> Result<Self, ConnectError> {
        let config = AsyncConnectionConfig::new().set_credentials_provider(credentials);
        Self::from_url(url.as_ref(), config).await.map_err(ConnectError::new)
    }

    /// Opens connections of its own with `client`'s address, credentials and TLS settings. If that server belongs to
    /// a Cluster, the whole Cluster is used.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached, refuses us, is a replica, may evict keys, or has a replica and no `WAIT`.
    pub async fn from_client(client: &Client, options: RedisOptions) -> Result<Self, ConnectError> {
        Self::from_seeds(&[Server::new(client)], options).await.map_err(ConnectError::new)
    }

    /// Follows the primary that `sentinels` know as `service`. It is reached with the credentials, database and TLS
    /// settings of `primary`, whose address is not used.
    ///
    /// # Errors
    ///
    /// If no Sentinel names a primary, or as [`from_client`](Self::from_client).
    pub async fn from_sentinels(
        sentinels: &[Client],
        service: &str,
        primary: &Client,
        options: RedisOptions,
    ) -> Result<Self, ConnectError> {
        let location = Location::Sentinels(Sentinels::new(sentinels, service, Server::new(primary)));
        Self::single(location, options).await.map_err(ConnectError::new)
    }

    /// Finds what is wrong with `url` without connecting.
    pub(crate) fn check_url(url: &str) -> Result<(), ConnectError> {
        url::parse(url).map(drop).map_err(ConnectError::new)
    }

    async fn from_url(url: &str, config: AsyncConnectionConfig) -> Result<Self, StoreError> {
        let url::Target { options, servers, sentinels } = url::parse(url)?;
        let servers: Vec<_> = servers.iter().map(|client| Server::with_config(client, config.clone())).collect();
        let Some((sentinels, service)) = sentinels else { return Self::from_seeds(&servers, options).await };
        Self::single(Location::Sentinels(Sentinels::new(&sentinels, &service, servers[0].clone())), options).await
    }

    async fn from_seeds(seeds: &[Server], options: RedisOptions) -> Result<Self, StoreError> {
        let mut cause = StoreError::from("no Redis server was given");
        for seed in seeds {
            match with_connect_timeout(async { Info::ask(&mut seed.connect().await?).await }).await {
                Ok(info) if info.is_cluster() => {
                    return Ok(Self(Topology::Cluster(Cluster::connect(seed, seeds, options).await?)));
                }
                Ok(_) if seeds.len() == 1 => return Self::single(Location::Fixed(seed.clone()), options).await,
                Ok(_) => return Err("several hosts need a Cluster, or redis+sentinel://hosts/service-name".into()),
                Err(error) => cause = error,
            }
        }
        Err(cause)
    }

    async fn single(location: Location, options: RedisOptions) -> Result<Self, StoreError> {
        let primary = Primary::new(location, options);
        primary.check().await?;
        Ok(Self(Topology::Single(primary)))
    }

    async fn run(&self, ticket: &Ticket, action: Action) -> Result<StepResult, StoreError> {
        checked(match &self.0 {
            Topology::Single(primary) => primary.run(ticket, &action, false).await?,
            Topology::Cluster(cluster) => Box::pin(cluster.run(ticket, &action)).await?,
        })
    }
}

fn checked(result: StepResult) -> Result<StepResult, StoreError> {
    match result {
        // Sought in the text, because Redis 6 gives it no code of its own inside a script.
        StepResult::Failed(cause) if cause.contains("OOM ") => Err(NoRoom::new(cause).into()),
        StepResult::Failed(cause) => Err(cause.into()),
        StepResult::Redirected { .. } => Err("this Redis server has joined a Cluster: connect again".into()),
        result => Ok(result),
    }
}

impl Store for RedisStore {
    async fn claim(&self, ticket: &Ticket, ttl: Duration) -> Result<Option<Held>, StoreError> {
        match self.run(ticket, Action::Claim(ttl)).await? {
            StepResult::Applied => Ok(None),
            StepResult::Held(held) => Ok(Some(held)),
            _ => Err("Redis neither granted the key nor named its holder".into()),
        }
    }

    async fn renew(&self, ticket: &Ticket, ttl: Duration) -> Result<bool, StoreError> {
        Ok(matches!(self.run(ticket, Action::Renew(ttl)).await?, StepResult::Applied))
    }

    async fn complete(&self, ticket: &Ticket, record: &[u8], ttl: Duration) -> Result<bool, StoreError> {
        Ok(matches!(self.run(ticket, Action::Complete(ttl, record.into())).await?, StepResult::Applied))
    }

    async fn complete_all(&self, completions: &[Completion]) -> Option<Vec<Result<bool, StoreError>>> {
        // In a Cluster, one silent node would hold up the others' answers.
        let Topology::Single(primary) = &self.0 else { return None };
        let step =
            |Completion { ticket, record, ttl }: &_| Step::new(ticket, Action::Complete(*ttl, Arc::clone(record)));
        let results = primary.run_all(completions.iter().map(step).collect()).await;
        let results = results.unwrap_or_else(|cause| vec![StepResult::Failed(cause.to_string()); completions.len()]);
        Some(results.into_iter().map(|result| Ok(matches!(checked(result)?, StepResult::Applied))).collect())
    }

    async fn release(&self, ticket: &Ticket) -> Result<(), StoreError> {
        self.run(ticket, Action::Release).await.map(drop)
    }

    async fn peek(&self, key: &[u8; 32], timeout: Duration) -> Result<Option<Held>, StoreError> {
        match self.run(&Ticket::new(*key, [], timeout), Action::Peek).await? {
            StepResult::Refused => Ok(None),
            StepResult::Held(held) => Ok(Some(held)),
            _ => Err("Redis did not say what the key holds".into()),
        }
    }

    fn shard(&self, key: &[u8; 32]) -> u16 {
        match &self.0 {
            Topology::Single(_) => 0,
            Topology::Cluster(cluster) => cluster.shard(key),
        }
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
