//! Compares what two CSVs say about themselves: upgrade edges, install modes and properties.

use std::collections::BTreeSet;

use serde_json::Value;

use super::change::{Change, Changes, Code};
use super::left_out;
use super::pair::Pair;
use super::rest::Rest;
use crate::bundle::{Bundle, CSV_KIND, Entry, Secrecy};
use crate::error::Result;
use crate::k8s::{Json, ObjectExt};
use crate::olm::requirement::Requirement;
use crate::olm::{ApiKind, Csv, Range, parse_version};

pub fn compare(bundles: Pair<&Bundle>, rest: &mut Rest, all: &mut Vec<Change>) -> Result<()> {
    let csvs = bundles.map(|bundle| &bundle.csv);
    let changes = &mut Changes::of(CSV_KIND, bundles.new.name(), all);

    if is_upgrade(bundles) {
        compare_packages(bundles.map(Bundle::package), changes);
        report_upgrade_edge(csvs, changes);
        compare_install_modes(csvs, rest, changes);
    }
    compare_min_kube_versions(csvs, rest, changes);
    compare_requirements(bundles, rest, changes)?;

    let apis = csvs.map(owned_api_services);
    let reported = compare_sets(apis, "serves", Code::ApiServiceRemoved, Code::ApiAdded, changes);
    rest.claim_items("spec/apiservicedefinitions/owned", |service| {
        reported.contains(&format!("the API {}", described_api(service)))
    });
    Ok(())
}

/// Reports each difference between the CSVs that no rule has explained.
pub fn report_rest(bundles: Pair<&Bundle>, rest: Rest, all: &mut Vec<Change>) {
    if !is_upgrade(bundles) {
        return;
    }
    let changes = &mut Changes::of(CSV_KIND, bundles.new.name(), all);
    // An example among the annotations may be a Secret.
    let secrecy = bundles.map(|bundle| bundle.csv_entry().map(Entry::secrecy));
    let is_public = secrecy.map(|secrecy| secrecy == Some(Secrecy::Public)).both();
    for difference in rest.differences() {
        let mut message =
            if is_public { difference.with_values() } else { difference.without_values() };
        if difference.path.starts_with("metadata.annotations") {
            message += ", on the pods too";
        }
        changes.add(Code::CsvChanged, message);
    }
}

/// An old bundle without a name means that nothing is installed yet.
fn is_upgrade(bundles: Pair<&Bundle>) -> bool {
    !bundles.old.name().is_empty()
}

fn compare_packages(Pair { old, new }: Pair<&str>, changes: &mut Changes<'_>) {
    if old != new && !old.is_empty() && !new.is_empty() {
        changes.add(Code::PackageChanged, format!("is of the package {new}, and not of {old}"));
    }
}

fn report_upgrade_edge(Pair { old, new }: Pair<&Csv>, changes: &mut Changes<'_>) {
    let name = old.name();
    if new.name() == name {
        let (from, to) = (old.release(), new.release());
        if from != to {
            let message = format!("keeps its name, and its release goes from {from:?} to {to:?}");
            changes.add(Code::NoUpgradeEdge, message);
        }
    } else if let Some(edge) = upgrade_edge(old, new) {
        changes.add(Code::UpgradeEdge, edge);
    } else if new.is_older_than(old) {
        changes.add(Code::NoUpgradeEdge, format!("is older than {name}"));
    } else {
        let message =
            format!("neither replaces nor skips {name}, though a catalog may say that it does");
        changes.add(Code::NoUpgradeEdge, message);
    }
}

/// Describes how `new` says that it is an upgrade of `old`.
fn upgrade_edge(old: &Csv, new: &Csv) -> Option<String> {
    let name = old.name();
    if new.replaces() == name {
        return Some(format!("replaces {name}"));
    }
    if new.spec.skips.iter().any(|skipped| skipped == name) {
        return Some(format!("skips {name}"));
    }
    let skip_range = new.annotation("olm.skipRange");
    if Range::parse(skip_range)?.contains(&parse_version(&old.spec.version)?) {
        return Some(format!("skips {name}, which is in its olm.skipRange {skip_range}"));
    }
    None
}

fn compare_install_modes(csvs: Pair<&Csv>, rest: &mut Rest, changes: &mut Changes<'_>) {
    let modes = csvs.map(|csv| csv.supported_modes().into_iter().map(String::from).collect());
    let reported =
        compare_sets(modes, "supports", Code::InstallModeRemoved, Code::InstallModeAdded, changes);
    rest.claim_items("spec/installModes", |mode| reported.contains(mode.text("type")));
}

fn compare_min_kube_versions(csvs: Pair<&Csv>, rest: &mut Rest, changes: &mut Changes<'_>) {
    let Pair { old, new } = csvs.map(|csv| csv.spec.min_kube_version.trim_start_matches('v'));
    if old == new {
        return;
    }
    let message = if old.is_empty() {
        format!("now needs Kubernetes {new}")
    } else if new.is_empty() {
        format!("no longer asks for Kubernetes {old}")
    } else {
        format!("needs Kubernetes {new} in place of {old}")
    };
    changes.add(Code::MinKubeVersionChanged, message);
    rest.claim("spec/minKubeVersion");
}

fn compare_requirements(
    bundles: Pair<&Bundle>,
    rest: &mut Rest,
    changes: &mut Changes<'_>,
) -> Result<()> {
    let requirements = bundles.try_map(requirements)?;
    let (removed, added) = (Code::DependencyRemoved, Code::DependencyAdded);
    let reported = compare_sets(requirements, "requires", removed, added, changes);
    for list in [
        "spec/customresourcedefinitions/required",
        "spec/apiservicedefinitions/required",
        "spec/nativeAPIs",
    ] {
        rest.claim_items(list, |api| reported.contains(&format!("API {}", described_api(api))));
    }

    if is_upgrade(bundles) {
        let properties = bundles.try_map(|bundle| other_properties(bundle, &reported))?;
        compare_sets(properties, "has the property", Code::CsvChanged, Code::CsvChanged, changes);
    }
    Ok(())
}

/// The API that an entry of one of the CSV's lists describes. A CRD has its group in its name.
fn described_api(entry: &Value) -> ApiKind {
    let (version, kind) = (entry.text("version"), entry.text("kind"));
    match entry.text("group") {
        "" => ApiKind::of_crd(entry.text("name"), version, kind),
        group => ApiKind::new(group, version, kind),
    }
}

/// OLM writes the properties into an annotation of the CSV.
fn other_properties(bundle: &Bundle, reported: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    let mut properties = BTreeSet::new();
    for property in bundle.properties()? {
        let is_reported = Requirement::of(&property)
            .is_some_and(|requirement| reported.contains(&requirement.predicate.to_string()));
        if !is_reported && !left_out::has_property(&property) {
            properties.insert(format!("{} {}", property.r#type, property.value));
        }
    }
    Ok(properties)
}

fn requirements(bundle: &Bundle) -> Result<BTreeSet<String>> {
    let mut requirements = BTreeSet::new();
    for requirement in bundle.as_declared()?.requires {
        requirements.insert(requirement.predicate.to_string());
    }
    for api in &bundle.csv.spec.native_apis {
        requirements.insert(format!("API {api}"));
    }
    Ok(requirements)
}

fn owned_api_services(csv: &Csv) -> BTreeSet<String> {
    csv.spec.api_services.owned.iter().map(|service| format!("the API {}", service.api())).collect()
}

/// Returns the items that it has reported.
fn compare_sets(
    Pair { old, new }: Pair<BTreeSet<String>>,
    verb: &str,
    removed: Code,
    added: Code,
    changes: &mut Changes<'_>,
) -> BTreeSet<String> {
    for item in old.difference(&new) {
        changes.add(removed, format!("no longer {verb} {item}"));
    }
    for item in new.difference(&old) {
        changes.add(added, format!("now {verb} {item}"));
    }
    &old ^ &new
}
