//! Methods and URLs as key parts. The host is left out, since one request may reach two nodes under two names.

use std::borrow::Cow;
use std::mem;

use memchr::{memchr_iter, memchr2};
use percent_encoding::percent_decode;

use crate::key::keyed_by;
use crate::probe::role::RequestContent;

keyed_by! {
    for http::Method => |method| method.as_str();
    for http::Uri => |uri| target(uri.path(), uri.query());
}

impl RequestContent for http::Method {}
impl RequestContent for http::Uri {}
impl RequestContent for bytes::Bytes {}
impl RequestContent for bytes::BytesMut {}

/// Names and values, as bytes: decoding them as text would merge all that is not UTF-8.
type Fields<'a> = Vec<(Cow<'a, [u8]>, Cow<'a, [u8]>)>;

pub(crate) fn target<'a>(path: &'a str, query: Option<&'a str>) -> (Vec<Cow<'a, [u8]>>, Fields<'a>) {
    // Split first, so that `%2F` stays apart from `/`.
    let segments = path.split('/').map(|segment| percent_decode(segment.as_bytes()).into());
    (segments.collect(), fields(query.unwrap_or_default().as_bytes()))
}

/// The fields of a query or a form, decoded and sorted by name. Those of one name are a list, and keep their order.
pub(crate) fn fields(encoded: &[u8]) -> Fields<'_> {
    let mut fields: Fields = encoded_fields(encoded).map(|(name, value)| (decode(name), decode(value))).collect();
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    fields
}

/// The names and values of a query or a form, as they were sent.
pub(super) fn encoded_fields(encoded: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let ends = memchr_iter(b'&', encoded).chain([encoded.len()]);
    let fields = ends.scan(0, |start, end| Some(&encoded[mem::replace(start, end + 1)..end]));
    fields.filter(|field| !field.is_empty()).map(|field| {
        let mut halves = field.splitn(2, |byte| *byte == b'=');
        (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
    })
}

fn decode(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr2(b'+', b'%', text).is_none() {
        return text.into();
    }
    let mut decoded = Vec::with_capacity(text.len());
    decode_into(text, &mut decoded);
    decoded.into()
}

/// Appends a field's name or value, decoded.
pub(super) fn decode_into(mut text: &[u8], output: &mut Vec<u8>) {
    output.reserve(text.len());
    // `percent_decode` knows no plus sign, and takes a call for each byte.
    let hex = |digit: u8| char::from(digit).to_digit(16).and_then(|value| u8::try_from(value).ok());
    while let [first, rest @ ..] = text {
        text = rest;
        if let (b'%', [high, low, after @ ..]) = (first, rest)
            && let (Some(high), Some(low)) = (hex(*high), hex(*low))
        {
            output.push(high * 16 + low);
            text = after;
        } else {
            output.push(if *first == b'+' { b' ' } else { *first });
        }
    }
}
