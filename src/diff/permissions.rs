//! The permissions that each account gains and loses.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, Changes, Code};
use super::coverage::{Coverage, by_target, resource_name};
use super::grants::{AGGREGATED, ANY_NAME, BOUND, Grants, Holder, Rbac, SCOPES, URL, wider};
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
    switched_accounts(csvs, [&old, &new], all);
    Ok(())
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

/// A Deployment also gains by running as another account that was there already.
fn switched_accounts(csvs: [&Csv; 2], [old, new]: [&Grants<'_>; 2], all: &mut Vec<Change>) {
    let [before, after] = csvs.map(|csv| {
        let deployments = csv.strategy().deployments.iter();
        BTreeMap::from_iter(deployments.map(|it| (&it.name, it.spec.template.spec.account())))
    });
    let (nothing, mut compared) = (Coverage::default(), BTreeSet::new());
    for (name, is) in after {
        let Some(was) = before.get(name).filter(|was| **was != is) else { continue };
        let (from, to) = ((ACCOUNT, (*was).to_owned()), (ACCOUNT, is.to_owned()));
        let Some(has) =
            new.get(&to).filter(|_| old.contains_key(&to) && compared.insert((was, is)))
        else {
            continue;
        };
        let gained = by_target(has.beyond(old.get(&from).unwrap_or(&nothing), wider));
        let gained = some_of(gained.into_iter().map(|(target, verbs)| words(target, &verbs)));
        if !gained.is_empty() {
            let message = format!("runs as {is} and no longer as {was}, and so gains {gained}");
            Changes::of("Deployment", name, all).add(Code::PermissionAdded, message);
        }
    }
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
        (AGGREGATED, _) if resource.is_empty() => "the rules of every ClusterRole,".into(),
        (AGGREGATED, _) => format!("the rules of the ClusterRoles labelled {resource}: {name},"),
        (URL, _) => return format!("{verbs} on the URL {resource}"),
        (_, ANY_NAME) => format!("{verbs} on {}", resource_name(group, resource)),
        _ => format!("{verbs} on {} named {name}", resource_name(group, resource)),
    };
    format!("{what} {scope}")
}
