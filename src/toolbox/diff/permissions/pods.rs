//! Lists an operator's pods with their accounts, and finds the earlier version of each.

use std::collections::{BTreeMap, BTreeSet};

use crate::k8s::PodSpecExt;
use crate::olm::Csv;

pub const DEFAULT_ACCOUNT: &str = "default";

/// The pods of one Deployment.
pub struct Pod<'a> {
    pub account: &'a str,
    /// Whether it serves a webhook or an API.
    pub is_server: bool,
    /// The last part of each image's name. It is usually the same in all versions.
    pub programs: BTreeSet<&'a str>,
}

pub fn by_deployment(csv: &Csv) -> BTreeMap<&str, Pod<'_>> {
    let servers = csv.servers();
    let mut pods = BTreeMap::new();
    for deployment in &csv.strategy().deployments {
        let is_server = servers.contains(deployment.name.as_str());
        let spec = deployment.pod_spec();
        // For a server, OLM fills in `serviceAccountName`, which outranks the deprecated field.
        let account_name = spec.and_then(|spec| spec.service_account_name.as_deref());
        let account = if is_server && account_name.is_none_or(str::is_empty) {
            DEFAULT_ACCOUNT
        } else {
            deployment.service_account()
        };

        let containers = spec.into_iter().flat_map(PodSpecExt::all_containers);
        let images = containers.filter_map(|container| container.image.as_deref());
        let programs = images.filter_map(program).collect();
        pods.insert(deployment.name.as_str(), Pod { account, is_server, programs });
    }
    pods
}

fn program(image: &str) -> Option<&str> {
    image.rsplit('/').next()?.split([':', '@']).next()
}

/// Takes new names for renamings of old ones, the closest first. No name is in two pairs.
///
/// `distance` returns `None` when it can do no more work. The names that are left stay single.
pub fn pair_up<'a, D: Ord>(
    new_names: &[&'a str],
    old_names: &[&'a str],
    mut distance: impl FnMut(&'a str, &'a str) -> Option<D>,
) -> BTreeMap<&'a str, &'a str> {
    let all = new_names.iter().flat_map(|&new| old_names.iter().map(move |&old| (new, old)));
    let mut candidates: Vec<_> =
        all.map_while(|(new, old)| Some((distance(new, old)?, new, old))).collect();
    candidates.sort();

    let mut pairs = BTreeMap::new();
    let mut taken = BTreeSet::new();
    for (_, new, old) in candidates {
        if !pairs.contains_key(new) && taken.insert(old) {
            pairs.insert(new, old);
        }
    }
    pairs
}
