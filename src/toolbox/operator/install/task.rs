//! One release, with all that has been decided about installing it on this cluster. No I/O.

use serde::Serialize;

use super::options::InstallOptions;
use super::properties;
use super::release::Release;
use super::snapshot::Snapshot;
use super::transition::{PackageState, Transition};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan, InstallPlanStatus, PlanStep, Property, Step, StepResource};
use crate::pack;
use crate::toolbox::manifest::{Manifest, PROGRAM_NAME};
use crate::toolbox::olm::BundleReference;
use crate::toolbox::operator::installed::InstalledPackage;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::{Problem, check_not_subscribed};

pub struct Task<'a> {
    pub release: &'a Release,
    pub transition: Transition<'a>,
    pub installed: InstalledPackage,
    /// The package's existing CSVs.
    pub csvs: Vec<&'a Csv>,
    /// The package's existing plans.
    pub plans: Vec<&'a InstallPlan>,
    /// The properties for the new CSV.
    properties: Vec<Property>,
    /// The objects that somebody else owns in identical form. They get no step.
    pub borrowed: Vec<Step>,
    /// The existing CRDs that the CSV converts. We update them ourselves, because a step would turn
    /// their conversion off.
    pub converted_crds: Vec<Manifest>,
}

/// The value of a CSV's annotation of properties.
#[derive(Serialize)]
struct PropertyList<'a> {
    properties: &'a [Property],
}

impl<'a> Task<'a> {
    /// `releases` are all those that are installed together.
    pub fn new(
        snapshot: &'a Snapshot,
        release: &'a Release,
        releases: &[Release],
        options: &InstallOptions,
    ) -> Result<Self, Problem> {
        let package = &release.package;
        let csvs = snapshot.csvs_of(release);
        check_not_subscribed(&snapshot.subscriptions, package, &csvs)?;

        let inventory = snapshot.inventories.iter().find(|inventory| inventory.package == *package);
        let mut installed = InstalledPackage::new(inventory.cloned().unwrap_or_default());
        installed.add_csv(release.csv.name());
        for csv in &csvs {
            installed.add_csv(csv.name());
        }
        installed.observe(&snapshot.operators.csvs, &snapshot.operators.plans);
        let plans = installed.plans(&snapshot.operators.plans);

        let state = PackageState {
            csvs: &csvs,
            plans: &plans,
            conditions: &snapshot.conditions,
            has_unconfirmed_upgrade: installed.inventory.names_of(&Kind::CSV).len() > 1,
            lacks_an_object: snapshot.incomplete_packages.contains(package),
            allow_downgrade: options.allow_downgrade,
        };
        Ok(Self {
            release,
            transition: state.choose_transition(&release.csv, &release.fingerprint)?,
            installed,
            csvs,
            plans,
            properties: csv_properties(snapshot, release, releases),
            borrowed: Vec::new(),
            converted_crds: Vec::new(),
        })
    }

    pub fn is_unchanged(&self) -> bool {
        matches!(self.transition, Transition::Keep)
    }

    /// Whether this upgrades a CSV that `install` did not create, whose objects have no mark of ours.
    pub fn upgrades_foreign_csv(&self) -> bool {
        match self.transition {
            Transition::Replace { csv, .. } => labels::fingerprint(csv).is_none(),
            _ => false,
        }
    }

    /// The package's existing CSVs that have another name than the new one.
    pub fn older_csvs(&self) -> impl Iterator<Item = &Csv> {
        self.csvs.iter().copied().filter(|csv| csv.name() != self.release.csv.name())
    }

    pub fn borrows(&self, step: &Step) -> bool {
        step.is_among(&self.borrowed)
    }

    /// The status with which OLM executes the plan.
    pub fn plan_status(&self) -> Result<InstallPlanStatus> {
        // OLM loads a ConfigMap by the first step that names it, even if that step is done. So only
        // that step has the properties. On every step, they would make a plan with many CRDs too large.
        let mut properties = serde_json::to_string(&PropertyList { properties: &self.properties })?;
        let converted: Vec<Step> = self.converted_crds.iter().map(Step::of).collect();

        let mut steps = Vec::new();
        for step in &self.release.steps {
            if self.borrows(step) || step.is_among(&converted) {
                continue;
            }
            let part = self.release.part_of(step);
            let properties =
                if part == 0 { std::mem::take(&mut properties) } else { String::new() };
            steps.push(self.plan_step(step, part, properties)?);
        }
        Ok(InstallPlanStatus { phase: "Installing".into(), steps, ..InstallPlanStatus::default() })
    }

    fn plan_step(&self, step: &Step, part: usize, properties: String) -> Result<PlanStep> {
        let namespace = &self.release.namespace;
        let reference = BundleReference {
            kind: Kind::CONFIG_MAP.name.into(),
            name: pack::part_name(&self.release.name(), part),
            namespace: namespace.clone(),
            catalog_source_name: PROGRAM_NAME.into(),
            catalog_source_namespace: namespace.clone(),
            replaces: self.transition.replaces().into(),
            properties,
        };
        Ok(PlanStep {
            status: "Unknown".into(),
            // A later part holds a stand-in CSV of this name, which gets no step.
            resolving: pack::part_name(self.release.bundle.name(), part),
            resource: StepResource {
                group: step.group.clone(),
                version: step.version.clone(),
                kind: step.kind.clone(),
                name: step.name.clone(),
                source_name: PROGRAM_NAME.into(),
                source_namespace: namespace.clone(),
                manifest: serde_json::to_string(&reference)?,
            },
        })
    }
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
