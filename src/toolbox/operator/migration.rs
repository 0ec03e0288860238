//! Recognises the operators that release 0.1.0 installed, and brings their records up to date.
//!
//! That release differs from later ones in two ways:
//!
//! - It did not annotate the objects to which OLM gives no owner. Only its InstallPlan shows that it
//!   created them, so they are annotated before that plan is deleted.
//! - Its fingerprint is a hash of the files' bytes. An installed CSV keeps that fingerprint, because
//!   changing it would restart the operator.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::installed::InstalledPackage;
use super::inventory::Inventory;
use super::live::LiveObject;
use super::operators::Operators;
use super::remover::Remover;
use super::stored_bundle::read_stored_bundle;
use super::{fingerprint, labels};
use crate::bundle::{Bundle, CSV_KIND};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::names;
use crate::olm::{InstallPlan, Step};
use crate::toolbox::object_ext::MetadataExt;

/// An annotation on an inventory. Its value is `OLD=CURRENT`, the two fingerprints of one bundle.
const SAME_BUNDLE: &str = "bundle-unpacker/same-bundle";

pub fn is_old_plan(plan: &InstallPlan) -> bool {
    plan.annotation(labels::MARKS_OBJECTS).is_empty()
}

/// The objects that one of our plans creates without the annotation [`labels::INSTALL`].
pub fn unmarked_objects(plan: &InstallPlan) -> Vec<Step> {
    if is_old_plan(plan) { plan.objects().collect() } else { Vec::new() }
}

/// Annotates the objects whose only proof of ownership is a plan's step.
pub async fn mark_objects(remover: &Remover<'_>, installed: &InstalledPackage) -> Result<()> {
    if !installed.has_unmarked_objects() {
        return Ok(());
    }
    for object in remover.plan_listed_cleanup(installed).await?.to_delete {
        if installed.owns_without_mark(&object) {
            remover.set_mark(&object, &installed.inventory.mark()).await?;
        }
    }
    Ok(())
}

/// Records both fingerprints of each old plan's bundle in the inventory. The stored bundle is
/// deleted with its plan, and a later return to that bundle must not restart the operator.
pub async fn record_fingerprints(
    cluster: &Cluster,
    inventory: &Inventory,
    plans: &[&InstallPlan],
) -> Result<()> {
    for plan in plans {
        if is_old_plan(plan)
            && let Some(current) = fingerprint_of_stored_bundle(cluster, plan.name()).await?
        {
            let pair = fingerprint_pair(plan.annotation(labels::FINGERPRINT), &current);
            let annotate = |configmap: &mut ConfigMap| {
                configmap.annotations_mut().insert(SAME_BUNDLE.into(), pair.clone());
                Ok(())
            };
            cluster.edit(&cluster.api(), &inventory.name(), annotate).await?;
        }
    }
    Ok(())
}

/// The old fingerprint under which this same bundle is installed, if there is one. `current` is the
/// fingerprint that a new install would give the bundle.
pub async fn installed_fingerprint(
    cluster: &Cluster,
    operators: &Operators,
    bundle: &Bundle,
    current: &str,
    has_pull_secrets: bool,
) -> Result<Option<String>> {
    let csv_name = bundle.csv.name();
    let installed = match recorded_fingerprint(operators, &cluster.namespace, csv_name) {
        Some(installed) if installed != current => installed,
        _ => return Ok(None),
    };
    if installed == old_fingerprint(bundle, has_pull_secrets)? {
        return Ok(Some(installed));
    }

    // The bytes differ, but the objects may still be the same.
    let inventory = Inventory::empty(&cluster.namespace, bundle.package());
    if let Some(configmap) = LiveObject::get(cluster, Kind::CONFIG_MAP, &inventory.name()).await?
        && configmap.annotation(SAME_BUNDLE) == fingerprint_pair(&installed, current)
    {
        return Ok(Some(installed));
    }
    let plan_name = names::generated(csv_name, &installed);
    let stored = fingerprint_of_stored_bundle(cluster, &plan_name).await?;
    if stored.as_deref() == Some(current) { Ok(Some(installed)) } else { Ok(None) }
}

/// The fingerprint on the CSV or, if OLM has not created that yet, on its plan.
fn recorded_fingerprint(operators: &Operators, namespace: &str, csv_name: &str) -> Option<String> {
    for csv in &operators.csvs {
        if csv.namespace_name() == namespace
            && csv.name() == csv_name
            && let Some(fingerprint) = labels::fingerprint(csv)
        {
            return Some(fingerprint);
        }
    }
    let plan = operators.plans.iter().find(|plan| {
        plan.namespace_name() == namespace
            && plan.spec.csv_names.iter().any(|name| name == csv_name)
    })?;
    Some(plan.annotation(labels::FINGERPRINT).to_owned())
}

/// The fingerprint that release 0.1.0 gave the bundle.
fn old_fingerprint(bundle: &Bundle, has_pull_secrets: bool) -> Result<String> {
    let mut digests = Vec::new();
    for (entry, object) in bundle.objects() {
        // That release rewrote the CSV as JSON to add the pull Secrets.
        if has_pull_secrets && object.kind == CSV_KIND {
            digests.push(Sha256::digest(entry.respelled()?.to_string()));
        } else {
            digests.push(Sha256::digest(&entry.content));
        }
    }
    Ok(fingerprint::combine(bundle.package(), &digests))
}

fn fingerprint_pair(old: &str, current: &str) -> String {
    format!("{old}={current}")
}

/// The current fingerprint of the bundle in a plan's ConfigMaps. `None` if they are gone or
/// damaged.
async fn fingerprint_of_stored_bundle(cluster: &Cluster, name: &str) -> Result<Option<String>> {
    let Some(bundle) = read_stored_bundle(cluster, &cluster.namespace, name).await? else {
        return Ok(None);
    };
    Ok(spawn_blocking(move || current_fingerprint(&bundle)).await?)
}

fn current_fingerprint(bundle: &Bundle) -> Option<String> {
    let mut objects = Vec::new();
    for (entry, _) in bundle.objects() {
        objects.push(entry.respelled().ok()?);
    }
    Some(fingerprint::of_objects(bundle.package(), &objects))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::olm::Csv;
    use crate::olm::labels::{MANAGED, PROPERTIES};

    /// A plan of release 0.1.0 that creates the Role `reader`.
    fn old_plan() -> InstallPlan {
        let annotations = json!({labels::PACKAGE: "demo", labels::FINGERPRINT: "of-plan"});
        let plan = json!({
            "metadata": {"namespace": "ns", "annotations": annotations},
            "spec": {"clusterServiceVersionNames": ["demo.v1"]},
            "status": {"plan": [{"resource": {"kind": "Role", "name": "reader"}}]},
        });
        serde_json::from_value(plan).unwrap()
    }

    fn role(name: &str, labels: Value) -> LiveObject {
        let metadata = json!({"name": name, "namespace": "ns", "labels": labels});
        LiveObject { kind: Kind::ROLE, metadata: serde_json::from_value(metadata).unwrap() }
    }

    /// The inventory lists the Roles `reader` and `unplanned`.
    fn installed_by(plan: InstallPlan) -> InstalledPackage {
        let mut inventory = Inventory::empty("ns", "demo");
        inventory.add(Step::new(&Kind::ROLE, "reader"));
        inventory.add(Step::new(&Kind::ROLE, "unplanned"));
        let mut installed = InstalledPackage::new(inventory);
        installed.observe(&[], &[plan]);
        installed
    }

    #[test]
    fn an_old_plan_proves_ownership_only_of_what_olm_created_from_it() {
        let installed = installed_by(old_plan());
        assert!(installed.owns(&role("reader", json!({MANAGED: "true"}))));
        assert!(!installed.owns(&role("reader", json!({}))));
        assert!(!installed.owns(&role("unplanned", json!({MANAGED: "true"}))));
    }

    #[test]
    fn a_current_plan_proves_nothing_about_an_unmarked_object() {
        let mut plan = old_plan();
        plan.annotations_mut().insert(labels::MARKS_OBJECTS.into(), "true".into());
        assert_eq!(unmarked_objects(&plan), []);
        assert!(!installed_by(plan).owns(&role("reader", json!({MANAGED: "true"}))));
    }

    #[test]
    fn a_marked_object_is_not_marked_again() {
        let installed = installed_by(old_plan());
        let mut reader = role("reader", json!({MANAGED: "true"}));
        assert!(installed.owns_without_mark(&reader));

        let mark = (labels::INSTALL.into(), installed.inventory.mark());
        reader.metadata.annotations = Some([mark].into());
        assert!(installed.owns(&reader) && !installed.owns_without_mark(&reader));
    }

    #[test]
    fn the_fingerprint_of_the_csv_takes_precedence_over_that_of_the_plan() {
        let mut operators = Operators { plans: vec![old_plan()], ..Operators::default() };
        assert_eq!(recorded_fingerprint(&operators, "ns", "demo.v1").unwrap(), "of-plan");
        assert_eq!(recorded_fingerprint(&operators, "ns", "demo.v2"), None);

        let property = json!({"type": labels::FINGERPRINT_PROPERTY, "value": "of-csv"});
        let annotations = json!({PROPERTIES: json!({"properties": [property]}).to_string()});
        let metadata = json!({"name": "demo.v1", "namespace": "ns", "annotations": annotations});
        let csv: Csv = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        operators.csvs.push(csv);
        assert_eq!(recorded_fingerprint(&operators, "ns", "demo.v1").unwrap(), "of-csv");
        assert_eq!(recorded_fingerprint(&operators, "elsewhere", "demo.v1"), None);
    }
}
