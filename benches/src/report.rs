//! Prints tables, and with `--write` also puts them into the manual, without the targets.

use std::path::{Path, PathBuf};
use std::{env, fs};

pub struct Table {
    /// Its place in the manual is between `<!-- NAME -->` and `<!-- end -->`.
    name: &'static str,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(name: &'static str, header: impl IntoIterator<Item: Into<String>>) -> Self {
        let mut table = Self { name, rows: Vec::new() };
        table.row(header);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: Into<String>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    pub fn publish(&self) {
        println!("\n{}\n\n{}", self.name, self.markdown());
        if let Some(path) = in_manual("performance.md") {
            let markdown = self.without_targets().markdown();
            let page = fs::read_to_string(&path).expect("the manual has a page on performance");
            let marker = format!("<!-- {} -->\n", self.name);
            let (before, rest) = page.split_once(&marker).expect("the page has a place for this table");
            let (_, after) = rest.split_once("<!-- end -->").expect("the table's place has an end");
            fs::write(path, format!("{before}{marker}{markdown}<!-- end -->{after}")).expect("the page is writable");
        }
    }

    fn without_targets(&self) -> Self {
        let figure = |cell: &String| cell.split_once(TARGET).map_or(&**cell, |(figure, _)| figure).to_owned();
        Self { name: self.name, rows: self.rows.iter().map(|row| row.iter().map(figure).collect()).collect() }
    }

    fn markdown(&self) -> String {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        let line = |cells: &Vec<String>| {
            let cells: Vec<_> = cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
        [&self.rows[0], &rule].into_iter().chain(&self.rows[1..]).map(line).collect()
    }
}

/// Where to write this file of the manual, if `--write` was given.
pub fn in_manual(file: &str) -> Option<PathBuf> {
    env::args().any(|argument| argument == "--write").then(|| Path::new(ROOT).join("docs").join(file))
}

/// The repository.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Parts a figure from its target.
const TARGET: &str = "; target ";

/// A cell with a figure, its target, and whether that is met.
pub fn judged(figure: &str, target: &str, is_met: bool) -> String {
    format!("{figure}{TARGET}{target} {}", if is_met { "met" } else { "MISSED" })
}

/// A ratio that must reach `target`. It is rounded down, so that a miss never reads as a hit.
pub fn against(ratio: f64, target: f64) -> String {
    judged(&format!("{:.2}x", (ratio * 100.0).floor() / 100.0), &format!("{target}x"), ratio >= target)
}

/// Rounds to a whole number, with commas between the thousands.
pub fn whole(number: f64) -> String {
    let mut digits = format!("{:.0}", number.abs());
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    if number.round() < 0.0 { format!("-{digits}") } else { digits }
}

pub fn size(bytes: usize) -> String {
    if bytes.is_multiple_of(1024) { format!("{} KB", bytes / 1024) } else { format!("{bytes} B") }
}
