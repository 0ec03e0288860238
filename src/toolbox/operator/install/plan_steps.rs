//! Builds the steps with which OLM installs one release. No I/O.

use serde_json::{Value, json};

use super::properties;
use super::task::Task;
use crate::error::Result;
use crate::k8s::Kind;
use crate::olm::labels::PROPERTIES;
use crate::olm::{PlanStep, Step, StepResource};
use crate::pack;
use crate::toolbox::json::merge;
use crate::toolbox::manifest::PROGRAM_NAME;
use crate::toolbox::olm::BundleReference;

impl Task<'_> {
    pub fn plan_steps(&self) -> Result<Vec<PlanStep>> {
        let release = self.release;
        let properties = properties::annotation(&self.properties)?;
        let converted: Vec<Step> = self.converted_crds.iter().map(Step::of).collect();
        // OLM loads a ConfigMap by the first step that names it, even if that step is done. So only
        // that step has the properties. On every step, they would make a plan with many CRDs too
        // large.
        let mut needs_properties = !release.inline.keys().any(|step| step.is(&Kind::CSV));

        let mut steps = Vec::new();
        for step in &release.steps {
            if self.borrows(step) || step.is_among(&converted) {
                continue;
            }
            let part = release.part_of(step);
            let inline = self.with_old_entries.get(step).or(release.inline.get(step));
            let manifest = if let Some(object) = inline {
                self.inline_manifest(step, object.clone(), &properties)
            } else if part == 0 && needs_properties {
                needs_properties = false;
                self.reference_to(part, &properties)?
            } else {
                self.reference_to(part, "")?
            };
            // OLM passes over a step that is done.
            let status = if self.leaves_alone(step) { "Present" } else { "Unknown" };
            steps.push(PlanStep {
                status: status.into(),
                // A later part holds a stand-in CSV of this name, which gets no step.
                resolving: pack::part_name(release.bundle.name(), part),
                resource: StepResource {
                    group: step.group.clone(),
                    version: step.version.clone(),
                    kind: step.kind.clone(),
                    name: step.name.clone(),
                    source_name: PROGRAM_NAME.into(),
                    source_namespace: release.namespace.clone(),
                    manifest,
                },
            });
        }
        Ok(steps)
    }

    fn reference_to(&self, part: usize, properties: &str) -> Result<String> {
        let namespace = &self.release.namespace;
        Ok(serde_json::to_string(&BundleReference {
            kind: Kind::CONFIG_MAP.name.into(),
            name: self.release.configmap_name(part),
            namespace: namespace.clone(),
            catalog_source_name: PROGRAM_NAME.into(),
            catalog_source_namespace: namespace.clone(),
            replaces: self.transition.replaces().into(),
            properties: properties.into(),
        })?)
    }

    /// A CSV gets the two fields that OLM sets when it reads one from a ConfigMap.
    fn inline_manifest(&self, step: &Step, mut object: Value, properties: &str) -> String {
        if step.is(&Kind::CSV) {
            let metadata = json!({"annotations": {PROPERTIES: properties}});
            let spec = json!({"replaces": self.transition.replaces()});
            merge(&mut object, json!({"metadata": metadata, "spec": spec}));
        }
        object.to_string()
    }
}
