//! A refusal over HTTP: a problem document (RFC 9457) for programs, and a page for people.

use serde_json::{Value, json};

use super::headers::{Headers, items, split_once};
use super::{MissingCredentials, retry_after};
use crate::{Reason, Rejection};

pub(super) const JSON: &str = "application/problem+json";
pub(super) const HTML: &str = "text/html; charset=utf-8";

/// Also travels in its response's extensions, where the layer finds it.
#[derive(Clone)]
pub(super) struct Problem {
    pub(super) status: u16,
    pub(super) retry_after: Option<u64>,
    reason: &'static str,
    heading: &'static str,
    detail: String,
}

impl From<&Rejection> for Problem {
    fn from(rejection: &Rejection) -> Self {
        Self {
            status: rejection.status(),
            retry_after: retry_after(rejection),
            reason: rejection.reason().as_str(),
            heading: match rejection.reason() {
                Reason::InFlight | Reason::Completed | Reason::Mismatch => "Already submitted",
                Reason::Interrupted => "Interrupted",
                Reason::InvalidKey | Reason::InvalidToken | Reason::Unavailable => "Not submitted",
            },
            detail: rejection.to_string(),
        }
    }
}

impl From<MissingCredentials> for Problem {
    fn from(missing: MissingCredentials) -> Self {
        let detail = missing.to_string();
        Self { status: 401, retry_after: None, reason: MissingCredentials::REASON, heading: "Not submitted", detail }
    }
}

impl Problem {
    /// A problem without a `type` takes its status's phrase as its `title`.
    pub(super) fn document(&self, status_phrase: Option<&str>) -> Value {
        json!({ "title": status_phrase, "status": self.status, "reason": self.reason, "detail": self.detail })
    }

    pub(super) fn page(&self) -> String {
        let message = self.detail.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let message = message.replace('"', "&quot;").replace('\'', "&#39;");
        format!(include_str!("page.html"), heading = self.heading, message = message)
    }
}

/// Whether `Accept` names HTML and ranks it above any JSON, as a browser's does when it submits a form.
pub(super) fn wants_page(headers: Headers<'_>) -> bool {
    let (mut html, mut json) = (0_f32, 0_f32);
    for range in headers.values("accept").flat_map(|line| items(line, b',')) {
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
