//! The key parts behind features.

use crate::{assert_all_differ, assert_all_differ_parsed, same_key};

#[test]
fn decimals_ids_bytes_and_secrets() {
    let decimal = |text: &str| text.parse::<rust_decimal::Decimal>().unwrap();
    assert!(same_key(&decimal("1.0"), &decimal("1.00")) && same_key(&decimal("0"), &decimal("-0.0")));
    assert_all_differ(&["1", "10", "0.1", "-1"].map(decimal));
    assert_all_differ(&[1, 2].map(uuid::Uuid::from_u128));
    assert!(same_key(&bytes::Bytes::from("ab"), b"ab") && same_key(&bytes::BytesMut::from("ab"), &b"ab".to_vec()));
    assert_all_differ(&["a", "b"].map(secrecy::SecretString::from));
}

#[test]
fn urls() {
    let url = |text: &str| text.parse::<url::Url>().unwrap();
    assert!(same_key(&url("HTTP://Shop.test:80/a/../b"), &url("http://shop.test/b")));
    assert!(same_key(&url("http://shop.test/b"), &"http://shop.test/b"));
    assert_all_differ_parsed::<url::Url>(&[
        "http://a.test/",
        "https://a.test/",
        "http://b.test/",
        "http://ann@a.test/",
        "http://a.test/#top",
        "http://a.test/?x=1&y=2",
        "http://a.test/?y=2&x=1",
    ]);
}

#[test]
fn the_order_of_an_index_map_counts_only_in_its_slice() {
    use std::collections::{HashMap, HashSet};

    use indexmap::{IndexMap, IndexSet};

    #[derive(repeat_submit::KeyPart)]
    struct Ranking(#[key_part(with = IndexSet::as_slice)] IndexSet<&'static str>);

    let (map, reversed) = (IndexMap::from([("a", 1), ("b", 2)]), IndexMap::from([("b", 2), ("a", 1)]));
    assert!(same_key(&map, &reversed) && same_key(&map, &HashMap::from([("a", 1), ("b", 2)])));
    assert!(!same_key(&map, &IndexMap::from([("a", 2), ("b", 1)])));
    assert_all_differ(&[map.as_slice(), reversed.as_slice()]);
    assert!(same_key(&map.as_slice(), &[("a", 1), ("b", 2)]));

    let (set, reversed) = (IndexSet::from(["a", "b"]), IndexSet::from(["b", "a"]));
    assert!(same_key(&set, &reversed) && same_key(&set, &HashSet::from(["a", "b"])));
    assert!(!same_key(&set, &IndexSet::from(["a"])));
    assert_all_differ(&[set.as_slice(), reversed.as_slice()]);
    assert_all_differ(&[Ranking(set), Ranking(reversed)]);
}

#[tokio::test]
async fn in_a_fingerprint_the_values_of_an_index_map_go_by_name() {
    #[derive(repeat_submit::KeyPart)]
    struct Before {
        size: u8,
        count: u8,
    }

    #[derive(repeat_submit::KeyPart)]
    struct After {
        count: u8,
        link: Option<url::Url>,
        size: u8,
    }

    let guard = repeat_submit::Guard::memory();
    let call = || repeat_submit::Call::named("order").guard(&guard).scope(&1).idempotency_key("k");
    let before = indexmap::IndexMap::from([("tea", Before { size: 1, count: 2 })]);
    call().key(&before).claim().await.unwrap().succeed().await;
    for (size, count, expected) in [(1, 2, repeat_submit::Reason::Completed), (2, 1, repeat_submit::Reason::Mismatch)] {
        let after = indexmap::IndexMap::from([("tea", After { count, link: None, size })]);
        assert_eq!(crate::reason(call().key(&after).claim().await), Some(expected));
    }
}

const MOMENTS: [&str; 4] =
    ["2020-01-01T00:00:00", "2020-01-01T00:00:00.5", "2020-01-02T00:00:00", "2021-01-01T00:00:01"];

#[test]
fn chrono_values() {
    let parse = |text: &str| text.parse::<chrono::DateTime<chrono::FixedOffset>>().unwrap();
    assert!(same_key(&parse("2020-01-01T01:00:00+01:00"), &parse("2020-01-01T00:00:00Z")));
    assert!(!same_key(&parse("2020-01-01T00:00:00+01:00"), &parse("2020-01-01T00:00:00Z")));
    assert_all_differ_parsed::<chrono::NaiveDateTime>(&MOMENTS);
    assert_all_differ(&[0, 1, -1, 1000].map(chrono::TimeDelta::milliseconds));
}

#[test]
fn time_values() {
    let spans = [0, 1, 1000, 86_400_000].map(time::Duration::milliseconds);
    let moments = spans.map(|span| time::OffsetDateTime::UNIX_EPOCH + span);
    assert!(same_key(&moments[0], &moments[0].to_offset(time::UtcOffset::from_hms(1, 0, 0).unwrap())));
    assert_all_differ(&spans);
    assert_all_differ(&moments);
    assert_all_differ(&moments.map(time::OffsetDateTime::to_utc));
    assert_all_differ(&moments.map(|moment| moment.date().with_time(moment.time())));
}

#[test]
fn jiff_values() {
    let zoned = |text: &str| text.parse::<jiff::ZonedDateTime>().unwrap();
    assert!(same_key(&zoned("2020-01-01T01:00+01:00[+01:00]"), &zoned("2020-01-01T00:00Z[+00:00]")));
    assert!(!same_key(&zoned("2020-01-01T00:00+01:00[+01:00]"), &zoned("2020-01-01T00:00Z[+00:00]")));
    assert_all_differ_parsed::<jiff::civil::DateTime>(&MOMENTS);
    assert_all_differ(&[0, 1, -1].map(jiff::SignedDuration::from_nanos));
}
