//! The checks on each object that has had its dry run. No I/O.

use super::options::Options;
use super::preflight::Preflight;
use super::rejections::{self, Outcome};
use super::sharing::{self, Ownership};
use super::snapshot::Snapshot;
use super::wanted::{Origin, Wanted};
use super::{crds, data_loss};
use crate::cluster::Quotas;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt, view};
use crate::olm::Csv;
use crate::store;
use crate::toolbox::operator::problem::Problem;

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
        it.namespace_name() != snapshot.namespace
            || it.package().is_none_or(|it| !packages.contains(&it))
    };
    for (task, objects) in tasks.iter_mut().zip(objects) {
        let others: Vec<_> = snapshot.operators.others(&task.own).filter(stays).collect();
        let mut refused_deployments = Vec::new();
        for object in objects {
            let (kind, name) = (&object.manifest.kind, &object.manifest.name);
            problems.extend(crds::being_deleted(object));
            // The rules of a namespace that only stood in do not count.
            if snapshot.has_namespace() {
                problems.extend(altered_by_admission(object)?);
            }
            match sharing::ownership(object, task, &snapshot.operators, options.take_ownership) {
                Ownership::Planned => {}
                Ownership::Taken(warning) => warnings.push(warning),
                Ownership::Borrowed => {
                    task.borrowed.push(object.step());
                    continue;
                }
                // Whoever takes a CRD over should know what that does to its resources.
                Ownership::Conflict(problem) if *kind == Kind::CRD => problems.push(problem),
                Ownership::Conflict(problem) => {
                    problems.push(problem);
                    continue;
                }
            }
            // With no dry run, the operator stays as it is and nothing is written.
            if object.verdict.is_some() {
                for loss in data_loss::problems(object, &task.release.csv)? {
                    if options.allow_data_loss {
                        warnings.push(Problem::new(loss.what, "--allow has accepted this loss"));
                    } else {
                        problems.push(loss);
                    }
                }
            }
            let of_crd = crds::problems(object, task.release.csv.name(), &others)?;
            // One mistake makes one problem.
            let is_told =
                !of_crd.is_empty() || (*kind == Kind::POD && refused_deployments.contains(&name));
            problems.extend(of_crd);
            let verdict =
                rejections::judge(object, task, snapshot.has_namespace()).filter(|_| !is_told);
            let mut unlisted = None;
            if *kind == Kind::CRD && object.found.is_some() && task.release.csv.converts(name) {
                task.converted_crds.push(object.manifest.clone());
            } else {
                unlisted = rejections::of_unlisted_resources(object, task);
            }
            for outcome in verdict.into_iter().chain(unlisted) {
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

/// The write would find that too, but only after the old operator may have been removed.
fn altered_by_admission(object: &Wanted) -> Result<Option<Problem>> {
    let Some(Ok(reply)) = &object.verdict else { return Ok(None) };
    if object.origin != Origin::Own || object.manifest.kind != Kind::CONFIG_MAP {
        return Ok(None);
    }
    let altered = store::check_admission(
        &serde_json::from_value(object.manifest.json.clone())?,
        &serde_json::from_value(reply.clone())?,
    )
    .err();
    Ok(altered.map(|error| Problem::new(error.message, error.help.unwrap_or_default())))
}
