//! One spelling for the fields of a form or a query.

use super::canonical::{Canonical, Member};
use crate::web::uri;

/// Appends the decoded fields, sorted by name. Those of one name are a list, and keep their order.
pub(super) fn write(encoded: &[u8], output: &mut Canonical) -> Option<()> {
    let mut members = Vec::new();
    for (name, value) in uri::encoded_fields(encoded) {
        let start = output.bytes.len();
        output.piece_with(|bytes| uri::decode_into(name, bytes));
        let name = start..output.bytes.len();
        output.piece_with(|bytes| uri::decode_into(value, bytes));
        members.push(Member::new(name, output.bytes.len())?);
    }
    output.sort(&mut members);
    output.count(members.len());
    Some(())
}
