//! One release, and all that is decided about it for this cluster. No I/O.

use serde_json::{Value, json};

use super::release::Release;
use super::transition::Transition;
use crate::k8s::US;
use crate::olm::{Csv, InstallPlan, Property, Step};
use crate::operator::identity::Identity;
use crate::pack;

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
}

impl Task<'_> {
    pub fn borrows(&self, step: &Step) -> bool {
        self.borrowed.iter().any(|it| it.is_same_object(step))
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
        let plan: Vec<_> = steps.iter().filter(|it| !self.borrows(it)).map(step).collect();
        json!({"phase": "Installing", "catalogSources": [], "plan": plan})
    }
}
