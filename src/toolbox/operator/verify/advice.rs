//! The advice that depends on who installed the operator. No I/O.
//!
//! None of it deletes a CSV. The CSV of a failed upgrade already owns the Deployments, so the
//! earlier version's pods would go with it.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::k8s::ObjectExt;
use crate::olm::{Csv, InstallPlan};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::{OperatorGroup, Subscription};
use crate::toolbox::operator::problem::describe_hint;

/// Who installed the operator, and so how it is changed.
#[derive(Clone, Copy, Debug)]
pub enum Manager<'a> {
    Install,
    Subscription(&'a Subscription),
    /// A person, or another tool.
    Other,
}

impl Manager<'_> {
    /// For an operator whose CSV or plan is gone. `csvs` are those that it has left.
    pub fn start_again(self, csvs: &[&Csv]) -> String {
        let Self::Subscription(subscription) = self else { return "install it again".into() };
        let Some(earlier) = csvs.iter().find(|csv| !csv.is_replaced(csvs)) else {
            return format!("delete subscription/{} and create it again", subscription.name());
        };
        // A new Subscription would not resolve beside a CSV of its package.
        let status = json!({"currentCSV": earlier.name(), "installedCSV": earlier.name()});
        let command = patch_status("subscription", subscription, status);
        format!("have OLM plan the upgrade again with: {command}")
    }

    pub fn give_steps(self, plan: &InstallPlan) -> String {
        let (name, namespace) = (plan.name(), plan.namespace_name());
        match self {
            Self::Install => "if an install was interrupted, run it again".into(),
            Self::Subscription(_) => describe_hint(plan),
            Self::Other => {
                format!(
                    "write them with: bundle-unpacker install --install-plan {name} -n {namespace}"
                )
            }
        }
    }

    pub fn retry_plan(self, plan: &InstallPlan) -> String {
        match self {
            Self::Install => "fix the bundle or the cluster, and install it again".into(),
            _ => format!(
                "install a corrected bundle with --take-ownership, or fix the cluster and run: {}",
                resume_plan(plan)
            ),
        }
    }

    pub fn choose_version(self) -> &'static str {
        match self {
            Self::Install => "install the one that you want again",
            _ => "install the one that you want with --take-ownership",
        }
    }

    /// For a CSV that OLM has left in `Replacing`.
    pub fn resume(self, csv: &Csv) -> String {
        match self {
            Self::Install => "install this version again, or a newer".into(),
            _ => format!("have OLM take it up again with: {}", reinstall(csv)),
        }
    }

    pub fn provide_requirements(self, csv: &Csv) -> String {
        match self {
            Self::Install => "provide what is missing, or install it again to restore what its \
                              bundle holds"
                .into(),
            _ => format!("provide what is missing, and then run: {}", reinstall(csv)),
        }
    }

    /// `command` has OLM look at the CRD again.
    pub fn correct_crd(self, name: &str, command: &str) -> String {
        match self {
            Self::Install => "correct the CRD in its bundle, and install that again".into(),
            _ => format!("correct it with `kubectl edit crd {name}`, and then run: {command}"),
        }
    }

    /// It is the other CRD that has to change, because an unfinished plan overwrites this one.
    pub fn free_crd_name(self, command: &str) -> String {
        let change = "remove that name from the other CRD of its group that has it";
        match self {
            Self::Install => format!("{change}, and install again"),
            _ => format!("{change}, and then run: {command}"),
        }
    }

    /// `change` says what to do to the CSV.
    pub fn change_csv(self, change: &str, csv: &Csv) -> String {
        let (name, namespace) = (csv.name(), csv.namespace_name());
        match self {
            Self::Install => format!("{change} in the bundle, and install it again"),
            _ => format!(
                "{change} with `kubectl edit csv {name} -n {namespace}`, and then run: {}",
                reinstall(csv)
            ),
        }
    }

    /// `change` says what to do to a field that a Subscription's `spec.config` can set.
    pub fn configure(self, change: &str, csv: &Csv) -> String {
        match self {
            Self::Install => format!("{change} with install --config"),
            Self::Subscription(subscription) => format!(
                "{change} in spec.config of subscription/{}, and then run: {}",
                subscription.name(),
                reinstall(csv)
            ),
            Self::Other => self.change_csv(change, csv),
        }
    }

    pub fn provide_image(self, pod: &Pod, csv: &Csv) -> String {
        if let Self::Install = self {
            return "push the image, or install again: with its name corrected, with --relocate \
                    for a mirror, or with --pull-secret for a private one"
                .into();
        }
        // The pod takes its account's pull Secrets only when it is created, and if it has none.
        let spec = pod.spec.as_ref();
        let account = spec.and_then(|spec| spec.service_account_name.as_deref());
        format!(
            "push the image; for a private one, add imagePullSecrets to serviceaccount/{} and \
             delete pod/{}; or {}",
            account.unwrap_or("default"),
            pod.name(),
            self.change_csv("correct its name", csv)
        )
    }
}

/// The command that has OLM check a CSV and write its Deployments at once. While a Deployment is
/// not ready, OLM takes no notice of a change for five minutes or more.
pub fn reinstall(csv: &Csv) -> String {
    patch_status("csv", csv, json!({"phase": "Pending", "reason": "NeedsReinstall"}))
}

/// The command that has OLM go on with a plan. It retries only for a minute after the start time.
pub fn resume_plan(plan: &InstallPlan) -> String {
    let status = json!({"phase": "Installing", "message": null, "startTime": null});
    patch_status("installplan", plan, status)
}

/// The command that has OLM look at a group again. A new ServiceAccount does not make it.
pub fn recheck_group(group: &OperatorGroup) -> String {
    patch_status("operatorgroup", group, json!({"conditions": null}))
}

fn patch_status(kind: &str, object: &impl MetadataExt, status: Value) -> String {
    let (name, namespace) = (object.name(), object.namespace_name());
    let patch = json!({"status": status});
    format!(
        "kubectl patch {kind} {name} -n {namespace} --subresource status --type merge -p '{patch}'"
    )
}
