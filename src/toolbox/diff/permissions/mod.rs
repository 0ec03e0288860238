//! Reports the permissions that each pod, and anybody else, gains and loses.

mod gains;
mod grants;
mod holder;
mod pods;
mod rbac;
mod request;
mod tokens;
mod written;

use self::gains::Gain;
use self::rbac::{Rbac, RoleKey};
use self::request::{ANY_NAME, CLUSTER_ROLE, OWN_OBJECT, SCOPES, UNKNOWN_GROUP, describe};
use super::change::{Change, Changes, Code};
use super::coverage::RequestBudget;
use super::pair::Pair;
use super::rest::Rest;
use crate::bundle::Bundle;
use crate::error::Result;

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
    UNKNOWN_GROUP,
];

pub fn compare(bundles: Pair<&Bundle>, rest: &mut Rest, all: &mut Vec<Change>) -> Result<()> {
    let rbac = bundles.try_map(Rbac::of)?;
    let grants = grants::of_both(rbac.as_ref())?;
    let mut changes = Vec::new();
    report_built_in_roles(rbac.as_ref(), &mut changes);
    compare_aggregation(rbac.as_ref(), &mut changes)?;
    tokens::compare(bundles, &mut changes)?;

    let mut gains = gains::find(grants.as_ref())?;
    gains.sort_by_cached_key(Rank::of);
    for gain in gains {
        report(&gain, Code::PermissionAdded, &mut changes);
    }
    for loss in gains::find(grants.as_ref().reversed())? {
        report(&loss, Code::PermissionRemoved, &mut changes);
    }

    written::compare(rbac.as_ref(), &mut changes)?;
    rest.claim("spec/install/spec/permissions");
    rest.claim("spec/install/spec/clusterPermissions");
    all.extend(changes);
    Ok(())
}

fn report(
    Gain { holder, deployment, target, verbs }: &Gain<'_>,
    code: Code,
    all: &mut Vec<Change>,
) {
    let (when, verb) =
        if code == Code::PermissionAdded { ("now", "gains") } else { ("no longer", "loses") };
    let change = format!("{verb} {}", describe(target, verbs));
    match deployment {
        Some(name) => {
            let message = format!("{when} runs as {holder}, and so {change}");
            Changes::of("Deployment", name, all).add(code, message);
        }
        None => Changes::of(holder.kind, &holder.to_string(), all).add(code, change),
    }
}

fn report_built_in_roles(rbac: Pair<&Rbac<'_>>, all: &mut Vec<Change>) {
    for key in rbac.new.roles.keys() {
        if key.is_built_in() && !rbac.old.roles.contains_key(key) {
            let message = "is now shipped, and overwrites any role of this name in the cluster";
            Changes::of(key.kind, key.name, all).add(Code::PermissionAdded, message);
        }
    }
}

/// An existing ClusterRole with a wider selector may aggregate roles that only the cluster has.
fn compare_aggregation(rbac: Pair<&Rbac<'_>>, all: &mut Vec<Change>) -> Result<()> {
    let aggregators = rbac.map(Rbac::aggregators);
    let mut budget = RequestBudget::default();
    for (name, selectors) in aggregators.new {
        let key = RoleKey { kind: CLUSTER_ROLE, name };
        if !key.is_built_in() && !rbac.old.roles.contains_key(&key) {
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

/// Sorts the most important gains first. The fields are in the order in which they count.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_on_own_object: bool,
    is_ordinary: bool,
    is_read_only: bool,
    is_limited_by_name: bool,
    scope: Option<usize>,
    has_limited_verbs: bool,
}

impl Rank {
    fn of(Gain { target, verbs, .. }: &Gain<'_>) -> Self {
        let is_sensitive = target.resource == "*"
            || SENSITIVE_WORDS.contains(&target.group)
            || SENSITIVE_WORDS.contains(&target.resource)
            || verbs.iter().any(|verb| SENSITIVE_WORDS.contains(verb));
        Self {
            is_on_own_object: target.qualifier == OWN_OBJECT,
            is_ordinary: !is_sensitive,
            is_read_only: verbs.iter().all(|verb| matches!(*verb, "get" | "list" | "watch")),
            is_limited_by_name: target.qualifier != ANY_NAME && target.group != UNKNOWN_GROUP,
            scope: SCOPES.iter().position(|scope| *scope == target.scope),
            has_limited_verbs: !verbs.contains(&"*"),
        }
    }
}
