//! A multipart body, apart from its boundary.
//!
//! The parts are not parsed. The frameworks' parsers each overlook different things, such as a part's repeated header,
//! so any one of them would merge requests that another tells apart.

use memchr::memmem;

use super::canonical::Canonical;

/// Appends all that stands before, between and after the boundaries.
///
/// Returns `None` unless each boundary has a line to itself, since parsers disagree on what any other one means.
pub(super) fn write(body: &[u8], boundary: &str, output: &mut Canonical) -> Option<()> {
    let delimiter = format!("--{boundary}");
    let mut start = 0;
    for found in memmem::find_iter(body, &delimiter) {
        let (before, after) = (&body[..found], &body[found + delimiter.len()..]);
        let starts_line = before.is_empty() || before.ends_with(b"\r\n");
        let ends_line = after == b"--" || after.strip_prefix(b"--").unwrap_or(after).starts_with(b"\r\n");
        if !(starts_line && ends_line) {
            return None;
        }
        output.piece(&body[start..found]);
        start = found + delimiter.len();
    }
    output.piece(&body[start..]);
    Some(())
}
