//! Makes the dry run of an install for `validate --server`, and turns the rejections into findings.
//! What is installed already does not count.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::desired::{DesiredObject, Origin, objects_of_bundle};
use super::dry_run::{CONCURRENT_DRY_RUNS, FALLBACK_NAMESPACE};
use super::rejections::{self, PORT_ALLOCATED, QUOTA_EXCEEDED, Verdict};
use super::release::shipped_objects;
use crate::bundle::{Bundle, CSV_KIND, Code, Finding, Location};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::Kind;
use crate::olm::Step;
use crate::toolbox::cluster::Discovery;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::steps::step_for;

pub async fn server_findings(cluster: &Cluster, bundle: &Bundle) -> Result<Vec<Finding>> {
    let shipped = shipped_objects(bundle)?;
    let steps: Vec<Step> = shipped.iter().map(|object| object.step.clone()).collect();
    let mut discovery = Discovery::new(cluster);
    for step in &steps {
        if step.built_in_kind().is_none() {
            discovery.kinds(&step.group, &step.version).await?;
        }
    }
    let has_namespace = match LiveObject::get(cluster, Kind::NAMESPACE, &cluster.namespace).await {
        Ok(namespace) => namespace.is_some(),
        // A user who may not read the namespace was surely given one that exists.
        Err(error) if error.is_forbidden() => true,
        Err(error) => return Err(error),
    };

    let namespace = if has_namespace { &cluster.namespace } else { FALLBACK_NAMESPACE };
    let served = discovery.into_kinds();
    let objects = objects_of_bundle(&bundle.csv, &shipped, namespace, &served, &steps)?;
    let objects: Vec<DesiredObject> = stream::iter(objects)
        .map(|object| with_dry_run(cluster, object))
        .buffered(CONCURRENT_DRY_RUNS)
        .try_collect()
        .await?;

    let mut findings = rejected_objects(bundle, &objects, has_namespace);
    findings.extend(unserved_objects(bundle, &objects));
    Ok(findings)
}

async fn with_dry_run(cluster: &Cluster, mut object: DesiredObject) -> Result<DesiredObject> {
    object.dry_run = Some(cluster.dry_run_create(&object.manifest).await?);
    Ok(object)
}

fn rejected_objects(
    bundle: &Bundle,
    objects: &[DesiredObject],
    has_namespace: bool,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut rejected_deployments = Vec::new();
    for object in objects {
        let name = &object.manifest.name;
        if object.is(&Kind::POD) && rejected_deployments.contains(&name) {
            continue;
        }
        let Some(verdict) = rejections::judge(object, &bundle.csv, has_namespace) else { continue };
        if object.is(&Kind::DEPLOYMENT) {
            rejected_deployments.push(name);
        }

        // These mean that the operator is installed already, or that others have taken its room.
        let lacks_room = object
            .rejection()
            .is_some_and(|rejection| rejection.mentions_any(&[QUOTA_EXCEEDED, PORT_ALLOCATED]));
        let (code, problem) = match verdict {
            Verdict::Refused(problem) if !lacks_room => (Code::RefusedByServer, problem),
            Verdict::Refused(problem) | Verdict::Unknown(problem) => (Code::NotChecked, problem),
        };
        findings.push(Finding::new(code, location_of(object, bundle), problem.message));
    }
    findings
}

/// An object that OLM generates is reported at the CSV.
fn location_of(desired: &DesiredObject, bundle: &Bundle) -> Location {
    if matches!(desired.origin, Origin::Shipped(_)) {
        for (entry, object) in bundle.objects() {
            if object.kind == desired.manifest.kind.name && object.name == desired.manifest.name {
                return entry.location.clone();
            }
        }
    }
    let csv = bundle.entries.iter().rfind(|entry| entry.is_of_kind(CSV_KIND));
    csv.map(|entry| entry.location.clone()).unwrap_or_default()
}

fn unserved_objects(bundle: &Bundle, checked: &[DesiredObject]) -> Vec<Finding> {
    let checked: Vec<Step> = checked.iter().map(DesiredObject::step).collect();
    let mut findings = Vec::new();
    for (entry, object) in bundle.objects() {
        let step = step_for(object);
        if step.built_in_kind().is_none() && !checked.contains(&step) {
            let message = format!(
                "the cluster does not serve the kind {} in {}",
                object.kind, object.api_version
            );
            findings.push(Finding::new(Code::NotChecked, entry.location.clone(), message));
        }
    }
    findings
}
