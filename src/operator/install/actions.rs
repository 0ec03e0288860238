//! The writes of an install, in an order that can be cut off anywhere and run again. No I/O.

use serde_json::{Value, json};

use super::preflight::{Preflight, Task};
use super::release::Release;
use super::snapshot::Snapshot;
use super::transition::Transition;
use crate::error::Result;
use crate::k8s::{Kind, Manifest, merge, names};
use crate::olm::Step;
use crate::operator::footprint::Live;
use crate::operator::inventory::Inventory;
use crate::operator::labels;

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
    /// The same beside an operator that stays as it is, where it is no news.
    Refresh(Manifest),
    Keep(&'a Release),
    /// Create the plan and its ConfigMaps. With the name of the CSV that it replaces, if any.
    StartPlan(&'a Release, String),
}

/// What to remove once a release runs. Earlier versions need it until then.
pub struct Pruning {
    pub stale: Inventory,
    pub kept: Inventory,
}

/// With a pruning for each task.
pub fn actions<'a>(
    cluster: &Snapshot,
    preflight: &'a Preflight<'a>,
    wait: bool,
) -> Result<(Vec<Action<'a>>, Vec<Pruning>)> {
    let (mut actions, mut prunings) =
        (Vec::from_iter(preflight.to_create.iter().map(Action::Create)), Vec::new());
    actions.extend(wait.then_some(Action::WaitForGroup));
    let secrets = preflight.secrets.iter().map(|secret| Step::new(&Kind::SECRET, &secret.name));
    for (index, task) in preflight.tasks.iter().enumerate() {
        let Task { release, transition, installed } = task;
        let oldest = index.checked_sub(PLANS_KEPT).and_then(|index| preflight.tasks.get(index));
        actions.extend(oldest.map(|oldest| Action::WaitForPlan(&oldest.release.name)));
        actions.extend(explanation(task).map(Action::Explain));

        let is_its =
            |it: &&Inventory| it.namespace == cluster.namespace && it.package == release.package;
        let before = cluster.inventories.iter().find(is_its).cloned().unwrap_or_default();
        let (mut going, mut inventory) = (before.filtered(|_| false), before.clone());
        if *transition != Transition::Keep {
            let plans =
                cluster.plans.iter().filter(|it| it.annotation(labels::PACKAGE) == release.package);
            actions.push(Action::DeletePlans(plans.map(Live::of).collect()));
        }
        match transition {
            Transition::Keep => {}
            // An earlier plan of this name may own them, and the garbage collector be about to strike.
            Transition::Plan { .. } => {
                actions.push(Action::Remove(
                    Inventory { objects: release.configmaps(), ..before },
                    Vec::new(),
                ));
            }
            Transition::Reinstall => {
                (inventory, going) = (before.filtered(|it| it.is(&Kind::CRD)), before);
                installed.iter().for_each(|csv| going.add(Step::new(&Kind::CSV, csv.name())));
                actions.push(Action::Remove(
                    going.clone(),
                    installed.iter().map(|it| Live::of(it)).collect(),
                ));
            }
        }
        let current = [release.objects(), release.configmaps(), secrets.clone().collect()].concat();
        for step in current.iter().filter(|step| !is_anothers(cluster, step, &going)) {
            inventory.add(step.clone());
        }
        let manifests = [inventory.manifest()?].into_iter().chain(preflight.secrets.clone());
        actions.extend(match transition {
            Transition::Keep => {
                Vec::from_iter(manifests.map(Action::Refresh).chain([Action::Keep(release)]))
            }
            _ => manifests
                .map(Action::Apply)
                .chain([Action::StartPlan(release, transition.replaces().into())])
                .collect(),
        });
        let kept = inventory
            .filtered(|it| it.is(&Kind::CRD) || current.iter().any(|now| now.is_same_object(it)));
        prunings.push(Pruning { stale: inventory.filtered(|it| !kept.lists(it)), kept });
    }
    Ok((actions, prunings))
}

/// An object that is there already is not ours to remove later, unless another install of ours
/// made it, or it is about to go with the operator that is `going`.
fn is_anothers(cluster: &Snapshot, step: &Step, going: &Inventory) -> bool {
    let mut existing = cluster.unlisted.iter().filter(|(it, _)| it.is_same_object(step));
    existing.any(|(_, live)| {
        !going.shares(step, &live.kind, &cluster.inventories)
            && !going.lists(step)
            && !live.is_made_for(going)
    })
}

fn explanation(Task { release, transition, installed }: &Task<'_>) -> Option<String> {
    let name = release.csv.name();
    let why = match installed.iter().any(|it| it.name() == name) {
        true => "OLM cannot change a CSV in place",
        false => "OLM upgrades only an operator that has succeeded",
    };
    Some(match transition {
        Transition::Keep => format!("OLM already has this very bundle of {name}"),
        Transition::Plan { replaces } if !replaces.is_empty() => {
            format!("{name} replaces {replaces}")
        }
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
