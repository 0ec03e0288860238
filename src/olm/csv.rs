//! The ClusterServiceVersion (CSV): one version of an operator, in a bundle or on a cluster.

use std::collections::BTreeSet;

use semver::Prerelease;
use serde::Deserialize;

use super::labels;
use super::operator_group::Targets;
use super::properties::{Api, Properties, Property};
use super::rbac::Permission;
use super::version::parse_version;
use super::webhook::Webhook;
use crate::k8s::{DeploymentSpec, Json, Kind, Object, PodSpec, resource};

pub type Csv = Object<CsvSpec, CsvStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct CsvSpec {
    pub version: String,
    /// Tells the rebuilds of one version apart.
    pub release: String,
    pub replaces: String,
    pub skips: Vec<String>,
    pub min_kube_version: String,
    pub install_modes: Vec<ModeSupport>,
    install: Install,
    #[serde(rename = "customresourcedefinitions")]
    pub crds: Definitions<CrdDescription>,
    #[serde(rename = "apiservicedefinitions")]
    pub api_services: Definitions<Api>,
    pub native_apis: Vec<Api>,
    related_images: Vec<RelatedImage>,
    #[serde(rename = "webhookdefinitions")]
    pub webhooks: Vec<Webhook>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ModeSupport {
    pub r#type: String,
    supported: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Install {
    spec: Strategy,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Strategy {
    pub deployments: Vec<NamedDeployment>,
    pub permissions: Vec<Permission>,
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NamedDeployment {
    pub name: String,
    pub spec: DeploymentSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Definitions<T> {
    pub owned: Vec<T>,
    pub required: Vec<T>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct CrdDescription {
    pub name: String,
    pub version: String,
    kind: String,
}

impl CrdDescription {
    pub fn api(&self) -> Api {
        Api::of_crd(&self.name, &self.version, &self.kind)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
struct RelatedImage {
    image: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct CsvStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    /// The phases that it has been in, oldest first.
    #[serde(rename = "conditions")]
    pub history: Vec<CsvStatus>,
    pub requirement_status: Vec<RequirementStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct RequirementStatus {
    pub kind: String,
    pub name: String,
    pub status: String,
    pub message: String,
    pub dependents: Vec<RequirementStatus>,
}

resource!(Csv, Kind::CSV);

impl Csv {
    pub fn strategy(&self) -> &Strategy {
        &self.spec.install.spec
    }

    pub fn properties(&self) -> Properties {
        Properties::parse(self.annotation(labels::PROPERTIES))
    }

    /// `None` for a CSV that somebody applied by hand.
    pub fn package(&self) -> Option<String> {
        self.properties().package()
    }

    pub fn is_of_package(&self, package: &str) -> bool {
        self.package().as_deref() == Some(package)
    }

    /// Empty if it has none.
    pub fn release(&self) -> String {
        if !self.spec.release.is_empty() {
            return self.spec.release.clone();
        }
        // An older OLM drops the field from the CSV, and keeps the property.
        let properties = self.properties();
        let recorded =
            properties.find(Property::PACKAGE).map(|package| package.value.text("release"));
        match (recorded.unwrap_or_default(), self.spec.version.split_once('+')) {
            // Before there was a field, a rebuild had this annotation and its release as the build.
            ("", Some((_, build))) if !self.annotation("olm.substitutesFor").is_empty() => {
                build.into()
            }
            (recorded, _) => recorded.into(),
        }
    }

    /// By the version and then by the release, as opm orders bundles.
    pub fn is_older_than(&self, other: &Self) -> bool {
        let [Some(version), Some(others)] =
            [self, other].map(|csv| parse_version(&csv.spec.version))
        else {
            return false;
        };
        // Any release comes after none.
        let release =
            |csv: &Self| Prerelease::new(&csv.release()).ok().filter(|parsed| !parsed.is_empty());
        version.cmp_precedence(&others).then_with(|| release(self).cmp(&release(other))).is_lt()
    }

    /// Empty if it replaces none.
    pub fn replaces(&self) -> &str {
        if self.spec.replaces == self.name() { "" } else { &self.spec.replaces }
    }

    pub fn is_replaced(&self, among: &[&Self]) -> bool {
        among.iter().any(|other| other.replaces() == self.name())
    }

    pub fn has_succeeded(&self) -> bool {
        self.status.phase == "Succeeded" && !self.is_terminating()
    }

    /// `None` until OLM has found it an OperatorGroup.
    pub fn targets(&self) -> Option<Targets> {
        Some(Targets::of(self.metadata.annotations.get(labels::TARGET_NAMESPACES)?.split(',')))
    }

    pub fn supported_modes(&self) -> Vec<&str> {
        self.spec.install_modes.iter().filter(|it| it.supported).map(|it| &*it.r#type).collect()
    }

    /// `NAME supports MODES`.
    pub fn what_it_supports(&self) -> String {
        match self.supported_modes().join(", ") {
            modes if modes.is_empty() => format!("{} supports no install mode", self.name()),
            modes => format!("{} supports {modes}", self.name()),
        }
    }

    /// The install modes that it would need to watch `targets` from `namespace`, and has not.
    pub fn lacking_modes(&self, targets: &Targets, namespace: &str) -> Vec<&'static str> {
        let mut lacking = targets.modes(namespace);
        lacking.retain(|mode| !self.supported_modes().contains(mode));
        lacking
    }

    /// Whether it has succeeded and nothing says otherwise. OLM stops looking once a successor comes.
    pub fn is_in_service(&self) -> bool {
        self.has_succeeded() || (self.is_being_replaced() && !self.is_terminating())
    }

    /// Another version among `all` that would take the same place, unless both run.
    pub fn rival<'a>(&self, all: &[&'a Self]) -> Option<&'a Self> {
        let both_run = |it: &Self| it.is_in_service() && self.is_in_service();
        let mut others = all.iter().copied().filter(|it| it.name() != self.name() && !both_run(it));
        others.find(|it| it.replaces() == self.replaces() && !it.is_terminating())
    }

    pub fn is_being_replaced(&self) -> bool {
        self.status.phase == "Replacing"
    }

    /// The CRDs that it owns, and then those that it requires.
    pub fn crds(&self) -> impl Iterator<Item = &CrdDescription> {
        self.spec.crds.owned.iter().chain(&self.spec.crds.required)
    }

    pub fn owned_apis(&self) -> impl Iterator<Item = Api> {
        let CsvSpec { crds, api_services, .. } = &self.spec;
        crds.owned.iter().map(CrdDescription::api).chain(api_services.owned.iter().cloned())
    }

    /// Those that another operator is to provide.
    pub fn required_apis(&self) -> impl Iterator<Item = Api> {
        let CsvSpec { crds, api_services, .. } = &self.spec;
        crds.required.iter().map(CrdDescription::api).chain(api_services.required.iter().cloned())
    }

    pub fn owns_crd(&self, name: &str) -> bool {
        self.spec.crds.owned.iter().any(|crd| crd.name == name)
    }

    /// The CRDs whose conversion OLM points at its webhooks.
    pub fn converted_crds(&self) -> impl Iterator<Item = &String> {
        self.conversion_webhooks().flat_map(|webhook| &webhook.conversion_crds)
    }

    pub fn conversion_webhook(&self, crd: &str) -> Option<&Webhook> {
        let mut webhooks = self.conversion_webhooks();
        webhooks.find(|webhook| webhook.conversion_crds.iter().any(|name| name == crd))
    }

    pub fn converts(&self, crd: &str) -> bool {
        self.conversion_webhook(crd).is_some()
    }

    fn conversion_webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.spec.webhooks.iter().filter(|webhook| webhook.r#type == "ConversionWebhook")
    }

    pub fn has_deployment(&self, name: &str) -> bool {
        self.strategy().deployments.iter().any(|it| it.name == name)
    }

    /// What each of its Deployments runs.
    pub fn pods(&self) -> impl Iterator<Item = &PodSpec> {
        self.strategy().deployments.iter().map(|it| &it.spec.template.spec)
    }

    /// The names of the Deployments that are to serve a webhook or an API.
    pub fn servers(&self) -> BTreeSet<&str> {
        let apis = self.spec.api_services.owned.iter().map(|it| &*it.deployment_name);
        self.spec.webhooks.iter().map(|it| &*it.deployment_name).chain(apis).collect()
    }

    /// Those in namespaces, and then those in the whole cluster.
    pub fn permissions(&self) -> impl Iterator<Item = &Permission> {
        self.strategy().permissions.iter().chain(&self.strategy().cluster_permissions)
    }

    /// The ServiceAccounts that it gives permissions to, which OLM makes.
    pub fn accounts(&self) -> BTreeSet<&str> {
        let all = self.permissions().map(|it| &*it.service_account_name);
        all.filter(|account| *account != "default").collect()
    }

    pub fn uses_account(&self, name: &str) -> bool {
        self.accounts().contains(name) || self.pods().any(|pod| pod.account() == name)
    }

    /// The images that it names, which a disconnected cluster must mirror.
    pub fn images(&self) -> BTreeSet<&str> {
        let mut images = BTreeSet::from([self.annotation("containerImage")]);
        images.extend(self.spec.related_images.iter().map(|it| it.image.as_str()));
        for pod in self.pods() {
            for container in pod.init_containers.iter().chain(&pod.containers) {
                let related =
                    container.env.iter().filter(|it| it.name.starts_with("RELATED_IMAGE"));
                images.extend(related.map(|it| it.value.as_str()).chain([&*container.image]));
            }
        }
        images.remove("");
        images
    }
}
