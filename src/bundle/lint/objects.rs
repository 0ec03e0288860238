//! The rules for a bundle's objects other than its CSV and CRDs.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::context::Context;
use super::field::Field;
use super::{meta, network, rbac};
use crate::bundle::code::Code;
use crate::bundle::entry::{Object, SUPPORTED_KINDS};
use crate::names::{self, DNS_LABEL, DNS_SUBDOMAIN, PATH_SEGMENT};
use crate::olm::Step;

/// What a ConfigMap or a Secret may hold.
const MAX_DATA_BYTES: usize = 1 << 20;
/// With the version of Kubernetes that no longer serves it.
const REMOVED_APIS: [(&str, &str); 3] = [
    ("policy/v1beta1", "1.25"),
    ("scheduling.k8s.io/v1beta1", "1.22"),
    ("extensions/v1beta1", "1.22"),
];

/// Of the kinds that OLM creates under the apiVersion that they give. The first is a prefix.
const API_VERSIONS: [(&str, &str); 7] = [
    ("Console", "console.openshift.io/v1"),
    ("NetworkPolicy", "networking.k8s.io/v1"),
    ("PodDisruptionBudget", "policy/v1"),
    ("PriorityClass", "scheduling.k8s.io/v1"),
    ("PrometheusRule", "monitoring.coreos.com/v1"),
    ("ServiceMonitor", "monitoring.coreos.com/v1"),
    ("VerticalPodAutoscaler", "autoscaling.k8s.io/v1"),
];
/// The fields at the top of the built-in kinds.
const FIELDS: [&str; 12] = [
    "spec",
    "rules",
    "roleRef",
    "subjects",
    "data",
    "binaryData",
    "stringData",
    "type",
    "immutable",
    "secrets",
    "imagePullSecrets",
    "aggregationRule",
];

pub fn check(root: Field<'_>, object: &Object, context: &Context<'_>) {
    let (Object { api_version, kind, name }, metadata) = (object, root.get("metadata"));
    if !SUPPORTED_KINDS.contains(&kind.as_str()) {
        return;
    }
    let step = Step::from_parts(api_version, kind, name);
    let built_in = step.built_in_kind();
    // Older manifests have OpenShift's twins of these kinds, or no group at all.
    let is_twin =
        |own: &str| [own, "", "core", "authorization.openshift.io"].contains(&&*step.group);
    if built_in.as_ref().is_some_and(|it| !is_twin(&it.group)) {
        let message = format_args!(
            "OLM goes by the kind alone, and makes a built-in {kind} of this, without its own fields"
        );
        let needed = match kind.as_str() {
            "Service" => Some("spec/ports"),
            _ => kind.ends_with("Binding").then_some("roleRef"),
        };
        let fails = needed.is_some_and(|path| {
            root.node().and_then(|it| it.field(&Vec::from_iter(path.split('/')))).is_none()
        });
        let code = if fails { Code::InvalidObject } else { Code::MistakenKind };
        return root
            .get("kind")
            .coded(code)
            .remedied(Code::MistakenKind.remedy())
            .report_without_values(message);
    }
    if let Some((_, since)) =
        REMOVED_APIS.iter().find(|(it, _)| it == api_version && built_in.is_none())
    {
        let message = format_args!("Kubernetes {since} and later do not serve {api_version}");
        root.get("apiVersion").coded(Code::RemovedApi).report(message);
    }

    // A custom resource's group has a dot, so this is no namesake.
    let due = API_VERSIONS.iter().find(|(it, _)| kind.starts_with(it)).map(|(_, it)| *it);
    if let Some(due) =
        due.filter(|it| !step.group.contains('.') && !it.starts_with(&format!("{}/", step.group)))
    {
        root.get("apiVersion").must_be(due);
    }

    let name = match kind.as_str() {
        "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding" => PATH_SEGMENT,
        "Service" => DNS_LABEL,
        _ => DNS_SUBDOMAIN,
    };
    meta::check(metadata, name, built_in.is_some());
    let is_namespaced =
        !["Cluster", "Console", "PriorityClass"].iter().any(|it| kind.starts_with(it));
    if is_namespaced {
        namespace(metadata, kind, context);
    }
    match kind.as_str() {
        "Role" | "ClusterRole" => rbac::rules(root.get("rules"), is_namespaced),
        "RoleBinding" | "ClusterRoleBinding" => rbac::binding(root, is_namespaced, context),
        "Service" => network::service(root.get("spec")),
        "ConfigMap" => data(root.get("data"), root.get("binaryData")),
        "Secret" => secret(root),
        "PodDisruptionBudget" => {
            root.get("spec").has_one_of(&["minAvailable", "maxUnavailable"], false);
            ["spec/minAvailable", "spec/maxUnavailable"]
                .into_iter()
                .for_each(|it| meta::share(root.path(it)));
            meta::selector(root.path("spec/selector"));
        }
        "NetworkPolicy" if step.group == "networking.k8s.io" => network::policy(root.get("spec")),
        "ServiceAccount" => {
            root.get("automountServiceAccountToken").boolean();
            let secrets = root.get("secrets").items().chain(root.get("imagePullSecrets").items());
            secrets.for_each(|it| _ = it.get("name").text());
        }
        "PriorityClass" => {
            root.get("value").within(i32::MIN.into()..=1_000_000_000);
            if object.name.starts_with("system-") {
                metadata
                    .get("name")
                    .coded(Code::InvalidName)
                    .report("names that start with system- are Kubernetes' own");
            }
        }
        _ => {}
    }
    if built_in.is_some() {
        root.get("immutable").boolean();
        root.slips(FIELDS.into_iter());
    }
}

/// Whatever its kind is named, only the rules for all objects hold.
pub fn check_custom_resource(root: Field<'_>, object: &Object, context: &Context<'_>) {
    if SUPPORTED_KINDS.contains(&object.kind.as_str()) {
        meta::check(root.get("metadata"), DNS_SUBDOMAIN, false);
        namespace(root.get("metadata"), &object.kind, context);
    }
}

fn namespace(metadata: Field<'_>, kind: &str, context: &Context<'_>) {
    let place = metadata.get("namespace").coded(Code::IgnoredNamespace);
    let named = place.text();
    // `placeholder` is how the SDK says that it knows.
    if ["", "placeholder"].contains(&named) || Some(named) == context.namespace {
        return;
    }
    // A wrong indent can join a Secret's value to it.
    let named = if names::is_dns_label(named) { named } else { "this one" };
    place.report_without_values(format_args!(
        "OLM puts the {kind} in the operator's namespace, whether or not that is {named}"
    ));
}

fn secret(root: Field<'_>) {
    let (plain, encoded) = (root.get("stringData"), root.get("data"));
    data(plain, encoded);
    if root.get("type").text() == "kubernetes.io/service-account-token" {
        root.path("metadata/annotations").get("kubernetes.io/service-account.name").required();
    }
    let keys: &[&str] = match root.get("type").text() {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        _ => &[],
    };
    let has = |key: &str| plain.members().chain(encoded.members()).any(|it| it.key == key);
    if let Some(key) = keys.iter().find(|key| !has(key)) {
        root.get("type")
            .report_without_values(format_args!("a Secret of this type needs the key {key}"));
    }
}

fn data(plain: Field<'_>, encoded: Field<'_>) {
    plain.members().chain(encoded.members()).for_each(|it| it.key_follows(names::DATA_KEY));
    let mut bytes: usize = plain.members().map(|it| it.text().len()).sum();
    for value in encoded.members() {
        match BASE64_STANDARD.decode(value.text().replace(['\r', '\n'], "")) {
            Ok(decoded) => bytes += decoded.len(),
            Err(base64::DecodeError::InvalidLastSymbol(..)) => {}
            Err(_) => value.report_not_base64(),
        }
    }
    if bytes > MAX_DATA_BYTES {
        let larger = if plain.is_filled() { plain } else { encoded };
        larger.report_without_values("the values are over the 1 MiB that one object may hold");
    }
}
