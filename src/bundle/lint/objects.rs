//! The rules for a bundle's objects other than its CSV and its CRDs.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::context::Context;
use super::field::Field;
use super::metadata::{self, Decoding};
use super::network;
use super::rbac::{self, Scope};
use crate::bundle::{Code, Object, SUPPORTED_KINDS};
use crate::names::{self, DNS_LABEL, DNS_SUBDOMAIN, PATH_SEGMENT};
use crate::olm::Step;

/// How much a ConfigMap or a Secret may hold.
const MAX_DATA_BYTES: usize = 1 << 20;
/// The top-level fields of the built-in kinds in which a typo is reported.
const TOP_LEVEL_FIELDS: [&str; 12] = [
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
    let kind = object.kind.as_str();
    // An unsupported kind has a finding already.
    if !SUPPORTED_KINDS.contains(&kind) {
        return;
    }

    // For a built-in kind, OLM ignores the manifest's apiVersion.
    let built_in = Step::from_parts(&object.api_version, kind, &object.name).built_in_kind();
    match &built_in {
        Some(built_in) if !is_same_group(object.group(), &built_in.group) => {
            report_mistaken_kind(root, kind);
            return;
        }
        Some(_) => {}
        None => check_removed_api(root, &object.api_version),
    }
    check_api_group(root, object);

    let name_rule = match kind {
        "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding" => PATH_SEGMENT,
        "Service" => DNS_LABEL,
        _ => DNS_SUBDOMAIN,
    };
    let decoding = if built_in.is_some() { Decoding::Typed } else { Decoding::Unstructured };
    metadata::check(root.get("metadata"), name_rule, decoding);
    let scope = scope_of(kind);
    if scope == Scope::Namespace {
        check_namespace(root.get("metadata"), kind, context);
    }

    match kind {
        "Role" | "ClusterRole" => rbac::check_rules(root.get("rules"), scope),
        "RoleBinding" | "ClusterRoleBinding" => rbac::check_binding(root, scope, context),
        "Service" => network::check_service(root.get("spec")),
        "NetworkPolicy" if object.group() == "networking.k8s.io" => {
            network::check_network_policy(root.get("spec"));
        }
        "ConfigMap" => check_data(root.get("data"), root.get("binaryData")),
        "Secret" => check_secret(root),
        "PodDisruptionBudget" => check_disruption_budget(root.get("spec")),
        "ServiceAccount" => check_service_account(root),
        "PriorityClass" => check_priority_class(root, &object.name),
        _ => {}
    }
    if built_in.is_some() {
        root.get("immutable").expect_boolean();
        root.check_for_typos(&TOP_LEVEL_FIELDS);
    }
}

/// Applies only the rules for all objects, even if the kind has the name of a built-in one.
pub fn check_custom_resource(root: Field<'_>, object: &Object, context: &Context<'_>) {
    if SUPPORTED_KINDS.contains(&object.kind.as_str()) {
        metadata::check(root.get("metadata"), DNS_SUBDOMAIN, Decoding::Unstructured);
        check_namespace(root.get("metadata"), &object.kind, context);
    }
}

fn scope_of(kind: &str) -> Scope {
    if kind.starts_with("Cluster") || kind.starts_with("Console") || kind == "PriorityClass" {
        Scope::Cluster
    } else {
        Scope::Namespace
    }
}

/// Older manifests name OpenShift's equivalent of a built-in kind, or no group at all.
fn is_same_group(written: &str, built_in: &str) -> bool {
    written == built_in || matches!(written, "" | "core" | "authorization.openshift.io")
}

/// For a custom resource whose kind has the name of a built-in one, such as Knative's Service.
fn report_mistaken_kind(root: Field<'_>, kind: &str) {
    let has = |path: &[&str]| root.node().is_some_and(|node| node.field(path).is_some());
    let is_refused = match kind {
        "Service" => !has(&["spec", "ports"]),
        "RoleBinding" | "ClusterRoleBinding" => !has(&["roleRef"]),
        _ => false,
    };
    let code = if is_refused { Code::InvalidObject } else { Code::MistakenKind };
    let field = root.get("kind").with_code(code).with_remedy(Code::MistakenKind.remedy());
    field.report_without_values(format_args!(
        "OLM goes by the kind alone, and makes a built-in {kind} of this, without its own fields"
    ));
}

fn check_removed_api(root: Field<'_>, api_version: &str) {
    let removed_in = match api_version {
        "policy/v1beta1" => "1.25",
        "scheduling.k8s.io/v1beta1" | "extensions/v1beta1" => "1.22",
        _ => return,
    };
    root.get("apiVersion")
        .with_code(Code::RemovedApi)
        .report(format_args!("Kubernetes {removed_in} and later do not serve {api_version}"));
}

/// OLM creates these kinds under the apiVersion in the manifest, so that must be right.
fn check_api_group(root: Field<'_>, object: &Object) {
    let group = match object.kind.as_str() {
        "NetworkPolicy" => "networking.k8s.io",
        "PodDisruptionBudget" => "policy",
        "PriorityClass" => "scheduling.k8s.io",
        "PrometheusRule" | "ServiceMonitor" => "monitoring.coreos.com",
        "VerticalPodAutoscaler" => "autoscaling.k8s.io",
        kind if kind.starts_with("Console") => "console.openshift.io",
        _ => return,
    };
    // A group with a dot may be that of a custom resource with the same kind.
    if object.group() != group && !object.group().contains('.') {
        root.get("apiVersion").must_be(&format!("{group}/v1"));
    }
}

fn check_namespace(metadata: Field<'_>, kind: &str, context: &Context<'_>) {
    let field = metadata.get("namespace").with_code(Code::IgnoredNamespace);
    let namespace = field.text();
    // The Operator SDK writes `placeholder` where it knows that OLM sets the namespace.
    if matches!(namespace, "" | "placeholder") || Some(namespace) == context.namespace {
        return;
    }
    // A wrong indent can join a Secret's value to the namespace.
    let shown = if names::is_dns_label(namespace) { namespace } else { "this one" };
    field.report_without_values(format_args!(
        "OLM puts the {kind} in the operator's namespace, whether or not that is {shown}"
    ));
}

fn check_disruption_budget(spec: Field<'_>) {
    let limits = ["minAvailable", "maxUnavailable"];
    spec.has_at_most_one_of(&limits);
    for limit in spec.get_each(&limits) {
        metadata::check_number_or_percentage(limit);
    }
    metadata::check_selector(spec.get("selector"));
}

fn check_service_account(root: Field<'_>) {
    root.get("automountServiceAccountToken").expect_boolean();
    for secret in root.get("secrets").items().chain(root.get("imagePullSecrets").items()) {
        secret.get("name").expect_string();
    }
}

fn check_priority_class(root: Field<'_>, name: &str) {
    root.get("value").within(i32::MIN.into()..=1_000_000_000);
    if name.starts_with("system-") {
        root.path("metadata/name")
            .with_code(Code::InvalidName)
            .report("names that start with system- are Kubernetes' own");
    }
}

fn check_secret(root: Field<'_>) {
    let plain = root.get("stringData");
    let encoded = root.get("data");
    check_data(plain, encoded);

    let secret_type = root.get("type");
    if secret_type.text() == "kubernetes.io/service-account-token" {
        root.path("metadata/annotations").get("kubernetes.io/service-account.name").required();
    }
    let required_keys: &[&str] = match secret_type.text() {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        _ => &[],
    };
    let has_key =
        |key: &str| plain.members().chain(encoded.members()).any(|value| value.key == key);
    if let Some(key) = required_keys.iter().find(|key| !has_key(key)) {
        secret_type
            .report_without_values(format_args!("a Secret of this type needs the key {key}"));
    }
}

/// Checks the two maps of a ConfigMap or a Secret. The values of `encoded` are base64.
fn check_data(plain: Field<'_>, encoded: Field<'_>) {
    for value in plain.members().chain(encoded.members()) {
        value.key_follows(names::DATA_KEY);
    }

    let mut bytes: usize = plain.members().map(|value| value.text().len()).sum();
    for value in encoded.members() {
        match BASE64_STANDARD.decode(value.text().replace(['\r', '\n'], "")) {
            Ok(decoded) => bytes += decoded.len(),
            // Go ignores spare bits in the last character.
            Err(base64::DecodeError::InvalidLastSymbol(..)) => {}
            Err(_) => value.report_not_base64(),
        }
    }
    if bytes > MAX_DATA_BYTES {
        let map = if plain.has_content() { plain } else { encoded };
        map.report_without_values("the values are over the 1 MiB that one object may hold");
    }
}
