//! Finds the objects that the new pods need, and that the install would remove with the old
//! version.
//!
//! A dry run accepts such a pod, because the object still exists.

use k8s_openapi::api::core::v1::{PodSpec, Secret};

use super::desired::DesiredObject;
use super::task::Task;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Json, Kind, ObjectExt, view};
use crate::olm::Step;
use crate::reason::Reason;
use crate::toolbox::operator::cleanup::Candidates;
use crate::toolbox::operator::operators::Operators;
use crate::toolbox::operator::pods;
use crate::toolbox::operator::problem::{Problem, Problems};

pub struct Check<'a> {
    pub operators: &'a Operators,
    /// The steps of all bundles that are installed together.
    pub planned: &'a [Step],
    /// The copies of pull Secrets that the install writes.
    pub pull_secrets: &'a [Secret],
}

impl Check<'_> {
    /// `objects` are those of the task's bundle.
    pub async fn run(
        &self,
        cluster: &Cluster,
        task: &Task<'_>,
        objects: &[DesiredObject],
        problems: &mut Problems,
    ) -> Result<()> {
        let mut required = Vec::new();
        let mut pull_secrets = Vec::new();
        for deployment in &task.release.csv.strategy().deployments {
            required.push(Step::new(&Kind::SERVICE_ACCOUNT, deployment.service_account()));
        }
        for object in objects {
            if object.is(&Kind::DEPLOYMENT) {
                let pod_spec: PodSpec = view(object.manifest.json.at("spec/template/spec"))?;
                required.extend(pods::required_objects(&pod_spec));
                pull_secrets.extend(pods::pull_secrets(&pod_spec));
            }
        }

        let dropped = task.installed.inventory.filtered(|step| {
            (step.is_among(&required) || step.is_among(&pull_secrets)) && !self.is_written(step)
        });
        let candidates = Candidates::read_listed(cluster, &dropped).await?;
        for object in candidates.plan_cleanup(&task.installed, self.operators).to_delete {
            let problem = Problem::new(
                format!(
                    "{} no longer brings {object}, which its pods use",
                    task.release.csv.name()
                ),
                "it would be removed: keep it in the bundle, or take it out of the pod",
            )
            .reason(Reason::RequirementsNotMet);
            if object.step().is_among(&required) {
                problems.errors.push(problem);
            } else {
                // The pod may not need its pull Secret, since the image may be public.
                problems.warnings.push(problem);
            }
        }
        Ok(())
    }

    fn is_written(&self, step: &Step) -> bool {
        step.is_among(self.planned)
            || (step.is(&Kind::SECRET)
                && self.pull_secrets.iter().any(|secret| secret.name() == step.name))
    }
}
