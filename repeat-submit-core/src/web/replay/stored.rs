//! A response as it is kept for replay. It is a stored format: `docs/formats.md` describes it.

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::replay::encoding;
use crate::saved::{Encoding, Saved};
use crate::web::head::{REPLAYED, ResponseHead};
use crate::web::headers::items;

/// A whole response, as [`SaveResponse`](super::SaveResponse) gives it to be stored.
pub type StoredResponse = Response<Bytes>;

/// In a response's extensions, lets `replay` store and repeat its `Set-Cookie` headers. With axum it is also a response
/// part: `(ReplayCookies, jar, Redirect::to("/"))`.
///
/// The cookies are then kept in the store, and are sent to whoever repeats the request within the same `scope`.
///
/// ```
/// use repeat_submit::ReplayCookies;
///
/// let mut response = http::Response::builder().header("set-cookie", "last_order=7").body(()).unwrap();
/// response.extensions_mut().insert(ReplayCookies);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplayCookies;

/// In a response's extensions, says that its body's encoding writes a map's entries in no fixed order.
#[derive(Clone, Copy)]
pub(crate) struct UnorderedBody;

/// Headers that describe one connection or one transfer (RFC 9110, section 7.6.1), and our own mark.
const NEVER_KEPT: [&str; 11] = [
    "connection",
    "content-length",
    "idempotent-replayed",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Cookies are left out, unless `with_cookies` or the response itself asks for them.
pub(crate) fn save(response: &StoredResponse, with_cookies: bool) -> Option<Saved> {
    // An upgrade belongs to its connection.
    if response.status().is_informational() {
        return None;
    }
    let keeps_cookies = with_cookies || response.extensions().get::<ReplayCookies>().is_some();
    let headers = kept(response.headers()).filter(|(name, _)| keeps_cookies || *name != SET_COOKIE);
    let headers: Vec<_> = headers.map(|(name, value)| (name.as_str(), Binary(value))).collect();
    let encoded =
        encoding::encode_sized(&(response.status().as_u16(), headers, response.body()), 256 + response.body().len());
    Some(Saved::new(Encoding::Response, encoded?))
}

/// By itself, a slice of bytes would be encoded as a list of numbers.
struct Binary<'a>(&'a [u8]);

impl Serialize for Binary<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// A copy of `response`, whose body is `body`.
pub(crate) fn copy<B>(response: &Response<B>, body: Bytes) -> StoredResponse {
    let mut copy = StoredResponse::new(body);
    (*copy.status_mut(), *copy.headers_mut()) = (response.status(), response.headers().clone());
    if let Some(&cookies) = response.extensions().get::<ReplayCookies>() {
        copy.extensions_mut().insert(cookies);
    }
    copy
}

/// The headers come back with the mark of a replay.
pub(crate) fn decode(bytes: &[u8]) -> Option<StoredResponse> {
    let (status, headers, body): (u16, Vec<(&str, _)>, _) = encoding::decode(bytes)?;
    let mut response = StoredResponse::new(Bytes::copy_from_slice(body));
    *response.status_mut() = status.try_into().ok()?;
    for (name, value) in headers {
        response
            .headers_mut()
            .try_append(HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value).ok()?)
            .ok()?;
    }
    response.headers_mut().try_append(REPLAYED.0, REPLAYED.1).ok()?;
    Some(response)
}

/// Makes `head` that of `stored`, and returns the body that goes with it. Unrelated headers stay.
pub(crate) fn write(stored: &StoredResponse, head: &mut impl ResponseHead) -> Bytes {
    head.set_status(stored.status());
    head.forget_body();
    stored.headers().keys().for_each(|name| head.remove_header(name.as_str()));
    stored.headers().iter().for_each(|(name, value)| head.append_header(name, value));
    stored.body().clone()
}

/// Whether a client could tell `again` from `stored` by nothing but the order of a map's entries.
pub(super) fn is_same(stored: &StoredResponse, again: &StoredResponse) -> bool {
    let (first, second) = (stored.body(), again.body());
    let is_reordered = || {
        let is_json = stored.headers().get(CONTENT_TYPE).is_some_and(|value| value == "application/json");
        // Parsing alone would overlook a changed spelling, such as a number with more digits than a float keeps.
        byte_counts(first) == byte_counts(second)
            && (again.extensions().get::<UnorderedBody>().is_some() || is_json && is_same_json(first, second))
    };
    stored.status() == again.status()
        && sorted(stored.headers()) == sorted(again.headers())
        && (first == second || is_reordered())
}

fn is_same_json(first: &[u8], second: &[u8]) -> bool {
    serde_json::from_slice::<Value>(first).is_ok_and(|first| serde_json::from_slice(second).ok() == Some(first))
}

fn byte_counts(bytes: &[u8]) -> [usize; 256] {
    let mut counts = [0; 256];
    for &byte in bytes {
        counts[usize::from(byte)] += 1;
    }
    counts
}

fn kept(headers: &HeaderMap) -> impl Iterator<Item = (&HeaderName, &[u8])> {
    let hop_by_hop: Vec<_> = headers.get_all(CONNECTION).iter().flat_map(|line| items(line.as_bytes(), b',')).collect();
    headers.iter().map(|(name, value)| (name, value.as_bytes())).filter(move |(name, _)| {
        !NEVER_KEPT.contains(&name.as_str())
            && !hop_by_hop.iter().any(|listed| listed.eq_ignore_ascii_case(name.as_str().as_bytes()))
    })
}

/// The values of one name keep their order.
fn sorted(headers: &HeaderMap) -> Vec<(&HeaderName, &[u8])> {
    let mut headers: Vec<_> = kept(headers).collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    headers
}
