//! The rules for permissions: those of the CSV, and roles and bindings that the bundle brings.

use super::context::Context;
use super::field::Field;
use crate::bundle::code::Code;
use crate::names::{DNS_SUBDOMAIN, PATH_SEGMENT};

const GROUP: &str = "rbac.authorization.k8s.io";

pub fn permissions(permissions: Field<'_>, is_namespaced: bool) {
    for permission in permissions.coded(Code::InvalidRbac).items() {
        permission.get("serviceAccountName").required().follows(DNS_SUBDOMAIN);
        let all = permission.get("rules");
        // The CSV's schema wants the field, if only as an empty list.
        rules(if all.is_set() { all } else { all.required() }, is_namespaced);
    }
}

pub fn rules(rules: Field<'_>, is_namespaced: bool) {
    for rule in rules.coded(Code::InvalidRbac).items() {
        let keys = ["verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs"];
        let [verbs, groups, resources, names, urls] = keys.map(|key| rule.get(key));
        [verbs, groups, resources, names, urls]
            .into_iter()
            .flat_map(Field::items)
            .for_each(|it| _ = it.text());
        verbs.required();
        for joined in verbs.items().chain(resources.items()).filter(|it| it.text().contains(',')) {
            let message =
                format_args!("{joined} is one word with commas in it, and allows nothing");
            joined
                .coded(Code::UnknownField)
                .remedied("make each word an entry of its own")
                .report(message);
        }
        if !urls.is_filled() {
            groups.remedied("list the API groups; the core group is \"\"").required();
            resources.required();
        } else if is_namespaced {
            let remedy = "move the rule to clusterPermissions, or to a ClusterRole";
            urls.remedied(remedy).report("a rule for one namespace may not have `nonResourceURLs`");
        } else if [groups, resources, names].into_iter().any(Field::is_filled) {
            urls.report("one rule may not cover both resources and `nonResourceURLs`");
        }
    }
}

pub fn binding(root: Field<'_>, is_namespaced: bool, context: &Context<'_>) {
    let root = root.coded(Code::InvalidRbac);
    let role = root.get("roleRef");
    if role.required().is_filled() {
        role.get("apiGroup").one_of(&[GROUP]);
        role.get("kind").required().one_of(if is_namespaced {
            &["Role", "ClusterRole"]
        } else {
            &["ClusterRole"]
        });
        role.get("name").required().follows(PATH_SEGMENT);
    }
    for subject in root.get("subjects").items() {
        let (name, group, place) =
            (subject.get("name").required(), subject.get("apiGroup"), subject.get("namespace"));
        if subject.get("kind").required().one_of(&["ServiceAccount", "User", "Group"]).text()
            != "ServiceAccount"
        {
            group.one_of(&[GROUP]);
            continue;
        }
        name.follows(DNS_SUBDOMAIN);
        if group.is_filled() {
            group.must_be("empty for a ServiceAccount");
        }
        if !is_namespaced {
            place
                .remedied(
                    "grant the role in the CSV's clusterPermissions, which needs no namespace",
                )
                .required();
        }
        if place.is_filled()
            && Some(place.text()) != context.namespace
            && context.accounts.contains(name.text())
        {
            let (name, fixed) = (name.text(), place.text());
            let message = format_args!(
                "the ServiceAccount {name:.253} gets this role only if the operator is installed in {fixed:.63}"
            );
            place.coded(Code::FixedNamespace).report(message);
        }
    }
}
