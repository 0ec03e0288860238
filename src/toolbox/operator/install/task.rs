//! One release, with all that has been decided about installing it on this cluster. No I/O.

use std::collections::BTreeMap;

use serde_json::Value;

use super::edits::{self, DroppedEdits};
use super::in_place::NewCsv;
use super::installed_state::InstalledState;
use super::options::InstallOptions;
use super::release::Release;
use super::snapshot::Snapshot;
use super::takeover::Takeover;
use super::transition::{PackageState, Transition};
use super::{properties, untouched};
use crate::error::Result;
use crate::k8s::{Change, Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan, Property, Step};
use crate::toolbox::manifest::Manifest;
use crate::toolbox::operator::installed::InstalledPackage;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problems;

pub struct Task<'a> {
    pub release: &'a Release,
    pub options: &'a InstallOptions,
    pub transition: Transition<'a>,
    /// Set if the operator is not ours yet.
    pub takeover: Option<Takeover<'a>>,
    pub installed: InstalledPackage,
    /// Whether the inventory exists on the cluster.
    pub has_inventory: bool,
    /// The package's existing CSVs.
    pub csvs: Vec<&'a Csv>,
    /// The package's existing plans, and its shares in the user's.
    pub plans: Vec<&'a InstallPlan>,
    /// Whether removing the installed operator would stop a pod.
    pub is_running: bool,
    /// The properties for the new CSV.
    pub properties: Vec<Property>,
    /// Set if the transition is an update.
    pub new_csv: Option<NewCsv>,
    /// The objects that were deleted, and that the plan brings back.
    pub missing: &'a [Step],
    /// What the plan does to each of its objects. The dry run tells.
    pub objects: Vec<PlannedObject>,
    /// The manifests of the roles and bindings that keep their old entries for now.
    pub with_old_entries: BTreeMap<Step, Value>,
    /// The objects that somebody else owns in identical form. They get no step.
    pub borrowed: Vec<Step>,
    /// The existing CRDs that the CSV converts. We update them ourselves, because a step would turn
    /// their conversion off.
    pub converted_crds: Vec<Manifest>,
}

pub struct PlannedObject {
    pub kind: Kind,
    pub step: Step,
    pub change: Change,
    /// Whether OLM is not to write the object at all.
    pub is_left_alone: bool,
}

/// All that tasks are made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub snapshot: &'a Snapshot,
    /// All those that are installed together.
    pub releases: &'a [Release],
    pub options: &'a InstallOptions,
}

impl<'a> Task<'a> {
    /// Gives `None` if one of the `problems` leaves no way to install the release. `must_reinstall`
    /// is set once a dry run has shown that the operator cannot be changed while it runs.
    pub fn new(
        inputs: Inputs<'a>,
        release: &'a Release,
        must_reinstall: bool,
        problems: &mut Problems,
    ) -> Result<Option<Self>> {
        let Inputs { snapshot, releases, options } = inputs;
        let Some(state) = snapshot.installed.get(&release.package) else { return Ok(None) };
        let csvs = snapshot.csvs_of(&release.bundle);
        let plans = snapshot.plans_of(&release.package);
        let takeover = Takeover::of(snapshot.subscriptions_of(&release.bundle), &csvs);
        let properties = csv_properties(snapshot, release, releases);
        let mut new_csv = None;
        let mut edits = Vec::new();
        if !csvs.is_empty() {
            let new = NewCsv::new(release, &properties, snapshot.csv_crd.as_ref())?;
            edits = dropped_edits(state, &csvs, &new, release);
            new_csv = Some(new);
        }

        let has_lost_settings = csvs.is_empty() && plans.is_empty() && state.inventory.has_settings;
        if has_lost_settings && release.settings.is_empty() {
            problems.warning(
                format!(
                    "the settings of {} were deleted with its CSV and its plan",
                    release.package
                ),
                "give --config and --relocate again, if it still needs them",
            );
        }

        let lacks_named_plan = options
            .named_plan
            .as_ref()
            .is_some_and(|named| plans.iter().all(|plan| plan.name() != named.name()));
        let package = PackageState {
            csvs: &csvs,
            plans: &plans,
            conditions: &snapshot.conditions,
            serving: &snapshot.serving_csvs,
            has_unconfirmed_upgrade: state.inventory.names_of(&Kind::CSV).len() > 1,
            needs_new_steps: lacks_named_plan || state.lacks_configmap,
            lacks_an_object: !state.missing.is_empty(),
            overwrites_csv: takeover.is_some() || (options.take_ownership && !edits.is_empty()),
            allow_downgrade: options.allow_downgrade,
        };
        let transition = if must_reinstall {
            package.reinstall()
        } else {
            package.choose_transition(&release.csv, &release.fingerprint)
        };

        match &takeover {
            Some(takeover) if !options.take_ownership => {
                let transition = transition.as_ref().ok();
                problems.errors.push(takeover.refusal(&release.csv, transition, &edits));
            }
            _ => edits::report(&edits, transition.as_ref().ok(), options, problems),
        }
        let transition = match transition {
            Ok(transition) => transition,
            Err(problem) => {
                problems.errors.push(problem);
                return Ok(None);
            }
        };

        let mut installed = installed_package(snapshot, release, state, &csvs, takeover.as_ref())?;
        let mut missing = &[][..];
        match transition {
            Transition::Keep => {}
            // With a second CSV, the objects may be that one's, and must be given back.
            Transition::Restore { csv, .. } | Transition::Update { csv, .. }
                if csvs.len() == 1 && !lacks_named_plan =>
            {
                let mut written = state.inventory.digests.clone();
                if package.has_applied_bundle_of(csv) {
                    if matches!(transition, Transition::Restore { .. }) {
                        missing = &state.missing;
                        written.extend(release.digests.clone());
                    }
                    written.extend(state.previous_digests.clone());
                }
                installed.inventory.digests =
                    untouched::unchanged_digests(release, &written, &state.missing);
            }
            _ => installed.inventory.digests.clear(),
        }
        Ok(Some(Self {
            release,
            options,
            installed,
            has_inventory: !state.inventory.objects.is_empty(),
            is_running: package.is_running(),
            new_csv: new_csv.filter(|_| matches!(transition, Transition::Update { .. })),
            transition,
            takeover,
            csvs,
            plans,
            properties,
            missing,
            objects: Vec::new(),
            with_old_entries: BTreeMap::new(),
            borrowed: Vec::new(),
            converted_crds: Vec::new(),
        }))
    }

    pub fn is_unchanged(&self) -> bool {
        matches!(self.transition, Transition::Keep)
    }

    /// Whether this changes a CSV that `install` did not create, whose objects have no mark of
    /// ours.
    pub fn upgrades_foreign_csv(&self) -> bool {
        self.transition.changed_csv().is_some_and(labels::is_foreign)
    }

    /// The package's existing CSVs that have another name than the new one.
    pub fn older_csvs(&self) -> impl Iterator<Item = &Csv> {
        self.csvs.iter().copied().filter(|csv| csv.name() != self.release.csv.name())
    }

    /// The existing plans that we have made for the package.
    pub fn own_plans(&self) -> impl Iterator<Item = &InstallPlan> {
        self.plans.iter().copied().filter(|plan| labels::is_our_plan(plan))
    }

    pub fn borrows(&self, step: &Step) -> bool {
        step.is_among(&self.borrowed)
    }

    /// Whether the object exists, and was last written from the very manifest that the bundle has.
    pub fn has_written(&self, step: &Step) -> bool {
        let inventory = &self.installed.inventory;
        inventory.lists(step) && inventory.digests.contains_key(&step.to_string())
    }

    pub fn leaves_alone(&self, step: &Step) -> bool {
        self.objects.iter().any(|object| object.is_left_alone && object.step.is_same_object(step))
    }
}

fn installed_package(
    snapshot: &Snapshot,
    release: &Release,
    state: &InstalledState,
    csvs: &[&Csv],
    takeover: Option<&Takeover<'_>>,
) -> Result<InstalledPackage> {
    let mut installed = InstalledPackage::new(state.inventory.clone());
    installed.add_csv(release.csv.name());
    for csv in csvs {
        installed.add_csv(csv.name());
    }
    if let Some(takeover) = takeover {
        installed.adopt(takeover.objects(&snapshot.namespace, &snapshot.operators.plans)?);
    }
    installed.observe(&snapshot.operators.csvs, &snapshot.operators.plans);
    Ok(installed)
}

fn dropped_edits(
    state: &InstalledState,
    csvs: &[&Csv],
    new: &NewCsv,
    release: &Release,
) -> Vec<DroppedEdits> {
    let mut all = Vec::new();
    for csv in csvs {
        if let Some(edited) = state.edited_csvs.get(csv.name()) {
            all.push(DroppedEdits::find(csv, edited, new, &release.settings.config));
        }
    }
    all.retain(|edits| !edits.fields.is_empty());
    all
}

fn csv_properties(snapshot: &Snapshot, release: &Release, releases: &[Release]) -> Vec<Property> {
    let mut available = Vec::new();
    for csv in snapshot.other_csvs_in_namespace(release, releases) {
        available.extend(csv.properties().properties);
    }
    for source in releases {
        available.extend(source.provisions());
    }

    let mut all = release.provisions();
    all.push(Property {
        r#type: labels::FINGERPRINT_PROPERTY.into(),
        value: release.fingerprint.as_str().into(),
    });
    let has_subscriptions = !snapshot.subscriptions.is_empty();
    all.extend(properties::others(&release.csv, &release.declared, &available, has_subscriptions));
    all
}
