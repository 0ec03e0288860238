//! The objects that the bundle brings.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::install::Install;
use super::serving;
use crate::bundle::{Bundle, CRD_KIND, CSV_KIND, Entry};
use crate::error::Result;
use crate::k8s::{Json, Kind, Manifest, is_custom_group, merge};
use crate::toolbox::bundle::conform;

/// Of the kinds that bundles hold. For any other, kubectl drops a namespace that is out of place.
const CLUSTER_SCOPED: [&str; 9] = [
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

/// All objects but the CSV. OLM goes by the kind alone, and takes a custom resource such as Vault's
/// Secret for a built-in object. Without OLM, it is what its `apiVersion` says.
pub fn entries(bundle: &Bundle) -> Vec<&Entry> {
    let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
    for (entry, object) in bundle.objects().filter(|(_, object)| object.kind != CSV_KIND) {
        let (group, _) = object.api_version.split_once('/').unwrap_or_default();
        let group = if is_custom(entry) { group } else { "" };
        // Of two that are the same object, OLM installs the first.
        if seen.insert((group, &object.kind, &object.name)) {
            entries.push(entry);
        }
    }
    entries
}

fn is_custom(entry: &Entry) -> bool {
    entry.object.as_ref().is_some_and(|object| is_custom_group(&object.api_version))
}

/// With no status, and nothing in its metadata that a server sets.
fn as_written(entry: &Entry) -> Result<Value> {
    let mut json = entry.value()?;
    conform(&mut json);
    Ok(json)
}

/// `generated` are the install's other objects.
pub fn object(install: &Install<'_>, entry: &Entry, generated: &[Manifest]) -> Result<Value> {
    let is_custom = is_custom(entry);
    let mut json = if is_custom { as_written(entry)? } else { entry.decoded()? };
    // What has no name of its own could be created, but never applied again.
    if json.text("metadata/name").is_empty() {
        let name = json.text("metadata/generateName").trim_end_matches(['-', '.']).to_owned();
        merge(&mut json, json!({"metadata": {"name": name}}));
    }
    if is_custom || !CLUSTER_SCOPED.contains(&json.text("kind")) {
        merge(&mut json, json!({"metadata": {"namespace": install.namespace}}));
    }
    if is_custom {
        return Ok(json);
    }
    if entry.is_of_kind(CRD_KIND) {
        serving::set_conversion(install, &mut json);
    } else if entry.is_of_kind(&Kind::SERVICE.name) {
        let is_namesake =
            |it: &&Manifest| it.kind == Kind::SERVICE && it.name == json.text("metadata/name");
        if let Some(service) = generated.iter().find(is_namesake) {
            serving::merge_service(&mut json, &service.json);
        }
    }
    Ok(json)
}
