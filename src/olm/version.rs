//! Versions, as OLM reads them.

/// The version as OLM reads it, which forgives a leading `v`, leading zeros and missing numbers.
pub fn parse_version(text: &str) -> Option<semver::Version> {
    let text = text.trim();
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        _ if part.len() <= 1 => part.to_owned(),
        rest if rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<_> =
        text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    if parts.len() < 3 && parts.last()?.contains(['+', '-']) {
        return None;
    }
    parts.resize(3, "0".into());
    parts.join(".").parse().ok()
}
