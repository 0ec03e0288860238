//! Problems that `install`, `uninstall` and `verify` report, each with its advice. No I/O.

use crate::error::{Error, ErrorKind};
use crate::k8s::ObjectExt;
use crate::olm::{Csv, InstallPlan};
use crate::reason::Reason;
use crate::text::{count, printable};
use crate::toolbox::object_ext::{MetadataExt, joined_names};
use crate::toolbox::olm::{OperatorGroup, Subscription};

const TAKE_OVER_FIRST: &str =
    "take it over first: run install with its bundle and --take-ownership, and then this again";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    pub help: String,
    /// `None` stands for the general reason of the exit code.
    pub reason: Option<Reason>,
}

/// What the checks before an install have found.
#[derive(Debug, Default)]
pub struct Problems {
    /// Any of these stops the install.
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl Problem {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), reason: None }
    }

    pub fn reason(self, reason: Reason) -> Self {
        Self { reason: Some(reason), ..self }
    }

    pub fn from_error(error: Error) -> Self {
        Self::new(error.message, error.help.unwrap_or_default()).reason(error.reason)
    }

    /// The faults that would keep OLM from ever running `csv` in `namespace`.
    pub fn csv_faults(csv: &Csv, namespace: &str) -> Vec<Self> {
        let mut problems = Vec::new();
        for fault in csv.faults(Some(namespace)) {
            problems.push(Self::new(format!("{} {}", csv.name(), fault.message), fault.help));
        }
        problems
    }

    pub fn installed_by_other_means(csv: &Csv) -> Self {
        let name = csv.name();
        let namespace = csv.namespace_name();
        Self::new(
            format!("{name} in {namespace} is not ours: it was installed by other means, so it is left alone"),
            TAKE_OVER_FIRST,
        ).reason(Reason::InstalledByOtherMeans)
    }

    /// OLM would undo our changes to an operator that a Subscription manages.
    pub fn managed_by(subscription: &Subscription) -> Self {
        let name = subscription.name();
        let namespace = subscription.namespace_name();
        let package = &subscription.spec.package;
        Self::new(
            format!("subscription/{name} manages {package} in {namespace}, so it is left alone"),
            TAKE_OVER_FIRST,
        )
        .reason(Reason::ManagedBySubscription)
    }

    pub fn not_approved(message: impl Into<String>, plan: &InstallPlan) -> Self {
        let (name, namespace) = (plan.name(), plan.namespace_name());
        let patch = r#"--type merge -p '{"spec":{"approved":true}}'"#;
        let help = format!("run: kubectl patch installplan {name} -n {namespace} {patch}");
        Self::new(message, help).reason(Reason::InstallPlanNotApproved)
    }

    pub fn too_many_groups(groups: &[OperatorGroup]) -> Self {
        Self::new(
            format!("the namespace has several OperatorGroups: {}", joined_names(groups)),
            "OLM needs exactly one: delete the others",
        )
        .reason(Reason::OperatorGroupUnsuitable)
    }

    pub fn group_lacks_account(group: &OperatorGroup) -> Self {
        let name = group.name();
        let namespace = group.namespace_name();
        let account = &group.spec.service_account_name;
        Self::new(
            format!("operatorgroup/{name} names serviceaccount/{account}, which is missing"),
            format!("OLM installs with that account's rights, so grant it enough; create it with: kubectl create serviceaccount {account} -n {namespace}"),
        )
        .reason(Reason::OperatorGroupUnsuitable)
    }

    pub fn group_not_reconciled(group: &OperatorGroup) -> Self {
        let mut message = format!("OLM has not reconciled operatorgroup/{} yet", group.name());
        if group.spec.selector.is_some() {
            message += ", or its selector matches no namespace";
        }
        Self::new(message, "check that OLM's olm-operator is running")
            .reason(Reason::OlmUnavailable)
    }
}

/// The advice for a problem about which we know no more than the object itself says.
pub fn describe_hint<K: kube::Resource<DynamicType = ()>>(object: &K) -> String {
    let kind = K::kind(&()).to_lowercase();
    let name = object.name();
    format!("see more with: kubectl describe {kind} {name} -n {}", object.namespace_name())
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let error = ErrorKind::Refused.because(printable(&problem.message));
        error
            .help(printable(&problem.help))
            .reason(problem.reason.unwrap_or(Reason::ClusterRefused))
    }
}

impl Problems {
    pub fn error(&mut self, reason: Reason, message: impl Into<String>, help: impl Into<String>) {
        self.errors.push(Problem::new(message, help).reason(reason));
    }

    pub fn warning(&mut self, message: impl Into<String>, help: impl Into<String>) {
        self.warnings.push(Problem::new(message, help));
    }

    /// Logs the warnings, and then fails with one error that lists all the errors. It has the
    /// reason of the first.
    pub fn report(self) -> Result<(), Error> {
        for warning in self.warnings {
            Error::from(warning).warn();
        }

        let mut distinct = Vec::new();
        for problem in self.errors {
            if !distinct.contains(&problem) {
                distinct.push(problem);
            }
        }
        match distinct.as_slice() {
            [] => Ok(()),
            [only] => Err(only.clone().into()),
            several @ [first, ..] => {
                let mut text = format!("{} stand in the way:", count(several.len(), "problem"));
                for Problem { message, help, .. } in several {
                    text += &format!("\n  - {}\n    help: {}", printable(message), printable(help));
                }
                Err(ErrorKind::Refused
                    .because(text)
                    .reason(first.reason.unwrap_or(Reason::ClusterRefused)))
            }
        }
    }
}
