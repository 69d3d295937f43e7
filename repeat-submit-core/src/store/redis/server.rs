//! Reaching a server: its address, credentials and TLS.

use std::any::Any;
use std::net::{IpAddr, SocketAddr};
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::time::Duration;

use futures_util::FutureExt as _;
use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, ProtocolVersion, RedisFuture, RedisResult};
use tokio::time::Instant;

use crate::store::StoreError;
use crate::store::runtime::within;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

const NO_PROVIDER: &str = "rustls has no `CryptoProvider`. Depend on `rustls` with exactly one of its features `aws-lc-rs` \
                           and `ring`, or call `CryptoProvider::install_default` before you connect";

/// An address, with the credentials and TLS settings for it.
#[derive(Clone)]
pub(super) struct Server {
    info: ConnectionInfo,
    /// Holds the provider of credentials, if there is one.
    config: AsyncConnectionConfig,
    /// In a Cluster with TLS, the host name by which the application knows it.
    cluster_name: Option<String>,
}

impl Server {
    pub(super) fn new(client: &Client) -> Self {
        Self::with_config(client, AsyncConnectionConfig::new())
    }

    pub(super) fn with_config(client: &Client, config: AsyncConnectionConfig) -> Self {
        let info = client.get_connection_info();
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        // We need nothing of RESP3, and this way replies have one shape.
        let redis = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP2).set_skip_set_lib_name();
        Self {
            info: info.clone().set_tcp_settings(tcp).set_redis_settings(redis),
            config: config.set_connection_timeout(None).set_response_timeout(None),
            cluster_name: None,
        }
    }

    /// Some Clusters announce their nodes by IP address, and give them all a certificate for the Cluster's name. So the
    /// nodes that are found through this seed may show a certificate for its name.
    pub(super) fn to_cluster_seed(&self) -> Self {
        let cluster_name = match self.address() {
            ConnectionAddr::TcpTls { host, .. } if host.parse::<IpAddr>().is_err() => Some(host.clone()),
            _ => None,
        };
        Self { cluster_name, ..self.clone() }
    }

    pub(super) fn address(&self) -> &ConnectionAddr {
        self.info.addr()
    }

    /// The same settings at another address. A Cluster leaves `host` empty to mean the host that was asked.
    pub(super) fn at(&self, host: &str, port: u16) -> Self {
        let mut address = self.address().clone();
        match &mut address {
            ConnectionAddr::Tcp(old_host, old_port) | ConnectionAddr::TcpTls { host: old_host, port: old_port, .. } => {
                if !host.is_empty() {
                    host.clone_into(old_host);
                }
                *old_port = port;
            }
            other => *other = ConnectionAddr::Tcp(host.to_owned(), port),
        }
        Self { info: self.info.clone().set_addr(address), ..self.clone() }
    }

    /// The connection lives on the current runtime. It has no timeouts of its own.
    pub(super) async fn connect(&self) -> Result<MultiplexedConnection, StoreError> {
        let mut connection = match AssertUnwindSafe(self.open()).catch_unwind().await {
            Ok(connection) => connection,
            // rustls panics if it has no provider, and offers no way to ask beforehand.
            Err(panic) if is_about_the_provider(&*panic) => return Err(NO_PROVIDER.into()),
            Err(panic) => resume_unwind(panic),
        };
        if connection.as_ref().is_err_and(redis::RedisError::is_io_error)
            && let Some(server) = self.under_cluster_name()
        {
            connection = server.open().await;
        }
        connection.map_err(|error| match error.detail() {
            // That reply goes on to quote the command's arguments.
            Some(detail) if detail.starts_with("unknown command") => {
                "the server has no command for authentication, or none for choosing a database".into()
            }
            _ => error.into(),
        })
    }

    async fn open(&self) -> RedisResult<MultiplexedConnection> {
        Client::open(self.info.clone())?.get_multiplexed_async_connection_with_config(&self.config).await
    }

    /// The same IP address, where TLS asks for the Cluster's name and checks the certificate against that.
    fn under_cluster_name(&self) -> Option<Self> {
        let ConnectionAddr::TcpTls { host, port, .. } = self.address() else { return None };
        let config = self.config.clone().set_dns_resolver(ResolveTo(host.parse().ok()?));
        Some(Self { config, ..self.at(self.cluster_name.as_ref()?, *port) })
    }
}

fn is_about_the_provider(panic: &(dyn Any + Send)) -> bool {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    message.is_some_and(|message| message.contains("CryptoProvider"))
}

/// Resolves every name to one address.
struct ResolveTo(IpAddr);

impl AsyncDNSResolver for ResolveTo {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _host: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move { Ok(Box::new(std::iter::once(SocketAddr::new(self.0, port))) as Box<_>) })
    }
}

/// Limits the time for connecting to a server and asking it a first question.
pub(super) fn with_connect_timeout<T>(
    greeting: impl Future<Output = Result<T, StoreError>>,
) -> impl Future<Output = Result<T, StoreError>> {
    within(Instant::now(), CONNECT_TIMEOUT, Box::pin(greeting))
}
