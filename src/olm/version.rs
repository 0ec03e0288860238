//! Versions, as OLM reads them.

use semver::Version;

/// Parses a version as OLM does, which accepts a leading `v`, leading zeros and missing numbers.
pub fn parse_version(text: &str) -> Option<Version> {
    let text = text.trim();
    let text = text.strip_prefix('v').unwrap_or(text);
    let mut parts: Vec<String> = text.splitn(3, '.').map(without_leading_zeros).collect();
    // A short version such as `1.2` may have neither a pre-release nor a build.
    if parts.len() < 3 && parts.last()?.contains(['+', '-']) {
        return None;
    }
    parts.resize(3, "0".into());
    parts.join(".").parse().ok()
}

/// Keeps one zero where the number is zero, as in `00-rc.1`.
fn without_leading_zeros(part: &str) -> String {
    if part.len() <= 1 {
        return part.to_owned();
    }
    let rest = part.trim_start_matches('0');
    if rest.starts_with(|character: char| character.is_ascii_digit()) {
        rest.to_owned()
    } else {
        format!("0{rest}")
    }
}
