use repeat_submit::{Rejection, repeat_submit};

#[repeat_submit]
async fn number() -> u64 {
    1
}

#[repeat_submit]
async fn nothing() {}

struct AppError;

#[repeat_submit]
async fn no_conversion() -> Result<(), AppError> {
    Ok(())
}

struct Receipt;

#[repeat_submit(replay, scope = ())]
async fn not_storable() -> Result<Receipt, Rejection> {
    Ok(Receipt)
}

fn main() {}
