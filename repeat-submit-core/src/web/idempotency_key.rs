//! The `Idempotency-Key` header.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use http::HeaderName;

use super::headers::Headers;
use crate::key::{ClientKey, keyed_by};
use crate::probe::role::RequestContent;
use crate::rejection::{Reason, Rejection};

static HEADER: HeaderName = HeaderName::from_static("idempotency-key");

pub(super) const MAX_CHARS: usize = 255;

/// The `Idempotency-Key` header, quoted or bare, of 1 to 255 characters: an extractor, for the `idempotency_key` option.
///
/// A missing or malformed one is refused as [`InvalidKey`](Reason::InvalidKey). An `Option<IdempotencyKey>` lets a
/// missing one in, and still refuses a malformed one.
///
/// actix-web turns an optional extractor's error into `None`, which would run the call without its key. So there a
/// malformed header is extracted as it came, and it is the `idempotency_key` option that refuses it.
///
/// ```
/// use repeat_submit::{IdempotencyKey, Reason, Rejection, repeat_submit};
///
/// #[repeat_submit(name = "pay", scope = user_id, idempotency_key = key)]
/// async fn pay(user_id: u64, key: IdempotencyKey, cents: u64) -> Result<(), Rejection> {
///     Ok(())
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// pay(7, "k1".parse()?, 500).await?;
/// assert_eq!(pay(7, "k1".parse()?, 500).await.unwrap_err().reason(), Reason::Completed);
/// assert!(pay(7, "k2".parse()?, 500).await.is_ok());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IdempotencyKey {
    text: String,
    is_valid: bool,
}

impl IdempotencyKey {
    /// The key without its quotes. Two users can send the same one, so give a payment provider a
    /// [`KeyId`](crate::KeyId) instead.
    #[must_use]
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// `None` if there is no such header. The key may be malformed.
    pub(crate) fn unchecked(headers: Headers<'_>) -> Option<Self> {
        let mut keys = headers.values_of(&HEADER).map(Self::parse);
        let mut first = keys.next()?;
        first.is_valid = first.is_valid && keys.all(|other| other == first);
        Some(first)
    }

    /// The key among a request's headers, if there is one, for a framework that has no feature of its own.
    ///
    /// # Errors
    ///
    /// If it is malformed.
    pub fn from_headers(headers: &http::HeaderMap) -> Result<Option<Self>, Rejection> {
        Self::unchecked(Headers(headers)).map(Self::checked).transpose()
    }

    pub(crate) fn missing() -> Rejection {
        Rejection::new(Reason::InvalidKey, "This request needs an Idempotency-Key header.")
    }

    pub(super) fn check(&self) -> Result<(), Rejection> {
        const MALFORMED: &str = "The Idempotency-Key header must be one key of 1 to 255 characters, quoted or bare.";
        if self.is_valid { Ok(()) } else { Err(Rejection::new(Reason::InvalidKey, MALFORMED)) }
    }

    fn checked(self) -> Result<Self, Rejection> {
        self.check().map(|()| self)
    }

    fn parse(value: &[u8]) -> Self {
        let text = str::from_utf8(value).ok().and_then(unquoted).filter(|text| is_valid(text));
        Self { is_valid: text.is_some(), text: text.unwrap_or_else(|| String::from_utf8_lossy(value).into_owned()) }
    }
}

fn is_valid(text: &str) -> bool {
    // With no early exit, the usual key is checked with vector instructions.
    let is_printable_ascii = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    !text.trim().is_empty()
        && (text.len() <= MAX_CHARS || text.chars().count() <= MAX_CHARS)
        && (is_printable_ascii || !text.contains(char::is_control))
}

/// Reads a quoted value as a structured field's string (RFC 8941). Parameters may follow it, and mean nothing to us.
fn unquoted(value: &str) -> Option<String> {
    if !value.starts_with('"') {
        return Some(value.to_owned());
    }
    let (text, mut rest) = split_string(value)?;
    while !rest.is_empty() {
        rest = after_parameter(rest)?;
    }
    Some(text)
}

/// The content of the string at the start of `value`, and what follows it. The only escapes are `\"` and `\\`.
fn split_string(value: &str) -> Option<(String, &str)> {
    let (mut chars, mut text) = (value.strip_prefix('"')?.chars(), String::new());
    loop {
        match chars.next()? {
            '"' => return Some((text, chars.as_str())),
            '\\' => text.push(chars.next().filter(|escaped| matches!(escaped, '"' | '\\'))?),
            plain => text.push(plain),
        }
    }
}

/// What follows `;name` or `;name=value`.
fn after_parameter(text: &str) -> Option<&str> {
    let name = text.strip_prefix(';')?.trim_start_matches(' ');
    if !name.starts_with(|first: char| first.is_ascii_lowercase() || first == '*') {
        return None;
    }
    let rest = name.trim_start_matches(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '_' | '-' | '.' | '*'));
    let Some(value) = rest.strip_prefix('=') else { return Some(rest) };
    let after_bare = value.trim_start_matches(|letter: char| letter.is_ascii_graphic() && !"\";,".contains(letter));
    if after_bare.len() < value.len() { Some(after_bare) } else { Some(split_string(value)?.1) }
}

/// Reads a header's value.
impl FromStr for IdempotencyKey {
    type Err = Rejection;

    fn from_str(value: &str) -> Result<Self, Rejection> {
        Self::parse(value.as_bytes().trim_ascii()).checked()
    }
}

impl fmt::Display for IdempotencyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl ClientKey for IdempotencyKey {
    fn text(&self) -> Option<Cow<'_, str>> {
        // The guard refuses an empty key.
        Some(Cow::Borrowed(if self.is_valid { &self.text } else { "" }))
    }
}

// Two users can send the same key.
impl RequestContent for IdempotencyKey {}

keyed_by! {
    for IdempotencyKey => |key| key.text;
}
