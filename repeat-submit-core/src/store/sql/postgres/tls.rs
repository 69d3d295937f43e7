//! Asks a PostgreSQL server whether it offers TLS.

use std::io;

use sqlx::ConnectOptions as _;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

/// The protocol's `SSLRequest`: its length, and its code.
const REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

pub(super) async fn would_be_used(options: &PgConnectOptions) -> io::Result<bool> {
    let is_unix_socket = options.get_socket().is_some() || options.get_host().starts_with('/');
    match options.get_ssl_mode() {
        PgSslMode::Disable | PgSslMode::Allow => Ok(false),
        PgSslMode::Prefer => Ok(!is_unix_socket && is_offered(options).await?),
        PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull => Ok(true),
    }
}

async fn is_offered(options: &PgConnectOptions) -> io::Result<bool> {
    let mut server = TcpStream::connect((host(options), options.get_port())).await?;
    server.write_all(&REQUEST).await?;
    match server.read_u8().await? {
        b'S' => Ok(true),
        b'N' => Ok(false),
        _ => Err(io::Error::other("the server did not say whether it offers TLS")),
    }
}

/// Where sqlx connects to. `hostaddr` overrides the host, and only the options' URL shows it.
fn host(options: &PgConnectOptions) -> String {
    // sqlx panics on a host or a user that a URL cannot hold.
    let url = options.clone().host("host").username("user").to_url_lossy();
    match url.query_pairs().find(|(name, _)| name == "hostaddr") {
        Some((_, address)) => address.into_owned(),
        None => options.get_host().trim_matches(['[', ']']).to_owned(),
    }
}
