//! The rules for a CSV's permissions, and for the roles and bindings in a bundle.

use super::context::Context;
use super::field::Field;
use super::metadata;
use crate::bundle::Code;
use crate::names::{DNS_SUBDOMAIN, PATH_SEGMENT};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Namespace,
    Cluster,
}

pub fn check_permissions(permissions: Field<'_>, scope: Scope) {
    for permission in permissions.with_code(Code::InvalidRbac).items() {
        permission.get("serviceAccountName").required().follows(DNS_SUBDOMAIN);
        check_rules(permission.get("rules").required_even_if_empty(), scope);
    }
}

pub fn check_rules(rules: Field<'_>, scope: Scope) {
    for rule in rules.with_code(Code::InvalidRbac).items() {
        check_rule(rule, scope);
    }
}

fn check_rule(rule: Field<'_>, scope: Scope) {
    let verbs = rule.get("verbs");
    let groups = rule.get("apiGroups");
    let resources = rule.get("resources");
    let resource_names = rule.get("resourceNames");
    let urls = rule.get("nonResourceURLs");

    verbs.required();
    for word in verbs.items().chain(resources.items()) {
        if word.text().contains(',') {
            word.with_code(Code::UnknownField)
                .with_remedy("make each word an entry of its own")
                .report(format_args!("{word} is one word with commas in it, and allows nothing"));
        } else if word.text().contains(|letter: char| letter.is_ascii_uppercase()) {
            word.with_code(Code::UnusableValue)
                .with_remedy("write it in lower case, and name a resource by its plural")
                .report(format_args!("{word} has a capital letter, and so allows nothing"));
        }
    }
    for group in groups.items() {
        if group.text().contains('/') || group.text() == "v1" {
            group
                .with_code(Code::UnusableValue)
                .with_remedy("leave the version out; the core group is \"\"")
                .report(format_args!("{group} has a version, and so allows nothing"));
        }
    }

    if !urls.has_content() {
        groups.with_remedy("list the API groups; the core group is \"\"").required();
        resources.required();
    } else if scope == Scope::Namespace {
        urls.with_remedy("move the rule to clusterPermissions, or to a ClusterRole")
            .report("a rule for one namespace may not have `nonResourceURLs`");
    } else if groups.has_content() || resources.has_content() || resource_names.has_content() {
        urls.report("one rule may not cover both resources and `nonResourceURLs`");
    }
}

pub fn check_aggregation(rule: Field<'_>) {
    if rule.is_set() {
        let selectors = rule.with_code(Code::InvalidRbac).get("clusterRoleSelectors");
        for selector in selectors.required().items() {
            metadata::check_selector(selector);
        }
    }
}

pub fn check_binding(binding: Field<'_>, scope: Scope, context: &Context<'_>) {
    let binding = binding.with_code(Code::InvalidRbac);
    let role = binding.get("roleRef").required();
    if role.has_content() {
        let kinds: &[&str] = match scope {
            Scope::Namespace => &["Role", "ClusterRole"],
            Scope::Cluster => &["ClusterRole"],
        };
        role.get("apiGroup").one_of(&[RBAC_GROUP]);
        role.get("kind").required().one_of(kinds);
        role.get("name").required().follows(PATH_SEGMENT);
    }
    for subject in binding.get("subjects").items() {
        check_subject(subject, scope, context);
    }
}

fn check_subject(subject: Field<'_>, scope: Scope, context: &Context<'_>) {
    let name = subject.get("name").required();
    let group = subject.get("apiGroup");
    let kind = subject.get("kind").required().one_of(&["ServiceAccount", "User", "Group"]);
    if kind.text() != "ServiceAccount" {
        group.one_of(&[RBAC_GROUP]);
        return;
    }

    name.follows(DNS_SUBDOMAIN);
    if group.has_content() {
        group.must_be("empty for a ServiceAccount");
    }
    let namespace = subject.get("namespace");
    if scope == Scope::Cluster {
        namespace
            .with_remedy("grant the role in the CSV's clusterPermissions, which needs no namespace")
            .required();
    }
    if namespace.has_content()
        && Some(namespace.text()) != context.namespace
        && context.service_accounts.contains(name.text())
    {
        namespace.with_code(Code::FixedNamespace).report(format_args!(
            "the ServiceAccount {:.253} gets this role only if the operator is installed in {:.63}",
            name.text(),
            namespace.text()
        ));
    }
}
