//! Makes the checks that need no dry run, and decides what each bundle's install will do. No I/O.

use k8s_openapi::api::core::v1::{Namespace, Secret};

use super::group::GroupCheck;
use super::options::InstallOptions;
use super::release::{Release, all_provided_apis};
use super::snapshot::Snapshot;
use super::task::{Inputs, Task};
use super::{
    apis, conflicts, crd, exposure, named_plan, olm_version, packages, pull_secrets, sharing,
};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{ApiKind, Csv};
use crate::reason::Reason;
use crate::toolbox::manifest::Manifest;
use crate::toolbox::olm::{OperatorGroup, Targets};
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::{Problem, Problems};

#[derive(Default)]
pub struct Preflight<'a> {
    pub new_namespace: Option<Namespace>,
    pub new_group: Option<OperatorGroup>,
    /// Copies of the pull Secrets that are in other namespaces.
    pub secrets: Vec<Secret>,
    /// The namespaces that the operators will watch.
    pub targets: Option<Targets>,
    /// How many plans in the namespace are the user's or a Subscription's.
    pub others_plans: usize,
    /// In the order in which to install them.
    pub tasks: Vec<Task<'a>>,
}

impl<'a> Preflight<'a> {
    /// `to_reinstall` names the packages that cannot be changed while they run.
    pub fn run(inputs: Inputs<'a>, to_reinstall: &[&str], problems: &mut Problems) -> Result<Self> {
        let Inputs { snapshot, releases, options } = inputs;
        let mut preflight = Self { others_plans: snapshot.count_others_plans(), ..Self::default() };
        let has_olm = snapshot.missing_olm_kinds.is_empty();
        if !has_olm {
            problems.errors.push(olm_is_missing(&snapshot.missing_olm_kinds));
        }
        preflight.check_namespace(snapshot, options, problems);
        for secret in &snapshot.pull_secrets {
            match pull_secrets::copy_into(secret, &snapshot.namespace, &options.extra_metadata) {
                Ok(Some(copy)) => preflight.secrets.push(copy),
                Ok(None) => {}
                Err(problem) => problems.errors.push(problem),
            }
        }
        let available = available_apis(snapshot, releases);
        for Release { csv, apis, .. } in releases {
            problems.errors.extend(apis.problems(csv.name(), &available));
            problems.errors.extend(apis::check_min_kube_version(csv, &snapshot.kubernetes_version));
            problems.errors.extend(Problem::csv_faults(csv, &snapshot.namespace));
        }
        // Every dry run would fail for this one reason.
        let is_terminating =
            snapshot.find_namespace(&snapshot.namespace).is_some_and(Namespace::is_terminating);
        if !has_olm || is_terminating {
            return Ok(preflight);
        }

        let new_crds: Vec<_> = releases.iter().flat_map(|release| &release.crd_names).collect();
        problems.errors.extend(crd::name_conflicts(&snapshot.served_names, &new_crds));
        problems.errors.extend(olm_version::check(snapshot, releases));
        problems.warnings.extend(packages::unmet_requirements(snapshot, releases));

        let csvs = releases.iter().map(|release| &release.csv).collect();
        let choice = GroupCheck { snapshot, options, csvs }.run(problems)?;
        preflight.new_group = choice.new_group;
        preflight.targets = choice.targets;

        let ordered = in_install_order(releases);
        if let Some(plan) = &options.named_plan {
            if let Err(problem) = named_plan::check(plan, &ordered, &snapshot.subscriptions) {
                // What else would be wrong depends on the plan that the user names instead.
                problems.errors.push(problem);
                return Ok(preflight);
            }
            problems.warnings.extend(named_plan::csvs_without_bundle(plan, &ordered));
        }
        for (index, release) in ordered.iter().enumerate() {
            for earlier in ordered.iter().take(index) {
                problems.errors.extend(conflicts::in_same_namespace(&release.csv, &earlier.csv));
                problems.errors.extend(sharing::conflicts_between(release, earlier));
            }
            check_service_accounts(snapshot, &release.csv, problems);
            for other in snapshot.other_csvs_in_namespace(release, releases) {
                problems.errors.extend(conflicts::in_same_namespace(&release.csv, other));
            }
            let must_reinstall = to_reinstall.contains(&release.package.as_str());
            preflight.tasks.extend(Task::new(inputs, release, must_reinstall, problems)?);
        }
        if let Some(targets) = &preflight.targets {
            for task in &preflight.tasks {
                exposure::check(task, targets, problems);
            }
        }
        Ok(preflight)
    }

    fn check_namespace(
        &mut self,
        snapshot: &Snapshot,
        options: &InstallOptions,
        problems: &mut Problems,
    ) {
        let name = &snapshot.namespace;
        match snapshot.find_namespace(name) {
            None if options.create_namespace => {
                let metadata = labels::our_metadata(None, name, &options.extra_metadata);
                self.new_namespace = Some(Namespace { metadata, ..Namespace::default() });
            }
            None => {
                let message = format!("the namespace {name} does not exist");
                problems.error(Reason::NamespaceNotFound, message, "pass --create-namespace");
            }
            Some(namespace) if namespace.is_terminating() => {
                let message = format!("the namespace {name} is being deleted");
                problems.error(Reason::NamespaceNotFound, message, "wait until it is gone");
            }
            Some(_) => {}
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.tasks.iter().all(Task::is_unchanged)
    }

    /// The objects that we write for all tasks together.
    pub fn shared_manifests(&self) -> Vec<Manifest> {
        let mut manifests = Vec::new();
        if let Some(namespace) = &self.new_namespace {
            manifests.push(Manifest::of(namespace));
        }
        if let Some(group) = &self.new_group {
            manifests.push(Manifest::of(group));
        }
        manifests.extend(self.secrets.iter().map(Manifest::of));
        manifests
    }
}

fn olm_is_missing(missing_kinds: &[Kind]) -> Problem {
    let plurals: Vec<&str> = missing_kinds.iter().map(|kind| kind.plural.as_ref()).collect();
    Problem::new(
        format!("OLM is not installed: the cluster serves no {}", plurals.join(", ")),
        "install OLM first, for example with: operator-sdk olm install",
    )
    .reason(Reason::OlmUnavailable)
}

/// The APIs that the cluster will serve after the install.
fn available_apis(snapshot: &Snapshot, releases: &[Release]) -> Vec<ApiKind> {
    let mut apis = all_provided_apis(releases);
    for kind in &snapshot.served {
        let api = ApiKind::served_as(kind);
        // A CRD that a bundle replaces will serve only the versions that the bundle lists.
        if !releases.iter().any(|release| release.creates(&Kind::CRD, &api.crd_name())) {
            apis.push(api);
        }
    }
    apis
}

/// A CSV waits for its APIs as long as it takes, but the step for an object does not. So a bundle
/// comes last if it has an object of a kind that another bundle provides.
fn in_install_order(releases: &[Release]) -> Vec<&Release> {
    let provided = all_provided_apis(releases);
    let mut ordered: Vec<&Release> = releases.iter().collect();
    ordered.sort_by_key(|release| release.apis.has_object_of_other_source(&provided));
    ordered
}

fn check_service_accounts(snapshot: &Snapshot, csv: &Csv, problems: &mut Problems) {
    let deployments = &csv.strategy().deployments;
    let mut missing = Vec::new();
    for deployment in deployments {
        let account = deployment.service_account();
        if snapshot.missing_accounts.contains(account) {
            missing.push(
                Problem::new(
                    format!(
                        "{} runs deployment/{} as serviceaccount/{account}, which nothing creates",
                        csv.name(),
                        deployment.name
                    ),
                    "give that account permissions in the CSV, or correct serviceAccountName",
                )
                .reason(Reason::RequirementsNotMet),
            );
        }
    }
    // If any Deployment can start, its operator may create the accounts of the others.
    if missing.len() == deployments.len() {
        problems.errors.extend(missing);
    } else {
        problems.warnings.extend(missing);
    }
}
