//! Arguments that another macro adds to the function.

use injector::inject;
use repeat_submit::{Call, Guard, Reason, repeat_submit};

use crate::{Result, reason};

struct Context<'a>(#[expect(dead_code)] &'a str);

#[tokio::test]
async fn one_without_a_name_that_is_no_key_part_is_left_out() {
    #[inject("_: &Context<'_>")]
    #[repeat_submit(name = "place")]
    async fn place(sku: &'static str) -> Result<&'static str> {
        Ok(sku)
    }

    let guard = Guard::memory();
    assert_eq!(reason(guard.scope(place(&Context("a"), "tea")).await), None);
    assert_eq!(reason(guard.scope(place(&Context("b"), "tea")).await), Some(Reason::Completed));
    assert_eq!(reason(guard.scope(place(&Context("a"), "milk")).await), None);
    // It adds nothing to the key, so writing the argument out later, and ignoring it, forgets no keys.
    assert_eq!(reason(Call::named("place").guard(&guard).key("tea").claim().await), Some(Reason::Completed));
}

#[tokio::test]
async fn one_that_is_a_key_part_counts() {
    #[inject("_: u64")]
    #[repeat_submit]
    async fn place(sku: &'static str) -> Result<&'static str> {
        Ok(sku)
    }

    let guard = Guard::memory();
    for (user, expected) in [(1, None), (2, None), (1, Some(Reason::Completed))] {
        assert_eq!(reason(guard.scope(place(user, "tea")).await), expected);
    }
}

#[tokio::test]
async fn one_with_a_name_can_be_ignored() {
    #[inject("_context: &Context<'_>")]
    #[repeat_submit(ignore = [_context])]
    async fn place(sku: &'static str) -> Result<&'static str> {
        Ok(sku)
    }

    let guard = Guard::memory();
    assert_eq!(reason(guard.scope(place(&Context("a"), "tea")).await), None);
    assert_eq!(reason(guard.scope(place(&Context("b"), "tea")).await), Some(Reason::Completed));
}
