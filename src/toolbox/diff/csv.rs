//! Compares what two CSVs say about themselves: upgrade edges, install modes and requirements.

use std::collections::BTreeSet;

use super::change::{Change, Changes, Code};
use super::deployments::compare_related_images;
use super::pair::Pair;
use crate::bundle::{Bundle, CSV_KIND};
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::olm::{Csv, Range, parse_version};

pub fn compare(bundles: Pair<&Bundle>, all: &mut Vec<Change>) -> Result<()> {
    let csvs = bundles.map(|bundle| &bundle.csv);
    let changes = &mut Changes::of(CSV_KIND, bundles.new.name(), all);

    // An old bundle without a name means that nothing is installed yet.
    if !bundles.old.name().is_empty() {
        compare_packages(bundles.map(Bundle::package), changes);
        report_upgrade_edge(csvs, changes);
        let modes = csvs.map(|csv| csv.supported_modes().into_iter().map(String::from).collect());
        compare_sets(modes, "supports", Code::InstallModeRemoved, Code::InstallModeAdded, changes);
    }
    compare_min_kube_versions(csvs, changes);

    let requirements = bundles.try_map(requirements)?;
    compare_sets(requirements, "requires", Code::DependencyRemoved, Code::DependencyAdded, changes);
    let apis = csvs.map(owned_api_services);
    compare_sets(apis, "serves", Code::ApiServiceRemoved, Code::ApiAdded, changes);
    compare_related_images(csvs, changes);
    Ok(())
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

fn compare_min_kube_versions(csvs: Pair<&Csv>, changes: &mut Changes<'_>) {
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

fn compare_sets(
    Pair { old, new }: Pair<BTreeSet<String>>,
    verb: &str,
    removed: Code,
    added: Code,
    changes: &mut Changes<'_>,
) {
    for item in old.difference(&new) {
        changes.add(removed, format!("no longer {verb} {item}"));
    }
    for item in new.difference(&old) {
        changes.add(added, format!("now {verb} {item}"));
    }
}
