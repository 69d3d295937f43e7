//! A refusal as a page for people: what happened, what to do, and a way back.

use bytes::Bytes;
use http::Uri;
use http::header::ACCEPT;
use memchr::memchr2;

use super::head::ResponseHead;
use super::headers::{Headers, items, split_once};
use super::problem::{JSON, Problem, replace_body};
use crate::rejection::Rejection;

const HTML: &str = "text/html; charset=utf-8";

/// What the page needs to know of a request that asks for one.
#[derive(Debug)]
pub(crate) struct Page {
    /// The path and query of the page that sent the request.
    previous: Option<String>,
}

impl Page {
    /// `None` unless the request prefers HTML.
    pub(crate) fn wanted_by(headers: Headers<'_>) -> Option<Self> {
        prefers_html(headers).then(|| Self { previous: previous_page(headers) })
    }

    /// Makes `head` that of the page, and returns the page.
    pub(super) fn show(&self, problem: &Problem, head: &mut impl ResponseHead) -> Bytes {
        replace_body(head, HTML, self.render(problem))
    }

    // The way back is a link. A policy may forbid `history.back()`, and it would bring back a form's used token.
    fn render(&self, problem: &Problem) -> String {
        let [heading, what_happened, what_to_do] = words(problem);
        let link = |path| format!(r#"<a href="{}">Open the previous page</a> "#, escape(path));
        format!(
            include_str!("page.html"),
            heading = heading,
            what_happened = escape(what_happened),
            what_to_do = what_to_do,
            previous_page = self.previous.as_deref().map(link).unwrap_or_default(),
        )
    }
}

impl Problem {
    /// A plain HTML page, for people. It links to `/`. The layer's also links to the page that sent the request.
    #[must_use]
    pub fn page(&self) -> String {
        Page { previous: None }.render(self)
    }
}

/// The heading, what happened, and what to do.
///
/// A reload sends the same request again, so it is advised only where a program would get `Retry-After`.
fn words(problem: &Problem) -> [&str; 3] {
    match problem.reason {
        "completed" if problem.rejection.as_ref().is_some_and(Rejection::is_completed) => {
            ["Already submitted", &problem.detail, "It went through the first time, and was not repeated."]
        }
        // A Bloom filter's guess. The application's message is left out, since there may have been no earlier request.
        "completed" => [
            "This looks like a repeat",
            "It looks like something that was sent earlier, so it was not processed.",
            "If you have not sent it before, try again later.",
        ],
        // It got no turn on its subject, so the call that is running may be another one.
        "in_flight" if problem.rejection.as_ref().is_some_and(|rejection| !rejection.is_duplicate()) => [
            "Not submitted",
            "An earlier change is still in progress, so this one was not made.",
            "Wait a moment, then make it again from a link below.",
        ],
        "in_flight" if problem.retry_after.is_some() => [
            "Still in progress",
            &problem.detail,
            "Wait a moment, then reload this page to see how it ended. It will not be processed twice.",
        ],
        "in_flight" => [
            "Still in progress",
            &problem.detail,
            "It has not finished yet. Wait a moment, and check whether it went through before you send it again.",
        ],
        "interrupted" => [
            "This may not have gone through",
            "An earlier attempt failed or was cut short, and its result is unknown. It was not repeated.",
            "Check whether it took effect before you send it again.",
        ],
        "mismatch" => [
            "Not submitted",
            "This form was sent before with other details, and works only once. Your new details were not processed.",
            "To send them, open a new form from a link below. The Back button only shows the used one.",
        ],
        // The token may have been used before it expired, so "not submitted" could be false.
        "invalid_token" => [
            "This form can no longer be sent",
            "It has expired or is not valid, so nothing was processed this time.",
            "If you sent it earlier, check whether it went through. Otherwise open a new form from a link below.",
        ],
        "invalid_key" => [
            "Not submitted",
            "The site could not accept what your browser sent, so it was not processed.",
            "Start again from a link below. If this keeps happening, tell the people who run the site.",
        ],
        "unavailable" => [
            "Not available right now",
            "The site is busy or has a problem, so nothing was processed this time.",
            "Wait a moment, then reload this page to send it again.",
        ],
        "missing_credentials" => [
            "Not signed in",
            "The site could not tell who you are, so nothing was processed this time.",
            "Sign in and try again. If you did sign in, check that your browser allows cookies.",
        ],
        // The detail is for the programmer, who finds it in the log.
        "no_credentials_named" => [
            "Something went wrong",
            "The site has a fault, so nothing was processed this time.",
            "Try again later, or tell the people who run the site.",
        ],
        _ => ["Not submitted", &problem.detail, "Start again from a link below."],
    }
}

/// The path and query of `Referer`, if that is a page of this site other than `/`.
///
/// The scheme and host are dropped, so whatever the headers claim, a link to it stays on this site.
fn previous_page(headers: Headers<'_>) -> Option<String> {
    let referer: Uri = headers.get("referer")?.parse().ok()?;
    let host = referer.authority()?.as_str();
    let is_this_site = match headers.get("sec-fetch-site") {
        Some(site) => site == "same-origin",
        // Browsers send that header only over HTTPS and to localhost.
        None => headers.get("host")?.eq_ignore_ascii_case(host),
    };
    let path = referer.path_and_query()?.as_str();
    // A browser reads what follows `//` or `/\` as the name of another host.
    let stays_here = matches!(path.as_bytes(), [b'/', second, ..] if !b"/\\".contains(second));
    (is_this_site && stays_here).then(|| path.to_owned())
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// Whether `Accept` names HTML and ranks it above any JSON, as a browser's does when it submits a form.
fn prefers_html(headers: Headers<'_>) -> bool {
    // Most programs accept no type with an `h` in it, and their header need not be parsed.
    if !headers.values_of(&ACCEPT).any(|line| memchr2(b'h', b'H', line).is_some()) {
        return false;
    }
    let (mut html, mut json) = (0_f32, 0_f32);
    for range in headers.values_of(&ACCEPT).flat_map(|line| items(line, b',')) {
        let (media_type, parameters) = split_once(range, b';');
        let is = |name: &str| media_type.eq_ignore_ascii_case(name.as_bytes());
        if is("text/html") {
            html = html.max(quality(parameters));
        } else if is("application/json") || is(JSON) {
            json = json.max(quality(parameters));
        }
    }
    html > json
}

fn quality(parameters: &[u8]) -> f32 {
    items(parameters, b';')
        .map(|parameter| split_once(parameter, b'='))
        .find(|(name, _)| name.eq_ignore_ascii_case(b"q"))
        .and_then(|(_, value)| str::from_utf8(value).ok()?.parse().ok())
        .unwrap_or(1.0)
}
