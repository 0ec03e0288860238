//! Judges each object after its dry run, and records in its task who will write it. No I/O.

use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;

use super::desired::{DesiredObject, ExistingObject, Origin};
use super::dry_run::DryRun;
use super::options::InstallOptions;
use super::rejections::{self, Verdict};
use super::sharing::{self, Ownership};
use super::snapshot::Snapshot;
use super::task::{PlannedObject, Task};
use super::transition::Transition;
use super::{in_place, outage};
use crate::error::Result;
use crate::k8s::{Change, Kind, ObjectExt};
use crate::olm::Csv;
use crate::reason::Reason;
use crate::store;
use crate::text::some_of;
use crate::toolbox::cluster::Rejection;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::operator::problem::{Problem, Problems};

pub fn run(
    tasks: &mut [Task<'_>],
    dry_run: DryRun,
    snapshot: &Snapshot,
    options: &InstallOptions,
    problems: &mut Problems,
) -> Result<()> {
    problems.errors.extend(dry_run.removed_objects.errors);
    problems.warnings.extend(dry_run.removed_objects.warnings);

    let packages: Vec<&str> = tasks.iter().map(|task| task.release.package.as_str()).collect();
    let is_replaced = |csv: &Csv| {
        csv.namespace_name() == snapshot.namespace
            && packages.iter().any(|package| csv.is_of_package(package))
    };
    for (task, objects) in tasks.iter_mut().zip(&dry_run.objects) {
        let other_csvs = snapshot.operators.other_csvs(&task.installed);
        let mut checker = ObjectChecker {
            snapshot,
            options,
            remaining_csvs: other_csvs.filter(|csv| !is_replaced(csv)).collect(),
            refused_deployments: Vec::new(),
            problems,
        };
        for object in objects {
            checker.check(object, task)?;
        }
        check_extra_metadata(objects, task, problems);
    }
    problems.errors.extend(rejections::quota_problems(&dry_run.quotas, tasks, &dry_run.objects));
    Ok(())
}

/// Reports the operator's objects that an admission rule accepts only with the user's `--label` or
/// `--annotation`. OLM creates them without those, but the rule may exempt OLM. So the install is
/// worth a try, unless a running operator would be removed for it first.
fn check_extra_metadata(objects: &[DesiredObject], task: &Task<'_>, problems: &mut Problems) {
    let mut refused = Vec::new();
    for object in objects {
        if object.needs_extra_metadata && !task.borrows(&object.step()) {
            refused.push(&object.manifest);
        }
    }
    if refused.is_empty() {
        return;
    }
    let message = format!(
        "{}: the cluster asks for your labels or annotations on {}, which OLM creates without them",
        task.release.csv.name(),
        some_of(refused)
    );
    if matches!(task.transition, Transition::Reinstall) && !task.csvs.is_empty() {
        let help = "the operator would be removed first: if OLM is exempt from that rule, \
                    uninstall it yourself and install again";
        problems.error(Reason::AdmissionDenied, message, help);
    } else {
        problems.warning(message, "the install fails unless OLM is exempt from that rule");
    }
}

/// Whether the object is invalid, and has the user's settings in it.
fn may_come_from_config(object: &DesiredObject, task: &Task<'_>) -> bool {
    (object.is(&Kind::DEPLOYMENT) || object.is(&Kind::POD))
        && object.rejection().is_some_and(Rejection::is_invalid)
        && !outage::is_immutable(object)
        && !task.release.settings.config.is_empty()
}

/// Notes what the plan will do to an object that it has a step for.
fn record_in_task(object: &DesiredObject, task: &mut Task<'_>) {
    let step = object.step();
    let has_step = object.origin != Origin::Sample && step.is_among(&task.release.steps);
    let keeps_csv =
        matches!(task.transition, Transition::Restore { .. } | Transition::Update { .. });
    // A step does nothing to a CSV that exists.
    if task.is_unchanged() || !has_step || (keeps_csv && object.is(&Kind::CSV)) {
        return;
    }
    // OLM's update of an account would remove the pull Secrets that somebody has added to it.
    let is_own_account = |existing: &ExistingObject| {
        object.is(&Kind::SERVICE_ACCOUNT)
            && object.origin == Origin::Generated
            && keeps_csv
            && existing.live.owning_csvs().any(|csv| csv == task.release.csv.name())
    };
    let is_left_alone =
        task.has_written(&step) || object.existing.as_ref().is_some_and(is_own_account);

    let kind = object.manifest.kind.clone();
    let change = match &object.existing {
        Some(_) if is_left_alone => Change::Unchanged,
        Some(existing) if object.is_update => {
            let is_same = sharing::has_same_content(&kind, object.as_stored(), &existing.json);
            if is_same { Change::Unchanged } else { Change::Configured }
        }
        // It does not exist, or is deleted first.
        _ => Change::Created,
    };
    if task.new_csv.is_some()
        && let Some(manifest) = in_place::with_old_entries(object, &task.installed.inventory.mark())
    {
        task.with_old_entries.insert(step.clone(), manifest);
    }
    task.objects.push(PlannedObject { kind, step, change, is_left_alone });
}

/// Checks the objects of one task.
struct ObjectChecker<'a> {
    snapshot: &'a Snapshot,
    options: &'a InstallOptions,
    /// The other operators that remain after the install.
    remaining_csvs: Vec<&'a Csv>,
    refused_deployments: Vec<String>,
    problems: &'a mut Problems,
}

impl ObjectChecker<'_> {
    fn check(&mut self, object: &DesiredObject, task: &mut Task<'_>) -> Result<()> {
        self.check_crd_is_not_terminating(object);
        // The admission rules of the fallback namespace do not count.
        if self.snapshot.has_namespace() {
            self.check_unaltered_by_admission(object)?;
        }

        let operators = &self.snapshot.operators;
        match sharing::ownership(object, task, operators, self.options.take_ownership) {
            Ownership::Planned => {}
            Ownership::TakenOver(warning) => self.problems.warnings.push(warning),
            Ownership::Borrowed => {
                task.borrowed.push(object.step());
                return Ok(());
            }
            Ownership::Conflict(problem) => {
                self.problems.errors.push(problem);
                // A user who goes on to take a CRD over should know what that does to its
                // resources.
                if !object.is(&Kind::CRD) {
                    return Ok(());
                }
            }
        }

        record_in_task(object, task);
        if object.is(&Kind::CSV) {
            self.problems.warnings.extend(outage::warnings(object, task));
        }

        // One mistake is reported once, even if several checks find it.
        let name = &object.manifest.name;
        let is_incompatible_crd = !self.check_crd_change(object);
        let is_pod_of_refused = object.is(&Kind::POD) && self.refused_deployments.contains(name);
        let csv = &task.release.csv;
        if !is_incompatible_crd
            && !is_pod_of_refused
            && !rejections::is_lifted_by_install(object, task)
        {
            match rejections::judge(object, csv, self.snapshot.has_namespace()) {
                Some(Verdict::Refused(problem)) => {
                    let mut problem = outage::offer_reinstall(problem, object, task);
                    if may_come_from_config(object, task) {
                        problem.help += ", or in --config";
                    }
                    let message = format!("{}: {}", csv.name(), problem.message);
                    self.problems.errors.push(Problem { message, ..problem });
                    if object.is(&Kind::DEPLOYMENT) {
                        self.refused_deployments.push(name.clone());
                    }
                }
                Some(Verdict::Unknown(warning)) => self.problems.warnings.push(warning),
                None => {}
            }
        }

        if let Some(change) = &object.crd_change {
            if csv.converts(name) {
                task.converted_crds.push(object.manifest.clone());
            } else if let Some(error) = &change.list_error {
                match rejections::judge_list_error(name, error, task) {
                    Verdict::Refused(problem) => self.problems.errors.push(problem),
                    Verdict::Unknown(warning) => self.problems.warnings.push(warning),
                }
            }
        }
        Ok(())
    }

    /// This applies even to a CRD that is only borrowed.
    fn check_crd_is_not_terminating(&mut self, object: &DesiredObject) {
        if object.is(&Kind::CRD)
            && let Some(existing) = &object.existing
            && existing.live.metadata.deletion_timestamp.is_some()
        {
            let message = format!("the CRD {} is being deleted", existing.live.name());
            self.problems.errors.push(Problem::new(message, "wait until it is gone"));
        }
    }

    /// The write makes the same check, but by then the old operator may have been removed.
    fn check_unaltered_by_admission(&mut self, object: &DesiredObject) -> Result<()> {
        if object.origin == Origin::Ours
            && object.is(&Kind::CONFIG_MAP)
            && let Some(Ok(stored)) = &object.dry_run
        {
            let sent = ConfigMap::deserialize(&object.manifest.json)?;
            if let Err(error) = store::admission::check(&sent, &ConfigMap::deserialize(stored)?) {
                self.problems.errors.push(Problem::from_error(error));
            }
        }
        Ok(())
    }

    /// Returns false if the object is a CRD that OLM would refuse to update. Data loss does not
    /// count.
    fn check_crd_change(&mut self, object: &DesiredObject) -> bool {
        let Some(change) = &object.crd_change else { return true };
        // Without a dry run, the operator is unchanged and the CRD is not written.
        if object.dry_run.is_some() {
            for loss in change.data_loss_problems() {
                if self.options.allow_data_loss {
                    self.problems.warning(loss.message, "--allow has accepted this loss");
                } else {
                    self.problems.errors.push(loss);
                }
            }
        }
        let incompatibilities = change.compatibility_problems(&self.remaining_csvs);
        let is_compatible = incompatibilities.is_empty();
        self.problems.errors.extend(incompatibilities);
        is_compatible
    }
}
