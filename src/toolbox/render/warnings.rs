//! Warns of what a bundle expects from OLM and the rendered objects cannot provide.

use std::collections::BTreeSet;

use crate::bundle::Bundle;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Json, ObjectExt};
use crate::olm::labels::{OPERATOR_NAMESPACE, PROPERTIES, TARGET_NAMESPACES};
use crate::olm::{Csv, Operator};
use crate::text::printable;

const CONDITION_VARIABLE: &str = "OPERATOR_CONDITION_NAME";
const OLM_GROUPS: [&str; 2] = ["operators.coreos.com", "packages.operators.coreos.com"];

pub fn warnings(bundles: &[Bundle]) -> Result<Vec<Error>> {
    let mut warnings = Vec::new();
    for bundle in bundles {
        for usage in uses_of_olm(bundle)? {
            warnings
                .push(warning(bundle, &usage).help("check that the operator works without OLM"));
        }
    }
    for (bundle, unmet) in bundles.iter().zip(unmet_requirements(bundles)?) {
        if !unmet.is_empty() {
            let what = format!("requires {}, which no source provides", join(unmet));
            let help = "install it first, or pass --with-dependencies and --catalog";
            warnings.push(warning(bundle, &what).help(help));
        }
    }
    Ok(warnings)
}

fn warning(bundle: &Bundle, what: &str) -> Error {
    ErrorKind::Invalid.because(printable(&format!("{} {what}", bundle.name())))
}

fn join(items: BTreeSet<String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// Each result is a sentence without its subject, which is the bundle.
fn uses_of_olm(bundle: &Bundle) -> Result<Vec<String>> {
    let mut uses = Vec::new();
    let resources = olm_resources_in_rules(&bundle.csv);
    if !resources.is_empty() {
        uses.push(format!("has permissions on {}, which only OLM provides", join(resources)));
    }

    // Searching the text finds a mention in any field: a variable, an argument or a volume.
    let deployments = bundle.decoded_csv()?.at("spec/install/spec/deployments").to_string();
    if deployments.contains(CONDITION_VARIABLE) {
        uses.push(format!("names {CONDITION_VARIABLE}, and only OLM makes an OperatorCondition"));
    }
    for key in annotations_read_by(&deployments) {
        if is_set_only_by_olm(key, &bundle.csv) {
            uses.push(format!("reads the pod's annotation {key}, which only OLM sets"));
        }
    }
    Ok(uses)
}

/// A rule for all API groups does not count, since it shows no interest in OLM.
fn olm_resources_in_rules(csv: &Csv) -> BTreeSet<String> {
    let mut resources = BTreeSet::new();
    for rule in csv.permissions().flat_map(|permission| permission.rules.iter().flatten()) {
        if !rule.api_groups.iter().any(|group| OLM_GROUPS.contains(&group.as_str())) {
            continue;
        }
        for resource in &rule.resources {
            let (name, _subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let name = if name == "*" { "all resources of operators.coreos.com" } else { name };
            resources.insert(name.to_owned());
        }
    }
    resources
}

/// The keys of the annotations that the Deployments in this JSON read through the downward API.
fn annotations_read_by(deployments: &str) -> BTreeSet<&str> {
    let after_bracket = deployments.split("metadata.annotations['").skip(1);
    after_bracket.filter_map(|rest| rest.split('\'').next()).collect()
}

fn is_set_only_by_olm(key: &str, csv: &Csv) -> bool {
    let is_rendered =
        key == TARGET_NAMESPACES || key == OPERATOR_NAMESPACE || !csv.annotation(key).is_empty();
    (key.starts_with("olm.") || key == PROPERTIES) && !is_rendered
}

/// For each bundle, what it requires and none of the bundles provides.
fn unmet_requirements(bundles: &[Bundle]) -> Result<Vec<BTreeSet<String>>> {
    let operators: Vec<_> = bundles.iter().map(Bundle::as_declared).collect::<Result<_>>()?;
    let unmet = unmet_among(&operators);
    if unmet.iter().all(BTreeSet::is_empty) {
        return Ok(unmet);
    }

    // A CRD that the CSV does not list also provides an API. Finding those means parsing the CRDs
    // again, so we do it only when something is missing.
    let operators: Vec<_> = bundles.iter().map(Bundle::as_operator).collect::<Result<_>>()?;
    Ok(unmet_among(&operators))
}

fn unmet_among(operators: &[Operator]) -> Vec<BTreeSet<String>> {
    let mut unmet_of_each = Vec::new();
    for operator in operators {
        let mut unmet = BTreeSet::new();
        for requirement in &operator.requires {
            let predicate = &requirement.predicate;
            if !operators.iter().any(|other| predicate.surely_admits(&other.provides)) {
                unmet.insert(predicate.to_string());
            }
        }
        unmet_of_each.push(unmet);
    }
    unmet_of_each
}
