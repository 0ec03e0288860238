//! One release, and all that is decided about it for this cluster. No I/O.

use serde_json::{Value, json};

use super::options::Options;
use super::properties;
use super::release::Release;
use super::snapshot::Snapshot;
use super::transition::{Situation, Transition};
use crate::k8s::{Kind, Manifest, ObjectExt, US};
use crate::olm::{Csv, InstallPlan, Property, Step};
use crate::pack;
use crate::toolbox::operator::identity::Identity;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problem;

pub struct Task<'a> {
    pub release: &'a Release,
    pub transition: Transition<'a>,
    pub own: Identity,
    /// The package's CSVs, and then its plans.
    pub installed: Vec<&'a Csv>,
    pub plans: Vec<&'a InstallPlan>,
    /// For the CSV.
    pub properties: Vec<Property>,
    /// Objects that are there already, as the bundle has them. They get no step, and stay another's.
    pub borrowed: Vec<Step>,
    /// CRDs that exist and that the CSV converts. We update them, since a step would turn that off.
    pub converted_crds: Vec<Manifest>,
}

impl<'a> Task<'a> {
    /// `all` are the releases of this run.
    pub fn new(
        snapshot: &'a Snapshot,
        release: &'a Release,
        all: &[Release],
        options: &Options,
    ) -> Result<Self, Problem> {
        let Release { package, csv: wanted, fingerprint, .. } = release;
        let installed: Vec<_> = snapshot.csvs_here().filter(|it| release.continues(it)).collect();
        if let Some(problem) = Problem::subscribed(&snapshot.subscriptions, package, &installed) {
            return Err(problem);
        }
        let inventory = snapshot.inventories.iter().find(|it| it.package == *package);
        let mut own = Identity::new(inventory.cloned().unwrap_or_default());
        installed.iter().chain([&wanted]).for_each(|csv| own.adopt(csv.name()));
        own.learn(&snapshot.operators.csvs, &snapshot.operators.plans);
        let plans = own.plans(&snapshot.operators.plans);
        let situation = Situation {
            installed: &installed,
            plans: &plans,
            conditions: &snapshot.conditions,
            is_unsettled: own.inventory.names_of(&Kind::CSV).len() > 1,
            is_incomplete: snapshot.incomplete.contains(package),
            allow_downgrade: options.allow_downgrade,
        };
        let transition = situation.choose(wanted, fingerprint)?;
        let properties = properties_of(snapshot, release, all);
        let (borrowed, converted_crds) = (Vec::new(), Vec::new());
        Ok(Self {
            release,
            transition,
            own,
            installed,
            plans,
            properties,
            borrowed,
            converted_crds,
        })
    }

    /// Whether it upgrades an operator that `install` did not make, whose objects show nothing.
    pub fn inherits(&self) -> bool {
        matches!(self.transition, Transition::Replace { csv, .. } if labels::fingerprint(csv).is_none())
    }

    pub fn borrows(&self, step: &Step) -> bool {
        self.borrowed.iter().any(|it| it.is_same_object(step))
    }

    fn leaves_to_olm(&self, step: &Step) -> bool {
        let mut converted = self.converted_crds.iter();
        !self.borrows(step) && converted.all(|crd| !Step::of(crd).is_same_object(step))
    }

    /// The status that sets OLM to work.
    pub fn plan_status(&self) -> Value {
        let Release { namespace, steps, packed, .. } = self.release;
        // OLM loads a part once a round, by the first step that names it, even if that is done.
        // On every step, the properties of a bundle with many CRDs would outgrow the plan.
        let mut properties = Some(json!({"properties": self.properties}).to_string());
        let step = |step: &Step| {
            let index = self.release.part_of(step);
            let reference = json!({
                "kind": "ConfigMap",
                "name": pack::part_name(&self.release.name(), index),
                "namespace": namespace,
                "catalogSourceName": US,
                "catalogSourceNamespace": namespace,
                "replaces": self.transition.replaces(),
                "properties": properties.take_if(|_| index == 0).unwrap_or_default(),
            });
            json!({
                "resolving": packed.parts.get(index).map(|part| &part.csv_name),
                "status": "Unknown",
                "resource": {
                    "group": step.group,
                    "version": step.version,
                    "kind": step.kind,
                    "name": step.name,
                    "sourceName": US,
                    "sourceNamespace": namespace,
                    "manifest": reference.to_string(),
                },
            })
        };
        let plan: Vec<_> = steps.iter().filter(|step| self.leaves_to_olm(step)).map(step).collect();
        json!({"phase": "Installing", "catalogSources": [], "plan": plan})
    }
}

/// The namespace's other CSVs. One that is a source too may be about to give up what it has.
pub fn neighbours<'a>(snapshot: &'a Snapshot, release: &Release, all: &[Release]) -> Vec<&'a Csv> {
    let stays = |csv: &Csv| {
        csv.name() == release.csv.name() || all.iter().all(|it| !csv.is_of_package(&it.package))
    };
    snapshot.csvs_here().filter(|csv| !release.continues(csv) && stays(csv)).collect()
}

fn properties_of(snapshot: &Snapshot, release: &Release, all: &[Release]) -> Vec<Property> {
    let of_neighbours =
        neighbours(snapshot, release, all).into_iter().flat_map(|it| it.properties().properties);
    let at_hand: Vec<_> = of_neighbours.chain(all.iter().flat_map(Release::provisions)).collect();
    let value = release.fingerprint.as_str().into();
    let fingerprint = Property { r#type: labels::FINGERPRINT_PROPERTY.into(), value };
    let has_subscriptions = !snapshot.subscriptions.is_empty();
    let others = properties::others(&release.csv, &release.declared, &at_hand, has_subscriptions);
    [release.provisions(), vec![fingerprint], others].concat()
}
