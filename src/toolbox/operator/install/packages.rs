//! Checks that the packages which operators require will be installed, in suitable versions. No
//! I/O.
//!
//! The results are only warnings, because the same software may have been installed without OLM.

use super::release::Release;
use super::snapshot::Snapshot;
use crate::olm::requirement::Requirement;
use crate::olm::{Operator, Predicate, Property};
use crate::toolbox::operator::problem::Problem;
use crate::toolbox::operator::resolve_context::operators_serving;

pub fn unmet_requirements(snapshot: &Snapshot, releases: &[Release]) -> Vec<Problem> {
    let is_new = |package: &str| releases.iter().any(|release| release.package == package);
    // These are the operators that the namespace will have after the install.
    let mut operators = operators_serving(&snapshot.operators.csvs, &snapshot.namespace);
    operators.retain(|operator| !is_new(&operator.provides.package));
    for release in releases {
        operators.push(Operator::of_csv(&release.csv, &release.package, release.declared.clone()));
    }

    let mut warnings = missing_packages(releases, &operators);
    for operator in &operators {
        let operator_is_new = is_new(&operator.provides.package);
        for Requirement { predicate, .. } in &operator.requires {
            match predicate {
                Predicate::Package(package, range) => {
                    if (operator_is_new || is_new(package))
                        && let Some(provider) = find_provider(&operators, package)
                        && !predicate.admits(&provider.provides)
                    {
                        warnings.push(Problem::new(
                            format!(
                                "{} requires the package {package} in the range {range}, and would have {}",
                                operator.name, provider.name
                            ),
                            "choose versions that suit each other; a Subscription in the namespace \
                             may not resolve until then",
                        ));
                    }
                }
                // A required API is checked against the cluster's discovery.
                Predicate::Api(_) => {}
                _ => {
                    if operator_is_new
                        && !operators.iter().any(|other| predicate.surely_admits(&other.provides))
                    {
                        warnings.push(Problem::new(
                            format!(
                                "{} requires {predicate}, and no operator here is known to meet that",
                                operator.name
                            ),
                            "install one that does, or pass --with-dependencies and --catalog",
                        ));
                    }
                }
            }
        }
    }
    warnings
}

fn missing_packages(releases: &[Release], operators: &[Operator]) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for property in releases.iter().flat_map(|release| &release.declared) {
        if let Some(package) = required_package(property)
            && find_provider(operators, &package).is_none()
        {
            warnings.push(Problem::new(
                format!("the package {package} is needed, and OLM has not installed it"),
                "install it first, or pass --with-dependencies and --catalog; a later Subscription \
                 in the namespace may not resolve without it",
            ));
        }
    }
    warnings
}

fn find_provider<'a>(operators: &'a [Operator], package: &str) -> Option<&'a Operator> {
    operators.iter().find(|operator| operator.provides.package == package)
}

/// The package that a property requires, directly or by a constraint that names nothing else.
fn required_package(property: &Property) -> Option<String> {
    match Requirement::of(property)?.predicate {
        Predicate::Package(package, _) => Some(package),
        // The requirement's range may be unreadable.
        _ => property.package(),
    }
}
