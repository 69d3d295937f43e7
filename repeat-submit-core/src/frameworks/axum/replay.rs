//! axum's results, each saved by letting axum render a copy of it.

use std::convert::Infallible;
use std::mem;

use axum::body::Body;
use axum::response::{Html, IntoResponse, IntoResponseParts, NoContent, Redirect, Response, ResponseParts};
use axum::{Form, Json};
use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderMap, HeaderName, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::replay::{ReplayValue, encoding};
use crate::web::body::ReadAhead;
use crate::web::replay::stored::{self, ReplayCookies, StoredResponse, UnorderedBody};
use crate::web::replay::{RestoreResponse, SaveResponse, StatusAndValue, decode_format_1, from_json};

impl SaveResponse for Response {
    fn save(&mut self) -> Option<StoredResponse> {
        let mut body = ReadAhead::new(mem::take(self.body_mut()));
        let data = body.copy(false);
        *self.body_mut() = data.clone().map_or_else(|| Body::new(body), Body::from);
        Some(stored::copy(self, data?))
    }
}

impl RestoreResponse for Response {
    fn restore(stored: &StoredResponse) -> Option<Self> {
        Some(stored.clone().map(Body::from))
    }
}

/// Saves a copy of a result. Unlike the original, it need not be left whole.
fn render(copy: impl IntoResponse) -> Option<StoredResponse> {
    let (head, body) = copy.into_response().into_parts();
    Some(StoredResponse::from_parts(head, ReadAhead::new(body).copy(false)?))
}

/// A copy of a result that others wrap.
fn copy(inner: &mut impl SaveResponse) -> Option<Response> {
    let mut saved = inner.save()?;
    // What wraps it may change its headers, and so how its body is read.
    saved.extensions_mut().remove::<UnorderedBody>();
    Some(saved.map(Body::from))
}

macro_rules! saved_as {
    ($([$($generics:tt)*] for $type:ty => |$value:pat_param| $copy:expr;)*) => {$(
        impl<$($generics)*> SaveResponse for $type {
            fn save(&mut self) -> Option<StoredResponse> {
                let $value = self;
                render($copy)
            }
        }
    )*};
}

saved_as! {
    [T: Serialize] for Json<T> => |json| Json(&json.0);
    [T: SaveResponse] for Html<T> => |html| Html(copy(&mut html.0)?);
    [] for StatusCode => |status| *status;
    [] for NoContent => |_| NoContent;
    [] for Redirect => |redirect| redirect.clone();
    [] for HeaderMap => |headers| headers.clone();
    [V: TryInto<http::HeaderValue, Error: std::fmt::Display> + Clone, const N: usize] for [(HeaderName, V); N]
        => |headers| headers.clone();
    [V: TryInto<http::HeaderValue, Error: std::fmt::Display> + Clone, const N: usize] for [(&'static str, V); N]
        => |headers| headers.clone();
}

impl<T: Serialize> SaveResponse for Form<T> {
    fn save(&mut self) -> Option<StoredResponse> {
        let mut saved = render(Form(&self.0))?;
        saved.extensions_mut().insert(UnorderedBody);
        Some(saved)
    }
}

/// Whatever axum accepts before a body: a status, headers, cookies and so on.
macro_rules! tuples {
    () => {};
    ($First:ident $first:ident $($Part:ident $part:ident)*) => {
        impl<$First: Clone, $($Part: Clone,)* Last: SaveResponse> SaveResponse for ($First, $($Part,)* Last)
        where
            ($First, $($Part,)* Response): IntoResponse,
        {
            fn save(&mut self) -> Option<StoredResponse> {
                let ($first, $($part,)* last) = self;
                render(($first.clone(), $($part.clone(),)* copy(last)?))
            }
        }
        tuples!($($Part $part)*);
    };
}
tuples!(P1 p1 P2 p2 P3 p3 P4 p4 P5 p5);

macro_rules! restored_as {
    ($([$($generics:tt)*] for $type:ty => |$stored:pat_param| $value:expr, format_1: |$bytes:pat_param| $old:expr;)*) => {$(
        impl<$($generics)*> RestoreResponse for $type {
            fn restore($stored: &StoredResponse) -> Option<Self> {
                $value
            }

            fn restore_format_1($bytes: &[u8]) -> Option<Self> {
                $old
            }
        }
    )*};
}

restored_as! {
    [T: Serialize + Deserialize<'static>] for Json<T> => |stored| from_json(stored).map(Self),
        format_1: |bytes| decode_format_1(bytes).map(Self);
    [T: Serialize + DeserializeOwned] for Form<T> => |stored| serde_urlencoded::from_bytes(stored.body()).ok().map(Self),
        format_1: |bytes| decode_format_1(bytes).map(Self);
    [T: RestoreResponse] for Html<T> => |stored| T::restore(stored).map(Self),
        format_1: |bytes| T::restore_format_1(bytes).map(Self);
    [] for StatusCode => |stored| Some(stored.status()),
        format_1: |bytes| Self::from_u16(encoding::decode(bytes)?).ok();
    [] for NoContent => |_| Some(Self),
        format_1: |bytes| encoding::decode(bytes).map(|()| Self);
    [] for Redirect => |stored| {
            let location = str::from_utf8(stored.headers().get(LOCATION)?.as_bytes()).ok()?;
            Some(redirect(stored.status().as_u16(), location))
        },
        format_1: |bytes| encoding::decode(bytes).map(|(status, location): (u16, String)| redirect(status, &location));
    [T: RestoreResponse] for (StatusCode, T) => |stored| Some((stored.status(), T::restore(stored)?)),
        format_1: |bytes| {
            let (status, content): (u16, Bytes) = encoding::decode(bytes)?;
            Some((status.try_into().ok()?, T::restore_format_1(&content)?))
        };
    [T: RestoreResponse] for (HeaderMap, T) => |stored| Some((stored.headers().clone(), T::restore(stored)?)),
        format_1: |_| None;
    [T: RestoreResponse] for (StatusCode, HeaderMap, T)
        => |stored| Some((stored.status(), stored.headers().clone(), T::restore(stored)?)),
        format_1: |_| None;
}

/// Any other status must have come from a tuple around it.
fn redirect(status: u16, location: &str) -> Redirect {
    match status {
        307 => Redirect::temporary(location),
        308 => Redirect::permanent(location),
        _ => Redirect::to(location),
    }
}

impl<T: ReplayValue> StatusAndValue<0> for (StatusCode, T) {
    type Value = T;

    fn parts(&self) -> (u16, &T) {
        (self.0.as_u16(), &self.1)
    }

    fn from_parts(status: u16, value: T) -> Option<Self> {
        Some((status.try_into().ok()?, value))
    }
}

impl IntoResponseParts for ReplayCookies {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        parts.extensions_mut().insert(self);
        Ok(parts)
    }
}
