//! What a bundle shows that it expects of OLM, and the rendered objects cannot give it.

use std::collections::BTreeSet;

use crate::bundle::Bundle;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Json, Kind, ObjectExt};
use crate::olm::labels::{OPERATOR_NAMESPACE, PROPERTIES, TARGET_NAMESPACES};
use crate::olm::{Csv, Operator};
use crate::text::printable;

const CONDITION_VARIABLE: &str = "OPERATOR_CONDITION_NAME";

pub fn warnings(bundles: &[Bundle]) -> Result<Vec<Error>> {
    let mut all = Vec::new();
    let mut warn = |bundle: &Bundle, what: String, help| {
        let what = format!("{} {what}", bundle.name());
        all.push(ErrorKind::Invalid.because(printable(&what)).help(help));
    };
    let help = "check that the operator works without OLM";
    for bundle in bundles {
        let resources = Vec::from_iter(resources_of_olm(&bundle.csv)).join(", ");
        if !resources.is_empty() {
            warn(bundle, format!("has permissions on {resources}, which only OLM provides"), help);
        }
        let pods = bundle.decoded_csv()?.at("spec/install/spec/deployments").to_string();
        if pods.contains(CONDITION_VARIABLE) {
            let what =
                format!("names {CONDITION_VARIABLE}, and only OLM makes an OperatorCondition");
            warn(bundle, what, help);
        }
        for key in annotations_of_olm(&bundle.csv, &pods) {
            warn(bundle, format!("reads the pod's annotation {key}, which only OLM sets"), help);
        }
    }
    let help = "install it first, or pass --with-dependencies and --catalog";
    for (bundle, needs) in bundles.iter().zip(unmet(bundles)?).filter(|(_, it)| !it.is_empty()) {
        warn(bundle, format!("requires {needs}, which no source provides"), help);
    }
    Ok(all)
}

/// A wildcard for the group says nothing of OLM.
fn resources_of_olm(csv: &Csv) -> BTreeSet<&str> {
    let is_olms = |group: &String| group.trim_start_matches("packages.") == Kind::CSV.group;
    let rules = csv.permissions().flat_map(|it| it.rules.iter().flatten());
    let resources =
        rules.filter(|it| it.api_groups.iter().any(is_olms)).flat_map(|it| &it.resources);
    let names = resources.filter_map(|it| it.split('/').next());
    names.map(|it| if it == "*" { "all resources of operators.coreos.com" } else { it }).collect()
}

/// `pods` is the JSON of its Deployments.
fn annotations_of_olm<'a>(csv: &Csv, pods: &'a str) -> BTreeSet<&'a str> {
    let read = pods.split("metadata.annotations['").skip(1).filter_map(|it| it.split('\'').next());
    let is_set = |key: &str| {
        [TARGET_NAMESPACES, OPERATOR_NAMESPACE].contains(&key) || !csv.annotation(key).is_empty()
    };
    read.filter(|key| (key.starts_with("olm.") || *key == PROPERTIES) && !is_set(key)).collect()
}

/// For each bundle, as a list in a sentence.
fn unmet(bundles: &[Bundle]) -> Result<Vec<String>> {
    let mut operators: Vec<Operator> =
        bundles.iter().map(Bundle::as_declared).collect::<Result<_>>()?;
    let unmet = |all: &[Operator]| {
        let needs = |operator: &Operator| {
            let needs = operator.requires.iter().map(|it| &it.predicate);
            let needs =
                needs.filter(|it| !all.iter().any(|other| it.surely_admits(&other.provides)));
            Vec::from_iter(BTreeSet::from_iter(needs.map(ToString::to_string))).join(", ")
        };
        Vec::from_iter(all.iter().map(needs))
    };
    // A CRD that its CSV does not list provides an API too, but finding those takes a second reading.
    if unmet(&operators).iter().any(|it| !it.is_empty()) {
        operators = bundles.iter().map(Bundle::as_operator).collect::<Result<_>>()?;
    }
    Ok(unmet(&operators))
}
