//! What stands in an operator's way, in the words that `install`, `uninstall` and `verify` share.

use crate::error::{Error, ErrorKind};
use crate::k8s::{ObjectExt, Pod, joined_names};
use crate::olm::Csv;
use crate::text::{count, printable};
use crate::toolbox::olm::{OperatorGroup, Subscription};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub what: String,
    pub help: String,
}

impl Problem {
    pub fn new(what: impl Into<String>, help: impl Into<String>) -> Self {
        Self { what: without_reply_about_secret(what.into()), help: help.into() }
    }

    /// What keeps OLM from ever running `csv` in `namespace`.
    pub fn all_of(csv: &Csv, namespace: &str) -> impl Iterator<Item = Self> {
        let faults = csv.faults(Some(namespace)).into_iter();
        faults.map(|it| Self::new(format!("{} {}", csv.name(), it.message), it.help))
    }

    /// One of `all` manages the operator, and would undo what we did.
    pub fn subscribed(all: &[Subscription], package: &str, csvs: &[&Csv]) -> Option<Self> {
        let has_csv = |it: &Subscription| csvs.iter().any(|csv| it.manages(csv.name()));
        let found = all.iter().find(|it| it.spec.package == package || has_csv(it))?;
        let (name, namespace) = (found.name(), found.namespace_name());
        let what =
            format!("subscription/{name} manages {package} in {namespace}, so it is left alone");
        let command = format!("kubectl delete subscription {name} -n {namespace}");
        Some(Self::new(what, format!("to take it over, first run: {command}")))
    }

    pub fn not_ours(csv: &Csv) -> Self {
        let (name, namespace) = (csv.name(), csv.namespace_name());
        let what =
            format!("{name} in {namespace} was installed by other means, so it is left alone");
        Self::new(what, format!("to remove it, run: kubectl delete csv {name} -n {namespace}"))
    }

    pub fn too_many_groups(groups: &[OperatorGroup]) -> Self {
        let what = format!("the namespace has several OperatorGroups: {}", joined_names(groups));
        Self::new(what, "OLM needs exactly one: delete the others")
    }

    pub fn group_lacks_account(group: &OperatorGroup) -> Self {
        let (name, account) = (group.name(), &group.spec.service_account_name);
        let what = format!("operatorgroup/{name} names serviceaccount/{account}, which is missing");
        let command =
            format!("kubectl create serviceaccount {account} -n {}", group.namespace_name());
        Self::new(what, format!("create it with: {command}"))
    }

    /// `None` once OLM has resolved the group's namespaces.
    pub fn unreconciled(group: &OperatorGroup) -> Option<Self> {
        let or_else =
            group.spec.selector.as_ref().map_or("", |_| ", or its selector matches no namespace");
        let what = format!("OLM has not reconciled operatorgroup/{} yet{or_else}", group.name());
        let help = "check that OLM's olm-operator is running";
        group.status.namespaces.is_empty().then(|| Self::new(what, help))
    }
}

/// The help for a problem of which we know no more than the object says.
pub fn describe<K: kube::Resource<DynamicType = ()>>(object: &K) -> String {
    let (kind, name) = (K::kind(&()).to_lowercase(), object.name());
    format!("see more with: kubectl describe {kind} {name} -n {}", object.namespace_name())
}

pub fn describe_pod(pod: &Pod) -> String {
    format!("see more with: kubectl describe pod {} -n {}", pod.name(), pod.namespace())
}

impl From<Problem> for Error {
    fn from(Problem { what, help }: Problem) -> Self {
        ErrorKind::Refused.because(printable(&what)).help(printable(&help))
    }
}

/// Every problem at once.
pub fn refusal(all: &[Problem]) -> Error {
    let mut problems = Vec::new();
    for problem in all {
        problems.extend((!problems.contains(&problem)).then_some(problem));
    }
    if let [only] = problems.as_slice() {
        return (*only).clone().into();
    }
    let mut message = format!("{} stand in the way:", count(problems.len(), "problem"));
    for Problem { what, help } in problems {
        message += &format!("\n  - {}\n    help: {}", printable(what), printable(help));
    }
    ErrorKind::Refused.because(message)
}

/// OLM repeats the API server's refusal of a bundle's Secret, in which a webhook may quote a value.
fn without_reply_about_secret(text: String) -> String {
    let Some((before, rest)) = text.split_once("error updating secret: ") else { return text };
    let (name, _) = rest.split_once(": ").unwrap_or_default();
    format!(
        "{before}the API server refuses secret/{name}; its reply may quote a value, and is only \
         in the InstallPlan's status"
    )
}
