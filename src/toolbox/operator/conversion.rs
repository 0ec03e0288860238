//! Keeps a CRD's conversion webhook configured for as long as an operator's pods may write.
//!
//! Without conversion, the API server stores a write in another version unchanged, and prunes the
//! fields that differ. OLM turns conversion off at two moments: from its plan's step for the CRD
//! until the CSV is installed, and after a CSV is deleted that no other replaces. A webhook that
//! does not answer is safer, because the write then fails.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition, ServiceReference, WebhookClientConfig,
    WebhookConversion,
};
use kube::ResourceExt;
use kube::api::{Api, ObjectMeta, PostParams};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::labels;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::toolbox::cluster::Lossless;
use crate::toolbox::manifest::Manifest;
use crate::toolbox::olm::generated::service_name;
use crate::toolbox::olm::labels::{INSTALLED_ALONGSIDE, MANAGED};

/// The parts of a CRD that we edit. k8s-openapi's type would decode the whole schema.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct EditableCrd {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: EditableSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct EditableSpec {
    /// This is `Lossless` by itself, because it is copied from one CRD to another.
    #[serde(skip_serializing_if = "Option::is_none")]
    conversion: Option<Lossless<CustomResourceConversion>>,
}

impl k8s_openapi::Resource for EditableCrd {
    const API_VERSION: &'static str = CustomResourceDefinition::API_VERSION;
    const GROUP: &'static str = CustomResourceDefinition::GROUP;
    const KIND: &'static str = CustomResourceDefinition::KIND;
    const VERSION: &'static str = CustomResourceDefinition::VERSION;
    const URL_PATH_SEGMENT: &'static str = CustomResourceDefinition::URL_PATH_SEGMENT;
    type Scope = k8s_openapi::ClusterResourceScope;
}

impl k8s_openapi::Metadata for EditableCrd {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// Updates a CRD that `csv` converts as the plan's step would, but leaves the conversion on.
pub async fn update_crd(cluster: &Cluster, manifest: &Manifest, csv: &Csv) -> Result<()> {
    let api: Api<Lossless<EditableCrd>> = cluster.api_all();
    cluster
        .retry_on_conflict(async || {
            let Some(existing) = api.get_opt(&manifest.name).await? else { return Ok(()) };
            let updated = updated_crd(manifest, &existing, csv, &cluster.namespace)?;
            api.replace(&manifest.name, &PostParams::default(), &updated).await?;
            Ok(())
        })
        .await
}

fn updated_crd(
    manifest: &Manifest,
    existing: &EditableCrd,
    csv: &Csv,
    namespace: &str,
) -> Result<Lossless<EditableCrd>> {
    let mut crd = Lossless::<EditableCrd>::deserialize(&manifest.json)?;
    crd.metadata.uid = existing.uid();
    crd.metadata.resource_version = existing.resource_version();
    crd.status = existing.status.clone();
    crd.labels_mut().insert(MANAGED.into(), "true".into());

    for (key, value) in existing.annotations() {
        if key.starts_with(INSTALLED_ALONGSIDE) {
            crd.annotations_mut().insert(key.clone(), value.clone());
        }
    }
    // OLM holds a CSV back while these annotations name only its predecessor.
    crd.annotations_mut()
        .insert(format!("{INSTALLED_ALONGSIDE}conversion"), format!("{namespace}/{}", csv.name()));

    crd.spec.conversion = match &existing.spec.conversion {
        Some(conversion) if conversion.strategy == "Webhook" => Some(conversion.clone()),
        _ => {
            let webhook = csv.conversion_webhook(&manifest.name);
            let deployment = webhook.map_or("", |webhook| &webhook.deployment_name);
            Some(Lossless::new(placeholder_conversion(deployment, namespace))?)
        }
    };
    Ok(crd)
}

/// This webhook has no CA, so every call fails until OLM has configured the real one.
fn placeholder_conversion(deployment: &str, namespace: &str) -> CustomResourceConversion {
    let service = ServiceReference {
        namespace: namespace.into(),
        name: service_name(deployment),
        ..ServiceReference::default()
    };
    CustomResourceConversion {
        strategy: "Webhook".into(),
        webhook: Some(WebhookConversion {
            client_config: Some(WebhookClientConfig {
                service: Some(service),
                ..WebhookClientConfig::default()
            }),
            conversion_review_versions: vec!["v1".into()],
        }),
    }
}

/// Removes `crds` from the webhooks of a CSV that is about to be deleted, so that OLM does not turn
/// their conversion off.
pub async fn detach(cluster: &Cluster, csv_name: &str, crds: &[String]) -> Result<()> {
    let remove_crds = |csv: &mut Csv| {
        for webhook in &mut csv.spec.webhooks {
            webhook.conversion_crds.retain(|name| !crds.contains(name));
        }
        csv.labels_mut().insert(labels::DETACHED.into(), "true".into());
        Ok(())
    };
    cluster.edit(&cluster.api(), csv_name, remove_crds).await
}

/// Turns the conversion off if it still calls one of `deployments`, as OLM does when a CSV is
/// deleted. A webhook that never answers would block the deletion of any namespace with such a
/// resource.
pub async fn turn_off(cluster: &Cluster, crd_name: &str, deployments: &[String]) -> Result<()> {
    let turn_off = |crd: &mut EditableCrd| {
        if let Some(conversion) = &mut crd.spec.conversion
            && let Some(service) = called_service(conversion)
            && service.namespace == cluster.namespace
            && deployments.iter().any(|deployment| service_name(deployment) == service.name)
        {
            conversion.strategy = "None".into();
            conversion.webhook = None;
        }
        Ok(())
    };
    cluster.edit(&cluster.api_all(), crd_name, turn_off).await
}

fn called_service(conversion: &CustomResourceConversion) -> Option<&ServiceReference> {
    conversion.webhook.as_ref()?.client_config.as_ref()?.service.as_ref()
}
