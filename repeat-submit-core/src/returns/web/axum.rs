//! axum: which results are failures, and which arguments detach a function.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, State};
use axum::response::{Html, NoContent, Redirect};
use axum::{Extension, Form, Json};
use http::response::Parts;
use http::{Response, StatusCode};

use super::never_fail;
use crate::returns::Probe;
use crate::returns::detach::{Detach, InPlace};
use crate::{Caller, IdempotencyKey, Outcome};

never_fail!(<T> for Json<T>, <T> for Form<T>, <T> for Html<T>, for Redirect, for NoContent);

impl Outcome for StatusCode {
    fn is_failure(&self) -> bool {
        self.is_client_error() || self.is_server_error()
    }
}

impl<B> Outcome for Response<B> {
    fn is_failure(&self) -> bool {
        self.status().is_failure()
    }
}

impl Outcome for Parts {
    fn is_failure(&self) -> bool {
        self.status.is_failure()
    }
}

/// A status at the start of a tuple overrides whatever follows.
macro_rules! tuples {
    () => {};
    ($Next:ident $($Rest:ident)*) => {
        tuples!(StatusCode, Parts, Response<()> => ($Next $($Rest)*));
        tuples!($($Rest)*);
    };
    ($($first:ty),* => $rest:tt) => { $(tuples!(@one $first, $rest);)* };
    (@one $first:ty, ($($Rest:ident)*)) => {
        #[doc(hidden)]
        impl<$($Rest),*> Outcome for ($first, $($Rest),*) {
            fn is_failure(&self) -> bool {
                self.0.is_failure()
            }
        }
    };
}
tuples!(T1 T2 T3 T4 T5 T6 T7 T8 T9 T10 T11 T12 T13 T14 T15 T16 T17);

/// An extractor that plain functions and other frameworks' handlers take too, so it says nothing about axum.
pub trait Neutral {}

macro_rules! neutral {
    ($($type:ty),*) => { $(impl Neutral for $type {})* };
}
neutral!((), String, bytes::Bytes, bytes::BytesMut, Caller, IdempotencyKey);
neutral!(http::Method, http::Uri, http::Version, http::HeaderMap, http::Extensions);

impl<T: Neutral> Neutral for Option<T> {}
impl<T: Neutral, E> Neutral for Result<T, E> {}
impl<A: Neutral> Neutral for (A,) {}
impl<A: Neutral, B: Neutral> Neutral for (A, B) {}
impl<A: Neutral, B: Neutral, C: Neutral> Neutral for (A, B, C) {}
impl<A: Neutral, B: Neutral, C: Neutral, D: Neutral> Neutral for (A, B, C, D) {}

/// One of axum's extractors, whatever it holds and whatever the router's state.
pub trait Extractor {}

impl<T> Extractor for State<T> {}
impl<T> Extractor for Json<T> {}
impl<T> Extractor for Form<T> {}
impl<T> Extractor for Query<T> {}
impl<T> Extractor for Path<T> {}
impl<T> Extractor for Extension<T> {}
impl<T: Extractor> Extractor for Option<T> {}
impl<T: Extractor, E> Extractor for Result<T, E> {}

macro_rules! votes {
    ($($rank:literal: $bound:path => $answer:ty = $value:expr;)*) => {$(
        impl<T: $bound> Probe<T, $rank> {
            #[inline]
            #[must_use]
            pub fn detaches(self) -> $answer {
                $value
            }
        }
    )*};
}
votes! {
    0: Neutral => InPlace = InPlace;
    1: Extractor => Detach = Detach::default();
    2: FromRequestParts<()> => Detach = Detach::default();
    3: FromRequest<()> => Detach = Detach::default();
}
