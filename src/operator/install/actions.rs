//! The writes of an install, in an order that can be cut off anywhere and run again. No I/O.

use serde_json::{Value, json};

use super::preflight::{Preflight, Task};
use super::release::Release;
use super::snapshot::Existing;
use super::transition::Transition;
use crate::error::Result;
use crate::k8s::{Kind, Manifest, merge, names};
use crate::olm::Step;
use crate::operator::footprint::Live;
use crate::operator::inventory::Inventory;

/// With more in a namespace, OLM deletes the oldest, finished or not.
const PLANS_KEPT: usize = 5;

pub enum Action<'a> {
    Explain(String),
    /// Unless it is there.
    Create(&'a Manifest),
    /// A plan that comes before its group is reconciled gets an error, and waits for OLM's next round.
    WaitForGroup,
    WaitForPlan(&'a str),
    DeletePlans(Vec<Live>),
    /// Delete these CSVs, and then all that is this inventory's alone.
    Remove(Inventory, Vec<Live>),
    Apply(Manifest),
    /// The same beside an operator that stays as it is. A dry run does not list it.
    Refresh(Manifest),
    /// With the name of the CSV.
    Keep(&'a str),
    /// Create the plan and its ConfigMaps. With the name of the CSV that it replaces, if any.
    StartPlan(&'a Release, String),
}

/// What to remove once a release runs. Earlier versions need it until then.
pub struct Pruning {
    pub stale: Inventory,
    pub kept: Inventory,
}

/// The actions in their order, and a pruning for each task.
#[derive(Default)]
pub struct Schedule<'a> {
    pub actions: Vec<Action<'a>>,
    pub prunings: Vec<Pruning>,
}

impl<'a> Schedule<'a> {
    pub fn new(existing: &Existing, preflight: &'a Preflight<'a>, wait: bool) -> Result<Self> {
        let mut it = Self::default();
        it.actions.extend(preflight.to_create.iter().map(Action::Create));
        it.actions.extend(wait.then_some(Action::WaitForGroup));
        for (index, task) in preflight.tasks.iter().enumerate() {
            let oldest = index.checked_sub(PLANS_KEPT).and_then(|index| preflight.tasks.get(index));
            it.actions.extend(oldest.map(|oldest| Action::WaitForPlan(&oldest.release.name)));
            it.actions.extend(explanation(task).map(Action::Explain));
            it.add(existing, task, &preflight.secrets)?;
        }
        Ok(it)
    }

    fn add(&mut self, existing: &Existing, task: &Task<'a>, secrets: &[Manifest]) -> Result<()> {
        let Task { release, transition, .. } = task;
        let (mut inventory, going) = self.make_room(existing, task);
        let mut current = [release.objects(), release.configmaps()].concat();
        current.extend(secrets.iter().map(|secret| Step::new(&Kind::SECRET, &secret.name)));
        for step in current.iter().filter(|step| !is_foreign(existing, step, &going)) {
            inventory.add(step.clone());
        }
        let manifests = [inventory.manifest()?].into_iter().chain(secrets.iter().cloned());
        if *transition == Transition::Keep {
            self.actions.extend(manifests.map(Action::Refresh));
            self.actions.push(Action::Keep(release.csv.name()));
        } else {
            self.actions.extend(manifests.map(Action::Apply));
            self.actions.push(Action::StartPlan(release, transition.replaces().into()));
        }
        let is_current = |it: &Step| current.iter().any(|now| now.is_same_object(it));
        let kept = inventory.filtered(|it| it.is(&Kind::CRD) || is_current(it));
        self.prunings.push(Pruning { stale: inventory.filtered(|it| !kept.lists(it)), kept });
        Ok(())
    }

    /// Gives the package's inventory as that leaves it, and what goes from it.
    fn make_room(&mut self, existing: &Existing, task: &Task<'a>) -> (Inventory, Inventory) {
        let Task { release, transition, installed, plans } = task;
        let mut before = existing.inventory(&release.package);
        let nothing = before.filtered(|_| false);
        if *transition == Transition::Keep {
            return (before, nothing);
        }
        self.actions.push(Action::DeletePlans(Live::all(plans)));
        if *transition == Transition::Reinstall {
            installed.iter().for_each(|csv| before.add(Step::new(&Kind::CSV, csv.name())));
            self.actions.push(Action::Remove(before.clone(), Live::all(installed)));
            return (before.filtered(|it| it.is(&Kind::CRD)), before);
        }
        // An earlier plan of this name may own them, and the garbage collector be about to strike.
        let configmaps = Inventory { objects: release.configmaps(), ..nothing.clone() };
        self.actions.push(Action::Remove(configmaps, Vec::new()));
        (before, nothing)
    }
}

/// An object that is there already is not ours to remove later, unless another install of ours
/// made it, or it is about to go with the operator that is `going`.
fn is_foreign(existing: &Existing, step: &Step, going: &Inventory) -> bool {
    let mut found = existing.unlisted.iter().filter(|(it, _)| it.is_same_object(step));
    found.any(|(_, live)| {
        !going.shares(step, &live.kind, &existing.inventories)
            && !going.lists(step)
            && !live.is_made_for(going)
    })
}

fn explanation(Task { release, transition, installed, .. }: &Task<'_>) -> Option<String> {
    let name = release.csv.name();
    let why = match installed.iter().any(|it| it.name() == name) {
        true => "OLM cannot change a CSV in place",
        false => "OLM upgrades only an operator that has succeeded",
    };
    Some(match transition {
        Transition::Keep => format!("OLM already has this very bundle of {name}"),
        Transition::Plan { replaces: old } if !old.is_empty() => format!("{name} replaces {old}"),
        Transition::Reinstall if !installed.is_empty() => {
            format!("{why}, so {} must go first; the CRDs stay", names(installed.iter().copied()))
        }
        _ => return None,
    })
}

/// The objects that `actions` create. The Secrets come once, early, and without their data.
pub fn created_objects(actions: &[Action<'_>], namespace: &str) -> Result<Vec<Value>> {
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
            Action::StartPlan(release, replaces) => {
                let mut plan = release.plan().json;
                merge(&mut plan, json!({"status": release.plan_status(replaces)}));
                rest.push(plan);
                for configmap in release.packed.configmaps(&release.name, Some(namespace), None) {
                    rest.push(serde_json::to_value(configmap)?);
                }
            }
            _ => {}
        }
    }
    Ok([first, rest].concat())
}
