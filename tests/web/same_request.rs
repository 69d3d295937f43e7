//! Another spelling of a request is the same request, and two that a handler could tell apart never are.

use std::fmt::Write;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::request::Builder;
use axum::response::IntoResponse;
use bytes::Bytes;
use fastrand::Rng;
use futures_util::FutureExt;
use repeat_submit::{AsSent, Call, RepeatSubmitLayer};
use tower::{Layer, ServiceExt};

use crate::support::stores::Faulty;
use crate::support::{PATIENCE, credentials, guard};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

fn head(target: &str) -> Builder {
    Request::post(target)
}

fn typed(content_type: &str, body: impl Into<Body>) -> Request {
    head("/").header("content-type", content_type).body(body.into()).unwrap()
}

fn as_sent(request: Request) -> AsSent<Bytes> {
    let extract = tower::service_fn(|request| AsSent::<Bytes>::from_request(request, &()));
    DefaultBodyLimit::disable().layer(extract).oneshot(request).now_or_never().unwrap().unwrap()
}

/// For each request, the position of the first that is the same.
fn classes(requests: impl IntoIterator<Item = Request>) -> Vec<usize> {
    let guard = guard();
    let classify = |(position, request)| {
        let sent = as_sent(request);
        match Call::named("f").guard(&guard).scope(&()).key(&sent).replay().claim().now_or_never().unwrap() {
            Ok(permit) => {
                _ = permit.succeed_with(&position);
                position
            }
            Err(refusal) => refusal.replayed().unwrap(),
        }
    };
    requests.into_iter().enumerate().map(classify).collect()
}

#[track_caller]
fn assert_same<const N: usize>(requests: [Request; N]) {
    assert_eq!(classes(requests), [0; N]);
}

#[track_caller]
fn assert_all_differ<const N: usize>(requests: [Request; N]) {
    assert_eq!(classes(requests), (0..N).collect::<Vec<_>>());
}

/// Checks that spellings fall into the same classes as their meanings do.
fn check<Meaning: PartialEq + std::fmt::Debug>(generate: impl Fn(&mut Rng) -> (Meaning, Request)) {
    let mut rng = Rng::with_seed(13);
    let (meanings, requests): (Vec<_>, Vec<_>) = (0..3000).map(|_| generate(&mut rng)).unzip();
    let mut repeats = 0;
    for (position, class) in classes(requests).into_iter().enumerate() {
        let expected = meanings.iter().position(|meaning| *meaning == meanings[position]).unwrap();
        assert_eq!(class, expected, "{:?} was taken for {:?}", meanings[position], meanings[class]);
        repeats += usize::from(class != position);
    }
    assert!((300..2700).contains(&repeats), "{repeats} repeats test only one half of the property");
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A list of named values, as a handler that goes by names sees it.
fn by_name<N: Ord, V>(mut members: Vec<(N, V)>) -> Vec<(N, V)> {
    members.sort_by(|a, b| a.0.cmp(&b.0));
    members
}

#[derive(Debug, PartialEq)]
enum Json {
    Word(&'static str),
    Text(&'static str),
    Array(Vec<Self>),
    Object(Vec<(&'static str, Self)>),
}

const TEXTS: [&str; 7] = ["", "a", "1", "a\",\"b", "\\", "é/\n", "😀"];
const WORDS: [&str; 7] = ["1", "1.0", "11", "null", "1e999", "100000000000000000000001", "100000000000000000000002"];

fn space(rng: &mut Rng) -> &'static str {
    pick(rng, &["", "", " ", "\r\n\t"])
}

fn spell_text(rng: &mut Rng, text: &str, json: &mut String) {
    json.push('"');
    for letter in text.chars() {
        match (letter, rng.u8(..3)) {
            (_, 0) => letter.encode_utf16(&mut [0; 2]).iter().for_each(|unit| write!(json, "\\u{unit:04X}").unwrap()),
            ('"' | '\\', _) | ('/', 1) => write!(json, "\\{letter}").unwrap(),
            ('\n', _) => json.push_str("\\n"),
            _ => json.push(letter),
        }
    }
    json.push('"');
}

fn spell_json(rng: &mut Rng, depth: u8, json: &mut String) -> Json {
    json.push_str(space(rng));
    let meaning = match rng.u8(if depth == 0 { 2..6 } else { 0..if depth < 3 { 4 } else { 2 } }) {
        0 => {
            let word = pick(rng, &WORDS);
            json.push_str(word);
            Json::Word(word)
        }
        1 => {
            let text = pick(rng, &TEXTS);
            spell_text(rng, text, json);
            Json::Text(text)
        }
        kind => {
            let is_object = kind != 2;
            json.push(if is_object { '{' } else { '[' });
            let members = (0..rng.u8(..3)).map(|position| {
                json.push_str(if position == 0 { "" } else { "," });
                let name = pick(rng, &["a", "é/\n"]);
                if is_object {
                    spell_text(rng, name, json);
                    write!(json, "{}:", space(rng)).unwrap();
                }
                (name, spell_json(rng, depth + 1, json))
            });
            let members: Vec<_> = members.collect();
            json.push(if is_object { '}' } else { ']' });
            if is_object {
                Json::Object(by_name(members))
            } else {
                Json::Array(members.into_iter().map(|it| it.1).collect())
            }
        }
    };
    json.push_str(space(rng));
    meaning
}

#[test]
fn json() {
    check(|rng| {
        let mut json = String::new();
        let meaning = spell_json(rng, 0, &mut json);
        let content_type = pick(rng, &[JSON, "Application/JSON; charset=UTF-8", "application/json;charset=\"utf-8\""]);
        (meaning, typed(content_type, json))
    });
}

/// A body is read as JSON exactly if a space before it makes no difference.
fn is_read_as_json(body: &[u8]) -> bool {
    classes([typed(JSON, body.to_vec()), typed(JSON, [b" ", body].concat())]) == [0, 0]
}

#[test]
fn json_has_the_syntax_that_serde_json_accepts() {
    const LETTERS: &[u8] = b"{}[],:\"\\ \n\x0c\0\x1f\x7f019.eE+-ud8cnt/";
    let (mut rng, mut valid) = (Rng::with_seed(15), 0);
    for _ in 0..20_000 {
        let mut json = String::new();
        match rng.u8(..4) {
            0 => json.push_str(pick(&mut rng, &["-10.25E+3", "[0,true,false]", r#""\b\f\r\t\ud83d\ude00""#])),
            _ => _ = spell_json(&mut rng, 0, &mut json),
        }
        let mut json: Vec<u8> = json.bytes().filter(u8::is_ascii).collect();
        let position = rng.usize(..json.len());
        match rng.u8(..4) {
            0 => json.insert(position, pick(&mut rng, LETTERS)),
            1 => json[position] = pick(&mut rng, LETTERS),
            2 => _ = json.remove(position),
            _ => json.truncate(position),
        }
        let is_valid = match serde_json::from_slice::<serde_json::Value>(&json) {
            Err(error) if error.to_string().contains("out of range") => continue,
            parsed => parsed.is_ok(),
        };
        assert_eq!(is_read_as_json(&json), is_valid, "{}", json.escape_ascii());
        valid += usize::from(is_valid);
    }
    assert!(valid > 1000, "only {valid} were valid");
}

/// Strings are searched by bytes, words and blocks.
#[test]
fn a_special_byte_is_found_anywhere_in_a_string() {
    for length in 0..300 {
        let around = |middle: &str| format!(r#"["{}{middle}{}"]"#, "a".repeat(length), "é ".repeat(length % 50));
        assert!(!is_read_as_json(around("\x1f").as_bytes()) && !is_read_as_json(around("\"").as_bytes()));
        assert_same([typed(JSON, around("/")), typed(JSON, around(r"\/"))]);
    }
}

/// From 16 KiB on, a value is replaced by its digest.
#[test]
fn long_values_are_compared_like_short_ones() {
    for length in (16_360..16_390).chain([250, 255, 256, 40_000]) {
        let text = "a".repeat(length);
        let requests = [
            typed(JSON, format!(r#"{{"b":"{text}/","a":1}}"#)),
            typed(JSON, format!(r#"{{"a":1, "b":"{text}\/"}}"#)),
            typed(JSON, format!(r#"{{"a":1,"b":"{text}."}}"#)),
            typed(JSON, format!(r#"[{{"{text}/":1,"{text}.":2}}]"#)),
            typed(JSON, format!(r#"[ {{"{text}.":2,"{text}\/":1 }}]"#)),
            typed(JSON, format!(r#"[{{"{text}.":1,"{text}/":2}}]"#)),
            typed(FORM, format!("b={text}+&a")),
            typed(FORM, format!("a=&b={text}%20")),
            typed(FORM, format!("a&b={text}.")),
            upload("x", &[("a", &text)]),
            upload("y", &[("a", &text)]),
            upload("x", &[("b", &text)]),
            typed("text/plain", format!("{text}/")),
            typed("text/plain", format!("{text}.")),
        ];
        assert_eq!(classes(requests), [0, 0, 2, 3, 3, 5, 6, 6, 8, 9, 9, 11, 12, 13], "at {length}");
    }
}

#[test]
fn names_that_begin_alike_are_sorted_and_repeated_ones_keep_their_order() {
    const NAMES: [&str; 4] = ["customer", "customer_id", "customer_name", "customer\\u0000"];
    check(|rng| {
        let members: Vec<_> = (0..rng.u8(..6)).map(|_| (pick(rng, &NAMES), rng.u8(..2))).collect();
        let spelled: Vec<_> = members.iter().map(|(name, value)| format!(r#""{name}":{value}"#)).collect();
        (by_name(members), typed(JSON, format!("{{{}}}", spelled.join(","))))
    });
    let many =
        |value: fn(u32) -> u32| (0..100).map(|n| format!("{}={}&", n % 3, value(n))).collect::<Vec<_>>().concat();
    let swapped = |n| if n == 40 || n == 43 { 83 - n } else { n };
    assert_all_differ([typed(FORM, many(|n| n)), typed(FORM, many(swapped))]);
}

#[test]
fn a_percent_sign_without_two_digits_stands_for_itself() {
    for (sent, meant) in [("%", "%25"), ("%4", "%254"), ("%4g", "%254g"), ("%+1", "%25%201"), ("%%41", "%25A")] {
        assert_same([typed(FORM, format!("a={sent}")), typed(FORM, format!("a={meant}"))]);
    }
}

type Field = (&'static [u8], &'static [u8]);

fn spell_fields(rng: &mut Rng) -> (Vec<Field>, String) {
    const VALUES: [&[u8]; 8] = [b"", b" ", b"+", b"a&b=c", b"\xff", b"\xfe", b"%20", b"a"];
    let fields: Vec<_> = (0..rng.u8(..4)).map(|_| (pick(rng, &[&b"a"[..], b"a ", b"b"]), pick(rng, &VALUES))).collect();
    let mut spell = |text: &[u8]| -> String {
        let spell_byte = |&byte: &u8| match (byte, rng.u8(..3)) {
            (b' ', 0) => "+".into(),
            (_, 0) if byte.is_ascii_alphanumeric() => char::from(byte).into(),
            (_, 1) => format!("%{byte:02x}"),
            _ => format!("%{byte:02X}"),
        };
        text.iter().map(spell_byte).collect()
    };
    let spelled: Vec<_> = fields.iter().map(|(name, value)| format!("{}={}", spell(name), spell(value))).collect();
    (by_name(fields), spelled.join("&"))
}

#[test]
fn forms_and_queries() {
    check(|rng| {
        let (meaning, form) = spell_fields(rng);
        (meaning, typed(FORM, form))
    });
    check(|rng| {
        let (meaning, query) = spell_fields(rng);
        (meaning, head(&format!("/?{query}")).body(Body::empty()).unwrap())
    });
}

fn upload(boundary: &str, parts: &[(&str, &str)]) -> Request {
    let mut body = String::new();
    for (name, content) in parts {
        write!(body, "--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n{content}\r\n").unwrap();
    }
    typed(&format!("multipart/form-data; boundary=\"{boundary}\""), format!("{body}--{boundary}--\r\n"))
}

#[test]
fn multipart() {
    const NAMES: [&str; 3] = ["a", "b", "a; filename=f"];
    const CONTENTS: [&str; 5] = ["", "\r\n", "--", "\r\n--other\r\n", "text"];
    check(|rng| {
        let parts: Vec<_> = (0..rng.u8(1..4)).map(|_| (pick(rng, &NAMES), pick(rng, &CONTENTS))).collect();
        let boundary = format!("{}{}", pick(rng, &["----Form", "x:y", "-"]), rng.u32(..));
        let request = upload(&boundary, &parts);
        (parts, request)
    });
}

/// The same bytes hold one part under one boundary, and two under another.
#[tokio::test]
async fn a_boundary_inside_a_part_is_not_overlooked() {
    let content = "1\r\n--x\r\nContent-Disposition: form-data; name=b\r\n\r\n2";
    let mut counts = Vec::new();
    for boundary in ["x", "y"] {
        let mut form = Multipart::from_request(upload(boundary, &[("a", content)]), &()).await.unwrap();
        counts.push(0);
        while form.next_field().await.map_err(IntoResponse::into_response).unwrap().is_some() {
            *counts.last_mut().unwrap() += 1;
        }
    }
    assert_eq!(counts, [2, 1]);
    assert_all_differ([upload("x", &[("a", content)]), upload("y", &[("a", content)])]);
    assert_all_differ([upload("x", &[("a", "1--x2")]), upload("y", &[("a", "1--y2")])]);
    assert_all_differ(["x", "y"].map(|boundary| typed(&format!("multipart/mixed; boundary={boundary}"), "1--x--y2")));
}

#[test]
fn what_does_not_parse_is_compared_as_bytes() {
    let deep = |space| format!("{}{space}{}", "[".repeat(200), "]".repeat(200));
    assert_same([typed(JSON, "{\"a\":"), typed(JSON, "{\"a\":")]);
    assert_all_differ([
        typed(JSON, "[1,2]"),
        typed(JSON, "[1 2]"),
        typed(JSON, "[1,2,]"),
        typed(JSON, "[1,2] 3"),
        typed(JSON, ""),
        typed(JSON, &b"\"\xff\""[..]),
        typed(JSON, &b"\"\xfe\""[..]),
        typed(JSON, r#""\ud800""#),
        typed(JSON, r#""\ud801""#),
        typed(JSON, deep("")),
        typed(JSON, deep(" ")),
        typed("text/plain", "[1,2]"),
        typed("text/plain", "[1, 2]"),
        typed("application/merge-patch+json", "[1,2]"),
        typed("application/json; version=2", "[1,2]"),
        typed("application/json; charset=latin1", "[1,2]"),
        typed("not a type", "[1,2]"),
        typed(FORM, "a=1"),
        typed(FORM, "a=1 "),
    ]);
    let compressed =
        |body| head("/").header("content-type", FORM).header("content-encoding", "gzip").body(body).unwrap();
    assert_all_differ([compressed("a+b".into()), compressed("a b".into())]);
}

#[test]
fn heads() {
    let empty = |head: Builder| head.body(Body::empty()).unwrap();
    let with = |name, value| empty(head("/a").header(name, value));
    assert_same([
        with("host", "shop.test"),
        with("host", "Shop.Test:8080"),
        empty(head("https://shop.test/a?").header("user-agent", "curl").header("traceparent", "1")),
    ]);
    assert_all_differ([
        empty(head("/a")),
        empty(head("/a/")),
        empty(head("/a/b")),
        empty(head("/a%2Fb")),
        empty(head("/a?b")),
        empty(head("/a").method("PUT")),
        with("host", "shop.test"),
        with("host", "other.test"),
        with("content-type", "text/plain"),
        with("content-type", JSON),
        empty(head("/a").header("content-type", JSON).header("content-type", JSON)),
        empty(head("/a").header("if-match", "1").header("if-match", "2")),
        empty(head("/a").header("if-match", "2").header("if-match", "1")),
        with("content-encoding", "gzip"),
        with("content-range", "bytes 0-1/4"),
        with("if-match", "\"1\""),
        with("if-match", "\"2\""),
        with("if-none-match", "\"1\""),
        with("x-http-method-override", "DELETE"),
    ]);
}

/// At ten times the default limit. Work that grew faster than the input would never end.
#[test]
fn deep_nesting_and_many_parts_are_compared() {
    const SIZE: usize = 20 << 20;
    let deep = |text| format!("{}\"{text}\"{}", r#"{"b":0,"a":"#.repeat(120), "}".repeat(120));
    let wide: String = (0..100_000).rev().map(|name| format!(r#""{name}":0,"#)).collect::<Vec<_>>().concat();
    let parts = vec![("a", ""); 100_000];
    let sizes = classes([
        typed(JSON, "[".repeat(SIZE)),
        typed(JSON, deep("a".repeat(SIZE))),
        typed(JSON, format!(r#"{{{wide}"":0}}"#)),
        typed(JSON, format!(r#"{{"":0,{}}}"#, wide.trim_end_matches(','))),
        typed(FORM, "b&a&".repeat(100_000)),
        typed(FORM, "a&b&".repeat(100_000)),
        upload("x", &parts),
        upload("y", &parts),
    ]);
    assert_eq!(sizes, [0, 1, 2, 2, 4, 4, 6, 6]);
}

/// Stores hold keys and fingerprints that are made of these digests, so they must never change.
#[tokio::test]
async fn the_digests_are_pinned() {
    let store = Faulty::default();
    let guard = store.guard();
    for request in [
        head("https://shop.test/a%20b?b=2&a=1").header("if-match", "*").body("raw".into()).unwrap(),
        typed("text/plain; b=2; a=1", "text"),
        typed(JSON, r#"{"b": [1.0, null], "a": "\u00e9\n"}"#),
        typed(FORM, "b=+&a=%FF"),
        upload("x", &[("a", "1")]),
    ] {
        _ = Call::named("f").guard(&guard).key(&as_sent(request)).claim().await.unwrap();
    }
    let layer = RepeatSubmitLayer::new(guard).credentials(credentials()).idempotency_keys().identical_posts(PATIENCE);
    let app = layer.layer(axum::Router::new());
    for headers in [&["authorization", "idempotency-key"][..], &["idempotency-key"], &["authorization"]] {
        let request = headers.iter().fold(head("/"), |head, name| head.header(*name, "a")).body(Body::empty());
        app.clone().oneshot(request.unwrap()).await.unwrap();
    }
    let keys: Vec<_> = store.keys.lock().unwrap().iter().map(|key| u32::from_be_bytes(key.as_chunks().0[0])).collect();
    assert_eq!(
        keys,
        [0x8df6_5ce8, 0x4d2b_de69, 0x1b6c_e799, 0x1255_f0e0, 0x4d8b_46f8, 0x2989_e046, 0x1456_ddad, 0x4776_0338]
    );
}
