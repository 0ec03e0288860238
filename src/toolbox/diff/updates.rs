//! Finds the updates that the API server refuses, in objects other than CRDs.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DeploymentSpec;
use serde_json::Value;

use super::change::{Change, Changes, Code};
use super::pair::Pair;
use crate::bundle::{Bundle, CSV_KIND, CheckOptions, Finding};
use crate::k8s::Json;
use crate::olm::Csv;
use crate::toolbox::json::JsonExt;

/// Whether the difference at `path` is one that the existing object does not allow.
pub fn is_immutable(kind: &str, path: &str, objects: Pair<&Value>) -> bool {
    let is_within = |field: &str| {
        path.strip_prefix(field).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    match kind {
        "RoleBinding" | "ClusterRoleBinding" => matches!(path, "roleRef.kind" | "roleRef.name"),
        "Secret" if path == "type" => true,
        "ConfigMap" | "Secret" => objects.old.is_true("immutable") && !is_within("metadata"),
        "PriorityClass" if path == "preemptionPolicy" => {
            let never = objects.map(|class| class.text("preemptionPolicy") == "Never");
            never.old != never.new
        }
        "PriorityClass" => {
            let values = objects.map(|class| class.at("value").as_i64().unwrap_or_default());
            path == "value" && values.old != values.new
        }
        "Service" => is_immutable_in_service(path, objects.map(|service| service.at("spec"))),
        // OLM installs none of the kinds below, but `render` passes them on.
        "Deployment" | "DaemonSet" => is_within("spec.selector"),
        "StatefulSet" => ["selector", "serviceName", "volumeClaimTemplates", "podManagementPolicy"]
            .iter()
            .any(|field| is_within(&format!("spec.{field}"))),
        "Job" => is_within("spec.selector") || is_within("spec.template"),
        _ => false,
    }
}

fn is_immutable_in_service(path: &str, specs: Pair<&Value>) -> bool {
    // An ExternalName Service has no address, so all is chosen anew on the way to or from it.
    let types = specs.map(|spec| spec.text("type"));
    if types.old == "ExternalName" || types.new == "ExternalName" {
        return false;
    }
    let first = |list| specs.map(|spec| spec.texts(list).first().copied().unwrap_or_default());
    // If the new manifest gives no value, the Service keeps the one that it has.
    let is_replaced = |values: Pair<&str>| !values.new.is_empty() && values.old != values.new;
    let addresses = specs.map(|spec| match spec.text("clusterIP") {
        "" => spec.texts("clusterIPs").first().copied().unwrap_or_default(),
        address => address,
    });
    let stays_load_balancer = types.old == "LoadBalancer" && types.new == "LoadBalancer";

    match path.trim_start_matches("spec.").split(['.', '[']).next().unwrap_or_default() {
        "clusterIP" | "clusterIPs" => is_replaced(addresses),
        "type" => addresses.old == "None" && matches!(types.new, "NodePort" | "LoadBalancer"),
        "ipFamilies" => addresses.old != "None" && is_replaced(first("ipFamilies")),
        // Such a Service was given both IP families, which a cluster with one refuses from now on.
        "selector" if addresses.old == "None" && specs.new.get("ipFamilyPolicy").is_none() => {
            specs.map(|spec| spec.members("selector").next().is_some()).is_gained()
        }
        "loadBalancerClass" => stays_load_balancer,
        "healthCheckNodePort" => {
            stays_load_balancer && specs.new.get("healthCheckNodePort").is_some()
        }
        _ => false,
    }
}

/// OLM replaces a Deployment whole, which works. An apply keeps the defaults of the rolling update
/// unless an earlier one has set them, and the strategy `Recreate` does not allow those.
pub fn compare_strategies(csvs: Pair<&Csv>, all: &mut Vec<Change>) {
    let by_name = csvs.map(|csv| {
        let deployments = csv.strategy().deployments.iter();
        deployments.map(|deployment| (deployment.name.as_str(), is_recreated(&deployment.spec)))
    });
    for (name, is_recreated) in by_name.by_key() {
        if let Pair { old: Some(false), new: Some(true) } = is_recreated {
            let message = "the strategy is now Recreate, which stops all pods before it starts new \
                           ones, and which a server-side apply may refuse";
            Changes::of("Deployment", name, all).add(Code::StrategyChanged, message);
        }
    }
}

fn is_recreated(spec: &DeploymentSpec) -> bool {
    spec.strategy.as_ref().is_some_and(|strategy| strategy.type_.as_deref() == Some("Recreate"))
}

/// An object that could not be created cannot replace the old one either.
pub fn report_new_errors(bundles: Pair<&Bundle>, all: &mut Vec<Change>) {
    let new_errors = errors(bundles.new);
    if new_errors.is_empty() {
        return;
    }
    let mut known: BTreeMap<String, usize> = BTreeMap::new();
    for error in errors(bundles.old) {
        *known.entry(error.message).or_default() += 1;
    }

    let changes = &mut Changes::of(CSV_KIND, bundles.new.name(), all);
    for error in new_errors {
        match known.get_mut(&error.message) {
            Some(count) if *count > 0 => *count -= 1,
            _ => changes.add(Code::ErrorAdded, error.to_string()),
        }
    }
}

fn errors(bundle: &Bundle) -> Vec<Finding> {
    let mut findings = bundle.lint(&CheckOptions::default());
    findings.retain(Finding::is_error);
    findings
}
