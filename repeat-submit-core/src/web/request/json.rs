//! One spelling for JSON that differs only in spacing, escapes and the order of members.
//!
//! `serde_json` cannot do this: it rounds long numbers and drops repeated members, and a handler may see both. So the
//! syntax (RFC 8259) is checked here, in the same pass.

use std::ops::Range;

use memchr::memchr2;

use super::canonical::{Canonical, LONG, Member};
use crate::key::Digest;

/// The same limit as `serde_json` has.
const MAX_DEPTH: u8 = 128;

/// Stands before the digest of a long string or object. No JSON value starts with it.
const DIGEST: u8 = b'#';

/// Appends `json` without its spaces and needless escapes, with members sorted by name and a comma after each.
pub(super) fn write(json: &[u8], output: &mut Canonical) -> Option<()> {
    let mut copier = Copier { json, position: 0, copied: 0, output, members: Vec::new() };
    copier.value(MAX_DEPTH)?;
    copier.peek().is_none().then(|| copier.catch_up())
}

struct Copier<'a> {
    json: &'a [u8],
    position: usize,
    /// What lies between here and `position` needs no change, and is still to be copied. One copy of many tokens is
    /// faster than one of each.
    copied: usize,
    output: &'a mut Canonical,
    /// Those of the objects that are still open.
    members: Vec<Member>,
}

impl Copier<'_> {
    #[inline(always)]
    fn value(&mut self, depth_left: u8) -> Option<()> {
        match self.peek()? {
            b'"' => self.string(),
            b'{' => self.object(depth_left.checked_sub(1)?),
            b'[' => self.array(depth_left.checked_sub(1)?),
            b't' => self.literal(b"true"),
            b'f' => self.literal(b"false"),
            b'n' => self.literal(b"null"),
            _ => self.number(),
        }
    }

    fn array(&mut self, depth_left: u8) -> Option<()> {
        self.position += 1;
        if self.token(b']').is_some() {
            return Some(());
        }
        loop {
            self.value(depth_left)?;
            if self.token(b',').is_none() {
                return self.token(b']');
            }
        }
    }

    fn object(&mut self, depth_left: u8) -> Option<()> {
        let start = self.output_position();
        self.position += 1;
        if self.token(b'}').is_some() {
            return Some(());
        }
        let first = self.members.len();
        loop {
            let name = self.name()?;
            self.token(b':')?;
            self.value(depth_left)?;
            let is_last = self.token(b',').is_none();
            if is_last {
                // With a comma of its own, the last member can change places like any other.
                self.catch_up();
                self.output.bytes.push(b',');
            }
            self.members.push(Member::new(name, self.output_position())?);
            if is_last {
                break;
            }
        }
        self.output.sort(&mut self.members[first..]);
        self.members.truncate(first);
        self.token(b'}')?;
        self.shorten(start);
        Some(())
    }

    /// Returns where the name will be in the output.
    #[inline(always)]
    fn name(&mut self) -> Option<Range<usize>> {
        self.peek().filter(|byte| *byte == b'"')?;
        let start = self.output_position();
        self.string()?;
        Some(start..self.output_position())
    }

    #[inline(always)]
    fn string(&mut self) -> Option<()> {
        let length = plain_length(&self.json[self.position + 1..]) + 2;
        if length < LONG && self.json.get(self.position + length - 1) == Some(&b'"') {
            self.position += length;
            return Some(());
        }
        self.rewrite_string(length - 1)
    }

    /// For a string that is long or has escapes. Its first `plain` bytes, with the opening quote, have none.
    fn rewrite_string(&mut self, plain: usize) -> Option<()> {
        self.catch_up();
        let start = self.output.bytes.len();
        self.position += plain;
        if self.byte(b"\"") {
            let digest = self.output.algorithm.hash(&self.json[self.copied..self.position]);
            self.copied = self.position;
            self.write_digest(&digest);
            return Some(());
        }
        while !self.byte(b"\"") {
            self.catch_up();
            self.escape()?;
            self.copied = self.position;
            self.position += plain_length(&self.json[self.position..]);
        }
        self.shorten(start);
        Some(())
    }

    /// Replaces the value that begins at `start` of the output with its digest, if it is long. Otherwise each object
    /// around it might copy it again.
    #[inline(always)]
    fn shorten(&mut self, start: usize) {
        if self.output_position() - start >= LONG {
            self.catch_up();
            let digest = self.output.take_digest(start);
            self.write_digest(&digest);
        }
    }

    fn write_digest(&mut self, digest: &Digest) {
        self.output.bytes.push(DIGEST);
        self.output.bytes.extend_from_slice(digest);
    }

    /// Writes the character that an escape stands for. Only a quote and a backslash stay escaped.
    fn escape(&mut self) -> Option<()> {
        let &[b'\\', kind] = self.json[self.position..].first_chunk()? else { return None };
        let letter = if kind == b'u' {
            let first = self.code_unit()?;
            match char::from_u32(first.into()) {
                Some(letter) => letter,
                None => char::decode_utf16([first, self.code_unit()?]).next()?.ok()?,
            }
        } else {
            self.position += 2;
            match kind {
                b'"' | b'\\' | b'/' => kind.into(),
                b'b' => '\x08',
                b'f' => '\x0c',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                _ => return None,
            }
        };
        if matches!(letter, '"' | '\\') {
            self.output.bytes.push(b'\\');
        }
        letter.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| self.output.bytes.push(byte));
        Some(())
    }

    /// Reads `\uXXXX`.
    fn code_unit(&mut self) -> Option<u16> {
        let digits: &[u8; 4] = self.json[self.position..].strip_prefix(b"\\u")?.first_chunk()?;
        self.position += 6;
        digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))?.try_into().ok()
    }

    #[inline(always)]
    fn literal(&mut self, word: &[u8]) -> Option<()> {
        self.json[self.position..].starts_with(word).then(|| self.position += word.len())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.byte(b"-");
        if !self.byte(b"0") {
            self.digits()?;
        }
        if self.byte(b".") {
            self.digits()?;
        }
        if self.byte(b"eE") {
            self.byte(b"+-");
            self.digits()?;
        }
        Some(())
    }

    /// Reads one or more.
    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let count = self.json[self.position..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.position += count)
    }

    /// Reads the next byte if it is one of these.
    #[inline(always)]
    fn byte<const N: usize>(&mut self, choices: &[u8; N]) -> bool {
        let is_next = self.json.get(self.position).is_some_and(|byte| choices.iter().any(|choice| choice == byte));
        if is_next {
            self.position += 1;
        }
        is_next
    }

    /// Reads the next token if it is this one.
    #[inline(always)]
    fn token(&mut self, token: u8) -> Option<()> {
        (self.peek()? == token).then(|| self.position += 1)
    }

    /// The first byte of the next token.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        let next = *self.json.get(self.position)?;
        if next > b' ' { Some(next) } else { self.peek_after_spaces() }
    }

    fn peek_after_spaces(&mut self) -> Option<u8> {
        self.catch_up();
        while self.byte(b" \n\r\t") {}
        self.copied = self.position;
        self.json.get(self.position).copied()
    }

    fn catch_up(&mut self) {
        self.output.bytes.extend_from_slice(&self.json[self.copied..self.position]);
        self.copied = self.position;
    }

    /// Where the byte at `position` will be in the output.
    fn output_position(&self) -> usize {
        self.output.bytes.len() + self.position - self.copied
    }
}

/// How many bytes stand before the first quote, backslash or control character.
#[inline(always)]
fn plain_length(text: &[u8]) -> usize {
    // Most strings end within a few words, before a call to `memchr` would pay.
    for (index, word) in text.as_chunks().0.iter().take(8).enumerate() {
        if let Some(position) = first_special(*word) {
            return 8 * index + position;
        }
    }
    long_plain_length(text)
}

fn long_plain_length(text: &[u8]) -> usize {
    let text = &text[..memchr2(b'"', b'\\', text).unwrap_or(text.len())];
    // Unlike a search, this has no early exit, so the compiler gives it vector instructions.
    let lowest = text.iter().copied().fold(u8::MAX, u8::min);
    if lowest >= b' ' { text.len() } else { text.iter().take_while(|&&byte| byte >= b' ').count() }
}

/// Checks eight bytes at once.
#[inline(always)]
fn first_special(word: [u8; 8]) -> Option<usize> {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // Sets the top bit of the first byte that is below `limit`, and of none before it.
    let below = |word: u64, limit| word.wrapping_sub(each(limit)) & !word & each(0x80);
    let word = u64::from_le_bytes(word);
    let found = below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) | below(word, b' ');
    (found != 0).then(|| found.trailing_zeros() as usize / 8)
}
