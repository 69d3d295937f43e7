//! The client of the HTTP examples.

use std::net::SocketAddr;

/// Sends a double click, a late retry, another user's order and an anonymous one, and prints the answers.
pub async fn send_to(address: SocketAddr) -> reqwest::Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let order = async |what: &str, user: Option<&str>| {
        let mut request = client.post(format!("http://{address}/orders"));
        request = request.header("content-type", "application/json").body(r#"{"sku": "teapot", "quantity": 1}"#);
        if let Some(user) = user {
            request = request.bearer_auth(user);
        }
        let response = request.send().await?;
        println!("{what:<15} {} {}", response.status().as_u16(), response.text().await?);
        reqwest::Result::Ok(())
    };
    tokio::try_join!(order("a click", Some("alice")), order("a click", Some("alice")))?;
    order("a late retry", Some("alice")).await?;
    order("another user", Some("bob")).await?;
    order("nobody", None).await
}
