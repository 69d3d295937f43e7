//! One view of a request's headers, since frameworks use different versions of `http`.

use std::fmt;

use http::HeaderName;
use http::header::COOKIE;
use smallvec::SmallVec;

use crate::key::keyed_by;

keyed_by! {
    for http::HeaderValue => |value| value.as_bytes();
}

pub(crate) trait HeaderSource {
    fn raw_values(&self, name: &str) -> Values<'_>;

    /// The same, for a source that is faster if it need not parse the name.
    fn raw_values_of(&self, name: &HeaderName) -> Values<'_> {
        self.raw_values(name.as_str())
    }

    /// Visits every name, in lower case, and value. The values of one name come in their order.
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a str, &'a [u8]));
}

impl HeaderSource for http::HeaderMap {
    fn raw_values(&self, name: &str) -> Values<'_> {
        self.get_all(name).iter().map(http::HeaderValue::as_bytes).collect()
    }

    fn raw_values_of(&self, name: &HeaderName) -> Values<'_> {
        // Pushing is cheaper than `collect` for one value.
        let mut values = Values::new();
        self.get_all(name).iter().for_each(|value| values.push(value.as_bytes()));
        values
    }

    fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a str, &'a [u8])) {
        self.iter().for_each(|(name, value)| visit(name.as_str(), value.as_bytes()));
    }
}

/// The values of one header. Only a second one needs an allocation.
pub(crate) type Values<'a> = SmallVec<[&'a [u8]; 1]>;

/// A request's headers or gRPC metadata, as [`Credentials::with`](crate::Credentials::with) sees them.
///
/// ```
/// use repeat_submit::{Caller, Credentials};
///
/// let credentials = Credentials::with(|headers| Some(headers.get("x-api-key")?.to_owned()));
///
/// let request = http::Request::builder().header("x-api-key", "k1").body(()).unwrap();
/// assert_eq!(Caller::from_headers(request.headers(), &credentials), Caller::from_id("k1"));
/// ```
#[derive(Clone, Copy)]
pub struct Headers<'a>(pub(crate) &'a dyn HeaderSource);

impl<'a> Headers<'a> {
    /// The first value of this header that is not empty, if it is UTF-8.
    #[must_use]
    pub fn get(self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.values(name).find(|value| !value.is_empty())?).ok()
    }

    /// The value of the first cookie of this name that is not empty, as it was sent, if it is UTF-8.
    #[must_use]
    pub fn cookie(self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.cookie_values(name).find(|value| !value.is_empty())?).ok()
    }

    /// Every value of this header, in order, without the spaces around it.
    pub fn values(self, name: &str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.0.raw_values(name).into_iter().map(<[u8]>::trim_ascii)
    }

    /// The same as [`values`](Self::values). Parsing a name takes longer than looking it up.
    pub(super) fn values_of(self, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.0.raw_values_of(name).into_iter().map(<[u8]>::trim_ascii)
    }

    /// The name and value of every cookie, in order, as they were sent.
    pub fn cookies(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        // HTTP/2 clients may send each cookie in a header of its own.
        self.values_of(&COOKIE).flat_map(|line| items(line, b';')).map(|cookie| split_once(cookie, b'='))
    }

    /// Visits every name, in lower case, and value, without the spaces around it.
    pub(crate) fn for_each(self, mut visit: impl FnMut(&'a str, &'a [u8])) {
        self.0.visit(&mut |name, value| visit(name, value.trim_ascii()));
    }

    pub(super) fn cookie_values(self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.cookies().filter(move |cookie| cookie.0 == name.as_bytes()).map(|cookie| cookie.1)
    }
}

// Without the values, which hold credentials.
impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Headers").finish_non_exhaustive()
    }
}

/// The items of a list, trimmed, without the empty ones.
pub(super) fn items(list: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    list.split(move |byte| *byte == separator).map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

/// What stands before and after the first separator, trimmed. With no separator, all of it stands before.
pub(super) fn split_once(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut halves = text.splitn(2, |byte| *byte == separator).map(<[u8]>::trim_ascii);
    (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
}
