use repeat_submit::{Rejection, repeat_submit};

#[repeat_submit]
fn not_async() -> Result<(), Rejection> { Ok(()) }

#[repeat_submit]
struct NotAFunction;

trait Orders {
    #[repeat_submit]
    async fn no_body(&self) -> Result<(), Rejection>;
}

#[repeat_submit]
async fn half_typed(order: String) -> Result<(), Rejection> {
    order.
}

fn main() {
    _ = (not_async(), NotAFunction, half_typed(String::new()));
}
