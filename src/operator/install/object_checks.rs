//! The checks on each object that has had its dry run. No I/O.

use super::crds;
use super::options::Options;
use super::preflight::Preflight;
use super::rejections::{self, Outcome};
use super::sharing::{self, Ownership};
use super::snapshot::Snapshot;
use super::wanted::Wanted;
use crate::cluster::Quotas;
use crate::error::Result;
use crate::k8s::Kind;
use crate::olm::Csv;

/// `objects` has a list for each task.
pub fn run(
    preflight: &mut Preflight<'_>,
    snapshot: &Snapshot,
    objects: &[Vec<Wanted>],
    quotas: &Quotas,
    options: &Options,
) -> Result<()> {
    let Preflight { problems, warnings, tasks, .. } = preflight;
    let packages: Vec<_> = tasks.iter().map(|it| it.release.package.clone()).collect();
    let stays = |it: &&Csv| {
        it.namespace() != snapshot.namespace
            || it.package().is_none_or(|it| !packages.contains(&it))
    };
    for (task, objects) in tasks.iter_mut().zip(objects) {
        let others: Vec<_> = snapshot.operators.others(&task.own).filter(stays).collect();
        let mut refused_deployments = Vec::new();
        for object in objects {
            match sharing::ownership(object, task, &snapshot.operators, options.take_ownership) {
                Ownership::Planned => {}
                Ownership::Taken(warning) => warnings.push(warning),
                Ownership::Borrowed => {
                    task.borrowed.push(object.step());
                    continue;
                }
                Ownership::Conflict(problem) => {
                    problems.push(problem);
                    continue;
                }
            }
            let (kind, name) = (&object.manifest.kind, &object.manifest.name);
            let of_crd = crds::problems(object, task.release.csv.name(), &others)?;
            // One mistake makes one problem.
            let is_told =
                !of_crd.is_empty() || (*kind == Kind::POD && refused_deployments.contains(&name));
            problems.extend(of_crd);
            let verdict =
                rejections::judge(object, task, snapshot.has_namespace()).filter(|_| !is_told);
            for outcome in
                verdict.into_iter().chain(rejections::of_unlisted_resources(object, task))
            {
                match outcome {
                    Outcome::Refused(problem) => {
                        refused_deployments.extend((*kind == Kind::DEPLOYMENT).then_some(name));
                        problems.push(problem);
                    }
                    Outcome::Unknown(warning) => warnings.push(warning),
                }
            }
        }
    }
    problems.extend(rejections::quota_problems(quotas, tasks, objects));
    Ok(())
}
