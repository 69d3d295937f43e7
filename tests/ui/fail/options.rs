use repeat_submit::{Rejection, repeat_submit};

type Result = std::result::Result<(), Rejection>;

#[repeat_submit(interval = 5000)]
async fn misspelled() -> Result { Ok(()) }

#[repeat_submit(ttl = 5000)]
async fn unknown() -> Result { Ok(()) }

#[repeat_submit(3000, interval_ms = 5000)]
async fn repeated() -> Result { Ok(()) }

#[repeat_submit(scope)]
async fn no_value() -> Result { Ok(()) }

#[repeat_submit(on_error = keep)]
async fn no_policy() -> Result { Ok(()) }

#[repeat_submit(key = _id)]
async fn no_list(_id: u8) -> Result { Ok(()) }

#[repeat_submit(interval_ms = "5s")]
async fn wrong_type() -> Result { Ok(()) }

// The functions are still there, so their callers add no errors.
fn main() {
    _ = (misspelled(), unknown(), repeated());
}
