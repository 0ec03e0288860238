//! Explains why a bundle was wanted, and why the search came to a dead end.

use super::solver::{Claim, DeadEnd, DeadEndCause, Goal, Need, Pick};
use crate::olm::Operator;
use crate::olm::requirement::Requirement;
use crate::text::printable;

/// Of a longer chain of requirements, only the two ends are shown.
const MAX_CHAIN_LINES: usize = 20;

/// Holds what the positions in a [`Need`] refer to.
pub struct Explainer<'a, 'b> {
    pub picks: &'b [Pick<'a>],
    pub goals: &'b [Goal<'a>],
}

impl Explainer<'_, '_> {
    /// Each line of the result starts with a line break and an indent, and is safe to print.
    pub fn explain(&self, dead_end: DeadEnd<'_>) -> String {
        let mut lines = self.chain(dead_end.need, None);
        match dead_end.cause {
            DeadEndCause::NoCandidate => match dead_end.need {
                Need::Required { requirement, .. } if requirement.predicate.is_unreadable() => {
                    lines.push("OLM cannot read that requirement".into());
                }
                _ => lines.push("no bundle in the catalog meets that".into()),
            },
            DeadEndCause::Deprecated(candidate) => lines.push(format!(
                "{} would do, but OLM installs no bundle with the property olm.deprecated",
                candidate.name
            )),
            DeadEndCause::Conflict { candidate, claim, holder } => {
                if let Some(holder) = self.picks.get(holder) {
                    lines.extend(self.conflict(candidate, claim, holder));
                }
            }
        }
        lines.iter().map(|line| format!("\n  {}", printable(line))).collect()
    }

    fn conflict(&self, candidate: &Operator, claim: Claim<'_>, holder: &Pick<'_>) -> Vec<String> {
        let overlap = match claim {
            Claim::Api(api) => format!("provides {} too", api.api()),
            Claim::Package(_) => "is of the same package".into(),
        };
        let holders_name = &holder.operator.name;
        let mut lines =
            vec![format!("{} would do, but {holders_name} {overlap}, and:", candidate.name)];
        for line in self.chain(holder.need, Some(holder.operator)) {
            lines.push(format!("  {line}"));
        }
        lines
    }

    /// Tells who needs what, from the user's request down to `need`. `provider` is the operator
    /// that meets `need`, if any does.
    fn chain<'c>(&'c self, mut need: Need<'c>, mut provider: Option<&'c Operator>) -> Vec<String> {
        let mut lines = Vec::new();
        while let Need::Required { by, requirement } = need
            && let Some(requirer) = self.picks.get(by)
        {
            let requirement = describe(requirement);
            let name = &requirer.operator.name;
            lines.push(format!("{name} requires {requirement}{}", met_by(provider)));
            need = requirer.need;
            provider = Some(requirer.operator);
        }
        let name = provider.map_or("", |operator| &operator.name);
        match need {
            Need::Given => lines.push(format!("{name} is one of the sources")),
            Need::Installed => lines.push(format!("{name} is installed")),
            Need::Goal(goal) => {
                if let Some(goal) = self.goals.get(goal) {
                    lines.push(format!("you asked for {}{}", goal.description, met_by(provider)));
                }
            }
            Need::Required { .. } => {}
        }
        if lines.len() > MAX_CHAIN_LINES {
            let middle = MAX_CHAIN_LINES / 2..lines.len() - MAX_CHAIN_LINES / 2;
            lines.splice(middle, ["…".into()]);
        }
        lines.reverse();
        lines
    }
}

fn describe(Requirement { predicate, failure_message }: &Requirement) -> String {
    if failure_message.is_empty() {
        return predicate.to_string();
    }
    format!("{predicate} (\"{failure_message:.400}\")")
}

fn met_by(provider: Option<&Operator>) -> String {
    match provider {
        Some(operator) => format!(", which {} meets", operator.name),
        None => String::new(),
    }
}
