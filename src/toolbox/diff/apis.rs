//! Reports the APIs that an operator newly claims, although they exist without it.
//!
//! For each API that a CSV owns, OLM adds rules to the roles `admin`, `edit` and `view`. That is
//! ordinary for a new API, which has no objects yet. For any other, it opens up what is there.

use std::collections::BTreeSet;

use super::change::{Change, Changes, Code};
use super::pair::Pair;
use super::rest::Rest;
use crate::bundle::{Bundle, CRD_KIND};
use crate::k8s::Json;
use crate::olm::{CrdDescription, Csv};

const OPENED: &str = "so OLM lets all who have the role admin, edit or view use its resources";

pub fn compare_owned(bundles: Pair<&Bundle>, rest: &mut Rest, all: &mut Vec<Change>) {
    let csvs = bundles.map(|bundle| &bundle.csv);
    let shipped = bundles.map(shipped_crds);
    let owned = csvs.map(|csv| names(&csv.spec.crds.owned));
    let required = names(&csvs.old.spec.crds.required);

    // The CRDs that only one version ships are reported with the other objects.
    let mut reported = &shipped.old ^ &shipped.new;
    for &name in shipped.new.union(&owned.new) {
        let group = name.split_once('.').map_or("", |(_, group)| group);
        let is_newly_shipped = shipped.new.contains(name) && !shipped.old.contains(name);
        let is_newly_owned = owned.new.contains(name) && !owned.old.contains(name);
        let message = if is_newly_shipped && (is_reserved(group) || required.contains(name)) {
            "belongs to others, and the bundle now overwrites it".into()
        } else if is_newly_owned && !shipped.new.contains(name) {
            format!("is now owned although the bundle does not ship it, {OPENED}")
        } else if is_newly_owned && !is_newly_shipped {
            format!("is now owned, {OPENED}")
        } else {
            continue;
        };
        Changes::of(CRD_KIND, name, all).add(Code::ApiClaimed, message);
        reported.insert(name);
    }
    // An entry that both versions have may differ in more than has been reported.
    let reported = &reported & &(&owned.old ^ &owned.new);
    rest.claim_items("spec/customresourcedefinitions/owned", |crd| {
        reported.contains(crd.text("name"))
    });

    compare_api_services(csvs, &required, all);
}

/// An APIService receives all requests for its group and version.
fn compare_api_services(csvs: Pair<&Csv>, required_crds: &BTreeSet<&str>, all: &mut Vec<Change>) {
    let mut groups_of_others: BTreeSet<&str> =
        required_crds.iter().filter_map(|name| Some(name.split_once('.')?.1)).collect();
    groups_of_others.extend(csvs.old.spec.api_services.required.iter().map(|api| &*api.group));

    let Pair { old, new } = csvs.map(|csv| {
        let apis = csv.spec.api_services.owned.iter();
        apis.map(|api| (api.group.as_str(), api.version.as_str())).collect::<BTreeSet<_>>()
    });
    for (group, version) in new.difference(&old) {
        if is_reserved(group) || groups_of_others.contains(group) {
            let message = format!("belongs to others, and the operator now serves it, {OPENED}");
            Changes::of("APIService", &format!("{version}.{group}"), all)
                .add(Code::ApiClaimed, message);
        }
    }
}

fn names(crds: &[CrdDescription]) -> BTreeSet<&str> {
    crds.iter().map(|crd| crd.name.as_str()).collect()
}

fn shipped_crds(bundle: &Bundle) -> BTreeSet<&str> {
    let crds = bundle.objects().filter(|(_, object)| object.kind == CRD_KIND);
    crds.map(|(_, object)| object.name.as_str()).collect()
}

/// Whether the group is one of Kubernetes' or of OLM's.
fn is_reserved(group: &str) -> bool {
    let is_below = |domain| group.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
    !group.contains('.')
        || group == "operators.coreos.com"
        || ["k8s.io", "kubernetes.io", "operators.coreos.com"].into_iter().any(is_below)
}
