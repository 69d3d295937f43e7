//! Two server processes share one store, and a storm of identical orders across both places one.
//!
//! ```sh
//! cargo run --example cluster --features sqlite
//! cargo run --example cluster --features sqlite,redis -- redis://127.0.0.1
//! ```

#[path = "support/client.rs"]
mod client;

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, process};

use anyhow::{Context, Result, ensure};
use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Router, routing::post};
use futures_util::future::try_join_all;
use repeat_submit::{Guard, Rejection, repeat_submit};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

#[repeat_submit(interval_ms = 60_000, scope = user)]
async fn place_order(Path((user, sku)): Path<(u32, String)>) -> Result<(StatusCode, String), Rejection> {
    tokio::time::sleep(Duration::from_millis(100)).await;
    Ok((StatusCode::CREATED, format!("one {sku} for user {user}")))
}

/// One of the servers. Connecting the guard is all that sets it apart from a server that stands alone.
async fn serve(store: &str) -> Result<()> {
    let guard = Guard::connect(store).await?;
    guard.install()?;

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    let app = Router::new().route("/users/{user}/orders/{sku}", post(place_order));
    let parent_is_done = async { _ = tokio::io::stdin().read_u8().await };
    axum::serve(listener, app).with_graceful_shutdown(parent_is_done).await?;
    guard.drain().await;
    Ok(())
}

/// Starts this program again as a server, and returns it with its address.
async fn start_server(store: &str) -> Result<(Child, String)> {
    let mut command = Command::new(env::current_exe()?);
    let mut server = command.args(["--serve", store]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(server.stdout.take().context("no output")?).lines();
    Ok((server, output.next_line().await?.context("the server did not start")?))
}

async fn storm(store: &str) -> Result<()> {
    let servers = [start_server(store).await?, start_server(store).await?];
    // A new user each time, so that the example can be run again within the window.
    let user = process::id();
    let order = async |address| {
        let (status, _) = client::post(&format!("{address}/users/{user}/orders/teapot"), &[], "").await?;
        anyhow::Ok((address, status))
    };
    let replies = try_join_all(servers.iter().cycle().take(200).map(|(_, address)| order(address))).await?;

    let mut tally = BTreeMap::new();
    for reply in &replies {
        *tally.entry(reply).or_insert(0) += 1;
    }
    for ((address, status), count) in tally {
        println!("{address}  {count:>3} x {status}");
    }
    let placed = replies.iter().filter(|(_, status)| status.is_success()).count();
    println!("requests: {}, orders placed: {placed}", replies.len());

    for (mut server, _) in servers {
        // This closes the server's input first.
        server.wait().await?;
    }
    ensure!(placed == 1, "there should be one order");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [flag, store] if flag == "--serve" => serve(store).await,
        [store, ..] => storm(store).await,
        [] => {
            let folder = env::temp_dir().join(format!("repeat-submit-cluster-{}", process::id()));
            fs::create_dir(&folder)?;
            let result = storm(&format!("sqlite:{}", folder.join("keys.db").display())).await;
            // Windows refuses this while a node that is still ending has the file open.
            _ = fs::remove_dir_all(folder);
            result
        }
    }
}
