//! Works out who may do what, from a version's CSV and from the roles and bindings that it ships.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, Role, RoleBinding, RoleRef, Subject,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;

use super::coverage::{Coverage, RequestBudget, Rule, Target, Wildcards, optional_words, words};
use super::selector::Selector;
use crate::bundle::Bundle;
use crate::error::Result;
use crate::k8s::view;
use crate::olm::Csv;

const CLUSTER: &str = "cluster-wide";
const WATCHED_NAMESPACES: &str = "in the watched namespaces";
const OWN_NAMESPACE: &str = "in its own namespace";
/// The scopes of a request. Each includes those after it.
pub const SCOPES: [&str; 3] = [CLUSTER, WATCHED_NAMESPACES, OWN_NAMESPACE];

// No real group or name has a NUL character, so these markers cannot be confused with one.
/// The group of a request for a non-resource URL. Its resource is that URL.
pub const URL_GROUP: &str = "\0url";
/// The group of a request that stands for a role whose rules only the cluster knows. Its resource
/// is the role's kind, and its qualifier is the role's name.
pub const UNKNOWN_ROLE_GROUP: &str = "\0bound";
/// The qualifier of a rule without `resourceNames`.
pub const ANY_NAME: &str = "\0any";

/// Every cluster has bindings to these roles, and to those that start with `system:`.
const DEFAULT_ROLES: [&str; 4] = ["cluster-admin", "admin", "edit", "view"];
/// No published URL is half as long. A longer wildcard is taken to match only itself.
const MAX_URL_PREFIX_BYTES: usize = 128;

pub const SERVICE_ACCOUNT: &str = "ServiceAccount";
pub const CLUSTER_ROLE: &str = "ClusterRole";

/// Who has a permission: a binding's subject, or a role to which somebody may be bound.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Holder<'a> {
    pub kind: &'a str,
    /// For a ServiceAccount in a fixed namespace, this is `NAMESPACE/NAME`.
    pub name: String,
}

pub type Grants<'a> = BTreeMap<Holder<'a>, Coverage<'a>>;

/// The selectors of each ClusterRole that aggregates others, by its name.
pub type Aggregators<'a> = BTreeMap<&'a str, Vec<Selector<'a>>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoleKey<'a> {
    pub kind: &'a str,
    pub name: &'a str,
}

impl RoleKey<'_> {
    fn is_cluster_role(self) -> bool {
        self.kind == CLUSTER_ROLE
    }
}

/// A RoleBinding or a ClusterRoleBinding.
struct Binding {
    scope: &'static str,
    role: RoleRef,
    subjects: Vec<Subject>,
}

/// All the RBAC of one version of an operator.
pub struct Rbac<'a> {
    pub csv: &'a Csv,
    /// A Role is kept as a ClusterRole, which has all its fields.
    roles: BTreeMap<RoleKey<'a>, ClusterRole>,
    bindings: Vec<Binding>,
}

impl<'a> Rbac<'a> {
    pub fn of(bundle: &'a Bundle) -> Result<Self> {
        let mut rbac = Self { csv: &bundle.csv, roles: BTreeMap::new(), bindings: Vec::new() };
        for (key, entry) in bundle.shipped() {
            let role_key = RoleKey { kind: key.kind, name: key.name };
            match key.kind {
                "ClusterRole" => {
                    rbac.roles.insert(role_key, view(&entry.decoded()?)?);
                }
                "Role" => {
                    let Role { metadata, rules } = view(&entry.decoded()?)?;
                    rbac.roles
                        .insert(role_key, ClusterRole { metadata, rules, ..Default::default() });
                }
                "ClusterRoleBinding" => {
                    let ClusterRoleBinding { role_ref, subjects, .. } = view(&entry.decoded()?)?;
                    rbac.add_binding(CLUSTER, role_ref, subjects);
                }
                "RoleBinding" => {
                    let RoleBinding { role_ref, subjects, .. } = view(&entry.decoded()?)?;
                    rbac.add_binding(OWN_NAMESPACE, role_ref, subjects);
                }
                _ => {}
            }
        }
        Ok(rbac)
    }

    fn add_binding(&mut self, scope: &'static str, role: RoleRef, subjects: Option<Vec<Subject>>) {
        self.bindings.push(Binding { scope, role, subjects: subjects.unwrap_or_default() });
    }

    pub fn has_role(&self, key: RoleKey<'_>) -> bool {
        self.roles.contains_key(&key)
    }

    pub fn aggregators(&self) -> Aggregators<'_> {
        let mut aggregators = Aggregators::new();
        for (key, role) in &self.roles {
            if is_aggregator(role) {
                let selectors = aggregation_selectors(role).iter().map(Selector::of);
                aggregators.insert(key.name, selectors.collect());
            }
        }
        aggregators
    }

    /// `other` is the version that this one is compared with.
    pub fn grants(&self, watches_all_namespaces: bool, other: &Rbac<'_>) -> Result<Grants<'_>> {
        let mut grants = Grants::new();
        let budget = &mut RequestBudget::default();
        self.grant_csv_permissions(&mut grants, watches_all_namespaces, budget)?;
        let bound_roles = self.grant_bindings(&mut grants, budget)?;

        let aggregators = self.aggregators();
        for (&key, role) in &self.roles {
            let mut holders = BTreeSet::new();
            if key.is_cluster_role() {
                holders = aggregated_into(role.labels(), &aggregators, budget)?;
            }
            // A role that nothing in the bundle uses counts only if both versions have it, because
            // somebody may have been bound to it in the meantime.
            let is_standalone =
                holders.is_empty() && !bound_roles.contains(&key) && other.has_role(key);
            let is_default = key.is_cluster_role()
                && (DEFAULT_ROLES.contains(&key.name) || key.name.starts_with("system:"));
            if (is_standalone || is_default) && !is_aggregator(role) {
                holders.insert(key.name);
            }

            let scope = if key.is_cluster_role() { CLUSTER } else { OWN_NAMESPACE };
            for name in holders {
                let coverage = grants.entry(Holder { kind: key.kind, name: name.into() });
                self.add_role(coverage.or_default(), scope, key, budget)?;
            }
        }
        Ok(grants)
    }

    fn grant_csv_permissions<'s>(
        &'s self,
        grants: &mut Grants<'s>,
        watches_all_namespaces: bool,
        budget: &mut RequestBudget,
    ) -> Result<()> {
        let strategy = self.csv.strategy();
        let watched = if watches_all_namespaces { CLUSTER } else { WATCHED_NAMESPACES };
        for (permissions, scope) in
            [(&strategy.cluster_permissions, CLUSTER), (&strategy.permissions, watched)]
        {
            for permission in permissions {
                let name = permission.service_account_name.clone();
                let coverage = grants.entry(Holder { kind: SERVICE_ACCOUNT, name }).or_default();
                for rule in permission.rules.iter().flatten() {
                    let resource_rule = Rule {
                        scopes: vec![scope],
                        groups: words(&rule.api_groups),
                        resources: words(&rule.resources),
                        qualifiers: words(&rule.resource_names),
                        verbs: optional_words(&rule.verbs),
                    };
                    add_rule(coverage, resource_rule, words(&rule.non_resource_urls), budget)?;
                }
            }
        }
        Ok(())
    }

    /// Returns the roles that are bound to somebody.
    fn grant_bindings<'s>(
        &'s self,
        grants: &mut Grants<'s>,
        budget: &mut RequestBudget,
    ) -> Result<BTreeSet<RoleKey<'s>>> {
        let mut bound_roles = BTreeSet::new();
        for Binding { scope, role, subjects } in &self.bindings {
            let key = RoleKey { kind: &role.kind, name: &role.name };
            for subject in subjects {
                bound_roles.insert(key);
                self.add_role(grants.entry(holder_of(subject)).or_default(), scope, key, budget)?;
            }
        }
        Ok(bound_roles)
    }

    fn add_role<'s>(
        &'s self,
        coverage: &mut Coverage<'s>,
        scope: &'static str,
        key: RoleKey<'s>,
        budget: &mut RequestBudget,
    ) -> Result<()> {
        // The cluster overwrites the rules of a role that aggregates others.
        let Some(role) = self.roles.get(&key).filter(|role| !is_aggregator(role)) else {
            let marker = Rule {
                scopes: vec![scope],
                groups: vec![UNKNOWN_ROLE_GROUP],
                resources: vec![key.kind],
                qualifiers: vec![key.name],
                verbs: vec![""],
            };
            return coverage.add(&marker, budget);
        };
        for rule in role.rules.iter().flatten() {
            let resource_rule = Rule {
                scopes: vec![scope],
                groups: optional_words(&rule.api_groups),
                resources: optional_words(&rule.resources),
                qualifiers: optional_words(&rule.resource_names),
                verbs: words(&rule.verbs),
            };
            add_rule(coverage, resource_rule, optional_words(&rule.non_resource_urls), budget)?;
        }
        Ok(())
    }
}

/// Adds both halves of an RBAC rule: its resources, and its non-resource URLs.
fn add_rule<'a>(
    coverage: &mut Coverage<'a>,
    mut rule: Rule<'a>,
    urls: Vec<&'a str>,
    budget: &mut RequestBudget,
) -> Result<()> {
    if rule.qualifiers.is_empty() {
        rule.qualifiers.push(ANY_NAME);
    }
    // Reading the lists takes time even if their product is empty.
    let lists = [&rule.groups, &rule.resources, &rule.qualifiers, &urls, &rule.verbs];
    budget.spend(lists.into_iter().map(Vec::len).sum())?;

    coverage.add(&rule, budget)?;
    let url_rule =
        Rule { groups: vec![URL_GROUP], resources: urls, qualifiers: vec![ANY_NAME], ..rule };
    coverage.add(&url_rule, budget)
}

fn aggregation_selectors(role: &ClusterRole) -> &[LabelSelector] {
    let rule = role.aggregation_rule.as_ref();
    rule.and_then(|rule| rule.cluster_role_selectors.as_deref()).unwrap_or_default()
}

fn is_aggregator(role: &ClusterRole) -> bool {
    !aggregation_selectors(role).is_empty()
}

/// The names of the ClusterRoles that take the rules of a role with these labels.
fn aggregated_into<'a>(
    labels: &'a BTreeMap<String, String>,
    aggregators: &Aggregators<'a>,
    budget: &mut RequestBudget,
) -> Result<BTreeSet<&'a str>> {
    budget.spend(aggregators.values().flatten().map(Selector::size).sum())?;
    let mut names = BTreeSet::new();
    for (&name, selectors) in aggregators {
        if selectors.iter().any(|selector| selector.matches(labels)) {
            names.insert(name);
        }
    }

    // For a role that the bundle does not ship, we can only go by the customary form of the label.
    let has_shipped_aggregator = !names.is_empty();
    for (label, value) in labels {
        if let Some((_, name)) = label.split_once("aggregate-to-")
            && value != "false"
            && (!has_shipped_aggregator || DEFAULT_ROLES.contains(&name))
        {
            names.insert(name);
        }
    }
    Ok(names)
}

/// An account in a fixed namespace is not the operator's, unless the operator happens to be there.
fn holder_of(subject: &Subject) -> Holder<'_> {
    let namespace = subject.namespace.as_deref().unwrap_or_default();
    let name = if subject.kind == SERVICE_ACCOUNT && !namespace.is_empty() {
        format!("{namespace}/{}", subject.name)
    } else {
        subject.name.clone()
    };
    Holder { kind: &subject.kind, name }
}

/// The wildcards of the API server's RBAC authorizer.
pub fn rbac_wildcards(target: &Target<'_>) -> Wildcards {
    let scopes: &[&str] = match target.scope {
        CLUSTER => &[],
        WATCHED_NAMESPACES => &[CLUSTER],
        _ => &[CLUSTER, WATCHED_NAMESPACES],
    };
    let mut resources = Vec::new();
    let mut groups: &[&str] = &[];
    match target.group {
        UNKNOWN_ROLE_GROUP => return Wildcards { scopes, ..Wildcards::default() },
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
