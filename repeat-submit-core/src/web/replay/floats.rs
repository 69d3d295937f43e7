//! `serde_json` reads about one computed float in seven as its neighbour, and such a result would not be replayed.
//!
//! Its feature `float_roundtrip` mends that, but for the whole application. That would change the numbers that it parses,
//! and so the keys that are made of them.

use std::collections::HashMap;

use memchr::memchr2_iter;
use serde_json::Value;

/// The document with its floats as they were written, or `None` if `serde_json` reads them so by itself.
pub(super) fn read_exactly(json: &[u8]) -> Option<Value> {
    // A word inside a string may pass for a number here. That does no harm, since every replay is checked.
    let corrections: HashMap<u64, f64> = floats(json).filter_map(correction).collect();
    if corrections.is_empty() {
        return None;
    }
    let mut value = serde_json::from_slice(json).ok()?;
    correct(&mut value, &corrections);
    Some(value)
}

/// The words in which a point or an exponent follows a digit.
fn floats(json: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_in_number = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e');
    let mut end = 0;
    memchr2_iter(b'.', b'e', json).filter_map(move |mark| {
        if mark < end || !json[..mark].last()?.is_ascii_digit() {
            return None;
        }
        let start = mark - json[..mark].iter().rev().take_while(is_in_number).count();
        end = mark + json[mark..].iter().take_while(is_in_number).count();
        Some(&json[start..end])
    })
}

/// The bits that `serde_json` makes of `word`, and its true value, if they differ.
fn correction(word: &[u8]) -> Option<(u64, f64)> {
    let word = str::from_utf8(word).ok()?;
    let (exact, read): (f64, f64) = (word.parse().ok()?, serde_json::from_str(word).ok()?);
    (read.to_bits() != exact.to_bits()).then_some((read.to_bits(), exact))
}

fn correct(value: &mut Value, corrections: &HashMap<u64, f64>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| correct(item, corrections)),
        Value::Object(members) => members.values_mut().for_each(|member| correct(member, corrections)),
        _ => {
            if let Some(&exact) =
                value.as_f64().filter(|_| value.is_f64()).and_then(|read| corrections.get(&read.to_bits()))
            {
                *value = exact.into();
            }
        }
    }
}
