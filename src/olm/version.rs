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

pub fn is_range(text: &str) -> bool {
    in_range(&semver::Version::new(0, 0, 0), text).is_some()
}

/// Whether `version` is in a range such as `>=1.2.0 <2.0.0 || 3.x`. `None` if OLM cannot read it.
pub fn in_range(version: &semver::Version, range: &str) -> Option<bool> {
    let mut any = false;
    for alternative in range.split("||") {
        let (mut words, mut all) = (alternative.split_whitespace(), None);
        while let Some(word) = words.next() {
            let bound = word.trim_start_matches(['<', '>', '=', '!']);
            let operator = word.strip_suffix(bound)?;
            let bound = if bound.is_empty() { words.next()? } else { bound };
            let order = compare(version, bound)?;
            let holds = match operator {
                "" | "=" | "==" => order.is_eq(),
                "!" | "!=" => order.is_ne(),
                "<" => order.is_lt(),
                "<=" => order.is_le(),
                ">" => order.is_gt(),
                ">=" => order.is_ge(),
                _ => return None,
            };
            all = Some(all.unwrap_or(true) && holds);
        }
        any |= all?;
    }
    Some(any)
}

/// A bound such as `1.2.x` equals every version that begins so.
fn compare(version: &semver::Version, bound: &str) -> Option<std::cmp::Ordering> {
    let Some(start) = bound.strip_suffix(".x") else {
        return Some(version.cmp_precedence(&bound.parse().ok()?));
    };
    Some(match start.split_once('.') {
        None => version.major.cmp(&start.parse().ok()?),
        Some((major, minor)) => {
            (version.major, version.minor).cmp(&(major.parse().ok()?, minor.parse().ok()?))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_olm_reads_them() {
        let holds = |range| in_range(&"1.2.3".parse().unwrap(), range);
        assert_eq!(
            ["1.2.3", ">= 1.0.0 <2.0.0", "<1.0.0 || 1.2.x", "<=1.x"].map(holds),
            [Some(true); 4]
        );
        assert_eq!([">1.2.3", ">1.0.0 !1.2.3", ">1.2.x", "2.x"].map(holds), [Some(false); 4]);
        assert_eq!(["", ">v1.0.0", "1.2", "^1.0.0", "1.2.3 ||", ">"].map(holds), [None; 6]);
    }
}
