//! The ClusterServiceVersion (CSV): one version of an operator, in a bundle or on a cluster.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::DeploymentSpec;
use k8s_openapi::api::core::v1::PodSpec;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{ApiKind, Permission, TypeMetaOf, Webhook, null_as_default, olm_resource};
use crate::k8s::{ObjectExt, PodSpecExt};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Csv {
    #[serde(flatten, skip_deserializing)]
    pub types: TypeMetaOf<Self>,
    pub metadata: ObjectMeta,
    pub spec: CsvSpec,
    #[serde(deserialize_with = "null_as_default")]
    pub status: CsvStatus,
}

olm_resource!(
    Csv,
    version = "v1alpha1",
    kind = "ClusterServiceVersion",
    plural = "clusterserviceversions"
);

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CsvSpec {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Distinguishes the rebuilds of one version.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub release: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub replaces: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skips: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub min_kube_version: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub install_modes: Vec<InstallModeSupport>,
    install: NamedInstallStrategy,
    #[serde(rename = "customresourcedefinitions")]
    pub crds: Definitions<CrdDescription>,
    #[serde(rename = "apiservicedefinitions")]
    pub api_services: Definitions<ApiServiceDescription>,
    #[serde(rename = "nativeAPIs", skip_serializing_if = "Vec::is_empty")]
    pub native_apis: Vec<ApiKind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    related_images: Vec<RelatedImage>,
    #[serde(rename = "webhookdefinitions", skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<Webhook>,
    /// These are for other tools. OLM passes only those in the metadata on to the pods.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstallModeSupport {
    pub r#type: String,
    supported: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct NamedInstallStrategy {
    spec: InstallStrategy,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstallStrategy {
    #[serde(deserialize_with = "null_as_default")]
    pub deployments: Vec<DeploymentDescription>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub permissions: Vec<Permission>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DeploymentDescription {
    pub name: String,
    /// This type lacks the newest fields of a pod. Code that passes the spec on must take it from
    /// the CSV's JSON.
    pub spec: DeploymentSpec,
}

impl DeploymentDescription {
    pub fn pod_spec(&self) -> Option<&PodSpec> {
        self.spec.template.spec.as_ref()
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Definitions<T: Default> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owned: Vec<T>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<T>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CrdDescription {
    pub name: String,
    pub version: String,
    pub kind: String,
}

/// One kind that an extension API server serves.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ApiServiceDescription {
    /// The plural of the kind.
    pub name: String,
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Empty for an API that the CSV only requires.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub deployment_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_port: Option<i32>,
}

impl ApiServiceDescription {
    pub fn api(&self) -> ApiKind {
        ApiKind::new(&self.group, &self.version, &self.kind)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct RelatedImage {
    image: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CsvStatus {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub phase: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The phases that the CSV has been in, oldest first.
    #[serde(rename = "conditions", skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastPhase>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requirement_status: Vec<RequirementStatus>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PastPhase {
    pub phase: String,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RequirementStatus {
    pub kind: String,
    pub name: String,
    pub status: String,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependents: Vec<RequirementStatus>,
}

impl Csv {
    pub fn strategy(&self) -> &InstallStrategy {
        &self.spec.install.spec
    }

    /// The names of the install modes that the operator supports.
    pub fn supported_modes(&self) -> Vec<&str> {
        let supported = self.spec.install_modes.iter().filter(|mode| mode.supported);
        supported.map(|mode| mode.r#type.as_str()).collect()
    }

    /// The namespaced permissions, followed by the cluster-wide ones.
    pub fn permissions(&self) -> impl Iterator<Item = &Permission> {
        self.strategy().permissions.iter().chain(&self.strategy().cluster_permissions)
    }

    /// The ServiceAccounts that OLM creates, which are those that the CSV gives permissions to.
    pub fn service_accounts(&self) -> BTreeSet<&str> {
        let names = self.permissions().map(|permission| permission.service_account_name.as_str());
        names.filter(|name| *name != "default").collect()
    }

    /// The pod template of each Deployment.
    pub fn pod_specs(&self) -> impl Iterator<Item = &PodSpec> {
        self.strategy().deployments.iter().filter_map(DeploymentDescription::pod_spec)
    }

    /// The names of the Deployments that serve a webhook or an API.
    pub fn servers(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for webhook in &self.spec.webhooks {
            names.insert(webhook.deployment_name.as_str());
        }
        for api_service in &self.spec.api_services.owned {
            names.insert(api_service.deployment_name.as_str());
        }
        names
    }

    pub fn conversion_webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.spec.webhooks.iter().filter(|webhook| webhook.is_conversion())
    }

    /// The CRDs whose conversion OLM points at one of the CSV's webhooks.
    pub fn converted_crds(&self) -> impl Iterator<Item = &String> {
        self.conversion_webhooks().flat_map(|webhook| &webhook.conversion_crds)
    }

    /// By convention, such a variable tells the operator which image to run for an operand.
    pub fn is_image_variable(name: &str) -> bool {
        name.starts_with("RELATED_IMAGE")
    }

    /// The images that the CSV declares as such. An argument or another variable may name more.
    pub fn images(&self) -> BTreeSet<&str> {
        let mut images = BTreeSet::from([self.annotation("containerImage")]);
        for related in &self.spec.related_images {
            images.insert(&related.image);
        }
        for container in self.pod_specs().flat_map(PodSpecExt::all_containers) {
            if let Some(image) = &container.image {
                images.insert(image);
            }
            for variable in container.env.iter().flatten() {
                if Self::is_image_variable(&variable.name)
                    && let Some(image) = &variable.value
                {
                    images.insert(image);
                }
            }
        }
        images.remove("");
        images
    }
}
