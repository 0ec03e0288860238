//! Reports the permissions that each account gains and loses.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, Changes, Code, short_list};
use super::coverage::{Coverage, RequestBudget, Target};
use super::grants::{
    ANY_NAME, CLUSTER_ROLE, Grants, Holder, Rbac, RoleKey, SCOPES, SERVICE_ACCOUNT,
    UNKNOWN_ROLE_GROUP, URL_GROUP, rbac_wildcards,
};
use super::pair::Pair;
use crate::bundle::Bundle;
use crate::error::Result;
use crate::olm::Csv;

/// The groups, resources and verbs with which an account can obtain further permissions.
const SENSITIVE_WORDS: [&str; 9] = [
    "secrets",
    "serviceaccounts/token",
    "pods/exec",
    "nodes/proxy",
    "rbac.authorization.k8s.io",
    "admissionregistration.k8s.io",
    "security.openshift.io",
    "impersonate",
    UNKNOWN_ROLE_GROUP,
];

/// What one holder may do to one target.
struct Grant<'a> {
    holder: &'a Holder<'a>,
    target: Target<'a>,
    verbs: Vec<&'a str>,
}

pub fn compare(bundles: Pair<&Bundle>, all: &mut Vec<Change>) -> Result<()> {
    let rbac = bundles.try_map(Rbac::of)?;
    let csvs = bundles.map(|bundle| &bundle.csv);
    compare_aggregation(rbac.as_ref(), all)?;

    // An operator can be upgraded to a version that supports only AllNamespaces only from that
    // mode.
    let modes = csvs.map(Csv::supported_modes);
    let watches_all = modes.new == ["AllNamespaces"] && modes.old.contains(&"AllNamespaces");
    let grants = Pair {
        old: rbac.old.grants(watches_all, &rbac.new)?,
        new: rbac.new.grants(watches_all, &rbac.old)?,
    };
    let has_pods = csvs.map(|csv| !csv.strategy().deployments.is_empty());

    let mut gains = grants_beyond(&grants.new, &grants.old, has_pods.old);
    gains.sort_by_cached_key(Rank::of);
    for Grant { holder, target, verbs } in gains {
        let message = format!("gains {}", describe(&target, &verbs));
        Changes::of(holder.kind, &holder.name, all).add(Code::PermissionAdded, message);
    }
    for Grant { holder, target, verbs } in grants_beyond(&grants.old, &grants.new, has_pods.new) {
        let message = format!("loses {}", describe(&target, &verbs));
        Changes::of(holder.kind, &holder.name, all).add(Code::PermissionRemoved, message);
    }
    compare_deployment_accounts(csvs, grants.as_ref(), all)
}

/// What each holder has in `these` and not in `those`.
///
/// With `detect_renames`, one of the operator's own accounts that is only in `these` is taken for
/// a new name of the accounts that are only in `those`.
fn grants_beyond<'a>(
    these: &'a Grants<'a>,
    those: &'a Grants<'a>,
    detect_renames: bool,
) -> Vec<Grant<'a>> {
    let may_be_renamed = |holder: &Holder<'_>| {
        detect_renames && holder.kind == SERVICE_ACCOUNT && !holder.name.contains('/')
    };
    let mut under_other_names = Coverage::default();
    for (holder, coverage) in those {
        if may_be_renamed(holder) && !these.contains_key(holder) {
            under_other_names.add_all(coverage);
        }
    }

    let nothing = Coverage::default();
    let mut grants = Vec::new();
    for (holder, coverage) in these {
        let baseline = match those.get(holder) {
            Some(coverage) => coverage,
            None if may_be_renamed(holder) => &under_other_names,
            None => &nothing,
        };
        for (target, verbs) in coverage.beyond(baseline, rbac_wildcards) {
            grants.push(Grant { holder, target, verbs });
        }
    }
    grants
}

/// An existing ClusterRole with a wider selector may aggregate roles that only the cluster has.
fn compare_aggregation(rbac: Pair<&Rbac<'_>>, all: &mut Vec<Change>) -> Result<()> {
    let aggregators = rbac.map(Rbac::aggregators);
    let mut budget = RequestBudget::default();
    for (name, selectors) in aggregators.new {
        if !rbac.old.has_role(RoleKey { kind: CLUSTER_ROLE, name }) {
            continue;
        }
        let old_selectors = aggregators.old.get(name).map_or(&[][..], Vec::as_slice);
        for selector in selectors {
            budget.spend(old_selectors.iter().map(|old| old.size() + selector.size()).sum())?;
            if !old_selectors.iter().any(|old| selector.is_within(old)) {
                let message = format!("gains the rules of the ClusterRoles with {selector}");
                Changes::of(CLUSTER_ROLE, name, all).add(Code::PermissionAdded, message);
            }
        }
    }
    Ok(())
}

/// A Deployment also gains permissions by switching to another account that exists already. A new
/// Deployment is compared with the accounts of all the old ones.
fn compare_deployment_accounts(
    csvs: Pair<&Csv>,
    grants: Pair<&Grants<'_>>,
    all: &mut Vec<Change>,
) -> Result<()> {
    let accounts = csvs.map(accounts_by_deployment);
    if accounts.old.is_empty() {
        return Ok(());
    }
    let coverage = grants.map(coverage_by_account);
    let old_accounts: BTreeSet<&str> = accounts.old.values().copied().collect();
    let mut of_all_old_accounts = Coverage::default();
    for account in &old_accounts {
        if let Some(coverage) = coverage.old.get(account) {
            of_all_old_accounts.add_all(coverage);
        }
    }

    let nothing = Coverage::default();
    let mut budget = RequestBudget::default();
    for (deployment, account) in accounts.new {
        let baseline = match accounts.old.get(deployment) {
            Some(old) if *old != account => coverage.old.get(old).unwrap_or(&nothing),
            None if !old_accounts.contains(account) => &of_all_old_accounts,
            _ => continue,
        };
        let gained = match coverage.new.get(account) {
            Some(current) if coverage.old.contains_key(account) => {
                budget.spend(current.requests.len())?;
                let gains = current.beyond(baseline, rbac_wildcards);
                short_list(gains.iter().map(|(target, verbs)| describe(target, verbs)))
            }
            None if account != "default" => "whatever the cluster grants that account".into(),
            // All that a new account may do has been reported already.
            _ => continue,
        };
        if !gained.is_empty() {
            let message = format!("now runs as {account}, and so gains {gained}");
            Changes::of("Deployment", deployment, all).add(Code::PermissionAdded, message);
        }
    }
    Ok(())
}

fn accounts_by_deployment(csv: &Csv) -> BTreeMap<&str, &str> {
    let deployments = csv.strategy().deployments.iter();
    deployments.map(|deployment| (deployment.name.as_str(), deployment.service_account())).collect()
}

/// A binding may name the operator's own namespace, so an account's namespace is ignored here.
fn coverage_by_account<'g, 'a>(grants: &'g Grants<'a>) -> BTreeMap<&'g str, Coverage<'a>> {
    let mut accounts: BTreeMap<&str, Coverage<'_>> = BTreeMap::new();
    for (Holder { kind, name }, coverage) in grants {
        if *kind == SERVICE_ACCOUNT {
            let name = name.rsplit_once('/').map_or(name.as_str(), |(_namespace, name)| name);
            accounts.entry(name).or_default().add_all(coverage);
        }
    }
    accounts
}

/// Sorts the most important grants first. The fields are in the order in which they count.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_ordinary: bool,
    is_read_only: bool,
    is_limited_by_name: bool,
    scope: Option<usize>,
    has_limited_verbs: bool,
}

impl Rank {
    fn of(Grant { target, verbs, .. }: &Grant<'_>) -> Self {
        let is_sensitive = target.resource == "*"
            || SENSITIVE_WORDS.contains(&target.group)
            || SENSITIVE_WORDS.contains(&target.resource)
            || verbs.iter().any(|verb| SENSITIVE_WORDS.contains(verb));
        Self {
            is_ordinary: !is_sensitive,
            is_read_only: verbs.iter().all(|verb| matches!(*verb, "get" | "list" | "watch")),
            is_limited_by_name: target.qualifier != ANY_NAME && target.group != UNKNOWN_ROLE_GROUP,
            scope: SCOPES.iter().position(|scope| *scope == target.scope),
            has_limited_verbs: !verbs.contains(&"*"),
        }
    }
}

fn describe(target: &Target<'_>, verbs: &[&str]) -> String {
    let Target { scope, group, resource, qualifier: name } = *target;
    let verbs = if verbs.contains(&"*") { "*".into() } else { verbs.join(", ") };
    if group == UNKNOWN_ROLE_GROUP {
        format!("all that {}/{name} allows, {scope}", resource.to_lowercase())
    } else if group == URL_GROUP {
        format!("{verbs} on the URL {resource}")
    } else if name == ANY_NAME {
        format!("{verbs} on {} {scope}", target.describe_resource())
    } else {
        format!("{verbs} on {} named {name} {scope}", target.describe_resource())
    }
}
