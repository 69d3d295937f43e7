//! The option `key_id`. Its golden vector is with the other formats.

use std::time::Duration;

use repeat_submit::{Call, Guard, KeyId, Reason, repeat_submit};

use crate::{Result, reason};

/// It keeps no window, so every call runs.
#[repeat_submit(name = "pay", scope = user, idempotency_key = key, key_id = id, interval_ms = 0)]
async fn pay(user: u64, key: Option<&str>, _cents: u64) -> Result<KeyId> {
    Ok(id)
}

async fn id_on(guard: &Guard, user: u64, key: Option<&str>) -> KeyId {
    guard.scope(pay(user, key, 500)).await.unwrap()
}

#[tokio::test]
async fn it_depends_on_what_identifies_the_submission_and_on_nothing_else() {
    let guard = Guard::memory();
    let id = id_on(&guard, 1, Some("a")).await;
    for same in [&guard, &Guard::memory(), &Guard::disabled()] {
        assert_eq!(same.scope(pay(1, Some("a"), 900)).await.unwrap(), id);
    }
    let named = |name| Call::named(name).guard(&guard).scope(&1).idempotency_key("a").key_id().unwrap();
    assert_eq!(named("pay"), id);

    let others = [
        named("refund"),
        id_on(&guard, 2, Some("a")).await,
        id_on(&guard, 1, Some("b")).await,
        id_on(&Guard::builder().namespace("shop").memory(), 1, Some("a")).await,
        id_on(&Guard::builder().secret("shop").memory(), 1, Some("a")).await,
    ];
    assert_eq!(others.into_iter().chain([id]).collect::<std::collections::HashSet<_>>().len(), 6);
}

#[tokio::test]
async fn a_call_without_a_key_gets_a_fresh_one() {
    let guard = Guard::memory();
    assert_ne!(id_on(&guard, 1, None).await, id_on(&guard, 1, None).await);
}

#[tokio::test]
async fn a_token_keeps_its_id_through_a_failure() {
    #[repeat_submit(scope = 1, token = token, key_id = id, ignore = [seen])]
    async fn submit(seen: &mut Vec<KeyId>, token: &str) -> Result<()> {
        seen.push(id);
        Err(Reason::Unavailable.into())
    }
    let (guard, mut seen) = (Guard::memory(), Vec::new());
    let [first, second] = [(); 2].map(|()| guard.issue_token(&1, Duration::from_secs(3600)).unwrap());
    for token in [&*first, &first, &second, "forged"] {
        guard.scope(submit(&mut seen, token)).await.unwrap_err();
    }
    assert!(matches!(seen[..], [one, again, other] if one == again && one != other), "{seen:?}");
}

#[tokio::test]
async fn a_token_keeps_its_id_when_its_function_moves() {
    #[repeat_submit(scope = 1, token = token, key_id = id)]
    async fn before(token: &str) -> Result<KeyId> {
        Ok(id)
    }
    #[repeat_submit(scope = 1, token = token, key_id = id)]
    async fn after(token: &str) -> Result<KeyId> {
        Ok(id)
    }
    let guard = Guard::memory();
    let token = guard.issue_token(&1, Duration::from_secs(3600)).unwrap();
    let named = || Call::named("any").guard(&guard).scope(&1).token(&token);
    let id = guard.scope(before(&token)).await.unwrap();
    assert!(guard.forget(named()).await.unwrap());
    assert_eq!([guard.scope(after(&token)).await.unwrap(), named().key_id().unwrap()], [id; 2]);
}

#[tokio::test]
async fn a_call_that_nothing_names_has_none() {
    assert_eq!(reason(Call::named("pay").scope(&1).key(&500).key_id()), Some(Reason::InvalidKey));
    assert_eq!(reason(Call::named("pay").scope(&1).idempotency_key(" ").key_id()), Some(Reason::InvalidKey));
    assert_eq!(reason(Guard::memory().scope(pay(1, Some(""), 500)).await), Some(Reason::InvalidKey));
}
