//! Golden vectors. Stored keys and issued tokens must mean the same in every release: never edit a value here.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use repeat_submit::store::{Held, ReferenceStore, Store, StoreError, Ticket};
use repeat_submit::{Builder, Call, Guard, KeyPart, Serde, TestClock};

use crate::reason;

/// Grants every claim, and remembers the last one.
#[derive(Clone, Default)]
struct Spy(Arc<Mutex<Option<Ticket>>>);

impl Store for Spy {
    async fn claim(&self, ticket: &Ticket, _: Duration) -> Result<Option<Held>, StoreError> {
        *self.0.lock().unwrap() = Some(ticket.clone());
        Ok(None)
    }

    async fn renew(&self, _: &Ticket, _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    async fn complete(&self, _: &Ticket, _: &[u8], _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    async fn release(&self, _: &Ticket) -> Result<(), StoreError> {
        Ok(())
    }
}

async fn ticket<S: KeyPart, K: KeyPart, T: KeyPart>(builder: Builder, call: Call<'_, S, K, T>) -> Ticket {
    let spy = Spy::default();
    let guard = builder.store(spy.clone());
    guard.scope(async { call.claim().await.unwrap().fail().await }).await;
    spy.0.lock().unwrap().take().unwrap()
}

fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

async fn digest(part: impl KeyPart) -> String {
    hex(&ticket(Guard::builder(), Call::named("f").key(&part)).await.key)
}

fn shop() -> Builder {
    Guard::builder().namespace("shop").secret("s3cret").clock(&TestClock::new())
}

#[tokio::test]
async fn a_digest_is_what_the_manual_says() {
    let key = blake3::derive_key("repeat-submit 1 key", b"\x04\0\0\0\0\0\0\0shops3cret");
    let bytes = b"\x07\x03pay\x02\x2a\0\0\0\0\0\0\0\x0f\x07\x03tea\x0a\x01";
    let ticket = ticket(shop(), Call::named("pay").scope(&42).key("tea").key(&Some(true))).await;
    assert_eq!(ticket.key, *blake3::keyed_hash(&key, bytes).as_bytes());
}

#[test]
fn a_key_id_is_what_the_manual_says() {
    const GOLDEN: &str = "dce97a140666a102803a1efe93b674f3";
    const GOLDEN_OF_TOKEN: &str = "fcca2b49cb438a6ee400560b7cf1e8af";
    let (guard, key) = (shop().memory(), blake3::derive_key("repeat-submit 1 key id", b"\x04\0\0\0\0\0\0\0shops3cret"));
    let by_hand = |name: &[u8], tag| {
        let bytes = [name, b"\x02\x2a\0\0\0\0\0\0\0", &[tag], b"\x07\x047f3a"].concat();
        hex(&blake3::keyed_hash(&key, &bytes).as_bytes()[..16])
    };
    let call = || Call::named("pay").guard(&guard).scope(&42);
    let id = call().idempotency_key("7f3a").key_id().unwrap();
    assert_eq!([id.to_string(), hex(&id.to_bytes()), by_hand(b"\x07\x03pay", 16)], [GOLDEN; 3]);
    assert_eq!([call().token("7f3a").key_id().unwrap().to_string(), by_hand(b"\x07\0", 17)], [GOLDEN_OF_TOKEN; 2]);
    assert!([GOLDEN, GOLDEN_OF_TOKEN].iter().all(|id| include_str!("../../docs/formats.md").contains(id)));
}

#[tokio::test]
async fn the_mark_of_a_forgotten_key_is_what_the_manual_says() {
    let (store, key) = (ReferenceStore::new(), ticket(shop(), Call::named("f")).await.key);
    let record = *b"\x01C\x000123456789abcdef\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
    store.claim(&Ticket::new(key, record, Duration::MAX), Duration::from_secs(3600)).await.unwrap();
    assert!(shop().store(store.clone()).forget(Call::named("f")).await.unwrap());
    let mark = blake3::derive_key("repeat-submit 2 forgotten", &[&key[..], b"20234567"].concat());
    let mark = store.peek(&mark, Duration::MAX).await.unwrap();
    assert_eq!(mark.unwrap().value, b"forgotten");
}

#[tokio::test]
async fn a_count_takes_one_byte_up_to_254() {
    let key = blake3::derive_key("repeat-submit 1 key", &[0; 8]);
    for (length, count) in [(254, &b"\xfe"[..]), (255, b"\xff\xff\0\0\0\0\0\0\0")] {
        let text = "x".repeat(length);
        let bytes = [b"\x07\x01f\x0f\x07", count, text.as_bytes()].concat();
        assert_eq!(digest(text).await, blake3::keyed_hash(&key, &bytes).to_string());
    }
}

#[cfg(feature = "other-crates")]
#[derive(KeyPart, serde::Serialize)]
enum Payment {
    Card { last_four: u16 },
    Cash,
}

#[cfg(feature = "other-crates")]
#[tokio::test]
async fn digests_are_pinned() {
    let moment = 1_577_836_800;
    let digests = [
        digest(()).await,
        digest((0, -1, u128::MAX, i128::MIN, 1.5, f64::NAN, true, false, 'é')).await,
        digest(("tea", b"tea", "long".repeat(1000), None::<u8>, Ok::<u8, u8>(1), vec![1, 2])).await,
        digest(HashMap::from([("a", 1), ("b", 2)])).await,
        digest([Payment::Card { last_four: 4242 }, Payment::Cash]).await,
        digest(Serde((Payment::Card { last_four: 4242 }, Payment::Cash, HashMap::from([(1, Some(()))])))).await,
        digest(serde_json::json!({ "a": [null, true, 1, -1.5, "x"] })).await,
        digest((Duration::from_millis(1500), std::time::UNIX_EPOCH, std::net::IpAddr::from([127, 0, 0, 1]))).await,
        digest((uuid::Uuid::from_u128(1), rust_decimal::Decimal::new(1050, 2), bytes::Bytes::from("a"))).await,
        digest((
            chrono::DateTime::from_timestamp(moment, 0),
            time::OffsetDateTime::from_unix_timestamp(moment).ok(),
            jiff::Timestamp::from_second(moment).ok(),
        ))
        .await,
    ];
    assert_eq!(
        digests,
        [
            "db74a77bdd8356560dd106e4c58eda4df70d4d193f0c1b97df93689d7bfbde82",
            "cc4975907ae13199f04b6b2b49d21a0562b848454b4dc352918783b4c2664d83",
            "2f0a77ffed60bb10e057136b5ec7f9a0667f5b0f1774b60ff79d74818e88fd9f",
            "47720cf374f7b66d28e921acf616ba706c14e16ba3af2a337cf1eee7d5d4d266",
            "e03bdfd82f1424531930ab6a7b57774df8013fccbb9d4b027e1681006218e9bb",
            "ffec3ecbe6c193b5919bf98b70c707d8a1f4fe87a674da3d908d225a3f18aa37",
            "7094661f2706af49d2d15f71eb056a925d8c5c3d909d066bc50319c2d99383af",
            "bea0db303e6b7a482e53883c2cf1a19e72478138e394d26fcfe13a2261711a4f",
            "85dd3f014d07d134d1038e4420cdd04dc3c3c45115fd74c5b5ca601836bf4334",
            "9239648ef77a2e868e0e1b0924961fd801c1b7716c4c2ab84cac739373a8ddd5"
        ]
    );
}

#[tokio::test]
async fn a_functions_path_is_its_name() {
    async fn generic<T>(_: T) -> [u8; 32] {
        ticket(shop(), Call::here(|| ())).await.key
    }

    let named = ticket(
        shop(),
        Call::named("behaviour::formats::a_functions_path_is_its_name::{{closure}}::generic<core::fmt::Arguments>"),
    );
    assert_eq!(generic(format_args!("")).await, named.await.key);
}

/// Issued for scope 42 at the epoch, for ten years.
const TOKEN: &str = "AQDgTNINHwEAkvgTFxH5tI1YaAWzHwDktdAioEHxcbkhKT20beOVdjSnl33Xdc1b85EZ9hys348j";

#[tokio::test]
async fn identities_and_fingerprints_are_pinned() {
    let call = || Call::named("pay").scope(&42).key("tea");
    let by_key = ticket(shop(), call().idempotency_key("order-1")).await;
    let by_token = ticket(shop(), call().token(TOKEN)).await;
    let pinned = [by_key, by_token].map(|ticket| [hex(&ticket.key), hex(ticket.owner.last_chunk::<16>().unwrap())]);
    assert_eq!(
        pinned,
        [
            ["e5ffbb1dca6d68b1632f5a4b68e1e7115ae0e4699a76c8f1f4d71439f20414f3", "11dc6108e78c63b4182059a2cc4e15fb"],
            ["03b95647dd4dae6085e6f78ff102e593b0a07d688f3745ce11971d9245e9d482", "48c0b994b2a9426786d0d3ad345b2295"]
        ]
    );
}

#[tokio::test]
async fn a_fingerprint_is_what_the_manual_says() {
    #[derive(KeyPart)]
    struct Order {
        sku: &'static str,
        note: Option<u8>,
        cents: f64,
    }

    let order = Order { sku: "tea", note: None, cents: 5.0 };
    let ticket = ticket(shop(), Call::named("pay").scope(&42).key(&order).idempotency_key("k")).await;
    let fields = b"\x12\x02\x05\0\0\0\0\0\0\0\x13\x05cents\x07\x03tea\x13\x03sku\x14";
    let bytes = [&b"\x07\x03pay\x02\x2a\0\0\0\0\0\0\0\x0f\x08\x20"[..], &ticket.key, fields].concat();
    let key = blake3::derive_key("repeat-submit 1 key", b"\x04\0\0\0\0\0\0\0shops3cret");
    assert_eq!(ticket.owner[0], 2);
    assert!(ticket.owner.ends_with(&blake3::keyed_hash(&key, &bytes).as_bytes()[..16]));
}

#[tokio::test]
async fn a_serialized_maps_fingerprint_is_what_the_manual_says() {
    let key = blake3::derive_key("repeat-submit 1 key", b"\x04\0\0\0\0\0\0\0shops3cret");
    let hash = |parts: &[&[u8]]| *blake3::keyed_hash(&key, &parts.concat()).as_bytes();
    let long = "n".repeat(30);
    let short_form = [&b"\x07\x03sku"[..], &[0; 26], &[5]].concat();
    let long_form = [&hash(&[b"\x07\x1e", long.as_bytes()])[..31], &[255]].concat();

    for (name, form) in [("sku", short_form), (&long, long_form)] {
        let map = Serde(HashMap::from([(name, "tea")]));
        let ticket = ticket(shop(), Call::named("pay").scope(&()).key(&map).idempotency_key("k")).await;
        let entry = hash(&[b"\x08\x20", &form, b"\x07\x03tea"]);
        let fingerprint = hash(&[b"\x07\x03pay\x0f\x08\x20", &ticket.key, b"\x0d\x20", &entry]);
        assert!(ticket.owner.ends_with(&fingerprint[..16]));
    }
}

#[tokio::test]
async fn a_subjects_key_and_fingerprint_are_what_the_manual_says() {
    let ticket = ticket(shop(), Call::named("set").subject("porch").scope(&42).key(&true)).await;
    let key = blake3::derive_key("repeat-submit 1 key", b"\x04\0\0\0\0\0\0\0shops3cret");
    assert_eq!(ticket.key, *blake3::keyed_hash(&key, b"\x07\x03set\x15\x07\x05porch").as_bytes());
    let bytes = [&b"\x07\x03set\x02\x2a\0\0\0\0\0\0\0\x0f\x08\x20"[..], &ticket.key, b"\x01"].concat();
    assert_eq!(ticket.owner[0], 2);
    assert!(ticket.owner.ends_with(&blake3::keyed_hash(&key, &bytes).as_bytes()[..16]));
}

#[tokio::test]
async fn a_token_needs_the_same_namespace_and_secret() {
    for builder in [shop().namespace("other"), shop().secret("other")] {
        let guard = builder.store(Spy::default());
        let claim = Call::named("pay").guard(&guard).scope(&42).token(TOKEN).claim();
        assert_eq!(reason(claim.await), Some(repeat_submit::Reason::InvalidToken));
    }
}
