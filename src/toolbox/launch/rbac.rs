//! The ServiceAccount of a Job, and the Role that gives it only what `unpack` needs. No I/O.

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};

use super::options::PullMethod;
use super::template::Template;
use crate::olm::InstallPlan;
use crate::pack;
use crate::source::Source;

pub struct JobRbac {
    pub service_account: ServiceAccount,
    pub role: Role,
    pub role_binding: RoleBinding,
}

impl Template {
    /// `may_have_parts` says that the stored bundle may have parts, which the Job must delete.
    pub fn rbac(&self, image: &Source, may_have_parts: bool) -> JobRbac {
        let name = self.name(image);
        let metadata = self.plan.child_metadata(&name);
        JobRbac {
            service_account: ServiceAccount {
                metadata: metadata.clone(),
                automount_service_account_token: Some(false),
                ..ServiceAccount::default()
            },
            role: Role {
                metadata: metadata.clone(),
                rules: Some(self.rules(image, may_have_parts)),
            },
            role_binding: RoleBinding {
                metadata,
                role_ref: RoleRef {
                    api_group: Role::GROUP.into(),
                    kind: Role::KIND.into(),
                    name: name.clone(),
                },
                subjects: Some(vec![Subject {
                    kind: ServiceAccount::KIND.into(),
                    name,
                    namespace: self.plan.namespace.clone(),
                    api_group: None,
                }]),
            },
        }
    }

    fn rules(&self, image: &Source, may_have_parts: bool) -> Vec<PolicyRule> {
        let name = self.name(image);
        let mut rules = vec![
            // RBAC cannot restrict `create` to a name.
            rule("", "configmaps", &["create"], None),
            rule("", "configmaps", &["get", "update"], Some(vec![name.clone()])),
        ];
        if self.options.pack.split || may_have_parts {
            let parts = (1..pack::MAX_SLOTS).map(|slot| pack::part_name(&name, slot)).collect();
            rules.push(rule("", "configmaps", &["get", "update", "delete"], Some(parts)));
        }
        if self.may_read_plan {
            let plan = vec![self.plan.owner.name.clone()];
            rules.push(rule(InstallPlan::GROUP, "installplans", &["get"], Some(plan)));
        }
        let pull_secrets = self.logins.secrets_for(image);
        if self.options.method == PullMethod::Registry && !pull_secrets.is_empty() {
            rules.push(rule("", "secrets", &["get"], Some(pull_secrets.to_vec())));
        }
        rules
    }
}

fn rule(group: &str, resource: &str, verbs: &[&str], names: Option<Vec<String>>) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(vec![resource.into()]),
        verbs: verbs.iter().map(|&verb| verb.to_owned()).collect(),
        resource_names: names,
        non_resource_urls: None,
    }
}
