//! Real servers under load on loopback: a guarded handler's rate, as a share of the same handler's without the guard.

use std::net::{SocketAddr, TcpListener};
use std::thread;
use std::time::Duration;

use benches::load::{Client, Load};
use benches::median;
use benches::report::{Table, judged, whole};
use benches::shop::SMALL;
use cpu_time::{ProcessTime, ThreadTime};

use crate::{grpc, http, is_chosen};

pub async fn run() -> anyhow::Result<()> {
    let (axum, actix, tonic) = (serve(http::axum), serve(http::actix), serve(grpc::tonic));
    let pair = |server, guarded| [http::client(server, "/plain"), http::client(server, guarded)];
    let grpc = [grpc::client(tonic, grpc::PLAIN).await?, grpc::client(tonic, grpc::LAYERED).await?];
    let (small, all) = (&[SMALL][..], &[SMALL, 10 * SMALL, 1000 * SMALL][..]);
    // A target is a share in percent, for the smallest arguments.
    let servers = [
        ("axum", pair(axum, "/guarded"), all, Some(95.0)),
        ("axum, with the layer", pair(axum, "/layered"), all, Some(93.0)),
        ("axum, unguarded behind the layer", pair(axum, "/passed"), small, Some(99.0)),
        ("axum, no key for `idempotency_keys`", pair(axum, "/keyless"), small, None),
        ("axum, behind a layer that does nothing", pair(axum, "/nothing"), small, None),
        ("axum, `AsSent`", pair(axum, "/as_sent"), all, None),
        ("axum, `identical_posts`", pair(axum, "/whole"), all, None),
        ("actix-web, with the layer", pair(actix, "/layered"), all, None),
        ("actix-web, `identical_posts`", pair(actix, "/whole"), all, None),
        ("tonic, with the layer", grpc, all, None),
    ];

    let mut table = Table::new("web", ["Server", "Arguments", "Unguarded", "Guarded", "Share"]);
    for (server, [plain, guarded], sizes, target) in servers {
        for &bytes in sizes.iter().filter(|bytes| is_chosen(&format!("sockets: {bytes} B, {server}."))) {
            let rounds = if bytes == SMALL { 100 } else { 30 };
            let load = Load { tasks: 64, bytes, turn: Duration::from_millis(20), rounds };
            let mut rounds = Vec::new();
            for _ in 0..load.rounds {
                rounds.push([rate(&plain, load).await, rate(&guarded, load).await]);
            }
            let [plain, guarded] = [0, 1].map(|side| whole(median(rounds.iter().map(|round| round[side]))));
            let share = (median(rounds.iter().map(|[plain, guarded]| guarded / plain)) * 1000.0).floor() / 10.0;
            let share = match (format!("{share:.1}%"), target.filter(|_| bytes == SMALL)) {
                (figure, Some(target)) => judged(&figure, &format!("{target}%"), share >= target),
                (figure, None) => figure,
            };
            table.row([server.into(), format!("{bytes} B"), plain, guarded, share]);
        }
    }
    table.publish();
    Ok(())
}

/// Requests a second of the server's CPU time: what one core would serve, however fast the client is.
async fn rate(client: &Client, load: Load) -> f64 {
    let (all, own) = (ProcessTime::now(), ThreadTime::now());
    let requests = client.run(load).await;
    requests / (all.elapsed().as_secs_f64() - own.elapsed().as_secs_f64())
}

/// Starts a server on a thread of its own.
fn serve<F: Future<Output = anyhow::Result<()>> + 'static>(server: fn(TcpListener) -> F) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
    listener.set_nonblocking(true).expect("a listener need not block");
    let address = listener.local_addr().expect("a listener has an address");
    thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts");
        runtime.block_on(server(listener)).expect("the server runs");
    });
    address
}
