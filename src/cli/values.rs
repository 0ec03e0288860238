//! Parsers for flag values, so that a slip is wrong usage and not a refusal by the cluster.

use std::time::Duration;

use crate::names;

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let rule = "use at most 63 lower-case letters, digits and '-'";
    names::is_dns_label(text).then(|| text.to_owned()).ok_or(rule)
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    let rule = "use at most 253 lower-case letters, digits, '-' and '.'";
    names::is_dns_subdomain(text).then(|| text.to_owned()).ok_or(rule)
}

/// As for kubectl, 0 means no limit.
pub fn timeout(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|_| "give a time such as 30s or 5m")?;
    Ok(if duration.is_zero() { Duration::MAX } else { duration })
}

pub const SOURCE_HELP: &str = "A directory, an image, or dir:PATH, docker://IMAGE, oci:DIR, oci-archive:FILE, \
    docker-archive:FILE or configmap:NAMESPACE/NAME";
