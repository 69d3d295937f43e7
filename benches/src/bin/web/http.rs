//! The HTTP servers, and a client that is light enough to keep them busy.

use std::net::{SocketAddr, TcpListener};
use std::sync::Mutex;
use std::time::Duration;

use benches::load::Client;
use benches::shop::{Order, Receipt, place_for_receipt};
use repeat_submit::{AsSent, Credentials, Guard, Rejection, RepeatSubmitLayer, repeat_submit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::in_process::roomy_guard;

fn with_credentials() -> RepeatSubmitLayer {
    RepeatSubmitLayer::new(roomy_guard()).credentials(Credentials::header("host"))
}

fn whole_requests() -> RepeatSubmitLayer {
    with_credentials().identical_posts(Duration::from_secs(2))
}

pub async fn axum(listener: TcpListener) -> anyhow::Result<()> {
    use axum::routing::post;
    use axum::{Json, Router};

    async fn plain(Json(order): Json<Order>) -> Result<Json<Receipt>, Rejection> {
        Ok(Json(place_for_receipt(&order)))
    }

    #[repeat_submit(interval_ms = 5000, scope = ())]
    async fn guarded(Json(order): Json<Order>) -> Result<Json<Receipt>, Rejection> {
        Ok(Json(place_for_receipt(&order)))
    }

    #[repeat_submit(interval_ms = 5000, scope = ())]
    async fn as_sent(order: AsSent<Json<Order>>) -> Result<Json<Receipt>, Rejection> {
        Ok(Json(place_for_receipt(&order)))
    }

    let app = Router::new()
        .route("/as_sent", post(as_sent))
        .route("/whole", post(plain).layer(whole_requests()))
        .route("/layered", post(guarded).layer(RepeatSubmitLayer::new(Guard::memory())))
        .route("/passed", post(plain).layer(RepeatSubmitLayer::new(Guard::memory())))
        .route("/keyless", post(plain).layer(with_credentials().idempotency_keys()))
        .route("/nothing", post(plain).layer(tower::layer::util::Identity::new()))
        .route("/guarded", post(guarded))
        .route("/plain", post(plain));
    Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await?)
}

pub async fn actix(listener: TcpListener) -> anyhow::Result<()> {
    use actix_web::web::{Json, post, resource};
    use actix_web::{App, HttpServer, Result};

    async fn plain(order: Json<Order>) -> Result<Json<Receipt>> {
        Ok(Json(place_for_receipt(&order)))
    }

    #[repeat_submit(interval_ms = 5000, scope = ())]
    async fn guarded(order: Json<Order>) -> Result<Json<Receipt>> {
        Ok(Json(place_for_receipt(&order)))
    }

    let app = || {
        App::new()
            .service(resource("/plain").route(post().to(plain)))
            .service(resource("/whole").route(post().to(plain)).wrap(whole_requests()))
            .service(resource("/layered").route(post().to(guarded)).wrap(RepeatSubmitLayer::new(Guard::memory())))
    };
    Ok(HttpServer::new(app).workers(1).disable_signals().listen(listener)?.run().await?)
}

pub fn client(server: SocketAddr, path: &'static str) -> Client {
    Client::new((server, path, Mutex::new(Vec::new())), |(server, path, idle), order| {
        Box::pin(async move {
            let kept = idle.lock().expect("no task panicked").pop();
            let mut connection = match kept {
                Some(connection) => connection,
                None => TcpStream::connect(server).await.expect("the server accepts"),
            };
            post(&mut connection, path, order).await.expect("the order is placed");
            idle.lock().expect("no task panicked").push(connection);
        })
    })
}

async fn post(connection: &mut TcpStream, path: &str, order: &Order) -> anyhow::Result<()> {
    let body = order.to_json();
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: shop\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    connection.write_all(&[head.as_bytes(), &body].concat()).await?;
    let mut response = Vec::with_capacity(512);
    // A receipt ends in the only brace.
    while !response.ends_with(b"}") {
        anyhow::ensure!(connection.read_buf(&mut response).await? > 0, "the server hung up");
        anyhow::ensure!(response.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&response));
    }
    Ok(())
}
