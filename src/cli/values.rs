//! Parsers for flag values, so that a slip is wrong usage and not a refusal by the cluster.

use std::time::Duration;

pub fn namespace(text: &str) -> Result<String, &'static str> {
    if text.len() <= 63 && is_dns_label(text) {
        Ok(text.to_owned())
    } else {
        Err("use at most 63 lower-case letters, digits and '-'")
    }
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    if text.len() <= 253 && text.split('.').all(is_dns_label) {
        Ok(text.to_owned())
    } else {
        Err("use at most 253 lower-case letters, digits, '-' and '.'")
    }
}

fn is_dns_label(text: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !text.is_empty() && text.bytes().all(is_legal) && !text.starts_with('-') && !text.ends_with('-')
}

/// As for kubectl, 0 means no limit.
pub fn timeout(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|_| "give a time such as 30s or 5m")?;
    Ok(if duration.is_zero() { Duration::MAX } else { duration })
}

pub const SOURCE_HELP: &str = "A directory, an image, or dir:PATH, docker://IMAGE, oci:DIR, oci-archive:FILE, \
    docker-archive:FILE or configmap:NAMESPACE/NAME";
