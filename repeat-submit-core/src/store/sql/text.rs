//! Writes values into the text of a statement. Each piece is a [`Display`], so a large result is not copied again for
//! each clause around it.

use std::fmt::{Display, Write, from_fn};

pub(super) fn hex(bytes: &[u8]) -> impl Display {
    from_fn(move |f| {
        let mut digits = [0; 256];
        bytes.chunks(digits.len() / 2).try_for_each(|chunk| {
            let digits = &mut digits[..chunk.len() * 2];
            hex::encode_to_slice(chunk, digits).expect("there are two digits for each byte");
            f.write_str(str::from_utf8(digits).expect("digits are ASCII"))
        })
    })
}

/// Bytes as a PostgreSQL literal. An `E` string means the same whatever `standard_conforming_strings` is.
pub(super) fn postgres_bytes(bytes: &[u8]) -> impl Display {
    from_fn(move |f| write!(f, r"E'\\x{}'", hex(bytes)))
}

/// Text as a PostgreSQL literal.
pub(super) fn postgres_text(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

/// Bytes as a MySQL literal.
pub(super) fn mysql_bytes(bytes: &[u8]) -> impl Display {
    from_fn(move |f| write!(f, "x'{}'", hex(bytes)))
}

/// What `write` makes of each item, with `separator` in between.
#[cfg(any(feature = "mysql", feature = "postgres"))]
pub(super) fn list<T>(
    items: impl IntoIterator<Item = T> + Clone,
    separator: &str,
    write: impl Fn(&mut std::fmt::Formatter, T) -> std::fmt::Result,
) -> impl Display {
    from_fn(move |f| {
        items.clone().into_iter().enumerate().try_for_each(|(index, item)| {
            f.write_str(if index == 0 { "" } else { separator })?;
            write(f, item)
        })
    })
}

/// Puts one of `values` in the place of each `?`.
pub(super) fn fill(template: &str, values: impl IntoIterator<Item: Display>) -> String {
    let mut pieces = template.split('?');
    let mut sql = pieces.next().unwrap_or_default().to_owned();
    for (piece, value) in pieces.zip(values) {
        _ = write!(sql, "{value}{piece}");
    }
    sql
}

/// Puts PostgreSQL's `$1`, `$2` and so on in the place of each `?`.
pub(super) fn numbered(template: &str) -> String {
    fill(template, (1_usize..).map(|number| from_fn(move |f| write!(f, "${number}"))))
}
