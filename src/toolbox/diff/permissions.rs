//! The permissions that each account gains and loses.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, Changes, Code};
use super::coverage::{Budget, Coverage, by_target, resource_name};
use super::grants::{ANY_NAME, BOUND, Grants, Holder, Rbac, SCOPES, URL, wider};
use super::paths::some_of;
use crate::error::Result;
use crate::k8s::Json;
use crate::olm::Csv;

const ACCOUNT: &str = "ServiceAccount";
/// What leads to more than itself.
const SENSITIVE: [&str; 9] = [
    "secrets",
    "serviceaccounts/token",
    "pods/exec",
    "nodes/proxy",
    "rbac.authorization.k8s.io",
    "admissionregistration.k8s.io",
    "security.openshift.io",
    "impersonate",
    BOUND,
];

pub fn compare(csvs: [&Csv; 2], [old, new]: [Rbac<'_>; 2], all: &mut Vec<Change>) -> Result<()> {
    let modes = csvs.map(Csv::supported_modes);
    let is_global = modes[1] == ["AllNamespaces"] && modes[0].contains(&"AllNamespaces");
    let kept =
        BTreeSet::from_iter(old.objects.keys().copied().filter(|it| new.objects.contains_key(it)));
    let runs_pods = |rbac: &Rbac<'_>| !rbac.csv.items("spec/install/spec/deployments").is_empty();
    let (was_running, is_running) = (runs_pods(&old), runs_pods(&new));
    widened_selectors([&old, &new], all)?;
    let (old, new) = (old.grants(is_global, &kept)?, new.grants(is_global, &kept)?);

    let mut gains = beyond(&new, &old, was_running);
    gains.sort_by_cached_key(|(_, target, verbs)| rank(target, verbs));
    for ((kind, name), target, verbs) in gains {
        Changes::of(kind, name, all)
            .add(Code::PermissionAdded, format!("gains {}", words(target, &verbs)));
    }
    for ((kind, name), target, verbs) in beyond(&old, &new, is_running) {
        Changes::of(kind, name, all)
            .add(Code::PermissionRemoved, format!("loses {}", words(target, &verbs)));
    }
    switched_accounts(csvs, [&old, &new], all)
}

type Grant<'g, 'a> = (&'g Holder<'a>, [&'a str; 4], Vec<&'a str>);

/// What each holder has in `these` and not in `those`. One of the operator's own accounts that is
/// only in `these` is taken for a new name of those that are only in `those`.
fn beyond<'g, 'a>(
    these: &'g Grants<'a>,
    those: &Grants<'_>,
    may_rename: bool,
) -> Vec<Grant<'g, 'a>> {
    let is_own = |(kind, name): &Holder<'_>| may_rename && *kind == ACCOUNT && !name.contains('/');
    let renamed = those.iter().filter(|(holder, _)| is_own(holder) && !these.contains_key(holder));
    let (renamed, nothing) = (Coverage::union(renamed.map(|(_, it)| it)), Coverage::default());
    let each = these.iter().flat_map(|(holder, coverage)| {
        let other = those.get(holder).unwrap_or(if is_own(holder) { &renamed } else { &nothing });
        let targets = by_target(coverage.beyond(other, wider)).into_iter();
        targets.map(move |(target, verbs)| (holder, target, verbs))
    });
    each.collect()
}

/// A ClusterRole that was there already may now aggregate roles that only the cluster has.
fn widened_selectors([old, new]: [&Rbac<'_>; 2], all: &mut Vec<Change>) -> Result<()> {
    let (before, mut budget) = (old.aggregators(), Budget::default());
    for (name, selectors) in new.aggregators() {
        let earlier = before.get(name).map_or(&[][..], Vec::as_slice);
        for selector in
            selectors.iter().filter(|_| old.objects.contains_key(&("ClusterRole", name)))
        {
            budget.spend(earlier.iter().map(|it| it.size() + selector.size()).sum())?;
            if !earlier.iter().any(|it| selector.is_within(it)) {
                let message = format!("gains the rules of the ClusterRoles with {selector}");
                Changes::of("ClusterRole", name, all).add(Code::PermissionAdded, message);
            }
        }
    }
    Ok(())
}

/// A Deployment also gains by running as another account that was there already. A new Deployment is
/// held against the accounts of all the old ones.
fn switched_accounts(
    csvs: [&Csv; 2],
    grants: [&Grants<'_>; 2],
    all: &mut Vec<Change>,
) -> Result<()> {
    let [before, after] = csvs.map(|csv| {
        let deployments = csv.strategy().deployments.iter();
        BTreeMap::from_iter(deployments.map(|it| (&it.name, it.service_account())))
    });
    let ([old, new], mut budget) = (grants.map(by_account), Budget::default());
    let in_use = BTreeSet::from_iter(before.values().copied());
    let of_all = Coverage::union(in_use.iter().filter_map(|it| old.get(it)));
    let nothing = Coverage::default();
    for (name, is) in after.into_iter().filter(|_| !before.is_empty()) {
        let had = match before.get(name) {
            Some(was) if *was != is => old.get(was).unwrap_or(&nothing),
            None if !in_use.contains(is) => &of_all,
            _ => continue,
        };
        let gained = match new.get(is) {
            Some(has) if old.contains_key(is) => {
                budget.spend(has.0.len())?;
                let gained = by_target(has.beyond(had, wider)).into_iter();
                some_of(gained.map(|(target, verbs)| words(target, &verbs)))
            }
            None if is != "default" => "whatever the cluster grants that account".into(),
            // All that a new account has is told of already.
            _ => continue,
        };
        if !gained.is_empty() {
            let message = format!("now runs as {is}, and so gains {gained}");
            Changes::of("Deployment", name, all).add(Code::PermissionAdded, message);
        }
    }
    Ok(())
}

/// A binding may name the operator's own namespace, so an account's namespace does not count here.
fn by_account<'g, 'a>(grants: &'g Grants<'a>) -> BTreeMap<&'g str, Coverage<'a>> {
    let mut all: BTreeMap<_, Coverage<'_>> = BTreeMap::new();
    for ((_, name), coverage) in grants.iter().filter(|((kind, _), _)| *kind == ACCOUNT) {
        all.entry(name.rsplit('/').next().unwrap_or(name)).or_default().0.extend(&coverage.0);
    }
    all
}

/// The most telling sort first.
fn rank(&[scope, group, resource, name]: &[&str; 4], verbs: &[&str]) -> impl Ord + use<> {
    let mut words = [group, resource].into_iter().chain(verbs.iter().copied());
    let is_sensitive = resource == "*" || words.any(|it| SENSITIVE.contains(&it));
    let only_reads = verbs.iter().all(|it| ["get", "list", "watch"].contains(it));
    let is_named = name != ANY_NAME && group != BOUND;
    (
        !is_sensitive,
        only_reads,
        is_named,
        SCOPES.iter().position(|it| *it == scope),
        !verbs.contains(&"*"),
    )
}

fn words([scope, group, resource, name]: [&str; 4], verbs: &[&str]) -> String {
    let verbs = if verbs.contains(&"*") { "*".into() } else { verbs.join(", ") };
    let what = match (group, name) {
        (BOUND, _) => format!("all that {}/{name} allows,", resource.to_lowercase()),
        (URL, _) => return format!("{verbs} on the URL {resource}"),
        (_, ANY_NAME) => format!("{verbs} on {}", resource_name(group, resource)),
        _ => format!("{verbs} on {} named {name}", resource_name(group, resource)),
    };
    format!("{what} {scope}")
}
