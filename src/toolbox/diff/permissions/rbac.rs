//! Reads the rules, roles and bindings of one version, and finds out which roles are in use.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;

use super::request::{CLUSTER_ROLE, SERVICE_ACCOUNT};
use crate::bundle::Bundle;
use crate::error::Result;
use crate::k8s::{ObjectExt, view};
use crate::olm::{Csv, Permission};
use crate::toolbox::diff::coverage::RequestBudget;
use crate::toolbox::diff::selector::Selector;
use crate::toolbox::olm::labels::OWNER;

/// Kubernetes, OpenShift and OLM have ClusterRoles with these names, and somebody is bound to them.
const BUILT_IN_ROLES: [&str; 11] = [
    "admin",
    "aggregate-olm-edit",
    "aggregate-olm-view",
    "basic-user",
    "cluster-admin",
    "cluster-reader",
    "cluster-status",
    "edit",
    "self-access-reviewer",
    "self-provisioner",
    "view",
];
const BUILT_IN_PREFIXES: [&str; 3] = ["system:", "kubeadm:", "olm.og."];

/// All the RBAC of one version of an operator.
pub struct Rbac<'a> {
    pub csv: &'a Csv,
    pub permissions: RulesByAccount<'a>,
    pub cluster_permissions: RulesByAccount<'a>,
    /// A Role is kept as a ClusterRole, which has all its fields.
    pub roles: BTreeMap<RoleKey<'a>, ClusterRole>,
    pub bindings: Vec<Binding>,
    /// The ServiceAccounts that the bundle ships or that OLM makes for it.
    pub accounts: BTreeSet<&'a str>,
}

pub type RulesByAccount<'a> = BTreeMap<&'a str, Vec<PolicyRule>>;

/// The selectors of each ClusterRole that aggregates others, by its name.
pub type Aggregators<'a> = BTreeMap<&'a str, Vec<Selector<'a>>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoleKey<'a> {
    pub kind: &'a str,
    pub name: &'a str,
}

impl RoleKey<'_> {
    pub fn is_cluster_role(self) -> bool {
        self.kind == CLUSTER_ROLE
    }

    /// Whether shipping this role would overwrite one of the cluster's own.
    pub fn is_built_in(self) -> bool {
        let has_prefix = BUILT_IN_PREFIXES.iter().any(|prefix| self.name.starts_with(prefix));
        self.is_cluster_role() && (has_prefix || BUILT_IN_ROLES.contains(&self.name))
    }
}

/// A RoleBinding or a ClusterRoleBinding.
pub struct Binding {
    pub reach: Reach,
    role: RoleRef,
    pub subjects: Vec<Subject>,
}

#[derive(Clone, Copy)]
pub enum Reach {
    Cluster,
    /// OLM copies a RoleBinding that is labelled as the CSV's, as it does those for `permissions`.
    WatchedNamespaces,
    OwnNamespace,
}

impl Binding {
    pub fn role(&self) -> RoleKey<'_> {
        RoleKey { kind: &self.role.kind, name: &self.role.name }
    }
}

impl<'a> Rbac<'a> {
    pub fn of(bundle: &'a Bundle) -> Result<Self> {
        let csv = &bundle.csv;
        let mut rbac = Self {
            csv,
            permissions: rules_by_account(&csv.strategy().permissions),
            cluster_permissions: rules_by_account(&csv.strategy().cluster_permissions),
            roles: BTreeMap::new(),
            bindings: Vec::new(),
            accounts: csv.service_accounts(),
        };
        for (key, entry) in bundle.shipped() {
            let role_key = RoleKey { kind: key.kind, name: key.name };
            match key.kind {
                CLUSTER_ROLE => {
                    rbac.roles.insert(role_key, view(&entry.decoded()?)?);
                }
                "Role" => {
                    let Role { metadata, rules } = view(&entry.decoded()?)?;
                    rbac.roles
                        .insert(role_key, ClusterRole { metadata, rules, aggregation_rule: None });
                }
                "ClusterRoleBinding" => {
                    let ClusterRoleBinding { role_ref, subjects, .. } = view(&entry.decoded()?)?;
                    rbac.add_binding(Reach::Cluster, role_ref, subjects);
                }
                "RoleBinding" => {
                    let binding: RoleBinding = view(&entry.decoded()?)?;
                    let is_copied = binding.label_opt(OWNER) == Some(csv.name());
                    let reach =
                        if is_copied { Reach::WatchedNamespaces } else { Reach::OwnNamespace };
                    rbac.add_binding(reach, binding.role_ref, binding.subjects);
                }
                SERVICE_ACCOUNT => {
                    rbac.accounts.insert(key.name);
                }
                _ => {}
            }
        }
        Ok(rbac)
    }

    fn add_binding(&mut self, reach: Reach, role: RoleRef, subjects: Option<Vec<Subject>>) {
        self.bindings.push(Binding { reach, role, subjects: subjects.unwrap_or_default() });
    }

    pub fn accounts_in_csv(&self) -> BTreeSet<&'a str> {
        self.permissions.keys().chain(self.cluster_permissions.keys()).copied().collect()
    }

    /// The rules of a shipped role. `None` if the bundle lacks it, or if the cluster writes them.
    pub fn rules_of<'s>(&'s self, key: RoleKey<'s>) -> Option<&'s [PolicyRule]> {
        let role = self.roles.get(&key).filter(|role| selectors(role).is_empty())?;
        Some(role.rules.as_deref().unwrap_or_default())
    }

    pub fn aggregators(&self) -> Aggregators<'_> {
        let mut aggregators = Aggregators::new();
        for (key, role) in self.roles.iter().filter(|(_, role)| !selectors(role).is_empty()) {
            aggregators.insert(key.name, selectors(role).iter().map(Selector::of).collect());
        }
        aggregators
    }

    /// For each role, the names of the ClusterRoles that take its rules.
    pub fn aggregation(&self) -> Result<BTreeMap<RoleKey<'_>, BTreeSet<&str>>> {
        let aggregators = self.aggregators();
        let mut budget = RequestBudget::default();
        let mut aggregation = BTreeMap::new();
        for (&key, role) in self.roles.iter().filter(|(key, _)| key.is_cluster_role()) {
            budget.spend(aggregators.values().flatten().map(Selector::size).sum())?;
            aggregation.insert(key, aggregated_into(role.labels(), &aggregators));
        }
        Ok(aggregation)
    }

    /// The roles that nothing in the bundle binds or aggregates.
    pub fn unused_roles(&self) -> Result<BTreeSet<RoleKey<'_>>> {
        let mut unused: BTreeSet<RoleKey<'_>> = self.roles.keys().copied().collect();
        for binding in self.bindings.iter().filter(|binding| !binding.subjects.is_empty()) {
            unused.remove(&binding.role());
        }
        for (key, aggregators) in self.aggregation()? {
            if !aggregators.is_empty() {
                unused.remove(&key);
            }
        }
        Ok(unused)
    }
}

fn rules_by_account(permissions: &[Permission]) -> RulesByAccount<'_> {
    let mut rules = RulesByAccount::new();
    for permission in permissions {
        let account = &permission.service_account_name;
        rules.entry(account).or_default().extend(permission.policy_rules());
    }
    rules
}

fn selectors(role: &ClusterRole) -> &[LabelSelector] {
    let rule = role.aggregation_rule.as_ref();
    rule.and_then(|rule| rule.cluster_role_selectors.as_deref()).unwrap_or_default()
}

/// The names of the ClusterRoles that take the rules of a role with these labels.
fn aggregated_into<'a>(
    labels: &'a BTreeMap<String, String>,
    aggregators: &Aggregators<'a>,
) -> BTreeSet<&'a str> {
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
            && (!has_shipped_aggregator || BUILT_IN_ROLES.contains(&name))
        {
            names.insert(name);
        }
    }
    names
}
