//! What a CSV says about its package, its place among other versions, and its objects.

use kube::ResourceExt;
use semver::Prerelease;

use super::install_mode::Targets;
use crate::k8s::ObjectExt;
use crate::olm::{
    CrdDescription, Csv, DeploymentDescription, Properties, Property, Webhook, labels,
    parse_version,
};
use crate::toolbox::object_ext::MetadataExt;

/// The package and the version.
impl Csv {
    pub fn properties(&self) -> Properties {
        Properties::parse(self.annotation(labels::PROPERTIES))
    }

    /// Returns `None` for a CSV that somebody applied by hand.
    pub fn package(&self) -> Option<String> {
        self.properties().package()
    }

    pub fn is_of_package(&self, package: &str) -> bool {
        self.package().as_deref() == Some(package)
    }

    /// The release, which distinguishes the rebuilds of one version. Empty if there is none.
    pub fn release(&self) -> String {
        if !self.spec.release.is_empty() {
            return self.spec.release.clone();
        }
        // An older OLM drops the field from the CSV, but keeps the property.
        if let Some(property) = self.properties().find(Property::PACKAGE)
            && let Some(package) = property.package_value()
            && !package.release.is_empty()
        {
            return package.release;
        }
        // Before the field existed, a rebuild had this annotation, and its release as the build.
        if !self.annotation("olm.substitutesFor").is_empty()
            && let Some((_, build)) = self.spec.version.split_once('+')
        {
            return build.to_owned();
        }
        String::new()
    }

    /// Compares the versions and then the releases, as opm orders bundles.
    pub fn is_older_than(&self, other: &Self) -> bool {
        let Some(version) = parse_version(&self.spec.version) else { return false };
        let Some(other_version) = parse_version(&other.spec.version) else { return false };
        let by_release = || self.parsed_release().cmp(&other.parsed_release());
        version.cmp_precedence(&other_version).then_with(by_release).is_lt()
    }

    /// `None` sorts first, so any release is newer than no release.
    fn parsed_release(&self) -> Option<Prerelease> {
        Prerelease::new(&self.release()).ok().filter(|release| !release.is_empty())
    }
}

/// The state of an installed CSV.
impl Csv {
    /// The name of the CSV that this one replaces. Empty if there is none.
    pub fn replaces(&self) -> &str {
        if self.spec.replaces == self.name() { "" } else { &self.spec.replaces }
    }

    pub fn is_replaced(&self, among: &[&Self]) -> bool {
        among.iter().any(|other| other.replaces() == self.name())
    }

    pub fn has_succeeded(&self) -> bool {
        self.status.phase == "Succeeded" && !self.is_terminating()
    }

    pub fn is_being_replaced(&self) -> bool {
        self.status.phase == "Replacing"
    }

    /// Whether the CSV was running when OLM last looked. OLM stops looking once a successor exists.
    pub fn is_in_service(&self) -> bool {
        self.has_succeeded() || (self.is_being_replaced() && !self.is_terminating())
    }

    /// Another of the `versions` that replaces the same CSV as this one, unless both are running.
    pub fn competing_version<'a>(&self, versions: &[&'a Self]) -> Option<&'a Self> {
        versions.iter().copied().find(|other| {
            let both_run = other.is_in_service() && self.is_in_service();
            other.name() != self.name()
                && other.replaces() == self.replaces()
                && !other.is_terminating()
                && !both_run
        })
    }
}

/// Install modes.
impl Csv {
    /// The namespaces that the operator watches. `None` until OLM has found its OperatorGroup.
    pub fn targets(&self) -> Option<Targets> {
        let namespaces = self.annotations().get(labels::TARGET_NAMESPACES)?;
        Some(Targets::of(namespaces.split(',')))
    }

    /// Whether the operator runs in the namespace, or watches it.
    pub fn serves(&self, namespace: &str) -> bool {
        self.namespace_name() == namespace
            || self.targets().is_some_and(|targets| targets.includes(namespace))
    }

    /// The sentence `NAME supports MODES`.
    pub fn describe_supported_modes(&self) -> String {
        let modes = self.supported_modes().join(", ");
        if modes.is_empty() {
            format!("{} supports no install mode", self.name())
        } else {
            format!("{} supports {modes}", self.name())
        }
    }

    /// The install modes that the operator would need to watch `targets` from `namespace`, but
    /// does not support.
    pub fn lacking_modes(&self, targets: &Targets, namespace: &str) -> Vec<&'static str> {
        let supported = self.supported_modes();
        let mut modes = targets.modes(namespace);
        modes.retain(|mode| !supported.contains(mode));
        modes
    }
}

/// The objects that a CSV names.
impl Csv {
    /// The CRDs that the CSV owns, followed by those that it requires.
    pub fn crds(&self) -> impl Iterator<Item = &CrdDescription> {
        self.spec.crds.owned.iter().chain(&self.spec.crds.required)
    }

    pub fn owns_crd(&self, name: &str) -> bool {
        self.spec.crds.owned.iter().any(|crd| crd.name == name)
    }

    pub fn conversion_webhook(&self, crd: &str) -> Option<&Webhook> {
        let mut webhooks = self.conversion_webhooks();
        webhooks.find(|webhook| webhook.conversion_crds.iter().any(|name| name == crd))
    }

    pub fn converts(&self, crd: &str) -> bool {
        self.conversion_webhook(crd).is_some()
    }

    pub fn has_deployment(&self, name: &str) -> bool {
        self.strategy().deployments.iter().any(|deployment| deployment.name == name)
    }

    pub fn uses_service_account(&self, name: &str) -> bool {
        let mut deployments = self.strategy().deployments.iter();
        self.service_accounts().contains(name)
            || deployments.any(|deployment| deployment.service_account() == name)
    }
}

impl DeploymentDescription {
    /// The name of the ServiceAccount that the Deployment's pods run as.
    pub fn service_account(&self) -> &str {
        let Some(pod) = self.pod_spec() else { return "default" };
        // `serviceAccount` is the deprecated name of the field, which Kubernetes still honours.
        for field in [&pod.service_account_name, &pod.service_account] {
            if let Some(name) = field
                && !name.is_empty()
            {
                return name;
            }
        }
        "default"
    }

    /// The PriorityClass of the Deployment's pods. Empty if they name none.
    pub fn priority_class(&self) -> &str {
        self.pod_spec().and_then(|pod| pod.priority_class_name.as_deref()).unwrap_or_default()
    }
}
