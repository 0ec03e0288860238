//! What exists in the operator's namespace once the bundle is installed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use super::ports::Listeners;
use crate::bundle::lint::field::Field;
use crate::bundle::{Bundle, Entry};
use crate::k8s::ObjectExt;
use crate::olm::generated::service_name;
use crate::text::closest;
use crate::yaml::Node;

/// Kubernetes and OpenShift put these into each namespace.
const BUILT_IN_CONFIG_MAPS: [&str; 2] = ["kube-root-ca.crt", "openshift-service-ca.crt"];
/// OpenShift makes the Secret that a Service names in one of these annotations.
const SERVING_CERT_ANNOTATIONS: [&str; 2] = [
    "service.beta.openshift.io/serving-cert-secret-name",
    "service.alpha.openshift.io/serving-cert-secret-name",
];
/// A selector is tried on each Deployment or Service. With more than this, none is tried.
const MAX_SELECTABLE: usize = 100;

pub struct Provided<'a> {
    /// The CRDs that one of the CSV's webhooks converts.
    pub converted_crds: BTreeSet<&'a str>,
    /// The Deployments that serve a webhook or an API.
    pub servers: BTreeSet<&'a str>,
    pub deployments: BTreeMap<&'a str, Listeners<'a>>,
    /// The Services that the bundle ships.
    pub services: BTreeMap<&'a str, ShippedService>,
    /// By kind and name. The value is `None` for an object that is made on the cluster.
    objects: BTreeMap<(&'a str, String), Option<Shipped<'a>>>,
}

struct Shipped<'a> {
    entry: &'a Entry,
    /// The keys of a ConfigMap or a Secret, or `None` if the cluster adds more.
    keys: OnceLock<Option<BTreeMap<String, Encoding>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Text,
    /// In a ConfigMap's `binaryData`.
    Binary,
}

pub struct ShippedService {
    pub labels: BTreeMap<String, String>,
    /// Each port's name, and its number as text.
    pub ports: BTreeSet<String>,
}

impl<'a> Provided<'a> {
    pub fn by(bundle: &'a Bundle) -> Self {
        let csv = &bundle.csv;
        let deployments = csv.strategy().deployments.iter();
        let mut provided = Self {
            converted_crds: csv.converted_crds().map(String::as_str).collect(),
            servers: csv.servers(),
            deployments: deployments
                .map(|deployment| (deployment.name.as_str(), Listeners::of(deployment)))
                .collect(),
            services: BTreeMap::new(),
            objects: BTreeMap::new(),
        };

        for (entry, object) in bundle.objects() {
            let shipped = Shipped { entry, keys: OnceLock::new() };
            provided.objects.insert((&object.kind, object.name.clone()), Some(shipped));
        }
        for (entry, object) in bundle.objects() {
            if matches!(object.kind.as_str(), "Service" | "Certificate")
                && let Some((_, parsed)) = entry.parse()
            {
                provided.add_certificates(&parsed.root);
                if object.kind == "Service" {
                    provided.services.insert(&object.name, ShippedService::of(&parsed.root));
                }
            }
        }
        for name in BUILT_IN_CONFIG_MAPS {
            provided.objects.insert(("ConfigMap", name.into()), None);
        }
        // OLM makes this role for the OperatorCondition.
        provided.objects.insert(("Role", csv.name().into()), None);
        for service in provided.servers.iter().copied().map(service_name) {
            provided.objects.insert(("Secret", format!("{service}-cert")), None);
            provided.objects.insert(("Role", format!("{service}-cert")), None);
            provided.services.remove(service.as_str());
            provided.objects.insert(("Service", service), None);
        }
        provided
    }

    /// Adds the Secret that OpenShift makes for a Service, or cert-manager for a Certificate.
    fn add_certificates(&mut self, root: &Node<'_>) {
        let annotations =
            SERVING_CERT_ANNOTATIONS.map(|key| root.field(&["metadata", "annotations", key]));
        for name in annotations.into_iter().chain([root.field(&["spec", "secretName"])]) {
            if let Some(name) = name.and_then(Node::text) {
                self.objects.insert(("Secret", name.into()), None);
            }
        }
    }

    /// Reports `name` if there is no object of that kind and name. Returns whether there is one.
    pub fn check_exists(&self, kind: &'a str, name: Field<'_>) -> bool {
        let text = name.text();
        let exists = self.objects.contains_key(&(kind, text.into()));
        if !exists && !text.is_empty() {
            name.report(format_args!("nothing in the bundle creates the {kind} {text:.253}"));
        }
        exists
    }

    fn keys(&self, kind: &'a str, name: &str) -> Option<&BTreeMap<String, Encoding>> {
        let shipped = self.objects.get(&(kind, name.into()))?.as_ref()?;
        shipped.keys.get_or_init(|| keys_of(shipped.entry)).as_ref()
    }

    /// Whether `name` is a shipped ConfigMap or Secret that is sure to lack `key`.
    pub fn lacks_key(&self, kind: &'a str, name: &str, key: &str) -> bool {
        self.keys(kind, name).is_some_and(|keys| !keys.contains_key(key))
    }

    pub fn is_binary_key(&self, config_map: &str, key: &str) -> bool {
        self.keys("ConfigMap", config_map).and_then(|keys| keys.get(key)) == Some(&Encoding::Binary)
    }

    /// Reports `key` if the shipped ConfigMap or Secret `name` lacks it.
    pub fn check_key(&self, kind: &'a str, name: &str, key: Field<'_>) {
        if let Some(keys) = self.keys(kind, name)
            && key.has_content()
            && !keys.contains_key(key.text())
        {
            let mut message = format!("the {kind} {name:.253} has no key {:.253}", key.text());
            // A wrong indent can make a key of a Secret's value.
            if kind != "Secret"
                && let Some(meant) =
                    closest(key.text(), keys.keys().map(String::as_str).take(MAX_SELECTABLE))
            {
                message += &format!("; did you mean {meant:.253}?");
            }
            key.with_remedy("add the key, correct its name, or mark it as optional")
                .report(message);
        }
    }
}

/// The values of `all` whose labels have each label of `selector`. An empty selector takes none.
pub fn selected<'a, T>(
    selector: Field<'_>,
    all: &'a BTreeMap<&str, T>,
    labels: impl Fn(&T) -> Option<&BTreeMap<String, String>>,
) -> Vec<&'a T> {
    if !selector.has_content() || all.len() > MAX_SELECTABLE {
        return Vec::new();
    }
    let has_label = |candidate: &T, label: Field<'_>| {
        labels(candidate).and_then(|labels| labels.get(label.key)).map(String::as_str)
            == label.as_written()
    };
    all.values()
        .filter(|candidate| selector.members().all(|label| has_label(candidate, label)))
        .collect()
}

impl ShippedService {
    fn of(root: &Node<'_>) -> Self {
        let mut labels = BTreeMap::new();
        for label in root.field(&["metadata", "labels"]).map(Node::members).unwrap_or_default() {
            labels
                .insert(label.key.to_string(), label.node.as_written().unwrap_or_default().into());
        }
        let mut ports = BTreeSet::new();
        for port in root.field(&["spec", "ports"]).map(Node::items).unwrap_or_default() {
            for key in ["name", "port"] {
                ports.extend(port.field(&[key]).and_then(Node::as_written).map(String::from));
            }
        }
        Self { labels, ports }
    }
}

fn keys_of(entry: &Entry) -> Option<BTreeMap<String, Encoding>> {
    let (_, parsed) = entry.parse()?;
    let members = |path: &[&str]| parsed.root.field(path).map(Node::members).unwrap_or_default();

    // Such a label or annotation asks OpenShift or Kubernetes to fill the object in.
    let mut marks =
        members(&["metadata", "labels"]).iter().chain(members(&["metadata", "annotations"]));
    if marks.any(|mark| {
        mark.key.contains("/inject-") || mark.key == "kubernetes.io/service-account.name"
    }) {
        return None;
    }
    let mut keys = BTreeMap::new();
    for (map, encoding) in
        [("binaryData", Encoding::Binary), ("data", Encoding::Text), ("stringData", Encoding::Text)]
    {
        keys.extend(members(&[map]).iter().map(|member| (member.key.to_string(), encoding)));
    }
    Some(keys)
}
