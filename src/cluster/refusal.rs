//! Says why the API server refused a request, and what to do about it.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::response::Parts;
use kube::core::Status;

use super::operation::{Collection, Operation, Verb};
use crate::error::{Error, ErrorKind};
use crate::reason::Reason;
use crate::text::printable;

pub const QUOTA_REMEDY: &str =
    "raise the namespace's ResourceQuota, or delete what is no longer needed";
const OLM_GROUP: &str = "operators.coreos.com";

/// The quota controller has not yet counted the objects for a quota that is new.
pub const QUOTA_NOT_READY: &str = "status unknown for quota";

/// The error for a reply that is no success. It carries `status` for callers that need the details.
pub fn explain(operation: &Operation<'_>, head: &Parts, mut status: Status) -> Error {
    status.code = head.status.as_u16();
    let message = if status.message.is_empty() {
        head.status.to_string()
    } else {
        printable(&status.message).to_string()
    };
    let error = match status.code {
        401 => ErrorKind::Refused
            .because("the API server does not accept our credentials (401 Unauthorized)").reason(Reason::ClusterUnauthorized)
            .help(
                "log in to the cluster again; in a pod, check that its service account still exists",
            ),
        403 => explain_denial(operation, message),
        404 => explain_absence(operation, &status),
        413 => ErrorKind::TooLarge.because(message),
        422 if message.contains("immutable") && !is_from_admission(&message) => {
            ErrorKind::Refused.because(message).help("delete the object, or choose another name")
        }
        500 if is_too_large_for_etcd(&message) => ErrorKind::TooLarge.because(message),
        409 | 410 => ErrorKind::Temporary.because(message),
        408 | 429 | 500.. => {
            ErrorKind::Temporary.because(message).reason(Reason::ClusterUnavailable).retry_after(retry_after(head))
        }
        _ if is_from_admission(&message) => {
            ErrorKind::Refused.because(message).reason(Reason::AdmissionDenied)
        }
        _ => ErrorKind::Refused.because(message),
    };
    error.context(format!("cannot {operation}")).with_status(status)
}

pub fn missing_namespace(namespace: &str) -> Error {
    ErrorKind::Refused
        .because(format!("the namespace {namespace} does not exist"))
        .reason(Reason::NamespaceNotFound)
        .help(format!("choose another with -n, or run: kubectl create namespace {namespace}"))
}

fn is_too_large_for_etcd(message: &str) -> bool {
    message.contains("request is too large") || message.contains("larger than max")
}

fn retry_after(head: &Parts) -> Option<Duration> {
    let seconds = head.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

/// A 404 stands for a missing object, a missing namespace or a missing API. Only the first is
/// temporary, which is how [`Error::is_not_found`] tells it from the others.
fn explain_absence(operation: &Operation<'_>, status: &Status) -> Error {
    let missing_object = ErrorKind::Temporary.because("it was deleted meanwhile");
    let Some(Collection { resource, namespace }) = operation.collection else {
        return missing_object;
    };
    if let Some(details) = &status.details
        && !details.name.is_empty()
    {
        return match namespace {
            Some(namespace) if details.kind == "namespaces" => missing_namespace(namespace),
            _ => missing_object,
        };
    }
    let help = if resource.group == OLM_GROUP {
        "OLM's CRDs are missing: install OLM first"
    } else {
        "check that --context names the right cluster"
    };
    let message =
        format!("the cluster does not serve {} in {}", resource.plural, resource.api_version);
    ErrorKind::Refused.because(message).help(help)
}

fn is_from_admission(message: &str) -> bool {
    message.contains("denied the request") || message.contains("ValidatingAdmissionPolicy")
}

/// The reason, if a quota or the namespace's deletion is the cause. `message` is the API server's,
/// and may have reached us through a controller's event or condition.
pub fn reason_of_refusal(message: &str) -> Option<Reason> {
    if message.contains("exceeded quota") || message.contains("failed quota") {
        Some(Reason::QuotaExceeded)
    } else if message.contains("is being terminated") {
        Some(Reason::NamespaceNotFound)
    } else {
        None
    }
}

/// A 403 stands for RBAC, a quota, a namespace that is being deleted, or an admission rule.
fn explain_denial(operation: &Operation<'_>, message: String) -> Error {
    let refusal = |reason| ErrorKind::Refused.because(&message).reason(reason);
    if message.contains(QUOTA_NOT_READY) {
        ErrorKind::Temporary.because(&message)
    } else if let Some(reason) = reason_of_refusal(&message) {
        refusal(reason).help(match reason {
            Reason::QuotaExceeded => QUOTA_REMEDY,
            _ => "the namespace is being deleted: choose another with -n",
        })
    } else if message.contains("\"system:anonymous\"") {
        refusal(Reason::ClusterUnauthorized)
            .help("the request carried no token: log in to the cluster")
    } else if let Some(rule) = missing_rbac_rule(operation, &message) {
        refusal(Reason::Forbidden).help(rule)
    } else if message.contains("forbidden: User \"")
        || message.contains("attempting to grant")
        // Admission judges only writes.
        || matches!(operation.verb, Verb::Get | Verb::List | Verb::Watch)
    {
        refusal(Reason::Forbidden)
    } else {
        refusal(Reason::AdmissionDenied)
    }
}

fn missing_rbac_rule(operation: &Operation<'_>, message: &str) -> Option<String> {
    let collection = operation.collection?;
    let verb = operation.verb;
    // The API server's message names a subresource too, such as `pods/log`.
    let (_, rest) = message.split_once(&format!(" cannot {verb} resource \""))?;
    let (resource, _) = rest.split_once('"')?;

    let group = &collection.resource.group;
    let mut rule =
        format!(r#"apiGroups: ["{group}"], resources: ["{resource}"], verbs: ["{verb}"]"#);
    // RBAC cannot restrict `create` to a name.
    if let Some(name) = &operation.name
        && verb != Verb::Create
    {
        rule += &format!(r#", resourceNames: ["{name}"]"#);
    }
    let role = match &collection.namespace {
        Some(namespace) => format!("a Role in {namespace}"),
        None => "a ClusterRole".to_owned(),
    };
    Some(format!("add this rule to {role} that is bound to that user: {{{rule}}}"))
}
