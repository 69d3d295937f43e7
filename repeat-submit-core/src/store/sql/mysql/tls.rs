//! Reads from a MySQL server's greeting whether it offers TLS.

use std::io;

use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use tokio::io::AsyncReadExt as _;
use tokio::net::TcpStream;

const PROTOCOL_VERSION: u8 = 10;
const CLIENT_SSL: u16 = 0x0800;

pub(super) async fn require_if_offered(options: &MySqlConnectOptions) -> io::Result<Option<MySqlConnectOptions>> {
    if options.get_socket().is_some() || !matches!(options.get_ssl_mode(), MySqlSslMode::Preferred) {
        return Ok(None);
    }
    let mut server = TcpStream::connect((options.get_host().trim_matches(['[', ']']), options.get_port())).await?;
    // A packet starts with its length in three bytes, and its number in one.
    let length = server.read_u32_le().await? & 0x00ff_ffff;
    let mut greeting = Vec::new();
    server.take(length.into()).read_to_end(&mut greeting).await?;

    let capabilities = capabilities(&greeting).ok_or_else(|| {
        // A server that turns a client away sends three bytes of code, and then its reason.
        let reason = String::from_utf8_lossy(greeting.get(3..).unwrap_or_default());
        io::Error::other(format!("the server sent no greeting: {reason}"))
    })?;
    Ok((capabilities & CLIENT_SSL != 0).then(|| options.clone().ssl_mode(MySqlSslMode::Required)))
}

/// They come 13 bytes after the server's version, which is text that ends with a zero.
fn capabilities(greeting: &[u8]) -> Option<u16> {
    let after_version = greeting.strip_prefix(&[PROTOCOL_VERSION])?.splitn(2, |&byte| byte == 0).nth(1)?;
    Some(u16::from_le_bytes(*after_version.get(13..)?.first_chunk()?))
}
