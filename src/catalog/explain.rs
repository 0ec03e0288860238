//! Why a bundle was wanted, and why the search came to a dead end.

use super::candidate::Candidate;
use crate::olm::{Gvk, Operator, Requirement};
use crate::text::printable;

/// Of a longer chain, the ends tell the story.
const MAX_CHAIN_LINES: usize = 20;

/// One operator that the search has taken on at some time.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub operator: &'a Operator,
    pub need: Need<'a>,
    /// `None` unless it comes from a catalog.
    pub candidate: Option<Candidate<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need<'a> {
    /// One of the sources, which is not from a catalog.
    Given,
    Installed,
    /// By its position among the asks.
    Asked(usize),
    /// By the link at that position.
    Required(usize, &'a Requirement),
}

#[derive(Clone, Copy)]
pub struct DeadEnd<'a> {
    pub need: Need<'a>,
    pub obstacle: Obstacle<'a>,
}

#[derive(Clone, Copy)]
pub enum Obstacle<'a> {
    NoCandidate,
    Withdrawn(&'a Operator),
    /// The candidate has this API, or else its package, in common with the link at that position.
    Clash(&'a Operator, Option<&'a Gvk>, usize),
}

/// What the positions in a [`Need`] refer to.
pub struct Story<'a, 'b> {
    pub links: &'b [Link<'a>],
    pub asks: Vec<&'b str>,
}

impl Story<'_, '_> {
    /// Indented, and each safe to print.
    pub fn lines(&self, DeadEnd { need, obstacle }: DeadEnd<'_>) -> String {
        let mut lines = self.chain(need, None);
        match (obstacle, need) {
            (Obstacle::NoCandidate, Need::Required(_, it)) if it.predicate.is_unreadable() => {
                lines.push("OLM cannot read that requirement".into());
            }
            (Obstacle::NoCandidate, _) => lines.push("no bundle in the catalog meets that".into()),
            (Obstacle::Withdrawn(it), _) => {
                lines.push(format!(
                    "{} would do, but OLM installs no bundle with the property olm.deprecated",
                    it.name
                ));
            }
            (Obstacle::Clash(candidate, api, other), _) => {
                if let Some(Link { operator, need, .. }) = self.links.get(other) {
                    let common = match api {
                        Some(api) => format!("provides {} too", api.api()),
                        None => "is of the same package".into(),
                    };
                    lines.push(format!(
                        "{} would do, but {} {common}, and:",
                        candidate.name, operator.name
                    ));
                    lines.extend(
                        self.chain(*need, Some(operator)).into_iter().map(|it| format!("  {it}")),
                    );
                }
            }
        }
        lines.iter().map(|line| format!("\n  {}", printable(line))).collect()
    }

    /// From the top down to `need`, which `answer` meets.
    fn chain<'c>(&'c self, mut need: Need<'c>, mut answer: Option<&'c Operator>) -> Vec<String> {
        let mut lines = Vec::new();
        loop {
            let name = answer.map_or("", |it| &it.name);
            let so = answer.map(|_| format!(", which {name} meets")).unwrap_or_default();
            match need {
                Need::Given => lines.push(format!("{name} is one of the sources")),
                Need::Installed => lines.push(format!("{name} is installed")),
                Need::Asked(ask) => {
                    lines.extend(self.asks.get(ask).map(|it| format!("you asked for {it}{so}")))
                }
                Need::Required(by, Requirement { predicate, failure_message }) => {
                    let Some(by) = self.links.get(by) else { break };
                    let words = Some(failure_message).filter(|it| !it.is_empty());
                    let words = words.map(|it| format!(" (\"{it:.400}\")")).unwrap_or_default();
                    lines.push(format!("{} requires {predicate}{words}{so}", by.operator.name));
                    (need, answer) = (by.need, Some(by.operator));
                    continue;
                }
            }
            break;
        }
        if lines.len() > MAX_CHAIN_LINES {
            lines.splice(MAX_CHAIN_LINES / 2..lines.len() - MAX_CHAIN_LINES / 2, ["…".into()]);
        }
        lines.reverse();
        lines
    }
}
