//! The dry run of an install, as findings about one bundle. It has no regard to what is installed.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::rehearsal::{CONCURRENT_DRY_RUNS, STAND_IN};
use super::rejections::{Outcome, judge_alone};
use super::release::Shipped;
use super::wanted::{Origin, Wanted};
use crate::bundle::{Bundle, CSV_KIND, Code, Finding};
use crate::cluster::{Cluster, Discovery};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Kind, Manifest};
use crate::toolbox::operator::steps::step_for;

/// These say that the operator is there already, or that others take its room.
const OF_THE_MOMENT: [&str; 2] = ["exceeded quota", "already allocated"];

pub async fn rehearse(cluster: &Cluster, bundle: &Bundle) -> Result<Vec<Finding>> {
    let (shipped, mut discovery) = (Shipped::all_in(bundle)?, Discovery::default());
    for Shipped { step, .. } in shipped.iter().filter(|it| it.step.built_in_kind().is_none()) {
        discovery.kinds(cluster, &step.group, &step.version).await?;
    }
    // A user who may not read the namespace was surely given one that exists.
    let namespace = cluster.metadata(Kind::NAMESPACE).get(&cluster.namespace).await;
    let has_namespace = ErrorKind::Refused.tolerated(namespace)?.is_none_or(|it| it.is_some());
    let namespace = if has_namespace { &cluster.namespace } else { STAND_IN };
    let brings = |class: &str| {
        shipped.iter().any(|it| it.step.is(&Kind::PRIORITY_CLASS) && it.step.name == class)
    };
    let objects =
        Wanted::of_bundle(&bundle.csv, &shipped, namespace, &discovery.into_kinds(), &brings)?;

    let try_out = |object: Wanted| async {
        let verdict = cluster.dry_run(&object.manifest, false).await;
        verdict.map(|verdict| Wanted { verdict: Some(verdict), ..object })
    };
    let objects: Vec<_> =
        stream::iter(objects).map(try_out).buffered(CONCURRENT_DRY_RUNS).try_collect().await?;
    Ok(findings(bundle, &objects, has_namespace))
}

fn findings(bundle: &Bundle, objects: &[Wanted], has_namespace: bool) -> Vec<Finding> {
    let place = |Manifest { kind, name, .. }: &Manifest| {
        bundle
            .objects()
            .find(|(_, it)| it.kind == kind.name && it.name == *name)
            .map(|it| &it.0.location)
    };
    let csv = bundle.entries.iter().rfind(|it| it.is_of_kind(CSV_KIND)).map(|it| &it.location);
    let (mut findings, mut refused_deployments) = (Vec::new(), Vec::new());
    for object in objects {
        let (kind, name) = (&object.manifest.kind, &object.manifest.name);
        let (code, what) = match judge_alone(object, &bundle.csv, has_namespace) {
            None => continue,
            Some(_) if *kind == Kind::POD && refused_deployments.contains(&name) => continue,
            Some(Outcome::Refused(it))
                if OF_THE_MOMENT.iter().all(|words| !it.what.contains(words)) =>
            {
                (Code::RefusedByServer, it.what)
            }
            Some(Outcome::Refused(it) | Outcome::Unknown(it)) => (Code::NotChecked, it.what),
        };
        refused_deployments.extend((*kind == Kind::DEPLOYMENT).then_some(name));
        let own =
            matches!(object.origin, Origin::Shipped(_)).then(|| place(&object.manifest)).flatten();
        let what = what.strip_prefix(&format!("{}: ", bundle.name())).unwrap_or(&what);
        findings.push(Finding::new(code, own.or(csv).cloned().unwrap_or_default(), what));
    }
    let tried = Vec::from_iter(objects.iter().map(Wanted::step));
    for (entry, object) in bundle.objects() {
        let step = step_for(object);
        if step.built_in_kind().is_none() && !tried.contains(&step) {
            let what = format!(
                "the cluster does not serve the kind {} in {}",
                object.kind, object.api_version
            );
            findings.push(Finding::new(Code::NotChecked, entry.location.clone(), what));
        }
    }
    findings
}
