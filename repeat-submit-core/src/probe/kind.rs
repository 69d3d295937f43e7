//! What kind of function is this: a framework's handler, or a plain one?
//!
//! The answer lies in the arguments' types, which are searched in several passes. As with a [`Probe`]'s ranks, each
//! place in the search dereferences to the next, and the first that has a method `kind` whose bounds hold gives the
//! answer. Each framework adds its own to the passes.

use std::marker::PhantomData;
use std::ops::Deref;

use super::Probe;
use super::detach::InPlace;
use super::role::{Handler, Plain};

/// A function that has a [`Role`](super::role::Role), and is finished by `Spawner` if its caller drops it. These are
/// types, so that only the functions that are spawned have to be `Send + 'static`.
pub struct Kind<Spawner, Role>(PhantomData<(Spawner, Role)>);

impl<Spawner, Role> Kind<Spawner, Role> {
    pub(crate) const NEW: Self = Self(PhantomData);
}

impl<Spawner, Role> Clone for Kind<Spawner, Role> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Spawner, Role> Copy for Kind<Spawner, Role> {}

/// An extractor that belongs to one framework, so that a function that takes it is that framework's handler.
pub trait Extractor {
    type Spawner;
}

impl<T: Extractor> Extractor for Option<T> {
    type Spawner = T::Spawner;
}

impl<T: Extractor, E> Extractor for Result<T, E> {
    type Spawner = T::Spawner;
}

/// An extractor that only handlers take, but in any framework.
#[allow(dead_code, reason = "only the frameworks ask for it")]
pub trait SharedExtractor {}

/// Declares a framework's own extractors. Those under `content` hold nothing but what the client sent.
#[allow(unused_macros, reason = "only the frameworks use it")]
macro_rules! extractors {
    (
        $spawner:ty;
        content: $([$($content_generics:tt)*] $content:ty),*;
        other: $([$($generics:tt)*] $other:ty),*;
    ) => {
        $(impl<$($content_generics)*> $crate::probe::role::RequestContent for $content {})*
        $(impl<$($content_generics)*> $crate::probe::kind::Extractor for $content { type Spawner = $spawner; })*
        $(impl<$($generics)*> $crate::probe::kind::Extractor for $other { type Spawner = $spawner; })*
    };
}

/// Gives the answer at a place in the search, if the argument `A` and the return type `R` meet the bounds.
#[allow(unused_macros, reason = "only the frameworks use it")]
macro_rules! answers {
    ($($pass:ident, $question:ident => $spawner:ty, $role:ty, if [$($bounds:tt)*];)*) => {$(
        impl<R, All, A, Rest> $crate::probe::kind::Search<R, All, (A, Rest), $pass, $question> where $($bounds)* {
            #[inline]
            #[must_use]
            pub fn kind(&self) -> $crate::probe::kind::Kind<$spawner, $role> {
                $crate::probe::kind::Kind::NEW
            }
        }
    )*};
}

#[allow(unused_imports, reason = "only the frameworks use them")]
pub(crate) use {answers, extractors};

// The passes.

/// Looks among all arguments for an [`Extractor`].
const OWN: u8 = 0;
/// Looks among all arguments for an extractor of ours that all frameworks have. The return type tells which this is.
pub(crate) const SHARED: u8 = 1;
/// Looks among all arguments for any other extractor of a request's head.
pub(crate) const HEAD: u8 = 2;
/// Looks at the last argument, which alone may consume the body.
pub(crate) const BODY: u8 = 3;
const END: u8 = 4;

// What `HEAD` and `BODY` ask of each argument, in this order. `SHARED` asks the first two.

/// Do plain functions take this type too, and is the return type a response of a framework whose handlers are `Send`?
pub(crate) const SEND_RESPONSE: u8 = 0;
/// The same, for a framework whose handlers stay on their thread.
pub(crate) const LOCAL_RESPONSE: u8 = 1;
/// Do plain functions take this type too? Then this is one.
pub(crate) const COMMON: u8 = 2;
/// Is it the application's own extractor?
pub(crate) const CUSTOM: u8 = 3;
/// Does the return type alone tell? Only `BODY` asks this.
pub(crate) const LAST_RESORT: u8 = 4;

/// A place in the search. `Rest` lists the arguments that this pass has yet to see, as `(A, (B, ()))`. `All` is two such
/// lists: one for `SHARED`, and one for the passes after it.
///
/// Each place that a function goes through adds to its compile time, so passes that cannot matter get empty lists.
pub struct Search<R, All, Rest, const PASS: u8, const QUESTION: u8 = 0>(PhantomData<Probe<(R, All, Rest)>>);

impl<R> Probe<R> {
    /// Starts the search. The arguments are given as `fn(A, B)`, where unlike in a tuple they can have a `#[cfg]`.
    #[inline]
    #[must_use]
    pub fn taking<F: Arguments>(self) -> Search<R, (F::List, F::List), F::List, OWN> {
        Search(PhantomData)
    }

    /// The same for a function that will not ask its kind where to finish. Only its role matters, and the passes after
    /// `SHARED` find no handlers.
    #[inline]
    #[must_use]
    pub fn for_role<F: Arguments>(self) -> Search<R, (F::List, ()), F::List, OWN> {
        Search(PhantomData)
    }
}

impl<R, All, A: Extractor, Rest> Search<R, All, (A, Rest), OWN> {
    #[inline]
    #[must_use]
    pub fn kind(&self) -> Kind<A::Spawner, Handler> {
        Kind::NEW
    }
}

impl<R, All> Search<R, All, (), END> {
    #[inline]
    #[must_use]
    pub fn kind(&self) -> Kind<InPlace, Plain> {
        Kind::NEW
    }
}

/// The end for a function that has nothing for the passes after `SHARED`.
impl<R, Shared> Search<R, (Shared, ()), (), SHARED, SEND_RESPONSE> {
    #[inline]
    #[must_use]
    pub fn kind(&self) -> Kind<InPlace, Plain> {
        Kind::NEW
    }
}

macro_rules! order {
    ($([$($generics:tt)*] $rest:ty, $pass:tt, $question:tt => $next_rest:ty, $next_pass:tt, $next_question:tt;)*) => {$(
        impl<R, Shared, Others, $($generics)*> Deref for Search<R, (Shared, Others), $rest, $pass, $question> {
            type Target = Search<R, (Shared, Others), $next_rest, $next_pass, $next_question>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &Search(PhantomData)
            }
        }
    )*};
}

order! {
    [A, Rest] (A, Rest), OWN, 0 => Rest, OWN, 0;
    [] (), OWN, 0 => Shared, SHARED, SEND_RESPONSE;

    [A, Rest] (A, Rest), SHARED, SEND_RESPONSE => (A, Rest), SHARED, LOCAL_RESPONSE;
    [A, Rest] (A, Rest), SHARED, LOCAL_RESPONSE => Rest, SHARED, SEND_RESPONSE;
    [] (), SHARED, SEND_RESPONSE => Others, HEAD, SEND_RESPONSE;

    [A, Rest] (A, Rest), HEAD, SEND_RESPONSE => (A, Rest), HEAD, LOCAL_RESPONSE;
    [A, Rest] (A, Rest), HEAD, LOCAL_RESPONSE => (A, Rest), HEAD, COMMON;
    [A, Rest] (A, Rest), HEAD, COMMON => (A, Rest), HEAD, CUSTOM;
    [A, B, Rest] (A, (B, Rest)), HEAD, CUSTOM => (B, Rest), HEAD, SEND_RESPONSE;
    [A] (A, ()), HEAD, CUSTOM => (A, ()), BODY, SEND_RESPONSE;

    [Last] Last, BODY, SEND_RESPONSE => Last, BODY, LOCAL_RESPONSE;
    [Last] Last, BODY, LOCAL_RESPONSE => Last, BODY, COMMON;
    [Last] Last, BODY, COMMON => Last, BODY, CUSTOM;
    [Last] Last, BODY, CUSTOM => Last, BODY, LAST_RESORT;
    [Last] Last, BODY, LAST_RESORT => (), END, 0;
}

/// A function pointer with up to 16 arguments, which is as many as a handler can have.
pub trait Arguments {
    type List;
}

impl Arguments for fn() {
    type List = ();
}

macro_rules! arguments {
    () => {};
    ($First:ident $($Rest:ident)*) => {
        impl<$First, $($Rest),*> Arguments for fn($First, $($Rest),*) {
            type List = ($First, <fn($($Rest),*) as Arguments>::List);
        }
        arguments!($($Rest)*);
    };
}
arguments!(T1 T2 T3 T4 T5 T6 T7 T8 T9 T10 T11 T12 T13 T14 T15 T16);
