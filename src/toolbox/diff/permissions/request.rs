//! Turns RBAC rules into requests, says which requests include others, and puts them into words.

use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::error::Result;
use crate::toolbox::diff::coverage::{
    Coverage, Request, RequestBudget, Rule, Target, Wildcards, optional_words, words,
};

pub const CLUSTER: &str = "cluster-wide";
pub const CLUSTER_IF_WATCHED: &str = "cluster-wide, if it watches all namespaces";
pub const KUBE_SYSTEM: &str = "in kube-system";
/// These always include the operator's own.
pub const WATCHED_NAMESPACES: &str = "in the watched namespaces";
pub const OWN_NAMESPACE: &str = "in its own namespace";
/// The scopes of a request, widest first.
pub const SCOPES: [&str; 5] =
    [CLUSTER, CLUSTER_IF_WATCHED, WATCHED_NAMESPACES, KUBE_SYSTEM, OWN_NAMESPACE];

// No real group or name has a NUL character, so these markers cannot be confused with one.
/// The group of a request for a non-resource URL. Its resource is that URL.
const URL_GROUP: &str = "\0url";
/// The group of a request that stands for rules which only the cluster knows. Its resource and its
/// qualifier are the kind and the name of the role or the account that has them.
pub const UNKNOWN_GROUP: &str = "\0unknown";
/// The qualifier of a rule without `resourceNames`.
pub const ANY_NAME: &str = "\0any";
/// The qualifier for an object that OLM makes for the operator, whose name may change.
pub const OWN_OBJECT: &str = "\0own";

pub const SERVICE_ACCOUNT: &str = "ServiceAccount";
pub const CLUSTER_ROLE: &str = "ClusterRole";
const CLUSTER_ADMIN: &str = "cluster-admin";

/// No published URL is half as long. A longer wildcard is taken to match only itself.
const MAX_URL_PREFIX_BYTES: usize = 128;

pub fn requests_of<'a>(
    rules: &'a [PolicyRule],
    scope: &'static str,
    budget: &mut RequestBudget,
) -> Result<Coverage<'a>> {
    let mut coverage = Coverage::default();
    for rule in rules {
        let urls = optional_words(&rule.non_resource_urls);
        let mut rule = Rule {
            scopes: vec![scope],
            groups: optional_words(&rule.api_groups),
            resources: optional_words(&rule.resources),
            qualifiers: optional_words(&rule.resource_names),
            verbs: words(&rule.verbs),
        };
        if rule.qualifiers.is_empty() {
            rule.qualifiers.push(ANY_NAME);
        }
        // Reading the lists takes time even if their product is empty.
        let lists = [&rule.groups, &rule.resources, &rule.qualifiers, &urls, &rule.verbs];
        budget.spend(lists.into_iter().map(Vec::len).sum())?;
        coverage.add(&rule, budget)?;

        // A URL is in no namespace.
        if scope == CLUSTER {
            let (groups, qualifiers) = (vec![URL_GROUP], vec![ANY_NAME]);
            coverage.add(&Rule { groups, resources: urls, qualifiers, ..rule }, budget)?;
        }
    }
    Ok(coverage)
}

/// Stands for all that the cluster lets a role or an account do.
pub fn unknown<'a>(scope: &'a str, kind: &'a str, name: &'a str) -> Request<'a> {
    let target = Target { scope, group: UNKNOWN_GROUP, resource: kind, qualifier: name };
    Request { target, verb: "" }
}

pub fn allows(coverage: &Coverage<'_>, request: &Request<'_>) -> bool {
    let matches = |request: &Request<'_>| coverage.matches(request, wildcards);
    let Target { scope, group, qualifier, .. } = request.target;
    if matches(request) || matches(&unknown(scope, CLUSTER_ROLE, CLUSTER_ADMIN)) {
        return true;
    }
    let allows_all_of = |group| {
        let target = Target { scope, group, resource: "*", qualifier: ANY_NAME };
        matches(&Request { target, verb: "*" })
    };
    let may_have_urls = scope == CLUSTER && included_roles(qualifier).is_empty();
    group == UNKNOWN_GROUP && allows_all_of("*") && (!may_have_urls || allows_all_of(URL_GROUP))
}

/// For one of Kubernetes' roles for users, itself and those whose rules it aggregates.
pub fn included_roles(name: &str) -> &'static [&'static str] {
    match name {
        "admin" => &["admin", "edit", "view"],
        "edit" => &["edit", "view"],
        "view" => &["view"],
        _ => &[],
    }
}

/// The wildcards of the API server's RBAC authorizer.
fn wildcards(target: &Target<'_>) -> Wildcards {
    let scopes: &[&str] = match target.scope {
        CLUSTER => &[],
        WATCHED_NAMESPACES | KUBE_SYSTEM => &[CLUSTER],
        _ => &[CLUSTER, WATCHED_NAMESPACES],
    };
    let mut resources = Vec::new();
    let mut groups: &[&str] = &[];
    match target.group {
        UNKNOWN_GROUP => {
            let qualifiers: &[&str] = match (target.resource, target.qualifier) {
                (CLUSTER_ROLE, "view") => &["edit", "admin"],
                (CLUSTER_ROLE, "edit") => &["admin"],
                _ => &[],
            };
            return Wildcards { scopes, qualifiers, ..Wildcards::default() };
        }
        URL_GROUP => {
            for length in 0..=target.resource.len().min(MAX_URL_PREFIX_BYTES) {
                if let Some(prefix) = target.resource.get(..length) {
                    resources.push(format!("{prefix}*"));
                }
            }
        }
        _ => {
            groups = &["*"];
            resources.push("*".into());
            if let Some((_, subresource)) = target.resource.split_once('/') {
                resources.push(format!("*/{subresource}"));
            }
        }
    }
    Wildcards { scopes, groups, resources, qualifiers: &[ANY_NAME], verbs: &["*"] }
}

pub fn describe(target: &Target<'_>, verbs: &[&str]) -> String {
    let Target { scope, group, resource, qualifier: name } = *target;
    let verbs = if verbs.contains(&"*") { "*".into() } else { verbs.join(", ") };
    let resources = target.describe_resource();
    match (group, name) {
        (UNKNOWN_GROUP, _) if resource == SERVICE_ACCOUNT => {
            "whatever the cluster grants that account".into()
        }
        (UNKNOWN_GROUP, _) => {
            format!("all that {}/{name} allows, {scope}", resource.to_lowercase())
        }
        (URL_GROUP, _) => format!("{verbs} on the URL {resource}"),
        (_, ANY_NAME) => format!("{verbs} on {resources} {scope}"),
        (_, OWN_OBJECT) => format!("{verbs} on the {resources} that OLM makes for it"),
        _ => format!("{verbs} on {resources} named {name} {scope}"),
    }
}
