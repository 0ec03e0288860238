//! The operator's ServiceAccounts and permissions, and the roles for the users of its APIs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::install::Install;
use crate::k8s::{Json, Kind, Manifest, view};
use crate::toolbox::olm::{Targets, generated};

const READ: &[&str] = &["get", "list", "watch"];
/// What Kubernetes' own roles of these names may do with an operator's APIs, as OLM has it.
const USER_ROLES: [(&str, &[&str]); 3] =
    [("admin", &["*"]), ("edit", &["create", "update", "patch", "delete"]), ("view", READ)];

pub fn accounts(install: &Install<'_>) -> Vec<Manifest> {
    generated::service_accounts(install.csv, install.namespace)
}

/// One role for each account in each place, so that its name needs no hash.
pub fn permissions(install: &Install<'_>) -> Vec<Manifest> {
    let Install { json, namespace, targets, .. } = install;
    let mut roles: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    let mut add = |scope, permission, more: &[Value]| {
        let rules = roles.entry((Json::text(permission, "serviceAccountName"), scope));
        rules.or_default().extend_from_slice(&[Value::items(permission, "rules"), more].concat());
    };
    json.items("spec/install/spec/clusterPermissions").iter().for_each(|it| add(None, it, &[]));
    for permission in json.items("spec/install/spec/permissions") {
        if **targets == Targets::all() {
            // OLM adds this, since an operator that watches everywhere must find the namespaces.
            add(None, permission, &[rule("", "namespaces", READ)]);
            continue;
        }
        // Its leader election is in its own namespace, whichever it watches.
        let others = targets.0.iter().map(String::as_str).filter(|it| it != namespace);
        others.chain([*namespace]).for_each(|place| add(Some(place), permission, &[]));
    }
    let grant = |((account, scope), rules): ((&str, _), Vec<Value>)| {
        let rules = view(&rules.into()).unwrap_or_default();
        let holder = generated::Account { namespace, name: account };
        generated::grant(&install.qualified(account), scope, rules, holder)
    };
    roles.into_iter().filter(|(_, rules)| !rules.is_empty()).flat_map(grant).collect()
}

/// They go with the API, so two installs of one operator share them as they share its CRDs.
pub fn user_roles(install: &Install<'_>) -> Vec<Manifest> {
    let crds = install.csv.spec.crds.owned.iter().map(|it| (it.name.clone(), true));
    let served = install.json.items("spec/apiservicedefinitions/owned").iter();
    let served = served.map(|it| (format!("{}.{}", it.text("name"), it.text("group")), false));
    let mut all = Vec::new();
    for (api, is_crd) in BTreeMap::from_iter(served.chain(crds)) {
        let (plural, group) = api.split_once('.').unwrap_or_default();
        for (role, verbs) in USER_ROLES.into_iter().filter(|_| !plural.is_empty()) {
            let mut rules = vec![rule(group, plural, verbs)];
            rules.extend((is_crd && role == "view").then(|| {
                let Kind { group, plural, .. } = Kind::CRD;
                json!({"apiGroups": [group], "resources": [plural], "resourceNames": [api], "verbs": ["get"]})
            }));
            let label = format!("rbac.authorization.k8s.io/aggregate-to-{role}");
            let body = json!({"metadata": {"labels": {label: "true"}}, "rules": rules});
            all.push(Manifest::bare(Kind::CLUSTER_ROLE, "", &format!("{api}-{role}"), body));
        }
    }
    all
}

/// An extension API server has the main one authenticate and authorise its callers.
pub fn delegation(install: &Install<'_>) -> Vec<Manifest> {
    let apis = &install.csv.spec.api_services.owned;
    let deployments = install.csv.strategy().deployments.iter();
    let servers = deployments.filter(|it| apis.iter().any(|api| api.deployment_name == it.name));
    let bindings = servers.flat_map(|it| {
        let account = it.service_account();
        [
            ("auth-delegator", None, "system:auth-delegator"),
            ("auth-reader", Some("kube-system"), "extension-apiserver-authentication-reader"),
        ]
        .map(|(purpose, scope, role)| {
            let name = install.qualified(&format!("{account}-{purpose}"));
            let holder = generated::Account { namespace: install.namespace, name: account };
            generated::binding(&name, scope, role, holder)
        })
    });
    bindings.collect()
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}
