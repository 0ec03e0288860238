//! The operator's ServiceAccounts and permissions, and the roles for the users of its APIs.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::operator::{Operator, named};
use crate::toolbox::olm::generated::{self, Account, USER_ROLES};

pub fn service_accounts(operator: &Operator<'_>) -> Vec<Value> {
    let accounts = generated::service_accounts(operator.csv, operator.namespace);
    accounts.into_iter().map(|account| account.json).collect()
}

/// Who holds a role, and where.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RoleScope<'a> {
    account: &'a str,
    /// `None` for a ClusterRole.
    namespace: Option<&'a str>,
}

/// The roles and bindings. An account gets one role in each namespace, so the name needs no hash.
pub fn permissions(operator: &Operator<'_>) -> Vec<Value> {
    let mut objects = Vec::new();
    for (scope, rules) in rules_by_scope(operator) {
        if rules.is_empty() {
            continue;
        }
        let name = operator.qualified_name(scope.account);
        let account = Account { namespace: operator.namespace, name: scope.account };
        let [role, binding] = generated::grant(&name, scope.namespace, rules, account);
        objects.extend([role.json, binding.json]);
    }
    objects
}

fn rules_by_scope<'a>(operator: &Operator<'a>) -> BTreeMap<RoleScope<'a>, Vec<PolicyRule>> {
    let strategy = operator.csv.strategy();
    let mut roles: BTreeMap<_, Vec<PolicyRule>> = BTreeMap::new();

    for permission in &strategy.cluster_permissions {
        let scope = RoleScope { account: &permission.service_account_name, namespace: None };
        roles.entry(scope).or_default().extend(permission.policy_rules());
    }

    // The leader election is in the operator's own namespace, whichever others it watches.
    let mut namespaces: Vec<&str> = operator.targets.0.iter().map(String::as_str).collect();
    if !namespaces.contains(&operator.namespace) {
        namespaces.push(operator.namespace);
    }
    for permission in &strategy.permissions {
        let account = &permission.service_account_name;
        if operator.watches_all_namespaces() {
            let rules = roles.entry(RoleScope { account, namespace: None }).or_default();
            rules.extend(permission.policy_rules());
            rules.push(generated::namespaces_rule());
        } else {
            for namespace in &namespaces {
                let scope = RoleScope { account, namespace: Some(namespace) };
                roles.entry(scope).or_default().extend(permission.policy_rules());
            }
        }
    }
    roles
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ServedBy {
    Crd,
    ApiService,
}

/// The ClusterRoles that aggregate into `admin`, `edit` and `view`. They are named after the API,
/// so two installs of one operator share them as they share its CRDs.
pub fn user_roles(operator: &Operator<'_>) -> Vec<Value> {
    let mut apis = BTreeMap::new();
    for api in &operator.csv.spec.api_services.owned {
        apis.insert(format!("{}.{}", api.name, api.group), ServedBy::ApiService);
    }
    for crd in &operator.csv.spec.crds.owned {
        apis.insert(crd.name.clone(), ServedBy::Crd);
    }

    let mut roles = Vec::new();
    for (api, served_by) in apis {
        let (plural, group) = api.split_once('.').unwrap_or_default();
        if plural.is_empty() {
            continue;
        }
        for (role, verbs) in USER_ROLES {
            let mut rules = vec![rule(group, plural, verbs)];
            if served_by == ServedBy::Crd && role == "view" {
                rules.push(PolicyRule {
                    resource_names: Some(vec![api.clone()]),
                    ..rule("apiextensions.k8s.io", "customresourcedefinitions", &["get"])
                });
            }
            let label = format!("rbac.authorization.k8s.io/aggregate-to-{role}");
            roles.push(json!(ClusterRole {
                metadata: ObjectMeta {
                    labels: Some([(label, "true".into())].into()),
                    ..named(format!("{api}-{role}"))
                },
                rules: Some(rules),
                aggregation_rule: None,
            }));
        }
    }
    roles
}

/// The bindings that let an extension API server ask the main one to authenticate and authorise
/// its callers.
pub fn auth_delegation(operator: &Operator<'_>) -> Vec<Value> {
    let apis = &operator.csv.spec.api_services.owned;
    let mut bindings = Vec::new();
    for deployment in &operator.csv.strategy().deployments {
        if !apis.iter().any(|api| api.deployment_name == deployment.name) {
            continue;
        }
        let account = Account { namespace: operator.namespace, name: deployment.service_account() };

        let name = operator.qualified_name(&format!("{}-auth-delegator", account.name));
        bindings.push(generated::binding(&name, None, "system:auth-delegator", account).json);

        let name = operator.qualified_name(&format!("{}-auth-reader", account.name));
        let role = "extension-apiserver-authentication-reader";
        bindings.push(generated::binding(&name, Some("kube-system"), role, account).json);
    }
    bindings
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(vec![resource.into()]),
        verbs: verbs.iter().map(|&verb| verb.to_owned()).collect(),
        ..PolicyRule::default()
    }
}
