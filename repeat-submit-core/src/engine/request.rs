//! A call with its key computed and its defaults applied.

use std::borrow::Cow;
use std::time::Duration;

use super::Engine;
use super::hashing::Hashing;
use super::queue::QueueId;
use crate::clock::TEN_YEARS;
use crate::key::{self, Algorithm, Digest, Fingerprint, KeyPart, KeyWriter, Layout, Parts, Tag};
use crate::memory::{Key, Memory};
use crate::record::{Phase, Record, Source};
use crate::rejection::{Reason, Rejection};

pub(super) const WINDOW: Duration = Duration::from_secs(5);
const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(24 * 3600);
/// With `replay` or a subject.
const WAIT: Duration = Duration::from_secs(10);

/// What becomes of a key when its call fails or is interrupted.
///
/// ```
/// use repeat_submit::{Call, Policy, Reason};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let charge = || Call::named("charge").on_error(Policy::Hold).claim();
///
/// charge().await?.fail().await;
/// assert_eq!(charge().await.unwrap_err().reason(), Reason::Interrupted);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Refuse duplicates for the window.
    Hold,
    /// Let the next identical call run at once.
    Release,
}

/// What the caller chose.
pub(crate) struct Options<'a> {
    pub(crate) name: &'static str,
    pub(crate) engine: Option<&'a Engine>,
    pub(crate) identity: Identity<'a>,
    pub(crate) parts: KeyParts,
    pub(crate) window: Option<Duration>,
    pub(crate) wait: Option<Duration>,
    pub(crate) on_error: Policy,
    pub(crate) on_interrupt: Policy,
    pub(crate) replay: bool,
}

/// What identifies a call, beside its scope.
pub(crate) enum Identity<'a> {
    Arguments,
    IdempotencyKey(Option<Cow<'a, str>>),
    Token(Option<Cow<'a, str>>),
}

/// Where a call's key parts come from.
#[derive(Clone, Copy)]
pub(crate) enum KeyParts {
    /// `key = []`.
    None,
    /// `key = [..]`: they were picked to identify the call.
    Listed,
    /// The function's arguments, however few.
    Arguments,
}

impl Options<'_> {
    #[inline]
    pub(crate) fn new(name: &'static str) -> Self {
        Self {
            name,
            engine: None,
            identity: Identity::Arguments,
            parts: KeyParts::None,
            window: None,
            wait: None,
            on_error: Policy::Release,
            on_interrupt: Policy::Hold,
            replay: false,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) engine: Engine,
    pub(crate) name: &'static str,
    /// If false, the call just runs: its guard is disabled, or nothing identifies it.
    pub(crate) is_guarded: bool,
    pub(crate) digest: Digest,
    /// In two words, because a `Key` or a `u128` would be copied in a way that stalls the processor.
    memory_hash: (u64, u64),
    /// Set when a client's key, a token or a subject is the key.
    pub(crate) fingerprint: Option<Fingerprint>,
    /// What a record of format 1 would hold for this call. Only a shared store can have one.
    format_1_fingerprint: Option<Fingerprint>,
    pub(crate) window: Duration,
    pub(crate) wait: Duration,
    pub(crate) on_error: Policy,
    pub(crate) on_interrupt: Policy,
    pub(crate) replay: bool,
    keyed_by: KeyedBy,
}

/// What a request's digest was made of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum KeyedBy {
    Parts,
    IdempotencyKey,
    Token,
    Subject,
}

impl Request {
    // When this is inlined, most options become constants and the request is built in place.
    #[inline(always)]
    pub(crate) fn new(
        options: &Options<'_>,
        subject: Option<Parts<'_>>,
        scope: Parts<'_>,
        parts: Parts<'_>,
    ) -> Result<Self, Rejection> {
        if subject.is_some() && !matches!(options.identity, Identity::Arguments) {
            let message = "A call with a `subject` cannot also have an `idempotency_key` or a `token`.";
            return Err(Rejection::new(Reason::InvalidKey, message));
        }
        let engine = options.engine.map_or_else(Engine::current, Engine::clone);
        let hashing = Hashing { algorithm: &engine.algorithm, name: options.name, scope };
        let has_no_identity =
            matches!((&options.identity, options.parts), (Identity::IdempotencyKey(None), KeyParts::None));
        let is_guarded = engine.enabled && !has_no_identity;
        let mut window = options.window.unwrap_or(engine.interval).min(TEN_YEARS);

        let mut key = KeyWriter::new(engine.algorithm, Layout::ByPosition);
        let keyed_by = match (&options.identity, subject) {
            _ if !is_guarded => KeyedBy::Parts,
            (Identity::Arguments, Some(subject)) => {
                // A subject is the same whoever sets it, so its key leaves out the scope.
                Hashing { scope: &|_| (), ..hashing }.begin(&mut key, Tag::Subject);
                key.listed_parts(subject);
                KeyedBy::Subject
            }
            (identity @ (Identity::Arguments | Identity::IdempotencyKey(None)), _) => {
                if let Identity::IdempotencyKey(_) = identity {
                    // The long window was meant for keys: the same order twice in a day may well be two orders.
                    window = window.min(WINDOW);
                }
                hashing.begin(&mut key, Tag::Arguments);
                match options.parts {
                    KeyParts::Listed => key.listed_parts(parts),
                    KeyParts::None | KeyParts::Arguments => parts(&mut key),
                }
                KeyedBy::Parts
            }
            (Identity::IdempotencyKey(Some(text)), _) => {
                if text.trim().is_empty() {
                    return Err(Reason::InvalidKey.into());
                }
                if options.window.is_none() {
                    window = IDEMPOTENCY_WINDOW;
                }
                hashing.begin(&mut key, Tag::IdempotencyKey);
                text.write_key(&mut key);
                KeyedBy::IdempotencyKey
            }
            (Identity::Token(text), _) => {
                let token = engine.verify_token(text.as_deref().unwrap_or_default(), scope)?;
                window = window.max(token.spent_for);
                // With no name in the key, a token runs one call in all, and not one per function.
                Hashing { name: "", ..hashing }.begin(&mut key, Tag::Token);
                token.body.write_key(&mut key);
                KeyedBy::Token
            }
        };
        key.check()?;
        let digest = if is_guarded { key.finish() } else { Digest::default() };
        let has_client_key = matches!(keyed_by, KeyedBy::IdempotencyKey | KeyedBy::Token);
        let fingerprint =
            |is_needed: bool, layout| is_needed.then(|| hashing.fingerprint(layout, digest, parts)).transpose();
        let hash = engine.rehash.as_ref().map_or(key::first_half(&digest), |secret| rehash(secret, digest));
        let default_wait = if options.replay || keyed_by == KeyedBy::Subject { WAIT } else { Duration::ZERO };
        Ok(Self {
            name: options.name,
            is_guarded,
            digest,
            #[expect(clippy::cast_possible_truncation, reason = "both halves are kept")]
            memory_hash: (hash as u64, (hash >> 64) as u64),
            fingerprint: fingerprint(keyed_by != KeyedBy::Parts, Layout::ByName)?.map(Fingerprint::ByName),
            format_1_fingerprint: fingerprint(has_client_key && engine.remote.is_some(), Layout::ByPosition)?
                .map(Fingerprint::ByPosition),
            window,
            wait: options.wait.unwrap_or(default_wait).min(TEN_YEARS),
            on_error: options.on_error,
            on_interrupt: options.on_interrupt,
            // Strangers share an anonymous scope, so nothing is stored for it or given to it.
            replay: options.replay && is_guarded && !key::is_anonymous(scope),
            keyed_by,
            engine,
        })
    }

    #[inline]
    pub(crate) fn has_subject(&self) -> bool {
        self.keyed_by == KeyedBy::Subject
    }

    /// Whether its arguments identify it, and a duplicate is refused at once.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.is_guarded && self.fingerprint.is_none() && !self.replay && self.wait.is_zero()
    }

    #[inline]
    pub(super) fn keeps_result(&self) -> bool {
        self.replay && !self.window.is_zero()
    }

    #[inline]
    pub(crate) fn memory(&self) -> &Memory {
        &self.engine.memory
    }

    #[inline]
    pub(crate) fn memory_key(&self) -> Key {
        Key::of(u128::from(self.memory_hash.0) | u128::from(self.memory_hash.1) << 64)
    }

    pub(super) fn queue_id(&self) -> QueueId {
        (self.memory_key(), self.fingerprint.filter(|_| !self.has_subject()))
    }

    /// Whether `holder` had the same arguments, as far as its record tells.
    #[inline]
    pub(super) fn matches(&self, holder: &Record) -> bool {
        match holder.fingerprint {
            Some(Fingerprint::ByPosition(_)) => holder.fingerprint == self.format_1_fingerprint,
            fingerprint => fingerprint == self.fingerprint,
        }
    }

    /// Whether to wait for the call that `holder` describes.
    #[inline]
    pub(super) fn waits_for(&self, holder: &Record) -> bool {
        !self.wait.is_zero() && !holder.phase.is_finished() && (self.has_subject() || self.matches(holder))
    }

    /// Whether this call may take the key from `holder`: a subject remembers only its latest call.
    #[inline]
    pub(super) fn supersedes(&self, holder: &Record) -> bool {
        self.has_subject() && holder.phase.is_finished() && !self.matches(holder)
    }

    /// Whether memory may answer from its own copy of a shared store's `record`. A subject's record can be replaced at
    /// any moment, by a node that tells no other.
    #[cfg(feature = "tokio")]
    pub(super) fn may_copy(&self, record: &Record) -> bool {
        !self.has_subject() && self.memory().has_room_to_copy(record)
    }

    /// What this call is told when `holder` has its key.
    #[inline(always)]
    pub(crate) fn refusal(&self, holder: Record) -> Rejection {
        // A spent token never comes free.
        let retry_after = (self.keyed_by != KeyedBy::Token).then_some(holder.remaining);
        match holder.phase {
            _ if !self.matches(&holder) && self.has_subject() => Rejection::subject_is_busy(),
            _ if !self.matches(&holder) => Reason::Mismatch.into(),
            Phase::Asking | Phase::Running => Rejection::in_flight(self.fingerprint.is_some() && !self.has_subject()),
            Phase::Completed if holder.source == Source::Bloom => Rejection::probably_completed(retry_after),
            Phase::Completed => {
                Rejection::finished(Reason::Completed, retry_after, holder.result.filter(|_| self.replay))
            }
            Phase::Interrupted => Rejection::finished(Reason::Interrupted, retry_after, None),
        }
    }
}

#[inline(never)]
fn rehash(secret: &Algorithm, digest: Digest) -> u128 {
    key::first_half(&secret.hash(&digest))
}
