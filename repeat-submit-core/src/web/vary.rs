//! Keeps a stored response from a duplicate that its `Vary` does not fit, such as gzip from a client that cannot read it.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::VARY;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::StoredResponse;
use super::headers::{Headers, items, split_once};
use super::replay::stored;
use crate::key::{Algorithm, KeyWriter, Layout};
use crate::saved::Saved;

/// Stored among the response's headers, and never sent.
const STAMP: HeaderName = HeaderName::from_static("repeat-submit-vary");

/// A request's headers, kept until its response shows which of them matter. They are lines of `name:value` in one buffer,
/// which is much cheaper to fill than a map.
pub(super) struct SentHeaders(Vec<u8>);

impl SentHeaders {
    pub(super) fn copy(headers: Headers<'_>) -> Self {
        let mut lines = Vec::with_capacity(1000);
        headers.for_each(|name, value| {
            lines.extend_from_slice(name.as_bytes());
            lines.push(b':');
            lines.extend_from_slice(value);
            lines.push(b'\n');
        });
        Self(lines)
    }

    /// Saves `response` with a note of which requests it fits. Returns `None` if it fits no other.
    pub(super) fn save(&self, response: &StoredResponse, with_cookies: bool, hash: Algorithm) -> Option<Saved> {
        if !response.headers().contains_key(VARY) {
            return stored::save(response, with_cookies);
        }
        let mut stamped = response.clone();
        stamped.headers_mut().insert(STAMP, self.stamp(response.headers(), hash)?);
        stored::save(&stamped, with_cookies)
    }

    /// The response without its stamp, if it fits this request.
    pub(super) fn check(&self, mut response: StoredResponse, hash: Algorithm) -> Option<StoredResponse> {
        match response.headers_mut().remove(STAMP) {
            Some(stamp) if Some(&stamp) != self.stamp(response.headers(), hash).as_ref() => None,
            _ => Some(response),
        }
    }

    /// A digest of the headers that the response's `Vary` names. They are hashed because they may hold credentials.
    fn stamp(&self, response: &HeaderMap, hash: Algorithm) -> Option<HeaderValue> {
        let names = Headers(response).values("vary").flat_map(|line| items(line, b','));
        let values = names.map(|name| (name != b"*" && name.is_ascii()).then(|| self.items(name)));
        let values = values.collect::<Option<Vec<_>>>()?;
        let digest = KeyWriter::digest(hash, Layout::ByPosition, |key| key.sequence(&values)).ok()?;
        URL_SAFE_NO_PAD.encode(digest).try_into().ok()
    }

    fn items(&self, name: &[u8]) -> Vec<&[u8]> {
        let headers = items(&self.0, b'\n').map(|line| split_once(line, b':'));
        headers.filter(|header| header.0.eq_ignore_ascii_case(name)).flat_map(|header| items(header.1, b',')).collect()
    }
}
