//! What the new pods name, and the install would remove with the version before.
//!
//! A dry run passes such a pod, since the object is still there.

use super::release::Release;
use super::snapshot::Snapshot;
use super::task::Task;
use super::wanted::Wanted;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Deployment, Kind, Manifest, ObjectExt, view};
use crate::olm::Step;
use crate::toolbox::operator::footprint::Footprint;
use crate::toolbox::operator::problem::Problem;

#[derive(Default)]
pub struct Losses {
    pub problems: Vec<Problem>,
    /// For pull Secrets, since the image may be public.
    pub warnings: Vec<Problem>,
}

impl Losses {
    /// `objects` are the task's. `all` and `secrets` are what this run brings.
    pub async fn find(
        &mut self,
        cluster: &Cluster,
        snapshot: &Snapshot,
        Task { release, own, .. }: &Task<'_>,
        objects: &[Wanted],
        (all, secrets): (&[Release], &[Manifest]),
    ) -> Result<()> {
        let (mut needed, mut logins) = (Vec::new(), Vec::new());
        for it in objects.iter().filter(|it| it.manifest.kind == Kind::DEPLOYMENT) {
            let pod = view::<Deployment>(&it.manifest.json)?.spec.template.spec;
            needed.extend(pod.needs().iter().map(|(kind, name)| Step::new(kind, name)));
            logins.extend(pod.pull_secrets().map(|name| Step::new(&Kind::SECRET, name)));
        }
        let mut brought = Vec::from_iter(secrets.iter().map(Step::of));
        brought.extend(all.iter().flat_map(|it| it.steps.iter().cloned()));
        let has = |list: &[Step], step: &Step| list.iter().any(|it| it.is_same_object(step));
        let is_lost = |it: &Step| (has(&needed, it) || has(&logins, it)) && !has(&brought, it);
        let dropped = Footprint::read_listed(cluster, &own.inventory.filtered(is_lost)).await?;
        for live in dropped.divide(own, &snapshot.operators).to_delete {
            let what =
                format!("{} no longer brings {live}, which its pods use", release.csv.name());
            let help = "it would be removed: keep it in the bundle, or take it out of the pod";
            let list =
                if has(&needed, &live.step()) { &mut self.problems } else { &mut self.warnings };
            list.push(Problem::new(what, help));
        }
        Ok(())
    }
}
