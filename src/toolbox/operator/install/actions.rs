//! Orders the writes of an install, so that it can be interrupted anywhere and run again. No I/O.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use serde_json::{Value, to_value};

use super::in_place;
use super::options::InstallOptions;
use super::plan_limit::MAX_PLANS;
use super::preflight::Preflight;
use super::release::Release;
use super::task::Task;
use super::transition::Transition;
use crate::error::Result;
use crate::k8s::{Change, Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan, Step};
use crate::text::some_of;
use crate::toolbox::manifest::Manifest;
use crate::toolbox::object_ext::{MetadataExt, joined_names};
use crate::toolbox::olm::{OperatorGroup, Subscription};
use crate::toolbox::operator::installed::InstalledPackage;
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::settings::Settings;

pub enum Action<'a> {
    Log(String),
    CreateNamespace(&'a Namespace),
    CreateGroup(&'a OperatorGroup),
    /// A plan that starts before its group is reconciled gets an error, and waits for OLM's next
    /// round.
    WaitForGroup,
    /// Wait until the task's plan has ended, so that a later plan may push it out.
    WaitForPlan(&'a Task<'a>),
    /// Update the records that an earlier release of this program left.
    Migrate(&'a Task<'a>),
    /// Write to the inventory what only the old plans can tell, before those go.
    RecordWhatPlansTell(&'a Task<'a>),
    /// Mark a CSV as ours. It gets the settings if a Subscription has been supplying them.
    AdoptCsv {
        csv: &'a str,
        settings: Option<&'a Settings>,
    },
    DeleteSubscriptions(&'a [&'a Subscription]),
    /// Mark a CSV that will be updated once the plan is complete.
    BeginUpdate(&'a str),
    /// Let a CSV that has not succeeded give way to a successor.
    StartReplacing(&'a str),
    /// Delete our own plans, and take the package's steps out of the user's.
    RemovePlans(Vec<&'a InstallPlan>),
    /// Give the listed objects that others share to those others, or they would go with the old
    /// CSV.
    TransferSharedObjects(InstalledPackage),
    /// Keep OLM from turning off the conversion of these CRDs when the CSV is deleted.
    DetachConversion {
        csv: &'a str,
        crds: Vec<String>,
    },
    /// Update a CRD that the CSV converts.
    UpdateCrd {
        crd: &'a Manifest,
        csv: &'a Csv,
    },
    /// Delete the CSVs, and then every listed object that only this package uses.
    DeleteOperator {
        installed: InstalledPackage,
        csvs: Vec<LiveObject>,
    },
    /// Delete the CSVs of an unfinished upgrade, and leave their objects to the CSV that runs.
    DeleteCsvsKeepingObjects {
        installed: InstalledPackage,
        csvs: Vec<LiveObject>,
        running: &'a Csv,
    },
    /// Clear this CSV's `spec.replaces`. Two CSVs that replace each other would wait for ever.
    ClearReplaces(&'a str),
    /// Remove the CSVs from the CRD's `installed-alongside` annotations. OLM holds a new CSV back
    /// while those name only an older CSV, and for a CRD in a later part they name the part.
    ClearInstalledAlongside {
        crd: &'a str,
        csvs: Vec<String>,
    },
    /// Write the inventory, and the copies of the pull Secrets.
    WriteInventory {
        task: &'a Task<'a>,
        inventory: Inventory,
        secrets: &'a [Secret],
    },
    /// Print that this CSV is unchanged.
    PrintUnchanged(&'a str),
    /// Record who signed the bundle in the ConfigMaps of an unchanged operator.
    RecordSignature(&'a Release),
    /// Create a plan of our own without its steps, because it holds the settings.
    CreatePlan(&'a Task<'a>),
    /// Create a plan of our own unless it exists, and give it its ConfigMaps and its steps.
    StartPlan(&'a Task<'a>),
    /// Give the user's plan its ConfigMaps and the names of its CSVs.
    PrepareNamedPlan(&'a InstallPlan),
    /// Write the steps of all tasks into the user's plan.
    StartNamedPlan(&'a InstallPlan),
    /// Have OLM manage this CSV again. It stopped doing so when a successor was created.
    ResetCsvToPending(&'a str),
}

/// What to do once a task's operator runs. The earlier version needs its objects until then.
pub struct AfterUpgrade {
    /// Its inventory lists the objects to delete.
    pub stale: InstalledPackage,
    pub final_inventory: Inventory,
}

#[derive(Default)]
pub struct Schedule<'a> {
    pub actions: Vec<Action<'a>>,
    /// One entry for each task.
    pub after_upgrades: Vec<AfterUpgrade>,
}

impl<'a> Schedule<'a> {
    pub fn new(preflight: &'a Preflight<'a>, options: &'a InstallOptions) -> Self {
        let mut schedule = Self::default();
        if let Some(namespace) = &preflight.new_namespace {
            schedule.actions.push(Action::CreateNamespace(namespace));
        }
        if let Some(group) = &preflight.new_group {
            schedule.actions.push(Action::CreateGroup(group));
        }
        if options.wait {
            schedule.actions.push(Action::WaitForGroup);
        }
        match &options.named_plan {
            Some(plan) => schedule.add_tasks_to_named_plan(preflight, plan),
            None => schedule.add_tasks_with_own_plans(preflight),
        }
        schedule
    }

    fn add_tasks_with_own_plans(&mut self, preflight: &'a Preflight<'a>) {
        let room = MAX_PLANS.saturating_sub(preflight.others_plans).max(1);
        for (index, task) in preflight.tasks.iter().enumerate() {
            if let Some(oldest_index) = index.checked_sub(room)
                && let Some(oldest) = preflight.tasks.get(oldest_index)
            {
                self.actions.push(Action::WaitForPlan(oldest));
            }
            self.add_task(task, &preflight.secrets);
            if !task.is_unchanged() {
                self.actions.push(Action::StartPlan(task));
                self.resume_restored_csv(task);
            }
        }
    }

    fn add_tasks_to_named_plan(&mut self, preflight: &'a Preflight<'a>, plan: &'a InstallPlan) {
        let has_changes = preflight.has_changes();
        // This comes first, because a ConfigMap may be owned by a plan that a task deletes.
        if has_changes {
            self.actions.push(Action::PrepareNamedPlan(plan));
        }
        for task in &preflight.tasks {
            self.add_task(task, &preflight.secrets);
        }
        if has_changes {
            self.actions.push(Action::StartNamedPlan(plan));
        }
        for task in &preflight.tasks {
            self.resume_restored_csv(task);
        }
    }

    /// Adds all that comes before the task's steps.
    fn add_task(&mut self, task: &'a Task<'a>, secrets: &'a [Secret]) {
        let release = task.release;
        if let Some(explanation) = explain_transition(task) {
            self.actions.push(Action::Log(explanation));
        }
        self.actions.push(Action::Migrate(task));

        self.claim_csvs(task);
        if !task.is_unchanged() {
            self.remove_old_plans(task);
        }
        if let Some(takeover) = &task.takeover {
            self.actions.push(Action::DeleteSubscriptions(&takeover.subscriptions));
        }

        let mut inventory = task.installed.inventory.clone();
        match &task.transition {
            Transition::Keep => {}
            Transition::Reinstall => {
                self.delete_old_operator(task);
                inventory = inventory.filtered(|step| step.is(&Kind::CRD));
            }
            Transition::Restore { csv, unfinished } | Transition::Replace { csv, unfinished } => {
                self.prepare_upgrade(task, csv, unfinished);
            }
            Transition::Update { csv, unfinished } => {
                self.prepare_upgrade(task, csv, unfinished);
                for step in in_place::dropped_serving_objects(csv, &release.csv) {
                    inventory.add(step);
                }
            }
        }
        if let Transition::Replace { csv, .. } = task.transition
            && !csv.is_in_service()
        {
            self.actions.push(Action::StartReplacing(csv.name()));
        }

        let mut current = release.objects();
        // An unchanged operator may have come from the user's plan, and have no ConfigMaps of ours.
        let configmaps = release.configmaps().into_iter();
        let has_own_plan = !task.is_unchanged() || task.own_plans().next().is_some();
        current.extend(configmaps.filter(|step| has_own_plan || inventory.lists(step)));
        for secret in secrets {
            current.push(Step::new(&Kind::SECRET, secret.name()));
        }
        for step in &current {
            // A borrowed CRD is listed too, so that its owner's uninstall does not delete it.
            if !task.borrows(step) || step.is(&Kind::CRD) {
                inventory.add(step.clone());
            }
        }
        let mut final_inventory =
            inventory.filtered(|step| step.is(&Kind::CRD) || step.is_among(&current));
        inventory.has_settings = !release.settings.is_empty();
        final_inventory.has_settings = inventory.has_settings;
        final_inventory.digests = release.digests.clone();
        let stale = inventory.filtered(|step| !final_inventory.lists(step));
        let stale = task.installed.with_inventory(stale);
        self.after_upgrades.push(AfterUpgrade { stale, final_inventory });
        self.actions.push(Action::WriteInventory { task, inventory, secrets });

        if task.is_unchanged() {
            if release.verified.is_some() {
                self.actions.push(Action::RecordSignature(release));
            }
            self.actions.push(Action::PrintUnchanged(release.csv.name()));
            return;
        }
        for crd in &task.converted_crds {
            self.actions.push(Action::UpdateCrd { crd, csv: &release.csv });
        }
    }

    /// The CSV or the Subscription that has the settings may be about to go, so the new plan is
    /// created early to hold them.
    fn remove_old_plans(&mut self, task: &'a Task<'a>) {
        let mut old_plans = task.plans.clone();
        if task.release.settings.is_empty() || task.options.named_plan.is_some() {
            self.actions.push(Action::RemovePlans(old_plans));
            return;
        }
        let name = task.release.plan_name();
        old_plans.retain(|plan| plan.name() != name || !plan.status.steps.is_empty());
        // Without a CSV, only the old plan has them.
        if task.csvs.is_empty() {
            self.actions.push(Action::CreatePlan(task));
        }
        self.actions.push(Action::RemovePlans(old_plans));
        self.actions.push(Action::CreatePlan(task));
    }

    /// Marks the CSVs first, so that a later run knows what an interrupted one was doing.
    fn claim_csvs(&mut self, task: &'a Task<'a>) {
        let has_digests = !task.installed.inventory.digests.is_empty();
        if task.takeover.is_some() || (has_digests && !task.is_unchanged()) {
            self.actions.push(Action::RecordWhatPlansTell(task));
        }
        if let Some(takeover) = &task.takeover {
            let has_subscription = !takeover.subscriptions.is_empty();
            for csv in &takeover.csvs {
                let settings = has_subscription.then_some(&task.release.settings);
                self.actions.push(Action::AdoptCsv { csv: csv.name(), settings });
            }
        }
        if let Transition::Update { csv, .. } = task.transition {
            self.actions.push(Action::BeginUpdate(csv.name()));
        }
    }

    /// This comes after the task's steps are written.
    fn resume_restored_csv(&mut self, task: &'a Task<'a>) {
        if let Transition::Restore { csv, .. } = &task.transition {
            self.actions.push(Action::ResetCsvToPending(csv.name()));
        }
    }

    fn delete_old_operator(&mut self, task: &'a Task<'a>) {
        self.detach_conversion(&task.csvs, &task.release.converting_crds);
        self.actions.push(Action::DeleteOperator {
            installed: with_csvs_listed(task),
            csvs: LiveObject::of_each(&task.csvs),
        });
    }

    /// Clears away all that would block a new plan, while the pods of `running` keep running.
    fn prepare_upgrade(&mut self, task: &'a Task<'a>, running: &'a Csv, unfinished: &[&'a Csv]) {
        let Task { release, installed, .. } = task;
        if !unfinished.is_empty() {
            let mut converting = release.converting_crds.clone();
            converting.extend(running.converted_crds().cloned());
            self.detach_conversion(unfinished, &converting);
            self.actions.push(Action::DeleteCsvsKeepingObjects {
                installed: with_csvs_listed(task),
                csvs: LiveObject::of_each(unfinished),
                running,
            });
        }

        // An earlier plan of the same name may own the ConfigMaps that we are about to write, and
        // the garbage collector would then delete ours.
        let configmaps = installed.inventory.with_objects(release.configmaps());
        self.actions.push(Action::DeleteOperator {
            installed: installed.with_inventory(configmaps),
            csvs: Vec::new(),
        });

        let new_objects = release.objects();
        let dropped = installed.inventory.filtered(|step| !step.is_among(&new_objects));
        self.actions.push(Action::TransferSharedObjects(installed.with_inventory(dropped)));

        if running.replaces() == release.csv.name() {
            self.actions.push(Action::ClearReplaces(running.name()));
        }

        let mut older = Vec::new();
        for csv in task.older_csvs() {
            older.push(format!("{}/{}", csv.namespace_name(), csv.name()));
        }
        for step in &release.steps {
            if release.part_of(step) > 0 && !task.borrows(step) {
                let csvs = older.clone();
                self.actions.push(Action::ClearInstalledAlongside { crd: &step.name, csvs });
            }
        }
    }

    /// Keeps the conversion of `crds` on when the `csvs` are deleted.
    fn detach_conversion(&mut self, csvs: &[&'a Csv], crds: &[String]) {
        for csv in csvs {
            if crds.iter().any(|crd| csv.converts(crd)) {
                self.actions
                    .push(Action::DetachConversion { csv: csv.name(), crds: crds.to_vec() });
            }
        }
    }

    /// The objects that a dry run prints. Each Secret comes once, early, and without its data.
    pub fn written_objects(&self) -> Result<Vec<(Change, Value)>> {
        let created = |object: Value| (Change::Created, object);
        let mut shared = Vec::new();
        let mut per_operator = Vec::new();
        for action in &self.actions {
            match action {
                Action::CreateNamespace(namespace) => shared.push(created(to_value(namespace)?)),
                Action::CreateGroup(group) => shared.push(created(to_value(group)?)),
                Action::WriteInventory { task, inventory, secrets } if !task.is_unchanged() => {
                    let change =
                        if task.has_inventory { Change::Configured } else { Change::Created };
                    let configmap = inventory.to_configmap(&task.options.extra_metadata)?;
                    per_operator.push((change, to_value(configmap)?));
                    if task.options.named_plan.is_some() {
                        per_operator.extend(configmaps_of(task).map(created));
                    }
                    for secret in *secrets {
                        let secret = created(to_value(Secret { data: None, ..secret.clone() })?);
                        if !shared.contains(&secret) {
                            shared.push(secret);
                        }
                    }
                }
                Action::StartPlan(task) => {
                    let mut plan = task.release.plan(&task.options.extra_metadata);
                    plan.status.phase = "Installing".into();
                    plan.status.steps = task.plan_steps()?;
                    per_operator.push(created(to_value(plan)?));
                    per_operator.extend(configmaps_of(task).map(created));
                }
                _ => {}
            }
        }
        shared.extend(per_operator);
        Ok(shared)
    }
}

fn configmaps_of(task: &Task<'_>) -> impl Iterator<Item = Value> {
    let manifests = task.release.configmap_manifests(&task.options.extra_metadata);
    manifests.into_iter().map(|configmap| configmap.json)
}

/// The task's package, with its existing CSVs in the inventory even if we did not install them.
fn with_csvs_listed(task: &Task<'_>) -> InstalledPackage {
    let mut installed = task.installed.clone();
    for csv in &task.csvs {
        installed.inventory.add(Step::new(&Kind::CSV, csv.name()));
    }
    installed
}

/// A first install needs no explanation.
fn explain_transition(task: &Task<'_>) -> Option<String> {
    let name = task.release.csv.name();
    let mut explanation = match &task.transition {
        Transition::Keep => format!("OLM already has this very bundle of {name}"),
        Transition::Replace { csv, .. } => format!("{name} replaces {}", csv.name()),
        Transition::Update { .. } => format!("{name} is changed in place"),
        Transition::Restore { .. } if task.missing.is_empty() => format!("{name} is applied again"),
        Transition::Restore { .. } => {
            let missing = some_of(task.missing);
            format!("{name} is applied again, to restore {missing}")
        }
        Transition::Reinstall if task.csvs.is_empty() => return None,
        Transition::Reinstall => {
            let reason = if task.is_running {
                "the change cannot be made in place"
            } else {
                "the installed operator does not run"
            };
            let names = joined_names(task.csvs.iter().copied());
            format!("{reason}, so {names} must go first; the CRDs stay")
        }
    };
    let unfinished = task.transition.unfinished();
    if !unfinished.is_empty() {
        let names = joined_names(unfinished.iter().copied());
        explanation += &format!(", and the unfinished upgrade to {names} is withdrawn");
    }
    Some(explanation)
}
