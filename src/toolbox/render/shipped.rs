//! The objects that a bundle ships beside its CSV.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::operator::Operator;
use super::serving;
use crate::bundle::{Bundle, CRD_KIND, CSV_KIND, Entry};
use crate::error::Result;
use crate::k8s::{Json, is_custom_group};
use crate::toolbox::bundle::conform;
use crate::toolbox::json::set;

/// The cluster-scoped kinds that bundles hold. Any other kind is given a namespace, which kubectl
/// drops if the kind has none.
const CLUSTER_SCOPED_KINDS: [&str; 9] = [
    CRD_KIND,
    "ClusterRole",
    "ClusterRoleBinding",
    "ConsoleCLIDownload",
    "ConsoleLink",
    "ConsolePlugin",
    "ConsoleQuickStart",
    "ConsoleYAMLSample",
    "PriorityClass",
];

/// All objects but the CSV. Of two that are the same object, we keep the first, as OLM does.
///
/// This differs from [`Bundle::shipped`], which follows OLM in going by the kind alone. OLM takes a
/// custom resource such as Vault's `Secret` for the built-in kind. Here its `apiVersion` decides.
pub fn entries(bundle: &Bundle) -> Vec<&Entry> {
    let mut entries = Vec::new();
    let mut seen = BTreeSet::new();
    for (entry, object) in bundle.objects() {
        let group = match object.api_version.split_once('/') {
            Some((group, _version)) if is_custom_resource(entry) => group,
            _ => "",
        };
        if object.kind != CSV_KIND && seen.insert((group, &object.kind, &object.name)) {
            entries.push(entry);
        }
    }
    entries
}

pub fn service_names(bundle: &Bundle) -> BTreeSet<&str> {
    let services = bundle.objects().filter(|(_, object)| object.kind == "Service");
    services.map(|(_, object)| object.name.as_str()).collect()
}

/// The object of `entry`, ready to apply. `generated` are the operator's other objects, and
/// `services` the names of the Services that the bundle ships.
pub fn object(
    operator: &Operator<'_>,
    entry: &Entry,
    generated: &[Value],
    services: &BTreeSet<&str>,
) -> Result<Value> {
    if is_custom_resource(entry) {
        let mut object = entry.value()?;
        // This drops only the status, and the metadata that a server sets.
        conform(&mut object);
        ensure_name(&mut object);
        set_namespace(&mut object, operator.namespace);
        return Ok(object);
    }

    let mut object = entry.decoded()?;
    ensure_name(&mut object);
    if !CLUSTER_SCOPED_KINDS.contains(&object.text("kind")) {
        set_namespace(&mut object, operator.namespace);
    }
    if entry.is_of_kind(CRD_KIND) {
        serving::follow_conversion_service(operator, &mut object, services);
        serving::set_conversion(operator, &mut object);
    } else if entry.is_of_kind("Service")
        && let Some(ours) = find_service(generated, object.text("metadata/name"))
    {
        serving::merge_service(&mut object, ours);
    }
    Ok(object)
}

fn is_custom_resource(entry: &Entry) -> bool {
    entry.object.as_ref().is_some_and(|object| is_custom_group(&object.api_version))
}

/// An object with only a `generateName` could be created, but never applied again.
fn ensure_name(object: &mut Value) {
    if object.text("metadata/name").is_empty() {
        let name = object.text("metadata/generateName").trim_end_matches(['-', '.']).to_owned();
        set(object, "metadata/name", json!(name));
    }
}

fn set_namespace(object: &mut Value, namespace: &str) {
    set(object, "metadata/namespace", json!(namespace));
}

fn find_service<'a>(objects: &'a [Value], name: &str) -> Option<&'a Value> {
    objects
        .iter()
        .find(|object| object.text("kind") == "Service" && object.text("metadata/name") == name)
}
