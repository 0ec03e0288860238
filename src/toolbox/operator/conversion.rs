//! Keeps a CRD's conversion webhook on for as long as an operator's pods may write.
//!
//! Without conversion, the API server stores a write in another version as it came, and prunes the
//! fields that differ. OLM leaves a CRD so at two moments: from its plan's step for the CRD until
//! the CSV is installed, and after a CSV is deleted that no other replaces. A webhook that does not
//! answer is safer, because the write then fails.

use serde_json::{Value, json};

use super::labels;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Json, Kind, Manifest, ObjectExt, merge};
use crate::olm::Csv;
use crate::olm::labels::{INSTALLED_ALONGSIDE, MANAGED};
use crate::toolbox::olm::generated;

/// Does what the plan's step would do to a CRD that `csv` converts, but leaves the conversion on.
pub async fn update_crd(cluster: &Cluster, crd: &Manifest, csv: &Csv) -> Result<()> {
    let namespace = &cluster.namespace;
    let server = csv.conversion_webhook(&crd.name).map_or("", |webhook| &webhook.deployment_name);
    // It has no CA, so every call fails until OLM has put the real one in its place.
    let service = json!({"namespace": namespace, "name": generated::service_name(server)});
    let webhook = json!({"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]});
    let until_installed = json!({"strategy": "Webhook", "webhook": webhook});
    // OLM holds a CSV back while only its predecessor is named here.
    let alongside = format!("{INSTALLED_ALONGSIDE}conversion");

    let update = |live: &mut Value| {
        let mut conversion = live.at("spec/conversion");
        if conversion.text("strategy") != "Webhook" {
            conversion = &until_installed;
        }
        let mut new = crd.json.clone();
        merge(&mut new, json!({"spec": {"conversion": null}}));
        merge(&mut new, json!({"spec": {"conversion": conversion}}));
        for (key, value) in live.members("metadata/annotations") {
            if key.starts_with(INSTALLED_ALONGSIDE) {
                merge(&mut new, json!({"metadata": {"annotations": {key: value}}}));
            }
        }
        let metadata = json!({
            "labels": {MANAGED: "true"},
            "annotations": {&alongside: format!("{namespace}/{}", csv.name())},
            "uid": live.at("metadata/uid"),
            "resourceVersion": live.at("metadata/resourceVersion"),
        });
        merge(&mut new, json!({"metadata": metadata, "status": live.at("status")}));
        *live = new;
    };
    cluster.old_edit(Kind::CRD, &crd.name, &update).await
}

/// Takes `crds` out of the webhooks of a CSV that is about to be deleted, so that OLM leaves them alone.
pub async fn detach(cluster: &Cluster, csv: &str, crds: &[String]) -> Result<()> {
    let detach = |live: &mut Value| {
        let webhooks = live.pointer_mut("/spec/webhookdefinitions").and_then(Value::as_array_mut);
        for webhook in webhooks.into_iter().flatten() {
            if let Some(Value::Array(converted)) = webhook.get_mut("conversionCRDs") {
                converted.retain(|name| crds.iter().all(|crd| name != crd));
            }
        }
        merge(live, json!({"metadata": {"labels": {labels::DETACHED: "true"}}}));
    };
    cluster.old_edit(Kind::CSV, csv, &detach).await
}

/// Does what OLM would have done on a CSV's deletion, if the CRD still calls one of these Deployments.
/// With a webhook that is gone for good, no namespace that holds such a resource could be deleted.
pub async fn turn_off(cluster: &Cluster, crd: &str, deployments: &[String]) -> Result<()> {
    let turn_off = |live: &mut Value| {
        let service = live.at("spec/conversion/webhook/clientConfig/service");
        let is_called = |name: &String| generated::service_name(name) == service.text("name");
        if service.text("namespace") == cluster.namespace && deployments.iter().any(is_called) {
            merge(live, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
        }
    };
    cluster.old_edit(Kind::CRD, crd, &turn_off).await
}
