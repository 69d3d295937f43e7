//! Reads from a MySQL server's greeting whether it offers TLS.

use std::collections::BTreeMap;
use std::io;

use parking_lot::{Mutex, const_mutex};
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use tokio::io::AsyncReadExt as _;
use tokio::net::TcpStream;

const PROTOCOL_VERSION: u8 = 10;
const CLIENT_SSL: u16 = 0x0800;

/// What each host and port has said. To the server, our question is an interrupted handshake, and after 100 of those in a
/// row it blocks the client's host. A store that keeps trying to connect must therefore ask only once.
static ANSWERS: Mutex<BTreeMap<(String, u16), bool>> = const_mutex(BTreeMap::new());

pub(super) async fn would_be_used(options: &MySqlConnectOptions) -> io::Result<bool> {
    match options.get_ssl_mode() {
        MySqlSslMode::Disabled => Ok(false),
        MySqlSslMode::Preferred => Ok(options.get_socket().is_none() && is_offered(options).await?),
        MySqlSslMode::Required | MySqlSslMode::VerifyCa | MySqlSslMode::VerifyIdentity => Ok(true),
    }
}

async fn is_offered(options: &MySqlConnectOptions) -> io::Result<bool> {
    let address = (options.get_host().trim_matches(['[', ']']).to_owned(), options.get_port());
    if let Some(&answer) = ANSWERS.lock().get(&address) {
        return Ok(answer);
    }
    let answer = ask(TcpStream::connect(&address).await?).await?;
    ANSWERS.lock().insert(address, answer);
    Ok(answer)
}

async fn ask(mut server: TcpStream) -> io::Result<bool> {
    // A packet starts with its length in three bytes, and its number in one.
    let length = server.read_u32_le().await? & 0x00ff_ffff;
    let mut greeting = Vec::new();
    server.take(length.into()).read_to_end(&mut greeting).await?;

    let capabilities = capabilities(&greeting).ok_or_else(|| {
        // A server that turns a client away sends three bytes of code, and then its reason.
        let reason = String::from_utf8_lossy(greeting.get(3..).unwrap_or_default());
        io::Error::other(format!("the server sent no greeting: {reason}"))
    })?;
    Ok(capabilities & CLIENT_SSL != 0)
}

/// They come 13 bytes after the server's version, which is text that ends with a zero.
fn capabilities(greeting: &[u8]) -> Option<u16> {
    let after_version = greeting.strip_prefix(&[PROTOCOL_VERSION])?.splitn(2, |&byte| byte == 0).nth(1)?;
    Some(u16::from_le_bytes(*after_version.get(13..)?.first_chunk()?))
}
