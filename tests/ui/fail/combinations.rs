use repeat_submit::{Rejection, repeat_submit};

type Result = std::result::Result<(), Rejection>;

#[repeat_submit(key = [_id], ignore = [_note])]
async fn key_and_ignore(_id: u8, _note: u8) -> Result { Ok(()) }

#[repeat_submit(scope = (), idempotency_key = _text, token = _text)]
async fn key_and_token(_text: String) -> Result { Ok(()) }

#[repeat_submit(scope = (), interval_ms = 0, replay)]
async fn replay_without_a_window() -> Result { Ok(()) }

#[repeat_submit(replay)]
async fn replay_without_a_scope() -> Result { Ok(()) }

#[repeat_submit(idempotency_key = _text)]
async fn key_without_a_scope(_text: String) -> Result { Ok(()) }

#[repeat_submit(token = _text)]
async fn token_without_a_scope(_text: String) -> Result { Ok(()) }

#[repeat_submit(detach)]
async fn detach_with_a_borrow(_text: &str) -> Result { Ok(()) }

fn main() {}
