//! Compares an installed operator with a new bundle, or with what an InstallPlan would install.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::task::spawn_blocking;

use super::live::served_kind;
use super::steps::step_for;
use crate::bundle::{Bundle, CRD_KIND, Entry, Rules};
use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Json, Kind, ObjectExt, view};
use crate::names::PATH_SEGMENT;
use crate::olm::{Csv, InstallPlan, Step};
use crate::source::Loader;
use crate::text::printable;
use crate::toolbox::cluster::Discovery;
use crate::toolbox::diff::{Change, Pair, compare_stored_versions, diff};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::generated;

/// For these kinds, a rule, field or key that the new bundle lacks is really removed by an upgrade.
const COMPARED_IN_FULL: [Kind; 5] =
    [Kind::CRD, Kind::ROLE, Kind::CLUSTER_ROLE, Kind::CONFIG_MAP, Kind::SECRET];

/// The changes for each operator that the plan `name` would install or upgrade, worst first.
pub async fn diff_plan(cluster: &Cluster, loader: &Loader, name: &str) -> Result<Vec<Change>> {
    let plans: Vec<InstallPlan> = cluster.list().await?;
    let plan = find_unapproved_plan(&plans, name, &cluster.namespace)?;
    let csvs: Vec<Step> = plan.objects().filter(|step| step.is(&Kind::CSV)).collect();
    if csvs.is_empty() {
        return Err(ErrorKind::Temporary
            .because(format!(
                "installplan/{name} has no steps yet, as OLM has not unpacked its bundles"
            ))
            .help("try again in a moment"));
    }

    let mut changes = Vec::new();
    for csv in csvs {
        let new = planned_bundle(loader, plan, &csv.name).await?;
        let installed_names = [csv.name, new.csv.replaces().to_owned()];
        changes.extend(diff_installed(cluster, &installed_names, &plans, new).await?);
    }
    changes.sort_by_key(|change| change.code);
    Ok(changes)
}

fn find_unapproved_plan<'a>(
    plans: &'a [InstallPlan],
    name: &str,
    namespace: &str,
) -> Result<&'a InstallPlan> {
    let reason = match plans.iter().find(|plan| plan.name() == name) {
        None => format!("does not exist in {namespace}"),
        Some(plan) if plan.spec.approved || plan.status.phase == "Failed" => {
            format!("does not await approval: its phase is {}", plan.status.phase)
        }
        Some(plan) => return Ok(plan),
    };
    Err(ErrorKind::Refused
        .because(printable(&format!("installplan/{name} {reason}")))
        .help(format!("list the plans with: kubectl get installplans -n {namespace}")))
}

/// Compares `new` with the first of `csv_names` that exists, and with that CSV's objects.
pub async fn diff_installed(
    cluster: &Cluster,
    csv_names: &[String],
    plans: &[InstallPlan],
    new: Bundle,
) -> Result<Vec<Change>> {
    let old = installed_bundle(cluster, csv_names, plans, &new).await?;
    spawn_blocking(move || {
        let mut changes = diff(&old, &new)?;
        // Only a cluster's CRDs have a status that counts.
        for (key, entries) in (Pair { old: &old, new: &new }).map(Bundle::shipped).by_key() {
            if key.kind == CRD_KIND
                && let Pair { old: Some(live), new: Some(shipped) } = entries
            {
                changes.extend(compare_stored_versions(&live.value()?, &shipped.decoded()?));
            }
        }
        changes.sort_by_key(|change| change.code);
        Ok(changes)
    })
    .await?
}

async fn planned_bundle(loader: &Loader, plan: &InstallPlan, csv_name: &str) -> Result<Bundle> {
    let Some(reference) = plan.bundle_reference(csv_name) else {
        return inline_bundle(plan, csv_name);
    };
    let source = format!("configmap:{}/{}", reference.namespace, reference.name).parse()?;
    let files = loader.load(&source).await?;
    let mut bundle =
        spawn_blocking(move || files.check_without_lint(Rules::Opm)?.into_bundle()).await??;
    // OLM takes this from the catalog, whatever the CSV says.
    bundle.csv.spec.replaces = reference.replaces;
    Ok(bundle)
}

/// For a catalog without bundle images, OLM puts the manifests into the plan itself.
fn inline_bundle(plan: &InstallPlan, csv_name: &str) -> Result<Bundle> {
    let mut objects = plan.manifests_for(csv_name);
    let csv = Bundle::of_objects("", &objects)?.csv;
    let generated = generated_steps(&csv, plan.namespace_name())?;
    objects.retain(|object| {
        let name = object.text("metadata/name");
        !generated.contains(&Step::from_parts(object.text("apiVersion"), object.text("kind"), name))
    });
    Bundle::of_objects("", &objects)
}

/// Builds a bundle from the live objects. The bundle that was installed may be gone, and its
/// objects may have been edited since.
async fn installed_bundle(
    cluster: &Cluster,
    csv_names: &[String],
    plans: &[InstallPlan],
    new: &Bundle,
) -> Result<Bundle> {
    let mut objects = Vec::new();
    let mut csv = Csv::default();
    for name in csv_names {
        if is_legal_name(name)
            && let Some(json) = cluster.get_json(&Kind::CSV, name).await?
        {
            csv = view(&json)?;
            objects.push(json);
            break;
        }
    }

    let mut discovery = Discovery::new(cluster);
    for (step, new_entry) in objects_to_read(&csv, &cluster.namespace, plans, new)? {
        if let Some(kind) = served_kind(&mut discovery, &step).await?
            && let Some(mut live) = read_if_permitted(cluster, &kind, &step.name).await?
        {
            if let Some(entry) = new_entry {
                remove_added_fields(&mut live, &entry.decoded()?, &kind);
            }
            objects.push(live);
        }
    }
    Bundle::of_objects(&csv.package().unwrap_or_default(), &objects)
}

/// The objects that `new` would replace, each with its entry in `new`. They are followed by the
/// CRDs that `csv` owns, and by the objects of the plans that created `csv`, if any plan is left.
fn objects_to_read<'a>(
    csv: &Csv,
    namespace: &str,
    plans: &[InstallPlan],
    new: &'a Bundle,
) -> Result<Vec<(Step, Option<&'a Entry>)>> {
    let mut new_objects = BTreeMap::new();
    for (entry, object) in new.objects() {
        new_objects.insert(step_for(object), Some(entry));
    }

    let generated = generated_steps(csv, namespace)?;
    let mut old_objects = BTreeMap::new();
    for plan in plans {
        if plan.namespace_name() == namespace && plan.spec.approved {
            for step in plan.objects_for(csv.name()).filter(|step| !generated.contains(step)) {
                old_objects.insert(step, None);
            }
        }
    }
    for crd in &csv.spec.crds.owned {
        old_objects.insert(Step::new(&Kind::CRD, &crd.name), None);
    }

    // An object that both have is read once, in the API version of the new bundle.
    let mut seen = BTreeSet::new();
    let mut objects = Vec::new();
    for (step, entry) in new_objects.into_iter().chain(old_objects) {
        if !step.is(&Kind::CSV)
            && is_legal_name(&step.name)
            && seen.insert((step.kind.clone(), step.name.clone()))
        {
            objects.push((step, entry));
        }
    }
    Ok(objects)
}

/// An object that we may not read counts as new. A CRD is the exception, because a breaking change
/// to it would go unseen.
async fn read_if_permitted(cluster: &Cluster, kind: &Kind, name: &str) -> Result<Option<Value>> {
    match cluster.get_json(kind, name).await {
        Err(error) if error.is_forbidden() && *kind != Kind::CRD => {
            error.context(format!("{} counts as new", printable(&kind.with_name(name)))).warn();
            Ok(None)
        }
        result => result,
    }
}

/// Removes the defaults and labels that the API server and OLM have added, since an upgrade keeps
/// them.
fn remove_added_fields(live: &mut Value, shipped: &Value, kind: &Kind) {
    if COMPARED_IN_FULL.contains(kind)
        && let Some(metadata) = live.get_mut("metadata")
    {
        retain_shipped_keys(metadata, shipped.at("metadata"));
    } else {
        retain_shipped_keys(live, shipped);
    }
}

fn retain_shipped_keys(live: &mut Value, shipped: &Value) {
    match (live, shipped) {
        (Value::Object(live), Value::Object(shipped)) => {
            live.retain(|key, _| shipped.contains_key(key));
            for (key, shipped_value) in shipped {
                if let Some(live_value) = live.get_mut(key) {
                    retain_shipped_keys(live_value, shipped_value);
                }
            }
        }
        (Value::Array(live), Value::Array(shipped)) if live.len() == shipped.len() => {
            for (live_item, shipped_item) in live.iter_mut().zip(shipped) {
                retain_shipped_keys(live_item, shipped_item);
            }
        }
        _ => {}
    }
}

/// The ServiceAccounts, roles and bindings that OLM generates from the CSV's permissions.
fn generated_steps(csv: &Csv, namespace: &str) -> Result<BTreeSet<Step>> {
    Ok(generated::permissions(csv, namespace)?.iter().map(Step::of).collect())
}

/// The name comes from a bundle, and becomes part of a URL.
fn is_legal_name(name: &str) -> bool {
    !name.is_empty() && (PATH_SEGMENT.holds)(name)
}
