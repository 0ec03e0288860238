//! The writes of an install, in an order that can be cut off anywhere and run again. No I/O.

use serde_json::{Value, json};

use super::preflight::Preflight;
use super::release::Release;
use super::task::Task;
use super::transition::Transition;
use crate::error::Result;
use crate::k8s::{Kind, Manifest, ObjectExt, joined_names, merge};
use crate::olm::{Csv, Step};
use crate::toolbox::operator::identity::Identity;
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::live::Live;

/// With more in a namespace, OLM deletes the oldest, finished or not.
const PLANS_KEPT: usize = 5;

pub enum Action<'a> {
    Explain(String),
    /// Unless it is there.
    Create(&'a Manifest),
    /// A plan that comes before its group is reconciled gets an error, and waits for OLM's next round.
    WaitForGroup,
    WaitForPlan(String),
    /// These two keep what only a plan of the first release tells.
    AddMarks(&'a Identity),
    NoteMeaning(&'a Task<'a>),
    DeletePlans(Vec<Live>),
    /// Give the listed objects that others share to those others, or they would go with the old CSV.
    LetGo(Identity),
    /// Keep OLM from turning off the conversion of these CRDs when this CSV is deleted.
    DetachConversion(&'a str, Vec<String>),
    /// Update a CRD that this CSV converts.
    UpdateCrd(&'a Manifest, &'a Csv),
    /// Delete these CSVs, and then all that is listed and is this install's alone.
    Remove(Identity, Vec<Live>),
    /// Delete these CSVs, and leave what they own to the other.
    Withdraw(Identity, Vec<Live>, &'a Csv),
    /// Clear this CSV's `spec.replaces`. Two that replace each other would wait for ever.
    ClearReplaces(&'a str),
    /// Take these CSVs out of this CRD's `installed-alongside` annotations. OLM holds a new CSV back
    /// while they name an older one and not it, and for a CRD of a later part they name the part.
    ClearAlongside(&'a str, Vec<String>),
    Apply(Manifest),
    /// The same beside an operator that stays as it is. A dry run does not list it.
    Refresh(Manifest),
    /// With the name of the CSV.
    Keep(&'a str),
    /// Have the ConfigMaps of an operator that stays as it is say who signed its bundle.
    RecordSignature(&'a Release),
    /// Create the plan and its ConfigMaps.
    StartPlan(&'a Task<'a>),
    /// Have OLM look after this CSV again, which it gave up when a successor came.
    Revive(&'a str),
}

/// What to remove once a release runs. Earlier versions need it until then.
pub struct Pruning {
    pub stale: Identity,
    pub kept: Inventory,
}

/// The actions in their order, and a pruning for each task.
#[derive(Default)]
pub struct Schedule<'a> {
    pub actions: Vec<Action<'a>>,
    pub prunings: Vec<Pruning>,
}

impl<'a> Schedule<'a> {
    pub fn new(preflight: &'a Preflight<'a>, wait: bool) -> Result<Self> {
        let mut it = Self::default();
        it.actions.extend(preflight.to_create.iter().map(Action::Create));
        it.actions.extend(wait.then_some(Action::WaitForGroup));
        for (index, task) in preflight.tasks.iter().enumerate() {
            let oldest = index.checked_sub(PLANS_KEPT).and_then(|index| preflight.tasks.get(index));
            it.actions.extend(oldest.map(|oldest| Action::WaitForPlan(oldest.release.name())));
            it.actions.extend(explanation(task).map(Action::Explain));
            it.add(task, &preflight.secrets)?;
        }
        Ok(it)
    }

    fn add(&mut self, task: &'a Task<'a>, secrets: &[Manifest]) -> Result<()> {
        let Task { release, transition, own, .. } = task;
        if own.is_from_the_first_release() {
            self.actions.push(Action::AddMarks(own));
            self.actions.extend(
                (!matches!(transition, Transition::Keep)).then_some(Action::NoteMeaning(task)),
            );
        }
        let mut inventory = self.make_room(task);
        let mut current = release.objects_and_parts();
        current.extend(secrets.iter().map(Step::of));
        // A CRD is listed even so, to keep its owner's uninstall from deleting it.
        for step in current.iter().filter(|step| !task.borrows(step) || step.is(&Kind::CRD)) {
            inventory.add(step.clone());
        }
        let manifests = [inventory.manifest()?].into_iter().chain(secrets.iter().cloned());
        if let Transition::Keep = transition {
            self.actions.extend(manifests.map(Action::Refresh));
            self.actions
                .extend(release.verified.is_some().then_some(Action::RecordSignature(release)));
            self.actions.push(Action::Keep(release.csv.name()));
        } else {
            self.actions.extend(manifests.map(Action::Apply));
            for crd in &task.converted_crds {
                self.actions.push(Action::UpdateCrd(crd, &release.csv));
            }
            self.actions.push(Action::StartPlan(task));
        }
        if let Transition::Restore { csv, .. } = transition {
            self.actions.push(Action::Revive(csv.name()));
        }
        let is_current = |it: &Step| current.iter().any(|now| now.is_same_object(it));
        let kept = inventory.filtered(|it| it.is(&Kind::CRD) || is_current(it));
        let stale = own.listing(inventory.filtered(|it| !kept.lists(it)));
        self.prunings.push(Pruning { stale, kept });
        Ok(())
    }

    /// Gives the package's inventory as that leaves it.
    fn make_room(&mut self, task: &'a Task<'a>) -> Inventory {
        let Task { release, transition, own, installed, plans, .. } = task;
        let mut all = own.inventory.clone();
        installed.iter().for_each(|csv| all.add(Step::new(&Kind::CSV, csv.name())));
        let (running, unfinished) = match transition {
            Transition::Keep => return own.inventory.clone(),
            Transition::Restore { csv, unfinished } | Transition::Replace { csv, unfinished } => {
                (csv, unfinished)
            }
            Transition::Reinstall => {
                self.actions.push(Action::DeletePlans(Live::all(plans)));
                self.detach_conversion(installed, release.converting_crds.clone());
                self.actions.push(Action::Remove(own.listing(all.clone()), Live::all(installed)));
                return all.filtered(|it| it.is(&Kind::CRD));
            }
        };
        self.actions.push(Action::DeletePlans(Live::all(plans)));
        if !unfinished.is_empty() {
            let converting = release.converting_crds.iter().chain(running.converted_crds());
            self.detach_conversion(unfinished, converting.cloned().collect());
            self.actions.push(Action::Withdraw(own.listing(all), Live::all(unfinished), running));
        }
        // An earlier plan of this name may own them, and the garbage collector be about to strike.
        let configmaps = Inventory { objects: release.configmaps(), ..own.inventory.clone() };
        self.actions.push(Action::Remove(own.listing(configmaps), Vec::new()));
        let staying = Inventory { objects: release.objects(), ..Inventory::default() };
        self.actions
            .push(Action::LetGo(own.listing(own.inventory.filtered(|it| !staying.lists(it)))));
        if running.replaces() == release.csv.name() {
            self.actions.push(Action::ClearReplaces(running.name()));
        }
        let older = installed.iter().filter(|it| it.name() != release.csv.name());
        let older =
            Vec::from_iter(older.map(|it| format!("{}/{}", it.namespace_name(), it.name())));
        let moved = release.steps.iter().filter(|it| release.part_of(it) > 0 && !task.borrows(it));
        self.actions.extend(moved.map(|crd| Action::ClearAlongside(&crd.name, older.clone())));
        own.inventory.clone()
    }

    /// `crds` must go on converting when the `going` CSVs are deleted.
    fn detach_conversion(&mut self, going: &[&'a Csv], crds: Vec<String>) {
        for csv in going {
            if crds.iter().any(|crd| csv.converts(crd)) {
                self.actions.push(Action::DetachConversion(csv.name(), crds.clone()));
            }
        }
    }
}

fn explanation(Task { release, transition, installed, .. }: &Task<'_>) -> Option<String> {
    let name = release.csv.name();
    let instead = |unfinished: &[&Csv]| match joined_names(unfinished.iter().copied()) {
        names if names.is_empty() => names,
        names => format!(", and the unfinished upgrade to {names} is withdrawn"),
    };
    let why = match installed.iter().any(|it| it.name() == name) {
        true => "OLM cannot change a CSV in place",
        false => "OLM upgrades only an operator that has succeeded",
    };
    Some(match transition {
        Transition::Keep => format!("OLM already has this very bundle of {name}"),
        Transition::Replace { csv, unfinished } => {
            format!("{name} replaces {}{}", csv.name(), instead(unfinished))
        }
        Transition::Restore { unfinished, .. } => {
            format!("{name} is applied again{}", instead(unfinished))
        }
        Transition::Reinstall if installed.is_empty() => return None,
        Transition::Reinstall => {
            format!(
                "{why}, so {} must go first; the CRDs stay",
                joined_names(installed.iter().copied())
            )
        }
    })
}

/// The objects that `actions` create. The Secrets come once, early, and without their data.
pub fn created_objects(actions: &[Action<'_>]) -> Result<Vec<Value>> {
    let (mut first, mut rest) = (Vec::new(), Vec::new());
    for action in actions {
        match action {
            Action::Create(manifest) => first.push(manifest.json.clone()),
            Action::Apply(Manifest { kind, json, .. }) if *kind == Kind::SECRET => {
                let mut secret = json.clone();
                secret.as_object_mut().map(|fields| fields.remove("data"));
                first.extend((!first.contains(&secret)).then_some(secret));
            }
            Action::Apply(manifest) => rest.push(manifest.json.clone()),
            Action::StartPlan(task @ Task { release, .. }) => {
                let mut plan = release.plan().json;
                merge(&mut plan, json!({"status": task.plan_status()}));
                rest.push(plan);
                let namespace = Some(release.namespace.as_str());
                for configmap in release.packed.configmaps(&release.name(), namespace, None) {
                    rest.push(serde_json::to_value(configmap)?);
                }
            }
            _ => {}
        }
    }
    Ok([first, rest].concat())
}
