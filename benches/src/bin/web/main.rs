//! What a guard costs a web server. An argument other than `--write` runs only the rows whose names contain it.

mod bodies;
mod features;
mod grpc;
mod http;
mod in_process;
mod peers;
mod sockets;

use std::env;

/// The client is this thread. Every other thread is a server's or a store's.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    sockets::run().await?;
    peers::run().await?;
    features::run().await;
    Ok(())
}

fn is_chosen(row: &str) -> bool {
    let mut filters = env::args().skip(1).filter(|argument| argument != "--write").peekable();
    filters.peek().is_none() || filters.any(|filter| row.contains(&filter))
}
