//! The rules for a bundle's objects other than its CSV and its CRDs.

use super::context::Context;
use super::field::Field;
use super::metadata::{self, Decoding};
use super::rbac::{self, Scope};
use super::{data, network, scheduling, service, shape};
use crate::bundle::{Code, Object, SUPPORTED_KINDS};
use crate::k8s::{is_custom_group, schema_of_kind};
use crate::names::{self, DNS_1035_LABEL, DNS_SUBDOMAIN, PATH_SEGMENT};
use crate::olm::Step;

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

    let (root, decoding) = match built_in {
        Some(_) => (root, Decoding::Typed),
        None => (root.strict(), Decoding::Unstructured),
    };
    let is_custom = built_in.is_none() && is_custom_group(&object.api_version);
    let name_rule = match kind {
        "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding" => PATH_SEGMENT,
        "PodDisruptionBudget" if !is_custom => PATH_SEGMENT,
        "Service" => DNS_1035_LABEL,
        _ => DNS_SUBDOMAIN,
    };
    metadata::check(root.get("metadata"), name_rule, decoding);
    if built_in.is_some() {
        metadata::check_core_finalizers(root.get("metadata"));
    }
    if scope_of(kind) == Scope::Namespace {
        check_namespace(root.get("metadata"), kind, context);
    }

    if !is_custom {
        check_rules_of_kind(root, object, context);
    }
    shape::check_object(root, if is_custom { None } else { schema_of_kind(kind) }, decoding);
}

fn check_rules_of_kind(root: Field<'_>, object: &Object, context: &Context<'_>) {
    let scope = scope_of(&object.kind);
    match object.kind.as_str() {
        "Role" => rbac::check_rules(root.get("rules"), scope),
        "ClusterRole" => {
            rbac::check_rules(root.get("rules"), scope);
            rbac::check_aggregation(root.get("aggregationRule"));
        }
        "RoleBinding" | "ClusterRoleBinding" => rbac::check_binding(root, scope, context),
        "Service" => service::check(root.get("spec")),
        "NetworkPolicy" => network::check_network_policy(root.get("spec")),
        "ConfigMap" => data::check_config_map(root),
        "Secret" => data::check_secret(root),
        "PodDisruptionBudget" => check_disruption_budget(root.get("spec")),
        "PriorityClass" => check_priority_class(root, &object.name),
        _ => {}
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
        metadata::check_number_or_percentage(limit, 100);
    }
    spec.get("unhealthyPodEvictionPolicy").not_empty().one_of(&["IfHealthyBudget", "AlwaysAllow"]);
    metadata::check_selector(spec.get("selector"));
}

fn check_priority_class(root: Field<'_>, name: &str) {
    root.get("value").within(i32::MIN.into()..=1_000_000_000);
    scheduling::check_preemption_policy(root.get("preemptionPolicy"));
    if name.starts_with("system-") {
        root.path("metadata/name")
            .with_code(Code::InvalidName)
            .report("names that start with system- are Kubernetes' own");
    }
}
