//! A request's media type and body, apart from how they are spelled. What does not parse is compared as bytes.

use mime::Mime;

use super::canonical::Canonical;
use super::{form, json, multipart};

/// How a body is to be read.
pub(super) enum Content {
    Bytes,
    Json,
    Form,
    Multipart { boundary: String },
}

impl Content {
    /// Writes the media type, given the values of `Content-Type`.
    pub(super) fn declared(values: &[&[u8]], is_encoded: bool, output: &mut Canonical) -> Self {
        let only = if let [only] = values { Some(*only) } else { None };
        // The commonest types are spelled as the parser would spell them, and it would take longer than a short body.
        let (name, content) = match only.filter(|_| !is_encoded) {
            Some(name @ b"application/json") => (name, Self::Json),
            Some(name @ b"application/x-www-form-urlencoded") => (name, Self::Form),
            _ => {
                if let Some(media_type) = only.and_then(|only| str::from_utf8(only).ok()?.parse().ok()) {
                    return Self::parsed(&media_type, is_encoded, output);
                }
                output.list(values.iter().copied(), Canonical::piece);
                output.piece(b"");
                return Self::Bytes;
            }
        };
        output.count(0);
        output.piece(name);
        content
    }

    /// The parser has removed quotes, and lowered whatever has no case.
    fn parsed(media_type: &Mime, is_encoded: bool, output: &mut Canonical) -> Self {
        let content = if is_encoded || media_type.get_param(mime::CHARSET).is_some_and(|set| set != mime::UTF_8) {
            Self::Bytes
        } else if media_type.subtype() == mime::JSON || media_type.suffix() == Some(mime::JSON) {
            Self::Json
        } else if media_type.subtype() == mime::WWW_FORM_URLENCODED {
            Self::Form
        } else if let Some(boundary) = media_type.get_param(mime::BOUNDARY)
            && media_type.type_() == mime::MULTIPART
        {
            Self::Multipart { boundary: boundary.as_str().to_owned() }
        } else {
            Self::Bytes
        };
        // The character set of a body that is parsed is UTF-8, whether or not that is said.
        let matters = |name| matches!(content, Self::Bytes) || name != mime::CHARSET && name != mime::BOUNDARY;
        let mut parameters: Vec<_> = media_type.params().filter(|(name, _)| matters(*name)).collect();
        parameters.sort_by_key(|(name, _)| name.as_str());
        output.list(parameters, |output, (name, value)| {
            output.piece(name.as_str().as_bytes());
            output.piece(value.as_str().as_bytes());
        });
        output.piece(media_type.essence_str().as_bytes());
        content
    }

    pub(super) fn write(&self, body: &[u8], output: &mut Canonical) {
        let start = output.bytes.len();
        let parsed = match self {
            Self::Bytes => None,
            Self::Json => json::write(body, output),
            Self::Form => form::write(body, output),
            Self::Multipart { boundary } => multipart::write(body, boundary, output),
        };
        if parsed.is_none() {
            output.bytes.truncate(start);
            output.piece(body);
            // The same bytes hold other parts under another boundary.
            output.piece(if let Self::Multipart { boundary } = self { boundary.as_bytes() } else { b"" });
        }
        output.count(output.bytes.len() - start);
        output.bytes.push(parsed.is_some().into());
    }
}
