//! What makes two HTTP requests the same, for the layer and for `AsSent`. It is a stored format: `docs/formats.md`
//! describes it.

pub(crate) mod as_sent;
mod canonical;
mod content;
mod form;
mod json;
mod multipart;

use canonical::{Canonical, LONG};
use content::Content;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, Method, Uri};
use percent_encoding::percent_decode;

use super::headers::{Headers, Values};
use crate::key::{Algorithm, Digest};
use crate::rejection::Rejection;

pub(crate) const DEFAULT_BODY_LIMIT: usize = 2 << 20;

/// Headers that change what a request means. So do `Content-Type` and those that start with `If-`.
const MEANINGFUL: [&str; 5] =
    ["content-encoding", "content-range", "x-http-method", "x-http-method-override", "x-method-override"];

/// What the application has told the layer about its requests. `AsSent` finds it in their extensions.
#[derive(Clone, Debug, Default)]
pub(crate) struct RequestSettings {
    pub(crate) vary: Vec<HeaderName>,
    pub(crate) body_limit: Option<usize>,
}

/// A request without its body, the same in every framework.
///
/// ```
/// use repeat_submit::{Guard, RepeatSubmitLayer, web::RequestHead};
///
/// let is_search = |request: &RequestHead| request.path() == "/search";
/// let layer = RepeatSubmitLayer::new(Guard::memory()).skip(is_search);
/// ```
#[derive(Debug)]
pub struct RequestHead {
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
}

impl RequestHead {
    /// The method.
    #[must_use]
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The target as the client sent it, also inside a nested router.
    #[must_use]
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// The whole path, without the query.
    #[must_use]
    pub fn path(&self) -> &str {
        self.uri.path()
    }

    /// The headers.
    #[must_use]
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }
}

/// The head of a framework's request, borrowed.
#[derive(Clone, Copy)]
pub(crate) struct HeadRef<'a> {
    pub(crate) method: &'a str,
    /// HTTP/2 has the host in the target, and HTTP/1 in a header.
    pub(crate) host: Option<&'a str>,
    pub(crate) path: &'a str,
    pub(crate) query: Option<&'a str>,
    pub(crate) headers: Headers<'a>,
}

/// Makes the digest that identifies a request: first from its head, and then from its body.
pub(crate) struct RequestHasher {
    output: Canonical,
    content: Content,
    announces_body: bool,
}

impl RequestHasher {
    pub(crate) fn new(head: HeadRef<'_>, vary: &[HeaderName], algorithm: Algorithm) -> Self {
        let (mut hosts, mut types, mut meaningful) = (Values::default(), Values::default(), Vec::new());
        let mut announces_body = false;
        head.headers.for_each(|name, value| {
            match name {
                "host" => hosts.push(value),
                "content-type" => types.push(value),
                "content-length" => announces_body |= value.iter().any(|digit| *digit != b'0'),
                _ => {}
            }
            if name.starts_with("if-") || MEANINGFUL.contains(&name) || vary.iter().any(|other| other.as_str() == name)
            {
                meaningful.push((name, value));
            }
        });
        let is_encoded = meaningful.iter().any(|(name, _)| *name == "content-encoding");
        // The values of one name keep their order.
        meaningful.sort_by_key(|(name, _)| *name);

        let mut output = Canonical { bytes: Vec::with_capacity(512), algorithm };
        output.piece(head.method.as_bytes());
        output.piece_with(|bytes| write_host(head.host, hosts.first().copied().unwrap_or_default(), bytes));
        // Split first, so that `%2F` stays apart from `/`.
        output.list(head.path.as_bytes().split(|byte| *byte == b'/'), |output, segment| {
            output.piece_with(|bytes| bytes.extend(percent_decode(segment)));
        });
        form::write(head.query.unwrap_or_default().as_bytes(), &mut output).expect("a target is at most 64 KiB long");
        output.list(meaningful, |output, (name, value)| {
            output.piece(name.as_bytes());
            output.piece(value);
        });
        let content = Content::declared(&types, is_encoded, &mut output);
        Self { output, content, announces_body }
    }

    pub(crate) fn finish(mut self, body: &[u8]) -> Result<Digest, Rejection> {
        // Without their bodies, different requests would pass for duplicates.
        if body.is_empty() && self.announces_body {
            let cause = "other middleware or another extractor has taken the request's body, so it cannot be compared";
            tracing::error!(target: "repeat_submit", "{cause}");
            return Err(Rejection::unavailable(cause));
        }
        // Sorting takes room for a second copy. Of a long body, little may be copied at all.
        self.output.bytes.reserve(2 * body.len().min(LONG));
        self.content.write(body, &mut self.output);
        Ok(self.output.take_digest(0))
    }
}

/// The port is left out, since it may differ between nodes.
fn write_host(in_target: Option<&str>, header: &[u8], output: &mut Vec<u8>) {
    let needs_parsing = in_target.is_none() && header.iter().any(|byte| matches!(byte, b':' | b'@'));
    let authority = needs_parsing.then(|| Authority::try_from(header).ok()).flatten();
    let host = in_target.or(authority.as_ref().map(Authority::host)).map_or(header, str::as_bytes);
    output.extend(host.iter().map(u8::to_ascii_lowercase));
}
