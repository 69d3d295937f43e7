//! The guard's default window.

use std::time::Duration;

use repeat_submit::{Call, Claim, Guard, TestClock};

const MINUTE: Duration = Duration::from_secs(60);

async fn window(interval: Duration, claim: impl Fn(Call<'_>) -> Claim) -> Option<Duration> {
    let guard = Guard::builder().interval(interval).clock(&TestClock::new()).memory();
    claim(Call::named("f").guard(&guard)).await.unwrap().succeed().await;
    claim(Call::named("f").guard(&guard)).await.err()?.retry_after()
}

#[tokio::test]
async fn it_is_the_window_of_a_call_that_names_none() {
    assert_eq!(window(MINUTE, |call| call.key("tea").claim()).await, Some(MINUTE));
    assert_eq!(window(MINUTE, |call| call.subject("porch").claim()).await, Some(MINUTE));
    assert_eq!(window(MINUTE, |call| call.interval_ms(1000).claim()).await, Some(Duration::from_secs(1)));
    assert_eq!(window(Duration::ZERO, |call| call.key("tea").claim()).await, None);
    assert_eq!(
        window(Duration::MAX, |call| call.key("tea").claim()).await,
        Some(Duration::from_secs(3653 * 24 * 3600))
    );
}

#[tokio::test]
async fn it_neither_shortens_an_idempotency_key_nor_lengthens_a_missing_one() {
    for (key, expected) in [(Some("a"), Duration::from_secs(24 * 3600)), (None, Duration::from_secs(5))] {
        assert_eq!(
            window(MINUTE, |call| call.scope(&1).idempotency_key(&key).key("tea").claim()).await,
            Some(expected)
        );
    }
}
