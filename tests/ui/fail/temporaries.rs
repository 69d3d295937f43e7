use repeat_submit::{Rejection, repeat_submit};

#[repeat_submit]
async fn peeks() -> Result<(), Rejection> {
    drop(__permit);
    Ok(())
}

#[repeat_submit]
async fn wrong_type() -> Result<u8, Rejection> {
    Ok("one")
}

fn main() {}
