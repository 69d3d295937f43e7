//! One-time form tokens. They are a stored format: `docs/formats.md` describes it.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::State;
use crate::clock::{TEN_YEARS, micros};
use crate::key::{Algorithm, KeyPart, KeyWriter, Layout};
use crate::random::random;
use crate::rejection::{Reason, Rejection};

const VERSION: u8 = 1;

/// The version (1 byte), the expiry (8) and a nonce (16).
type Body = [u8; 25];
const TOKEN_BYTES: usize = size_of::<Body>() + blake3::OUT_LEN;

/// A token stays spent this long past its expiry, because a node whose clock is behind still accepts it.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// A token that was issued for this scope and has not expired.
pub(crate) struct ValidToken {
    pub(crate) body: Body,
    /// How long it must be remembered once it is spent.
    pub(crate) spent_for: Duration,
}

impl State {
    pub(crate) fn issue_token(&self, scope: &dyn Fn(&mut KeyWriter), ttl: Duration) -> Result<String, TokenError> {
        let signer = self.signer.ok_or(TokenError::NoSecret)?;
        let expiry = micros(self.clock.wall() + ttl.min(TEN_YEARS));
        let mut token = [&[VERSION][..], &expiry.to_le_bytes(), &random::<16>()].concat();
        let signature = sign(signer, &token, scope).map_err(|_| TokenError::InvalidScope)?;
        token.extend(signature.as_bytes());
        Ok(URL_SAFE_NO_PAD.encode(token))
    }

    pub(crate) fn verify_token(&self, text: &str, scope: &dyn Fn(&mut KeyWriter)) -> Result<ValidToken, Rejection> {
        let signer = self.signer.ok_or_else(|| Rejection::unavailable(TokenError::NoSecret))?;
        let (body, expiry, signature) = parse(text).ok_or(Reason::InvalidToken)?;
        let left = expiry.saturating_sub(self.clock.wall());
        // `blake3::Hash` compares in constant time.
        if sign(signer, &body, scope)? == signature && !left.is_zero() {
            Ok(ValidToken { body, spent_for: left + CLOCK_SKEW })
        } else {
            Err(Reason::InvalidToken.into())
        }
    }
}

fn parse(text: &str) -> Option<(Body, Duration, blake3::Hash)> {
    if Some(text.len()) != base64::encoded_len(TOKEN_BYTES, false) {
        return None;
    }
    let mut bytes = [0; TOKEN_BYTES];
    URL_SAFE_NO_PAD.decode_slice(text, &mut bytes).ok()?;
    let (body, signature) = bytes.split_first_chunk()?;
    let [VERSION, rest @ ..]: &Body = body else { return None };
    let expiry = Duration::from_micros(u64::from_le_bytes(*rest.first_chunk()?));
    Some((*body, expiry, blake3::Hash::from_bytes(signature.try_into().ok()?)))
}

fn sign(signer: Algorithm, body: &[u8], scope: &dyn Fn(&mut KeyWriter)) -> Result<blake3::Hash, Rejection> {
    let digest = KeyWriter::digest(signer, Layout::ByPosition, |key| {
        body.write_key(key);
        scope(key);
    })?;
    Ok(digest.into())
}

/// Why [`Guard::issue_token`](crate::Guard::issue_token) made no token.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenError {
    /// The guard is shared, and its nodes have no secret to sign with.
    NoSecret,
    /// The scope is nested too deeply, or failed to serialize.
    InvalidScope,
}

impl fmt::Display for TokenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSecret => "tokens on a shared store need a secret: call `.secret(..)` on the guard's builder",
            Self::InvalidScope => "the token's scope is nested too deeply, or failed to serialize",
        })
    }
}

impl Error for TokenError {}
