//! What runs on a cluster and what an InstallPlan would install, as bundles that can be compared.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::task::spawn_blocking;

use super::footprint::kind_of;
use super::steps::step_for;
use crate::bundle::{Bundle, Rules};
use crate::cluster::{Cluster, Discovery};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Json, Kind, ObjectExt, view};
use crate::names::PATH_SEGMENT;
use crate::olm::{Csv, InstallPlan, Step};
use crate::source::Loader;
use crate::text::printable;
use crate::toolbox::diff::{Change, diff};
use crate::toolbox::olm::generated;

/// For each operator that the plan `name` would install or upgrade, worst first.
pub async fn diff_plan(cluster: &Cluster, loader: &Loader, name: &str) -> Result<Vec<Change>> {
    let (plans, namespace) = (cluster.old_api::<InstallPlan>().list().await?, &cluster.namespace);
    let refuse = |why: String| {
        let help = format!("list the plans with: kubectl get installplans -n {namespace}");
        ErrorKind::Refused.because(printable(&format!("installplan/{name} {why}"))).help(help)
    };
    let plan = plans.iter().find(|it| it.name() == name);
    let plan = plan.ok_or_else(|| refuse(format!("does not exist in {namespace}")))?;
    if plan.spec.approved || plan.status.phase == "Failed" {
        return Err(refuse(format!("does not await approval: its phase is {}", plan.status.phase)));
    }
    let csvs = Vec::from_iter(plan.objects().filter(|it| it.is(&Kind::CSV)));
    if csvs.is_empty() {
        let what =
            format!("installplan/{name} has no steps yet, as OLM has not unpacked its bundles");
        return Err(ErrorKind::Temporary.because(what).help("try again in a moment"));
    }
    let mut all = Vec::new();
    for Step { name, .. } in csvs {
        let new = planned(loader, plan, &name).await?;
        let installed = [name.as_str(), new.csv.replaces()].map(str::to_owned);
        all.extend(diff_running(cluster, &installed, &plans, new).await?);
    }
    all.sort_by_key(|it| it.code);
    Ok(all)
}

/// Compares the first CSV of these `names` that exists, and its objects, with `new`.
pub async fn diff_running(
    cluster: &Cluster,
    names: &[String],
    plans: &[InstallPlan],
    new: Bundle,
) -> Result<Vec<Change>> {
    let old = running(cluster, names, plans, &new).await?;
    spawn_blocking(move || diff(&old, &new)).await?
}

async fn planned(loader: &Loader, plan: &InstallPlan, csv: &str) -> Result<Bundle> {
    let Some(configmap) = plan.bundle_reference(csv) else {
        // A catalog with no bundle images has OLM put the manifests in the plan itself.
        let objects = plan.manifests_for(csv);
        let made = made_by_olm(&Bundle::of_objects("", &objects)?.csv, plan.namespace_name())?;
        let is_shipped = |it: &&Value| !made.contains(&step_of(it));
        return Bundle::of_objects("", &Vec::from_iter(objects.iter().filter(is_shipped).cloned()));
    };
    let source = format!("configmap:{}/{}", configmap.namespace, configmap.name).parse()?;
    let files = loader.load(&source).await?;
    let mut bundle =
        spawn_blocking(move || files.check_without_lint(Rules::Opm)?.into_bundle()).await??;
    // OLM goes by the catalog here, whatever the CSV says.
    bundle.csv.spec.replaces = configmap.replaces;
    Ok(bundle)
}

/// The bundle that was installed may be gone, and what it made may have been edited. So the objects
/// are read: those of the plans that made the CSV, if any is left, and those that `new` would replace.
async fn running(
    cluster: &Cluster,
    names: &[String],
    plans: &[InstallPlan],
    new: &Bundle,
) -> Result<Bundle> {
    let mut found = None;
    for name in names.iter().filter(|it| is_name(it)) {
        if found.is_none() {
            found = cluster.untyped(Kind::CSV).get(name).await?;
        }
    }
    let csv: Csv = view(found.as_ref().unwrap_or(&Value::Null))?;
    let earlier =
        plans.iter().filter(|it| it.namespace_name() == cluster.namespace && it.spec.approved);
    let made = made_by_olm(&csv, &cluster.namespace)?;
    let earlier = earlier.flat_map(|it| it.objects_for(csv.name())).filter(|it| !made.contains(it));
    let owned = csv.spec.crds.owned.iter().map(|it| Step::new(&Kind::CRD, &it.name));
    let mut wanted = BTreeMap::from_iter(earlier.chain(owned).map(|it| (it, None)));
    for (entry, object) in new.objects() {
        wanted.insert(step_for(object), Some(entry));
    }

    let (mut objects, mut discovery, mut seen) =
        (Vec::from_iter(found), Discovery::default(), BTreeSet::new());
    // Those of the new bundle come first, whatever API version the others have.
    let mut wanted = Vec::from_iter(wanted);
    wanted.sort_by_key(|(_, entry)| entry.is_none());
    for (step, entry) in wanted {
        if step.is(&Kind::CSV)
            || !is_name(&step.name)
            || !seen.insert((step.kind.clone(), step.name.clone()))
        {
            continue;
        }
        let Some(kind) = kind_of(cluster, &mut discovery, &step).await? else { continue };
        let mut live = match cluster.untyped(kind.clone()).get(&step.name).await {
            Ok(Some(live)) => live,
            Ok(None) => continue,
            // Without a CRD, a breaking change would go unseen. Any other object only counts as new.
            Err(error) if error.kind != ErrorKind::Refused || kind == Kind::CRD => {
                return Err(error);
            }
            Err(error) => {
                error
                    .context(format!("{} counts as new", printable(&kind.with_name(&step.name))))
                    .warn();
                continue;
            }
        };
        if let Some(entry) = entry {
            drop_additions(&mut live, &entry.decoded()?, &kind);
        }
        objects.push(live);
    }
    Bundle::of_objects(&csv.package().unwrap_or_default(), &objects)
}

/// The API server and OLM add defaults and labels, which the upgrade does not take away. Where the
/// rules or a schema lack something, that is the very change.
fn drop_additions(live: &mut Value, shipped: &Value, kind: &Kind) {
    let is_whole =
        [Kind::CRD, Kind::ROLE, Kind::CLUSTER_ROLE, Kind::CONFIG_MAP, Kind::SECRET].contains(kind);
    match live.get_mut("metadata") {
        Some(metadata) if is_whole => keep_keys_of(metadata, shipped.at("metadata")),
        _ => keep_keys_of(live, shipped),
    }
}

fn keep_keys_of(live: &mut Value, shipped: &Value) {
    match (live, shipped) {
        (Value::Object(live), Value::Object(shipped)) => live
            .retain(|key, value| shipped.get(key).inspect(|it| keep_keys_of(value, it)).is_some()),
        (Value::Array(live), Value::Array(shipped)) if live.len() == shipped.len() => {
            live.iter_mut().zip(shipped).for_each(|(live, shipped)| keep_keys_of(live, shipped));
        }
        _ => {}
    }
}

/// The roles and bindings that stand for the CSV's permissions, and its accounts.
fn made_by_olm(csv: &Csv, namespace: &str) -> Result<BTreeSet<Step>> {
    Ok(generated::permissions(csv, namespace)?.iter().map(Step::of).collect())
}

fn step_of(json: &Value) -> Step {
    Step::from_parts(json.text("apiVersion"), json.text("kind"), json.text("metadata/name"))
}

/// It comes from a bundle, and becomes part of a path.
fn is_name(text: &str) -> bool {
    !text.is_empty() && (PATH_SEGMENT.holds)(text)
}
