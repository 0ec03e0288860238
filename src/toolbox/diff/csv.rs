//! What an operator says of itself: its place among the versions, its install modes and its needs.

use std::collections::BTreeSet;

use super::change::{Change, Changes, Code};
use super::deployments::compare_related_images;
use crate::bundle::{Bundle, CSV_KIND};
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::olm::{Csv, Range, parse_version};

pub fn compare(bundles: [&Bundle; 2], all: &mut Vec<Change>) -> Result<()> {
    let [old, new] = bundles;
    let (csvs, changes) = (bundles.map(|it| &it.csv), &mut Changes::of(CSV_KIND, new.name(), all));
    // With nothing installed, there is no place among the versions to tell of.
    if !old.name().is_empty() {
        if old.package() != new.package() && bundles.iter().all(|it| !it.package().is_empty()) {
            let message =
                format!("is of the package {}, and not of {}", new.package(), old.package());
            changes.add(Code::PackageChanged, message);
        }
        upgrade_edge(&old.csv, &new.csv, changes);
        let modes = csvs.map(|it| it.supported_modes().into_iter().map(Into::into).collect());
        sets(modes, [Code::InstallModeRemoved, Code::InstallModeAdded], "supports", changes);
    }
    match csvs.map(|it| it.spec.min_kube_version.trim_start_matches('v')) {
        [old, new] if old == new => {}
        ["", new] => {
            changes.add(Code::MinKubeVersionChanged, format!("now needs Kubernetes {new}"))
        }
        [old, ""] => {
            changes.add(Code::MinKubeVersionChanged, format!("no longer asks for Kubernetes {old}"))
        }
        [old, new] => changes
            .add(Code::MinKubeVersionChanged, format!("needs Kubernetes {new} in place of {old}")),
    }
    let codes = [Code::DependencyRemoved, Code::DependencyAdded];
    sets([requirements(old)?, requirements(new)?], codes, "requires", changes);
    let served = csvs.map(|it| {
        it.spec.api_services.owned.iter().map(|it| format!("the API {}", it.api())).collect()
    });
    sets(served, [Code::ApiServiceRemoved, Code::ApiAdded], "serves", changes);
    compare_related_images(csvs, changes);
    Ok(())
}

fn upgrade_edge(old: &Csv, new: &Csv, changes: &mut Changes<'_>) {
    let (name, range) = (old.name(), new.annotation("olm.skipRange"));
    let skipped = Range::parse(range).zip(parse_version(&old.spec.version));
    let message = if new.name() == name {
        if new.release() != old.release() {
            let [old, new] = [old, new].map(Csv::release);
            let message = format!("keeps its name, and its release goes from {old:?} to {new:?}");
            changes.add(Code::NoUpgradeEdge, message);
        }
        return;
    } else if new.replaces() == name {
        format!("replaces {name}")
    } else if new.spec.skips.iter().any(|it| it == name) {
        format!("skips {name}")
    } else if skipped.is_some_and(|(range, version)| range.contains(&version)) {
        format!("skips {name}, which is in its olm.skipRange {range}")
    } else if new.is_older_than(old) {
        return changes.add(Code::NoUpgradeEdge, format!("is older than {name}"));
    } else {
        let message =
            format!("neither replaces nor skips {name}, though a catalog may say that it does");
        return changes.add(Code::NoUpgradeEdge, message);
    };
    changes.add(Code::UpgradeEdge, message);
}

fn requirements(bundle: &Bundle) -> Result<BTreeSet<String>> {
    let operator = bundle.as_declared()?;
    let native = bundle.csv.spec.native_apis.iter().map(|it| format!("API {it}"));
    Ok(operator.requires.iter().map(|it| it.predicate.to_string()).chain(native).collect())
}

fn sets(
    [old, new]: [BTreeSet<String>; 2],
    [lost, gained]: [Code; 2],
    verb: &str,
    changes: &mut Changes<'_>,
) {
    old.difference(&new).for_each(|it| changes.add(lost, format!("no longer {verb} {it}")));
    new.difference(&old).for_each(|it| changes.add(gained, format!("now {verb} {it}")));
}
