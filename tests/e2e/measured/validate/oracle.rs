//! Says whether an object would be installed, by the dry run of all that OLM would send for it.

use std::collections::HashMap;

use http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Status;
use kube::core::response::StatusCause;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::go_types::{GROUPS, GoTypes};
use super::olm;
use super::originals::{CRD, CSV};
use crate::harness::{Namespace, variable};
use crate::support::Run;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
/// Each kind's API version and plural, and whether it has a namespace.
const KINDS: [(&str, &str, &str, bool); 17] = [
    (CSV, "operators.coreos.com/v1alpha1", "clusterserviceversions", true),
    (CRD, "apiextensions.k8s.io/v1", "customresourcedefinitions", false),
    ("ConfigMap", "v1", "configmaps", true),
    ("Secret", "v1", "secrets", true),
    ("Service", "v1", "services", true),
    ("ServiceAccount", "v1", "serviceaccounts", true),
    ("Role", RBAC, "roles", true),
    ("RoleBinding", RBAC, "rolebindings", true),
    ("ClusterRole", RBAC, "clusterroles", false),
    ("ClusterRoleBinding", RBAC, "clusterrolebindings", false),
    ("NetworkPolicy", "networking.k8s.io/v1", "networkpolicies", true),
    ("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", true),
    ("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", false),
    ("Deployment", "apps/v1", "deployments", true),
    ("Pod", "v1", "pods", true),
    ("MutatingWebhookConfiguration", ADMISSION, "mutatingwebhookconfigurations", false),
    ("ValidatingWebhookConfiguration", ADMISSION, "validatingwebhookconfigurations", false),
];
/// OLM has no type for these kinds, and sends them as they are.
const UNTYPED: [&str; 3] = ["NetworkPolicy", "PodDisruptionBudget", "PriorityClass"];
/// A cluster with other settings takes what this one refuses in these words.
const OF_THIS_CLUSTER: [&str; 5] = [
    "disallowed by cluster policy",
    "not in the valid range",
    "failed to allocate",
    "not configured",
    "already allocated",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    /// By the server, or by OLM's decoding into the server's types.
    Refused(String),
    /// The server's dry run passes, but OLM or the kubelet has a rule against it.
    FailsLater(&'static str),
    DependsOnCluster,
}

pub struct Oracle {
    runtime: Runtime,
    client: Client,
    namespace: Namespace,
    types: GoTypes,
    /// An edit leaves most of a CSV's objects as they were, so each is sent only once.
    verdicts: HashMap<String, Verdict>,
}

impl Oracle {
    pub fn new() -> Self {
        let namespace = Namespace::new("measured");
        let any_pod = "pod-security.kubernetes.io/enforce-";
        namespace.kubectl(["label", "namespace", &namespace.name, any_pod]).run().exits(0);

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut types = GoTypes::default();
        let client = runtime.block_on(async {
            let kubeconfig = Kubeconfig::read_from(variable("KUBECONFIG")).unwrap();
            let options = KubeConfigOptions::default();
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
            config.proxy_url = None;
            let client = Client::try_from(config).unwrap();
            for group in GROUPS {
                let request = Request::get(format!("/openapi/v3/{group}")).body(Vec::new());
                types.add(client.request(request.unwrap()).await.unwrap());
            }
            client
        });
        Self { runtime, client, namespace, types, verdicts: HashMap::new() }
    }

    pub fn judge(&mut self, object: &Value) -> Verdict {
        let is_served = |(kind, version, ..): &(&str, &str, &str, bool)| {
            object["kind"] == *kind && object["apiVersion"] == *version
        };
        if !KINDS.iter().any(is_served) {
            return Verdict::DependsOnCluster;
        }
        let decoded = if UNTYPED.iter().any(|kind| object["kind"] == *kind) {
            without_unreadable_labels(object.clone())
        } else {
            match self.types.decode(object) {
                Ok(decoded) => decoded,
                Err(field) => return Verdict::Refused(format!("OLM cannot decode it: {field}")),
            }
        };

        let mut objects = vec![decoded.clone()];
        let mut verdict = Verdict::Accepted;
        if object["kind"] == CSV {
            objects.extend(olm::generated_objects(&decoded));
            verdict = olm::later_failure(&decoded).map_or(verdict, Verdict::FailsLater);
        }
        if decoded["metadata"]["resourceVersion"].as_str().is_some_and(|text| !text.is_empty()) {
            verdict = Verdict::FailsLater("only a dry run creates an object that has a version");
        }
        for object in objects {
            match self.dry_run(object) {
                Verdict::Accepted => {}
                refused @ Verdict::Refused(_) => return refused,
                other => verdict = other,
            }
        }
        verdict
    }

    fn dry_run(&mut self, mut object: Value) -> Verdict {
        let (kind, version, plural, has_namespace) =
            KINDS.into_iter().find(|(kind, ..)| object["kind"] == *kind).unwrap();
        object["apiVersion"] = version.into();
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("namespace");
        }
        let body = object.to_string();
        if let Some(verdict) = self.verdicts.get(&body) {
            return verdict.clone();
        }

        let root = if version == "v1" { "api" } else { "apis" };
        let scope =
            if has_namespace { format!("namespaces/{}/", self.namespace.name) } else { "".into() };
        let request = Request::post(format!("/{root}/{version}/{scope}{plural}?dryRun=All"))
            .header("content-type", "application/json")
            .body(body.clone().into_bytes())
            .unwrap();
        let mut reply = self.send(request.clone());
        if matches!(reply, Err(kube::Error::Service(_))) {
            reply = self.send(request);
        }
        let verdict = match reply {
            Ok(_) => Verdict::Accepted,
            Err(kube::Error::Api(status)) => verdict_of(&status, kind),
            // The server's validation panics on some invalid CRDs, and drops the connection.
            Err(error) => {
                self.send(Request::get("/readyz").body(Vec::new()).unwrap()).unwrap();
                Verdict::Refused(error.to_string())
            }
        };
        self.verdicts.insert(body, verdict.clone());
        verdict
    }

    fn send(&self, request: Request<Vec<u8>>) -> kube::Result<String> {
        self.runtime.block_on(self.client.request_text(request))
    }
}

/// OLM adds a label of its own, and then loses all the others if one is not a string.
fn without_unreadable_labels(mut object: Value) -> Value {
    if let Some(labels) = object.pointer_mut("/metadata/labels") {
        let is_text = |value: &Value| value.is_string() || value.is_null();
        if !labels.as_object().is_some_and(|labels| labels.values().all(is_text)) {
            *labels = json!({});
        }
    }
    object
}

fn verdict_of(status: &Status, kind: &str) -> Verdict {
    let is_of_this_cluster = |text: &str| OF_THIS_CLUSTER.iter().any(|words| text.contains(words));
    let causes = status.details.as_ref().map_or(&[][..], |details| &details.causes);
    if causes.is_empty() {
        return match status.code {
            // The name is found to be taken only after every check has passed.
            409 => Verdict::Accepted,
            _ if is_of_this_cluster(&status.message) => Verdict::DependsOnCluster,
            _ => Verdict::Refused(status.message.clone()),
        };
    }

    let causes: Vec<_> =
        causes.iter().filter(|cause| kind != CSV || counts_in_csv(cause)).collect();
    match causes.iter().find(|cause| !is_of_this_cluster(&cause.message)) {
        Some(cause) => Verdict::Refused(format!("{kind} {}: {}", cause.field, cause.message)),
        None if causes.is_empty() => Verdict::Accepted,
        None => Verdict::DependsOnCluster,
    }
}

/// Go rewrites quantities and leaves out zeros, which our decoding does not. The objects that come
/// of the CSV show whether such a value is wrong.
fn counts_in_csv(cause: &StatusCause) -> bool {
    let reasons = ["FieldValueRequired", "FieldValueDuplicate", "FieldValueNotSupported"];
    cause.field.starts_with("metadata") || reasons.contains(&cause.reason.as_str())
}
