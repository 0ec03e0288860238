//! Reads what the kubelet, the runtime and the registry say of a pull that has failed on a node.

use crate::reason::Reason;

/// The kubelet's word for an image that the node's signature policy rejects. During the back-off
/// that follows, it is only in the message.
pub const SIGNATURE_REJECTED: &str = "SignatureValidationFailed";

/// The phrases that tell why a pull has failed. The first match counts.
const PHRASES: [(&str, Reason); 18] = [
    ("no signature exists", Reason::SignatureMissing),
    ("rejected by policy", Reason::RejectedByPolicy),
    (SIGNATURE_REJECTED, Reason::SignatureInvalid),
    ("x509:", Reason::UntrustedCertificate),
    ("http response to https client", Reason::SourceUnavailable),
    ("no match for platform", Reason::InvalidImage),
    ("unauthorized", Reason::RegistryUnauthorized),
    ("denied", Reason::RegistryUnauthorized),
    ("403 forbidden", Reason::RegistryUnauthorized),
    ("authorization failed", Reason::RegistryUnauthorized),
    ("authentication required", Reason::RegistryUnauthorized),
    ("no basic auth credentials", Reason::RegistryUnauthorized),
    ("not found", Reason::ImageNotFound),
    ("manifest unknown", Reason::ImageNotFound),
    ("name unknown", Reason::ImageNotFound),
    ("no such host", Reason::HostNotFound),
    ("too many requests", Reason::RateLimited),
    ("toomanyrequests", Reason::RateLimited),
];

/// `state` is the kubelet's word for the waiting container, such as `ErrImagePull`.
pub fn reason_of_pull(state: &str, image: &str, message: &str) -> Reason {
    if matches!(state, "InvalidImageName" | "ErrImageNeverPull") {
        return Reason::SourceUnavailable;
    }
    // A repository's name may have one of the phrases in it.
    let mut message = message.to_owned();
    if image.contains('/') {
        message = message.replace(image, "");
    }
    let text = format!("{state}: {message}").to_lowercase();
    let known = PHRASES.iter().find(|(phrase, _)| text.contains(&phrase.to_lowercase()));
    known.map_or(Reason::RegistryUnavailable, |(_, reason)| *reason)
}

/// Whether the kubelet's next attempt may get the image.
pub fn may_pass(reason: Reason) -> bool {
    matches!(reason, Reason::RegistryUnavailable | Reason::RateLimited | Reason::HostNotFound)
}

/// The cause of a failed pull. The kubelet and the runtime wrap it in up to six layers of text,
/// most of which repeat the image.
pub fn pull_cause<'a>(image: &str, message: &'a str) -> &'a str {
    let mut cause = message;
    while let Some(inner) = without_outer_layer(image, cause) {
        cause = inner;
    }
    cause
}

fn without_outer_layer<'a>(image: &str, message: &'a str) -> Option<&'a str> {
    if let Some((words, inner)) = message.split_once(&format!(" \"{image}\": "))
        && !words.contains(':')
    {
        return Some(inner);
    }
    if let Some(rpc_error) = message.strip_prefix("rpc error: ")
        && let Some((_, inner)) = rpc_error.split_once(" desc = ")
    {
        return Some(inner);
    }
    message.strip_prefix("ErrImagePull: ").or_else(|| message.strip_prefix(&format!("{image}: ")))
}
