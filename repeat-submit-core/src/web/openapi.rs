//! Describes the `Idempotency-Key` header and the refusals to `utoipa`.

use std::collections::BTreeMap;

use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::{
    Content, HeaderBuilder, ObjectBuilder, RefOr, Required, Response, ResponseBuilder, Schema, Type,
};
use utoipa::{IntoParams, IntoResponses, PartialSchema, ToSchema};

use super::idempotency_key::{IdempotencyKey, MAX_CHARS};
use super::problem::{JSON, Problem};
use crate::rejection::{Reason, Rejection};

const REASONS: [Reason; 10] = [
    Reason::InFlight,
    Reason::Completed,
    Reason::Interrupted,
    Reason::Mismatch,
    Reason::InvalidKey,
    Reason::InvalidToken,
    Reason::Unavailable,
    Reason::MissingCredentials,
    Reason::BodyTooLarge,
    Reason::IncompleteBody,
];

/// The header, as a required one: `params(IdempotencyKey)`.
impl IntoParams for IdempotencyKey {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        vec![header(Required::True)]
    }
}

/// Describes the `Idempotency-Key` header as an optional one: `params(OptionalIdempotencyKey)`. That is what it is behind
/// the layer, and for a handler that takes an `Option<IdempotencyKey>`. It needs the feature `utoipa`.
#[derive(Clone, Copy, Debug)]
pub struct OptionalIdempotencyKey;

impl IntoParams for OptionalIdempotencyKey {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        vec![header(Required::False)]
    }
}

fn header(required: Required) -> Parameter {
    ParameterBuilder::new()
        .name("Idempotency-Key")
        .parameter_in(ParameterIn::Header)
        .required(required)
        .description(Some(
            "A value of your choice, such as a UUID: new for each submission, and the same for its retries.",
        ))
        .schema(Some(of_type(Type::String).min_length(Some(1)).max_length(Some(MAX_CHARS))))
        .build()
}

/// One response for each status that a refusal can have: `responses(Rejection)`.
impl IntoResponses for Rejection {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        let mut by_status = BTreeMap::<_, Vec<_>>::new();
        for reason in REASONS {
            by_status.entry(Self::from(reason).status().to_string()).or_default().push(reason);
        }
        by_status.into_iter().map(|(status, reasons)| (status, response(&reasons).into())).collect()
    }
}

fn response(reasons: &[Reason]) -> Response {
    let lines: Vec<_> = reasons.iter().map(|reason| format!("- `{}`: {}", reason.as_str(), reason.message())).collect();
    let mut response =
        ResponseBuilder::new().description(lines.join("\n")).content(JSON, Content::new(Some(document(reasons))));
    if reasons.iter().any(|reason| matches!(reason, Reason::InFlight | Reason::Unavailable)) {
        let meaning = "Seconds until the request should be sent again. It is absent where a retry could run twice.";
        let header = HeaderBuilder::new().schema(Some(of_type(Type::Integer))).description(Some(meaning));
        response = response.header("Retry-After", header.build());
    }
    response.build()
}

/// The problem document of any refusal, for a response that you describe yourself.
impl PartialSchema for Problem {
    fn schema() -> RefOr<Schema> {
        document(&REASONS).into()
    }
}

impl ToSchema for Problem {}

fn document(reasons: &[Reason]) -> ObjectBuilder {
    let members = [
        ("title", of_type(Type::String)),
        ("status", of_type(Type::Integer)),
        ("reason", of_type(Type::String).enum_values(Some(reasons.iter().map(|reason| reason.as_str())))),
        ("detail", of_type(Type::String)),
    ];
    members
        .into_iter()
        .fold(of_type(Type::Object), |object, (name, schema)| object.property(name, schema).required(name))
}

fn of_type(kind: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(kind)
}
