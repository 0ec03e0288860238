//! Version ranges, as OLM reads them.
//!
//! OLM uses Go's blang/semver, whose syntax differs from the semver crate's, and which treats a
//! pre-release as an ordinary version. So the parser is ours, and it repeats that library's quirks.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt::{self, Display};

use semver::Version;

/// A parsed range takes thirty times as much memory as its text.
const MAX_BYTES: usize = 4096;
const OPERATOR_ENDINGS: [char; 3] = ['<', '>', '='];

/// A range such as `>=1.2.0 <2.0.0 || 3.x`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    text: String,
    /// A version is in the range if it meets all the bounds of any one alternative.
    alternatives: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Bound {
    version: Version,
    /// How a version that meets the bound may compare with `version`.
    allowed: &'static [Ordering],
}

impl Bound {
    fn at_least(version: Version) -> Self {
        Self { version, allowed: &[Greater, Equal] }
    }

    fn below(version: Version) -> Self {
        Self { version, allowed: &[Less] }
    }

    fn is_met_by(&self, version: &Version) -> bool {
        self.allowed.contains(&version.cmp_precedence(&self.version))
    }
}

impl Range {
    /// Returns `None` if OLM cannot read the range, or if the text is longer than our limit.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_BYTES {
            return None;
        }
        let mut alternatives = Vec::new();
        for alternative in split_words(text).split(|word| word == "||") {
            if alternative.is_empty() {
                return None;
            }
            let mut bounds = Vec::new();
            for word in alternative {
                bounds.extend(parse_bounds(word)?);
            }
            alternatives.push(bounds);
        }
        Some(Self { text: text.trim().into(), alternatives })
    }

    pub fn first_bound(&self) -> Option<&Version> {
        Some(&self.alternatives.first()?.first()?.version)
    }

    /// A version in the range whose three numbers are higher than those of `version`.
    pub fn some_release_after(&self, version: &Version) -> Option<Version> {
        let release = |from: &Version, step| {
            Version::new(from.major, from.minor, from.patch.saturating_add(step))
        };
        // If there is one, the lowest is next to `version` or to a bound.
        let bounds = self.alternatives.iter().flatten().map(|bound| &bound.version);
        let candidates =
            bounds.chain([version]).flat_map(|from| [release(from, 0), release(from, 1)]);
        candidates.filter(|later| *later > release(version, 0) && self.contains(later)).min()
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|bounds| bounds.iter().all(|bound| bound.is_met_by(version)))
    }
}

impl Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn is_range(text: &str) -> bool {
    Range::parse(text).is_some()
}

/// Splits at spaces, and joins each operator to the word after it. As in Go, a word of one
/// character is dropped, even `!`.
fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        match words.last_mut() {
            Some(last) if last.ends_with(OPERATOR_ENDINGS) => last.push_str(word),
            _ => words.push(word.into()),
        }
    }
    // Go counts the trailing space as part of a final operator, and so keeps that operator.
    let keeps_final_operator = text.ends_with(' ') && text.trim_end().ends_with(OPERATOR_ENDINGS);
    words.retain(|word| {
        word.len() > 1 || (keeps_final_operator && word.ends_with(OPERATOR_ENDINGS))
    });
    words
}

/// Parses one word such as `>=1.2.0`. A wildcard may stand for two bounds.
fn parse_bounds(word: &str) -> Option<Vec<Bound>> {
    let first_digit = word.find(|character: char| character.is_ascii_digit())?;
    let (operator, version) = word.split_at(first_digit);
    // Go takes any `x` for a wildcard, even the one in a pre-release such as `next`.
    if word.contains('x') {
        return parse_wildcard(operator.trim(), version);
    }
    let allowed: &[Ordering] = match operator.trim() {
        "" | "=" | "==" => &[Equal],
        "!" | "!=" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Greater, Equal],
        _ => return None,
    };
    Some(vec![Bound { version: version.parse().ok()?, allowed }])
}

/// `1.2.x` reaches from 1.2.0 to just below 1.3.0, so it holds 1.3.0-rc.1 and not 1.2.0-rc.1.
fn parse_wildcard(operator: &str, wildcard: &str) -> Option<Vec<Bound>> {
    let mut with_zeros = wildcard.replacen(".x.x", ".x", 1).replacen(".x", ".0", 1);
    if with_zeros.split('.').count() == 2 {
        with_zeros.push_str(".0");
    }
    let start: Version = with_zeros.parse().ok()?;
    let end = wildcard_end(wildcard, &start);
    Some(match operator {
        ">" => vec![Bound::at_least(end?)],
        ">=" => vec![Bound::at_least(start)],
        "<" => vec![Bound::below(start)],
        "<=" => vec![Bound::below(end?)],
        "" | "=" | "==" => vec![Bound::below(end?), Bound::at_least(start)],
        // No version meets both bounds, which is Go's mistake too.
        "!" | "!=" => vec![Bound::at_least(end?), Bound::below(start)],
        _ => vec![Bound { version: start, allowed: &[Equal] }],
    })
}

/// The first version after those that the wildcard covers.
fn wildcard_end(wildcard: &str, start: &Version) -> Option<Version> {
    let parts: Vec<&str> = wildcard.split('.').collect();
    match parts.as_slice() {
        [_, "x"] => Some(Version { major: start.major.checked_add(1)?, ..start.clone() }),
        [_, _, "x"] => Some(Version { minor: start.minor.checked_add(1)?, ..start.clone() }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(range: &str, version: &str) -> Option<bool> {
        Some(Range::parse(range)?.contains(&version.parse().unwrap()))
    }

    #[test]
    fn ranges_are_read_as_olm_reads_them() {
        let holds = |range| holds(range, "1.2.3");
        assert_eq!(
            ["1.2.3", ">= 1.0.0 <2.0.0", "<1.0.0 || 1.2.x", "<=1.x", "1.2.3+b"].map(holds),
            [Some(true); 5]
        );
        assert_eq!(
            [">1.2.3", ">1.0.0 !1.2.3", ">1.2.x", "2.x", "!2.x", "1.x.x"].map(holds),
            [Some(false); 6]
        );
        assert_eq!(
            ["", ">v1.0.0", "1.2", "^1.0.0", "1.2.3 ||", ">", "1.2.3||2.0.0", ">1.0.0-next"]
                .map(holds),
            [None; 8]
        );
    }

    #[test]
    fn a_pre_release_is_an_ordinary_version() {
        assert_eq!(holds(">=1.0.0 <2.0.0", "2.0.0-rc.1"), Some(true));
        assert_eq!(holds("1.2.x", "1.3.0-rc.1"), Some(true));
        assert_eq!(holds("1.2.x", "1.2.0-rc.1"), Some(false));
    }
}
