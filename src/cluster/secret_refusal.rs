//! Rewrites the API server's refusal of a write that held a Secret.
//!
//! A webhook or a policy may quote a value in any encoding. So nothing of the server's text is kept
//! except names, and the phrases that are listed here.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails};
use memchr::memmem;

use super::operation::{Operation, Verb};
use super::refusal::QUOTA_NOT_READY;
use crate::k8s::{is_plain_name, mentions_secret_kind};

/// Kubernetes' own words, from which a refusal's kind and its advice are chosen.
const PHRASES: [&str; 14] = [
    "illegal base64 data",
    "already exists",
    "the object has been modified",
    "exceeded quota",
    "failed quota",
    QUOTA_NOT_READY,
    "is being terminated",
    "failed calling webhook",
    "does not support dry run",
    "denied the request",
    "field is immutable",
    "request is too large",
    "larger than max",
    "not found",
];
/// What the API server says of a body that it cannot decode.
const UNDECODABLE: &str = "cannot be handled as a";
/// The words that stand before the quoted name of an admission rule.
const ADMISSION_RULES: [&str; 2] = ["webhook", "ValidatingAdmissionPolicy"];
/// How gzip begins in base64, and in base64 twice, as a ConfigMap has it on the wire.
const GZIP_PREFIXES: [&str; 2] = ["H4sI", "SDRzS"];
const WITHHELD: &str = "(the rest of the reply is not shown, since it may quote a Secret)";

pub fn may_quote_a_secret(operation: &Operation<'_>, request: &[u8], reply: &[u8]) -> bool {
    carries_a_secret(operation, request) || quotes_a_gzipped_file(reply)
}

/// Whether the request carries a Secret, by itself or among a bundle's manifests.
fn carries_a_secret(operation: &Operation<'_>, request: &[u8]) -> bool {
    if !matches!(operation.verb, Verb::Create | Verb::Update) {
        return false;
    }
    operation.is_about::<Secret>()
        || (operation.is_about::<ConfigMap>() && mentions_secret_kind(request))
}

/// Any of a bundle's compressed files may be a Secret.
fn quotes_a_gzipped_file(reply: &[u8]) -> bool {
    GZIP_PREFIXES.iter().any(|prefix| memmem::find(reply, prefix.as_bytes()).is_some())
}

/// Takes out of `status` everything that the request's body could have put there.
pub fn without_values(operation: &Operation<'_>, status: Status) -> Status {
    if is_rbac_denial(operation, &status) {
        return status;
    }
    let mut message = safe_phrases(&status).join(", ");
    if status.message.contains(" is invalid: ") {
        message = format!("it is invalid: {message}");
    }
    Status {
        code: status.code,
        message: format!("{message} {WITHHELD}").trim_start().to_owned(),
        // The details tell a missing namespace from a missing object, and are never printed.
        details: status.details.map(|details| StatusDetails { causes: Vec::new(), ..details }),
        ..Status::default()
    }
}

fn safe_phrases(status: &Status) -> Vec<String> {
    let mut phrases = Vec::new();
    for rule in ADMISSION_RULES {
        if let Some(name) = name_of_rule(rule, &status.message) {
            phrases.push(format!("{rule} {name}"));
        }
    }
    if status.message.contains(UNDECODABLE) {
        phrases.push(format!("it {UNDECODABLE} valid object"));
    }
    for phrase in PHRASES {
        if status.message.contains(phrase) {
            phrases.push(phrase.to_owned());
        }
    }
    if let Some(details) = &status.details {
        phrases.extend(details.causes.iter().filter_map(describe_cause));
    }
    phrases
}

/// The authorizer answers before the body is read, so its message can quote no value.
fn is_rbac_denial(operation: &Operation<'_>, status: &Status) -> bool {
    let Some(collection) = operation.collection else { return false };
    let Some((subject, rest)) = status.message.split_once(" is forbidden: User \"") else {
        return false;
    };
    let plural = &collection.resource.plural;
    let name = operation.name.as_deref().unwrap_or_default();
    (subject == plural || subject == format!("{plural} \"{name}\""))
        && rest.contains(&format!("\" cannot {} resource \"{plural}\"", operation.verb))
}

/// The name in `webhook "NAME"`, if Kubernetes gives it before the rule's own words begin.
fn name_of_rule<'a>(rule: &str, message: &'a str) -> Option<&'a str> {
    let (before, rest) = message.split_once(rule)?;
    let quoted = rest.strip_prefix(" \"").or(rest.strip_prefix(" '"))?;
    let name = quoted.split(['"', '\'']).next()?;
    (!before.contains("denied") && is_plain_name(name)).then_some(name)
}

/// For example, `data is too long`. The key in a field such as `data[KEY]` is left out, because a
/// typing mistake can turn a value into a key.
fn describe_cause(cause: &StatusCause) -> Option<String> {
    let field = cause.field.split('[').next()?;
    let is_known = ["data", "type", "immutable"].contains(&field) || field.starts_with("metadata.");
    if !is_known || !is_plain_name(field) {
        return None;
    }
    let fault = match cause.reason.as_str() {
        "FieldValueRequired" => "lacks a required value",
        "FieldValueForbidden" => "may not be changed",
        "FieldValueTooLong" => "is too long",
        _ => "has an invalid value",
    };
    Some(format!("{field} {fault}"))
}
