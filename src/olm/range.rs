//! Version ranges, as Go's blang/semver reads them. A pre-release is an ordinary version there.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt::{self, Display};

use semver::Version;

/// A parsed range takes thirty times its text.
const MAX_BYTES: usize = 4096;

/// Such as `>=1.2.0 <2.0.0 || 3.x`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    text: String,
    /// All the bounds of any one must hold.
    alternatives: Vec<Vec<Bound>>,
}

/// A version, and how another may compare with it.
type Bound = (Version, &'static [Ordering]);

impl Range {
    /// `None` if OLM cannot read it, or it is past our limit.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_BYTES {
            return None;
        }
        let alternative = |words: &[String]| {
            let all = words.iter().map(|word| bounds(word)).collect::<Option<Vec<_>>>()?;
            (!all.is_empty()).then(|| all.concat())
        };
        let alternatives =
            words(text).split(|word| word == "||").map(alternative).collect::<Option<_>>()?;
        Some(Self { text: text.trim().into(), alternatives })
    }

    pub fn first_bound(&self) -> Option<&Version> {
        self.alternatives.first()?.first().map(|(version, _)| version)
    }

    pub fn contains(&self, version: &Version) -> bool {
        let holds = |(bound, orders): &Bound| orders.contains(&version.cmp_precedence(bound));
        self.alternatives.iter().any(|all| all.iter().all(holds))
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

/// An operator joins the word after it. A word of one character is lost, even `!`.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        match words.last_mut() {
            Some(last) if last.ends_with(['<', '>', '=']) => last.push_str(word),
            _ => words.push(word.into()),
        }
    }
    let ends_in_an_operator = text.ends_with(' ') && text.trim_end().ends_with(['<', '>', '=']);
    words.retain(|word| word.len() > 1 || (ends_in_an_operator && "<>=".contains(word.as_str())));
    words
}

fn bounds(word: &str) -> Option<Vec<Bound>> {
    let (operator, version) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
    // Even the x of a pre-release such as `next` counts.
    if word.contains('x') {
        return wildcard(operator.trim(), version);
    }
    let orders: &[_] = match operator.trim() {
        "" | "=" | "==" => &[Equal],
        "!" | "!=" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Greater, Equal],
        _ => return None,
    };
    Some(vec![(version.parse().ok()?, orders)])
}

/// `1.2.x` reaches from 1.2.0 to just below 1.3.0, so it holds 1.3.0-rc.1 and not 1.2.0-rc.1.
fn wildcard(operator: &str, text: &str) -> Option<Vec<Bound>> {
    let flat = text.replacen(".x.x", ".x", 1).replacen(".x", ".0", 1);
    let first: Version =
        if flat.split('.').count() == 2 { flat + ".0" } else { flat }.parse().ok()?;
    let next = || match Vec::from_iter(text.split('.'))[..] {
        [_, "x"] => Some(Version { major: first.major.checked_add(1)?, ..first.clone() }),
        [_, _, "x"] => Some(Version { minor: first.minor.checked_add(1)?, ..first.clone() }),
        _ => None,
    };
    let from = |version| -> Bound { (version, &[Greater, Equal]) };
    let below = |version| -> Bound { (version, &[Less]) };
    Some(match operator {
        ">" => vec![from(next()?)],
        ">=" => vec![from(first)],
        "<" => vec![below(first)],
        "<=" => vec![below(next()?)],
        "" | "=" | "==" => vec![below(next()?), from(first)],
        // No version meets both.
        "!" | "!=" => vec![from(next()?), below(first)],
        _ => vec![(first, &[Equal])],
    })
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
