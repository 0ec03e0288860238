//! Reports the rules and accounts that change without anybody gaining or losing by it.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::PolicyRule;

use super::rbac::{Rbac, RulesByAccount};
use super::request::{CLUSTER, SERVICE_ACCOUNT, requests_of};
use crate::error::Result;
use crate::toolbox::diff::change::{Change, Changes, Code, subject};
use crate::toolbox::diff::coverage::RequestBudget;
use crate::toolbox::diff::pair::Pair;

/// `all` holds the gains and losses. A subject that is among them is not reported again.
pub fn compare(rbac: Pair<&Rbac<'_>>, all: &mut Vec<Change>) -> Result<()> {
    let reported: BTreeSet<String> = all.iter().map(|change| change.subject.clone()).collect();
    let mut add = |kind: &str, name: &str, message: &str| {
        if !reported.contains(&subject(kind, name)) {
            Changes::of(kind, name, all).add(Code::ObjectChanged, message);
        }
    };
    let mut budgets = rbac.map(|_| RequestBudget::default());
    let mut differ = |Pair { old, new }: Pair<&[PolicyRule]>| -> Result<bool> {
        Ok(old != new
            && requests_of(old, CLUSTER, &mut budgets.old)?
                != requests_of(new, CLUSTER, &mut budgets.new)?)
    };

    let accounts = rbac.map(Rbac::accounts_in_csv);
    for account in &accounts.old | &accounts.new {
        let permissions = rbac.map(|rbac| rules_of(&rbac.permissions, account));
        let cluster_permissions = rbac.map(|rbac| rules_of(&rbac.cluster_permissions, account));
        let message = if !accounts.old.contains(account) {
            "is now among the CSV's accounts"
        } else if !accounts.new.contains(account) {
            "is no longer among the CSV's accounts"
        } else if differ(permissions)? || differ(cluster_permissions)? {
            "its rules in the CSV change, and it may do the same as before"
        } else {
            continue;
        };
        add(SERVICE_ACCOUNT, account, message);
    }

    for &key in rbac.new.roles.keys() {
        if let Pair { old: Some(old), new: Some(new) } = rbac.map(|rbac| rbac.rules_of(key))
            && differ(Pair { old, new })?
        {
            add(key.kind, key.name, "its rules change");
        }
    }
    Ok(())
}

fn rules_of<'a>(rules: &'a RulesByAccount<'_>, account: &str) -> &'a [PolicyRule] {
    rules.get(account).map_or(&[], Vec::as_slice)
}
