//! Whether the packages that operators require will be there, in versions that suit. No I/O.
//!
//! These are warnings, since what a package stands for may have been installed without OLM.

use super::release::Release;
use super::snapshot::Snapshot;
use crate::olm::{Operator, Predicate, Property, Requirement};
use crate::toolbox::operator::present::at_hand;
use crate::toolbox::operator::problem::Problem;

pub fn unmet(snapshot: &Snapshot, releases: &[Release]) -> Vec<Problem> {
    let is_coming = |package: &str| releases.iter().any(|it| it.package == package);
    let mut all = at_hand(&snapshot.operators.csvs, &snapshot.namespace);
    all.retain(|it| !is_coming(&it.provides.package));
    all.extend(
        releases.iter().map(|it| Operator::of_csv(&it.csv, &it.package, it.declared.clone())),
    );

    let provider = |package: &str| all.iter().find(|it| it.provides.package == package);

    let required = releases.iter().flat_map(|it| &it.declared).filter(|it| it.is_requirement());
    let missing = required.filter_map(required_package).filter(|it| provider(it).is_none());
    let mut problems = Vec::from_iter(missing.map(|package| {
        Problem::new(
            format!("the package {package} is needed, and OLM has not installed it"),
            "install it first, or pass --with-dependencies and --catalog; a later Subscription in the namespace may not resolve without it",
        )
    }));
    for Operator { name, provides, requires, .. } in &all {
        for predicate in requires.iter().map(|it| &it.predicate) {
            let is_checked_elsewhere =
                matches!(predicate, Predicate::Package(..) | Predicate::Api(_));
            if !is_checked_elsewhere
                && is_coming(&provides.package)
                && !all.iter().any(|other| predicate.surely_admits(&other.provides))
            {
                problems.push(Problem::new(
                    format!(
                        "{name} requires {predicate}, and no operator here is known to meet that"
                    ),
                    "install one that does, or pass --with-dependencies and --catalog",
                ));
            }
            if let Predicate::Package(package, range) = predicate
                && (is_coming(&provides.package) || is_coming(package))
                && let Some(other) = provider(package).filter(|it| !predicate.admits(&it.provides))
            {
                problems.push(Problem::new(
                    format!("{name} requires the package {package} in the range {range}, and would have {}", other.name),
                    "choose versions that suit each other; a Subscription in the namespace may not resolve until then",
                ));
            }
        }
    }
    problems
}

/// By name, or by a constraint that names nothing else.
fn required_package(property: &Property) -> Option<String> {
    match Requirement::of(property)?.predicate {
        Predicate::Package(package, _) => Some(package),
        _ => property.package(),
    }
}
