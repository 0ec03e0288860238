//! The ServiceAccounts, roles and bindings that OLM generates from a CSV's permissions.

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use kube::core::ObjectMeta;

use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{Csv, Permission, PermissionRule};
use crate::toolbox::manifest::Manifest;

pub const READ_VERBS: &[&str] = &["get", "list", "watch"];
/// What OLM lets Kubernetes' own roles of these names do with an operator's APIs.
pub const USER_ROLES: [(&str, &[&str]); 3] =
    [("admin", &["*"]), ("edit", &["create", "update", "patch", "delete"]), ("view", READ_VERBS)];

/// The ServiceAccount that a role is bound to.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

/// The ServiceAccounts, roles and bindings. Each of them has a step in the InstallPlan.
pub fn permissions(csv: &Csv, namespace: &str) -> Result<Vec<Manifest>> {
    let mut objects = service_accounts(csv, namespace);
    for permission in &csv.strategy().permissions {
        let name = permission.role_name(csv.name())?;
        let account = Account { namespace, name: &permission.service_account_name };
        objects.extend(grant(&name, Some(namespace), permission.policy_rules(), account));
    }
    for permission in &csv.strategy().cluster_permissions {
        let name = permission.cluster_role_name(csv.name(), namespace)?;
        let account = Account { namespace, name: &permission.service_account_name };
        objects.extend(grant(&name, None, permission.policy_rules(), account));
    }
    Ok(objects)
}

pub fn service_accounts(csv: &Csv, namespace: &str) -> Vec<Manifest> {
    let mut accounts = Vec::new();
    for name in csv.service_accounts() {
        accounts.push(Manifest::of(&ServiceAccount {
            metadata: metadata(name, Some(namespace)),
            ..ServiceAccount::default()
        }));
    }
    accounts
}

/// OLM adds this to the `permissions` of an operator that watches all namespaces, since that must
/// find them.
pub fn namespaces_rule() -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec![Kind::NAMESPACE.plural.into()]),
        verbs: ["get", "list", "watch"].map(String::from).into(),
        ..PolicyRule::default()
    }
}

/// A Role and a RoleBinding in `namespace`. With no namespace, a ClusterRole and its binding.
pub fn grant(
    name: &str,
    namespace: Option<&str>,
    rules: Vec<PolicyRule>,
    account: Account<'_>,
) -> [Manifest; 2] {
    let metadata = metadata(name, namespace);
    let role = if namespace.is_some() {
        Manifest::of(&Role { metadata, rules: Some(rules) })
    } else {
        Manifest::of(&ClusterRole { metadata, rules: Some(rules), aggregation_rule: None })
    };
    [role, binding(name, namespace, name, account)]
}

/// A RoleBinding to the Role `role` in `namespace`. With no namespace, a ClusterRoleBinding to the
/// ClusterRole `role`.
pub fn binding(name: &str, namespace: Option<&str>, role: &str, account: Account<'_>) -> Manifest {
    let metadata = metadata(name, namespace);
    let subjects = Some(vec![Subject {
        kind: "ServiceAccount".into(),
        name: account.name.into(),
        namespace: Some(account.namespace.into()),
        api_group: None,
    }]);
    let role_ref = |kind: Kind| RoleRef {
        api_group: kind.group.into(),
        kind: kind.name.into(),
        name: role.into(),
    };
    if namespace.is_some() {
        Manifest::of(&RoleBinding { metadata, role_ref: role_ref(Kind::ROLE), subjects })
    } else {
        let role_ref = role_ref(Kind::CLUSTER_ROLE);
        Manifest::of(&ClusterRoleBinding { metadata, role_ref, subjects })
    }
}

fn metadata(name: &str, namespace: Option<&str>) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        namespace: namespace.map(str::to_owned),
        ..ObjectMeta::default()
    }
}

impl Permission {
    /// The rules as they appear in the generated role.
    pub fn policy_rules(&self) -> Vec<PolicyRule> {
        self.rules.iter().flatten().map(policy_rule).collect()
    }
}

fn policy_rule(rule: &PermissionRule) -> PolicyRule {
    let omit_empty = |list: &[String]| if list.is_empty() { None } else { Some(list.to_vec()) };
    PolicyRule {
        verbs: rule.verbs.clone().unwrap_or_default(),
        api_groups: omit_empty(&rule.api_groups),
        resources: omit_empty(&rule.resources),
        resource_names: omit_empty(&rule.resource_names),
        non_resource_urls: omit_empty(&rule.non_resource_urls),
    }
}
