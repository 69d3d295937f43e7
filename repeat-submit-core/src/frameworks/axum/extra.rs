//! axum-extra's extractors: which are key parts, and which hold nothing but what the client sent.
//!
//! Most of them are behind features of axum-extra. We turn none on, and `#[cfg]` cannot tell which the application has.
//! So each type has a stand-in of the same name here, and a glob import in an inner scope hides it if the real type
//! exists. The impls then apply to the real type, or else to a stand-in that nobody uses.

use headers_core::Header;

use crate::key::{KeyPart, KeyWriter, keyed_by};
use crate::probe::detach::OnRuntime;
use crate::probe::kind::{Extractor, extractors};
use crate::probe::pattern::NoKeyPart;
use crate::probe::role::RequestContent;

/// A header is keyed by the lines that it would be sent as.
fn write_header(header: &impl Header, key: &mut KeyWriter) {
    let mut lines = Vec::new();
    header.encode(&mut lines);
    // Applications often leave `encode` empty for a header that they only receive. All its values would share one key.
    if lines.is_empty() {
        key.fail("A header of this request cannot be part of a key, because its `Header::encode` writes nothing.");
    }
    key.sequence(lines.iter().map(http::HeaderValue::as_bytes));
}

/// The pattern `TypedHeader(agent)` binds the header itself, whose type the application cannot make a `KeyPart`.
impl<H: Header> NoKeyPart<'_, H> {
    #[must_use]
    pub fn part(&self) -> &impl KeyPart {
        self
    }
}

impl<H: Header> KeyPart for NoKeyPart<'_, H> {
    fn write_key(&self, key: &mut KeyWriter) {
        write_header(self.0.0, key);
    }
}

macro_rules! stand_ins {
    ($($name:ident $(<$($generic:ident),*>)? ($($field:ty),*);)*) => {$(
        #[allow(dead_code, reason = "it is unused if the real type exists")]
        struct $name $(<$($generic),*>)? ($($field),*);
    )*};
}

macro_rules! eithers {
    ($($either:ident: $($E:ident)*;)*) => {$(
        impl<$($E: KeyPart),*> KeyPart for $either<$($E),*> {
            fn write_key(&self, key: &mut KeyWriter) {
                match self {
                    $(Self::$E(extractor) => {
                        key.variant(stringify!($E));
                        extractor.write_key(key);
                    })*
                }
            }
        }

        impl<$($E: RequestContent),*> RequestContent for $either<$($E),*> {}

        impl<$($E),*> Extractor for $either<$($E),*> {
            type Spawner = OnRuntime;
        }
    )*};
}

/// Everything for one version of the crate.
macro_rules! support {
    ($axum_extra:ident) => {
        const _: () = {
            stand_ins! {
                Form<T>(T);
                Query<T>(T);
                OptionalQuery<T>(Option<T>);
                OptionalPath<T>(Option<T>);
                TypedHeader<H>(H);
                Host(String);
                Scheme(String);
                WithRejection<E, R>(E, R);
                Cached<E>(E);
                CookieJar();
                SignedCookieJar<K>(K);
                PrivateCookieJar<K>(K);
                Multipart();
                JsonDeserializer<T>(T);
            }

            #[allow(dead_code, reason = "it is unused if the real module exists")]
            mod protobuf {
                pub(super) struct Protobuf<T>(pub(super) T);
            }

            #[allow(deprecated, reason = "applications still take `Host`, `Scheme` and `OptionalPath`")]
            #[allow(unused_imports, clippy::wildcard_imports, reason = "they import whatever exists")]
            const _: () = {
                use $axum_extra::either::*;
                use $axum_extra::extract::*;
                use $axum_extra::*;

                // A wrapper is keyed like its content, so that `form` and the pattern `Form(form)` give the same key.
                keyed_by! {
                    [T: KeyPart] for Form<T> => |form| form.0;
                    [T: KeyPart] for Query<T> => |query| query.0;
                    [T: KeyPart] for OptionalQuery<T> => |query| query.0;
                    [T: KeyPart] for OptionalPath<T> => |path| path.0;
                    [T: KeyPart] for protobuf::Protobuf<T> => |message| message.0;
                    for Host => |host| host.0;
                    for Scheme => |scheme| scheme.0;
                    [E: KeyPart, R] for WithRejection<E, R> => |wrapper| wrapper.0;
                    [E: KeyPart] for Cached<E> => |wrapper| wrapper.0;
                }

                impl<H: Header> KeyPart for TypedHeader<H> {
                    fn write_key(&self, key: &mut KeyWriter) {
                        write_header(&self.0, key);
                    }
                }

                // Every header is content, even `Authorization`: only the application knows what identifies a user.
                // A cookie jar is no key part, because any cookie may change between a request and its retry.
                extractors! {
                    OnRuntime;
                    content: [T] Form<T>, [T] Query<T>, [T] OptionalQuery<T>, [T] OptionalPath<T>,
                        [T] protobuf::Protobuf<T>, [H] TypedHeader<H>, [] Host, [] Scheme;
                    other: [E, R] WithRejection<E, R>, [E] Cached<E>, [] CookieJar, [K] SignedCookieJar<K>,
                        [K] PrivateCookieJar<K>, [] Multipart, [T] JsonDeserializer<T>;
                }

                impl<E: RequestContent, R> RequestContent for WithRejection<E, R> {}
                impl<E: RequestContent> RequestContent for Cached<E> {}

                eithers! {
                    Either: E1 E2;
                    Either3: E1 E2 E3;
                    Either4: E1 E2 E3 E4;
                    Either5: E1 E2 E3 E4 E5;
                    Either6: E1 E2 E3 E4 E5 E6;
                    Either7: E1 E2 E3 E4 E5 E6 E7;
                    Either8: E1 E2 E3 E4 E5 E6 E7 E8;
                }
            };
        };
    };
}

#[cfg(feature = "axum-extra")]
support!(axum_extra);
#[cfg(feature = "axum-extra-0-10")]
support!(axum_extra_0_10);
