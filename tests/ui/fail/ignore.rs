use repeat_submit::{KeyPart, Rejection, repeat_submit};

type Result = std::result::Result<(), Rejection>;

#[derive(KeyPart)]
struct Order { sku: u8, clicked_at: u8, quantity: u8 }

#[repeat_submit(ignore = [trace_id])]
async fn renamed(request_id: u8, (shop, id): (u8, u8)) -> Result { _ = (request_id, shop, id); Ok(()) }

#[repeat_submit(ignore = [order.clicked_at])]
async fn field(order: Order) -> Result { _ = order; Ok(()) }

#[repeat_submit(ignore = ["order.clicked_at"])]
async fn quoted_field(order: Order) -> Result { _ = order; Ok(()) }

#[repeat_submit(ignore = [clicked_at])]
async fn part_of_a_pattern(Order { sku, clicked_at, .. }: Order) -> Result { _ = (sku, clicked_at); Ok(()) }

fn main() {}
