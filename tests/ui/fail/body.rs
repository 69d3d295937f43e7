//! The user's own mistakes are reported as they would be without the attribute.
#![deny(dead_code, unused_variables)]

use repeat_submit::{Rejection, repeat_submit};

#[repeat_submit(scope = user, ignore = [user, note])]
async fn never_called(user: u8, note: u8) -> Result<(), Rejection> {
    Ok(())
}

fn main() {}
