//! Rewrites the API server's refusal of a write that held a Secret.
//!
//! A webhook or a policy may quote a value in any encoding, so none of the server's text is kept
//! but names, and phrases that are listed here.

use bytes::Bytes;
use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails};

use super::old_refusal::Operation;
use crate::k8s::{Kind, is_plain_name, mentions_secret_kind};

/// Kubernetes' own words, from which a refusal's kind and its advice are chosen.
const PHRASES: [&str; 14] = [
    "cannot be handled as a",
    "illegal base64 data",
    "already exists",
    "the object has been modified",
    "exceeded quota",
    "failed quota",
    "is being terminated",
    "failed calling webhook",
    "does not support dry run",
    "denied the request",
    "field is immutable",
    "request is too large",
    "larger than max",
    "not found",
];
/// What stands before the quoted name of a rule.
const RULES: [&str; 2] = ["webhook", "ValidatingAdmissionPolicy"];
const WITHHELD: &str = "(the rest of the reply is not shown, since it may quote a Secret)";

/// Whether the request carries a Secret, by itself or among a bundle's manifests.
pub fn carries_a_secret(operation: &Operation<'_>, body: &[u8]) -> bool {
    let is = |kind: Kind| operation.kind == Some(&kind);
    matches!(operation.verb, "create" | "update")
        && (is(Kind::SECRET) || (is(Kind::CONFIG_MAP) && mentions_secret_kind(body)))
}

/// Any of a bundle's compressed files may be a Secret.
pub fn quotes_a_gzipped_file(reply: &[u8]) -> bool {
    // How gzip begins in base64, and in base64 twice, as a ConfigMap has it on the wire.
    ["H4sI", "SDRzS"].iter().any(|start| memchr::memmem::find(reply, start.as_bytes()).is_some())
}

/// The `Status` in `reply`, with nothing that the request's body could have put there.
pub fn without_values(operation: &Operation<'_>, reply: &[u8]) -> Bytes {
    let original: Status = serde_json::from_slice(reply).unwrap_or_default();
    if is_rbac_denial(operation, &original) {
        return Bytes::copy_from_slice(reply);
    }
    let details = original.details.as_ref();
    let mut parts: Vec<String> = RULES.iter().filter_map(|rule| named(rule, &original)).collect();
    let phrases = PHRASES.iter().filter(|phrase| original.message.contains(**phrase));
    parts.extend(phrases.map(|phrase| match *phrase {
        "cannot be handled as a" => format!("it {phrase} valid object"),
        _ => (*phrase).to_owned(),
    }));
    parts.extend(details.iter().flat_map(|details| &details.causes).filter_map(cause));
    let mut message = parts.join(", ");
    if original.message.contains(" is invalid: ") {
        message = format!("it is invalid: {message}");
    }
    let status = Status {
        code: original.code,
        message: format!("{message} {WITHHELD}").trim_start().to_owned(),
        // These tell a missing namespace from a missing object, and are never printed.
        details: details.map(|details| StatusDetails { causes: Vec::new(), ..details.clone() }),
        ..Status::default()
    };
    serde_json::to_vec(&status).unwrap_or_default().into()
}

/// The authorizer answers before the body is read.
fn is_rbac_denial(operation: &Operation<'_>, status: &Status) -> bool {
    let Some((subject, rest)) = status.message.split_once(" is forbidden: User \"") else {
        return false;
    };
    let plural = operation.kind.map_or("", |kind| &kind.plural);
    let name = operation.name.unwrap_or_default();
    (subject == plural || subject == format!("{plural} \"{name}\""))
        && rest.contains(&format!("\" cannot {} resource \"{plural}\"", operation.verb))
}

/// `webhook NAME`, where Kubernetes names the rule before the rule's own words begin.
fn named(rule: &str, status: &Status) -> Option<String> {
    let (before, rest) = status.message.split_once(rule)?;
    let name = rest.strip_prefix(" \"").or(rest.strip_prefix(" '"))?.split(['"', '\'']).next()?;
    (!before.contains("denied") && is_plain_name(name)).then(|| format!("{rule} {name}"))
}

/// `data: Required value`. The key in a field such as `data[KEY]` may be a value that has slipped.
fn cause(cause: &StatusCause) -> Option<String> {
    let field = cause.field.split('[').next()?;
    let is_known = ["data", "type", "immutable"].contains(&field) || field.starts_with("metadata.");
    let fault = match cause.reason.as_str() {
        "FieldValueRequired" => "lacks a required value",
        "FieldValueForbidden" => "may not be changed",
        "FieldValueTooLong" => "is too long",
        _ => "has an invalid value",
    };
    (is_known && is_plain_name(field)).then(|| format!("{field} {fault}"))
}
