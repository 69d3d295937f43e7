use repeat_submit::{Rejection, repeat_submit};

struct Db;

#[repeat_submit]
async fn place(user_id: u64, db: &Db) -> Result<u64, Rejection> {
    let Db = db;
    Ok(user_id)
}

struct Shop;

impl Shop {
    #[repeat_submit]
    async fn close(&self) -> Result<(), Rejection> {
        Ok(())
    }
}

#[repeat_submit]
async fn count(counter: std::sync::Mutex<u8>) -> Result<u8, Rejection> {
    Ok(*counter.lock().unwrap())
}

fn main() {}
