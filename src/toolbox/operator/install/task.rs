//! One release, with all that has been decided about installing it on this cluster. No I/O.

use super::options::InstallOptions;
use super::properties;
use super::release::Release;
use super::snapshot::Snapshot;
use super::transition::{PackageState, Transition};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan, Property, Step};
use crate::toolbox::manifest::Manifest;
use crate::toolbox::operator::installed::InstalledPackage;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::{Problem, check_not_subscribed};

pub struct Task<'a> {
    pub release: &'a Release,
    pub options: &'a InstallOptions,
    pub transition: Transition<'a>,
    pub installed: InstalledPackage,
    /// The package's existing CSVs.
    pub csvs: Vec<&'a Csv>,
    /// The package's existing plans, and its shares in the user's.
    pub plans: Vec<&'a InstallPlan>,
    /// The properties for the new CSV.
    pub properties: Vec<Property>,
    /// The objects that somebody else owns in identical form. They get no step.
    pub borrowed: Vec<Step>,
    /// The existing CRDs that the CSV converts. We update them ourselves, because a step would turn
    /// their conversion off.
    pub converted_crds: Vec<Manifest>,
}

impl<'a> Task<'a> {
    /// `releases` are all those that are installed together.
    pub fn new(
        snapshot: &'a Snapshot,
        release: &'a Release,
        releases: &[Release],
        options: &'a InstallOptions,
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

        let lacks_named_plan = options
            .named_plan
            .as_ref()
            .is_some_and(|named| plans.iter().all(|plan| plan.name() != named.name()));
        let state = PackageState {
            csvs: &csvs,
            plans: &plans,
            conditions: &snapshot.conditions,
            has_unconfirmed_upgrade: installed.inventory.names_of(&Kind::CSV).len() > 1,
            needs_new_steps: lacks_named_plan
                || snapshot.packages_with_missing_configmaps.contains(package),
            lacks_an_object: snapshot.incomplete_packages.contains(package),
            allow_downgrade: options.allow_downgrade,
        };
        Ok(Self {
            release,
            options,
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

    /// Whether this upgrades a CSV that `install` did not create, whose objects have no mark of
    /// ours.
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

    /// The existing plans that we have made for the package.
    pub fn own_plans(&self) -> impl Iterator<Item = &InstallPlan> {
        self.plans.iter().copied().filter(|plan| labels::is_our_plan(plan))
    }

    pub fn borrows(&self, step: &Step) -> bool {
        step.is_among(&self.borrowed)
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
