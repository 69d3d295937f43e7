//! Idempotency keys that are not strings.

use std::num::NonZero;

use axum::extract::Path;
use repeat_submit::{Call, ClientKey, Guard, KeyState, Reason, repeat_submit};

use crate::{Result, reason};

/// Checks that `id` and `text` name one key, for a claim, a key id and an operator.
async fn assert_same_key(id: &impl ClientKey, text: &str) {
    let guard = Guard::memory();
    let call = || Call::named("pay").guard(&guard).scope(&7);
    call().idempotency_key(text).claim().await.unwrap().succeed().await;

    assert_eq!(reason(call().idempotency_key(id).claim().await), Some(Reason::Completed), "{text}");
    assert_eq!(call().idempotency_key(id).key_id().unwrap(), call().idempotency_key(text).key_id().unwrap());
    assert!(matches!(guard.inspect(call().idempotency_key(id)).await.unwrap(), KeyState::Completed { .. }));
    assert!(guard.forget(call().idempotency_key(id)).await.unwrap());
    assert_eq!(guard.inspect(call().idempotency_key(text)).await.unwrap(), KeyState::Free);
}

#[tokio::test]
async fn an_integer_is_its_decimal_text() {
    assert_same_key(&42, "42").await;
    assert_same_key(&0_u8, "0").await;
    assert_same_key(&-42_i64, "-42").await;
    assert_same_key(&u128::MAX, "340282366920938463463374607431768211455").await;
    assert_same_key(&NonZero::new(42_u64), "42").await;
    assert_same_key(&Some(&42_usize), "42").await;
    assert_same_key(&Path(42), "42").await;
}

#[cfg(feature = "other-crates")]
#[tokio::test]
async fn a_uuid_is_its_hyphenated_text_in_lower_case() {
    const TEXT: &str = "0a1b2c3d-0000-4000-8000-00000000abcd";
    let id: uuid::Uuid = "0A1B2C3D00004000800000000000ABCD".parse().unwrap();
    assert_same_key(&id, TEXT).await;
    assert_same_key(&Some(&id), TEXT).await;
    assert_same_key(&Path(id), TEXT).await;
}

#[tokio::test]
async fn the_attribute_takes_them() {
    #[repeat_submit(name = "pay", scope = (), idempotency_key = request, key = [cents])]
    async fn pay(request: Option<u64>, cents: u32) -> Result<u32> {
        Ok(cents)
    }

    let guard = Guard::memory();
    assert_eq!(reason(guard.scope(pay(Some(1), 500)).await), None);
    assert_eq!(reason(guard.scope(pay(Some(1), 500)).await), Some(Reason::Completed));
    assert_eq!(reason(guard.scope(pay(Some(1), 600)).await), Some(Reason::Mismatch));
    assert_eq!(reason(guard.scope(pay(Some(2), 500)).await), None);
    assert_eq!(reason(guard.scope(pay(None, 500)).await), None);
}
