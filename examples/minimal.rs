//! The attribute with no framework and no set-up: `cargo run --example minimal`.

use repeat_submit::{Rejection, repeat_submit};

#[repeat_submit(interval_ms = 5000)]
async fn place_order(user_id: u64, sku: &str) -> Result<String, Rejection> {
    tokio::task::yield_now().await;
    Ok(format!("one {sku} for user {user_id}"))
}

#[tokio::main]
async fn main() {
    let (click, second_click) = tokio::join!(place_order(1, "teapot"), place_order(1, "teapot"));
    let calls = [
        ("a click", click),
        ("a second click", second_click),
        ("a late retry", place_order(1, "teapot").await),
        ("another user", place_order(2, "teapot").await),
    ];
    for (what, result) in calls {
        match result {
            Ok(order) => println!("{what:<15} placed   {order}"),
            Err(refusal) => println!("{what:<15} refused  {refusal}"),
        }
    }
}
