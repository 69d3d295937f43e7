//! A tonic service, keyed by its caller and its message: `cargo run -p tonic-orders`.

use std::sync::atomic::{AtomicU64, Ordering};

use repeat_submit::{Caller, Guard, IdempotencyKey, RepeatSubmitLayer, repeat_submit};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use tonic_orders::shop_client::ShopClient;
use tonic_orders::shop_server::{Shop, ShopServer};
use tonic_orders::{Order, Receipt};

#[derive(Default)]
struct Till(AtomicU64);

impl Till {
    fn ring_up(&self) -> Response<Receipt> {
        Response::new(Receipt { number: self.0.fetch_add(1, Ordering::Relaxed) + 1 })
    }
}

#[tonic::async_trait]
impl Shop for Till {
    /// A request is keyed by its message and its credentials.
    #[repeat_submit(ignore = [self])]
    async fn place_order(&self, _request: Request<Order>) -> Result<Response<Receipt>, Status> {
        Ok(self.ring_up())
    }

    #[repeat_submit(
        ignore = [self],
        scope = Caller::from_grpc(&request)?,
        idempotency_key = IdempotencyKey::from_grpc(&request)?,
        replay
    )]
    async fn pay(&self, request: Request<Order>) -> Result<Response<Receipt>, Status> {
        Ok(self.ring_up())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let address = incoming.local_addr()?;
    let mut server = Server::builder().layer(RepeatSubmitLayer::new(Guard::memory()));
    tokio::spawn(server.add_service(ShopServer::new(Till::default())).serve_with_incoming(incoming));

    let mut client = ShopClient::connect(format!("http://{address}")).await?;
    for (what, user) in [("an order", "alice"), ("its duplicate", "alice"), ("another user", "bob")] {
        show(what, client.place_order(teapot_for(user)?).await);
    }
    for what in ["a payment", "its retry"] {
        let mut request = teapot_for("alice")?;
        request.metadata_mut().insert("idempotency-key", "invoice-7".parse()?);
        show(what, client.pay(request).await);
    }
    Ok(())
}

fn teapot_for(user: &str) -> Result<Request<Order>, Box<dyn std::error::Error>> {
    let mut request = Request::new(Order { quantities: [("teapot".to_owned(), 1)].into(), ..Order::default() });
    request.metadata_mut().insert("authorization", format!("Bearer {user}").parse()?);
    Ok(request)
}

fn show(what: &str, answer: Result<Response<Receipt>, Status>) {
    match answer {
        Ok(receipt) => println!("{what:<15} receipt {}", receipt.get_ref().number),
        Err(status) => println!("{what:<15} {:?}: {}", status.code(), status.message()),
    }
}
