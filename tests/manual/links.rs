//! Every link in the manual leads somewhere, both in the repository and in rustdoc.
//!
//! Rustdoc checks that a path names a module. It checks neither anchors nor relative links, so this does.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{BrokenLink, Event, LinkType, Options, Parser, Tag, TagEnd};

/// Ids that rustdoc's own page uses. A heading of such a name gets another anchor there than in the repository.
const RUSTDOC_IDS: [&str; 6] = ["fields", "help", "layout", "search", "settings", "variants"];

struct Link {
    label: String,
    target: String,
    is_image: bool,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let files =
        fs::read_dir(root().join("docs")).unwrap().map(|file| Path::new("docs").join(file.unwrap().file_name()));
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The links in `text`, but for those to other sites. One whose label is not defined leads to `undefined:LABEL`.
fn links(text: &str) -> Vec<Link> {
    let undefined = |link: BrokenLink<'_>| {
        (link.link_type == LinkType::Reference).then(|| (format!("undefined:{}", link.reference).into(), "".into()))
    };
    Parser::new_with_broken_link_callback(text, Options::ENABLE_TABLES, Some(undefined))
        .filter_map(|event| match event {
            Event::Start(Tag::Link { id, dest_url, .. }) => Some((id, dest_url, false)),
            Event::Start(Tag::Image { id, dest_url, .. }) => Some((id, dest_url, true)),
            _ => None,
        })
        .map(|(label, target, is_image)| Link { label: label.into_string(), target: target.into_string(), is_image })
        .filter(|link| !link.target.starts_with("https://"))
        .collect()
}

/// The anchors of the headings in `text`. GitHub and rustdoc make them in the same way.
fn anchors(text: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading.push_str(&words),
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

/// Where rustdoc shows `target`, if that is a page of the manual or a place in one.
fn in_rustdoc(target: &str) -> Option<String> {
    let (page, anchor) = target.split_once(".md").filter(|(page, _)| !page.contains('/'))?;
    Some(match page {
        "attribute" => format!("macro@crate::repeat_submit{anchor}"),
        "keys" => format!("derive@crate::KeyPart{anchor}"),
        _ => format!("crate::guide::{}{anchor}", page.replace('-', "_")),
    })
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_in_the_repository() {
    let mut faults = Vec::new();
    for page in pages().into_iter().chain(["README.md".into(), "CHANGELOG.md".into()]) {
        for Link { target, .. } in links(&read(&page)) {
            let (file, anchor) = target.split_once('#').unwrap_or((&target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !root().join(&file).exists() {
                faults.push(format!("{}: `{target}` is no file", page.display()));
            } else if !anchor.is_empty() && !anchors(&read(file)).iter().any(|heading| heading == anchor) {
                faults.push(format!("{}: `{target}` is no heading", page.display()));
            } else if RUSTDOC_IDS.contains(&anchor) {
                faults
                    .push(format!("{}: rustdoc reserves the anchor of `{target}`; rename the heading", page.display()));
            }
        }
    }
    assert_none(&faults);
}

#[test]
fn every_link_leads_to_the_same_place_in_rustdoc() {
    let definitions = read("src/links.md");
    let mut faults = Vec::new();
    for page in pages() {
        let text = read(&page);
        for (link, shown) in links(&text).into_iter().zip(links(&format!("{definitions}{text}"))) {
            let Link { label, target, is_image } = link;
            let advice = match in_rustdoc(&target) {
                Some(path) if shown.target == path => continue,
                Some(_) if label.is_empty() => "write it as `[text][page#anchor]`, and define that label".to_owned(),
                Some(path) => format!("src/links.md needs `[{label}]: {path}`"),
                None if target.starts_with('#') || is_image && shown.target.starts_with("data:") => continue,
                None => "rustdoc has only the manual's pages, so name the file without a link".to_owned(),
            };
            faults.push(format!("{}: `{target}` is dead in rustdoc: {advice}", page.display()));
        }
    }
    assert_none(&faults);
}

#[test]
fn every_label_for_rustdoc_is_used() {
    let used: BTreeSet<_> = pages().iter().flat_map(|page| links(&read(page))).map(|link| link.label).collect();
    let definitions = read("src/links.md");
    let parser = Parser::new(&definitions);
    let labels = parser.reference_definitions().iter().map(|(label, _)| label.to_owned());
    assert_none(&labels.filter(|label| !used.contains(label)).collect::<Vec<_>>());
}

#[test]
fn every_page_is_in_rustdoc() {
    let sources = read("src/lib.rs") + &read("src/guide.rs");
    for page in pages() {
        let file = page.file_name().unwrap().to_str().unwrap();
        let is_included = sources.contains(&format!("\"{file}\"")) || sources.contains(&format!("/{file}\""));
        assert!(is_included, "add {file} to src/guide.rs");
    }
}
