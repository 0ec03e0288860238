//! The objects that the bundle brings.

use serde_json::{Value, json};

use super::install::Install;
use super::serving;
use crate::bundle::{CRD_KIND, Entry};
use crate::error::Result;
use crate::k8s::{Json, Kind, Manifest, merge};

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

/// `generated` are the install's other objects.
pub fn object(install: &Install<'_>, entry: &Entry, generated: &[Manifest]) -> Result<Value> {
    let mut json = entry.decoded()?;
    // What has no name of its own could be created, but never applied again.
    if json.text("metadata/name").is_empty() {
        let name = json.text("metadata/generateName").trim_end_matches(['-', '.']).to_owned();
        merge(&mut json, json!({"metadata": {"name": name}}));
    }
    if !CLUSTER_SCOPED.contains(&json.text("kind")) {
        merge(&mut json, json!({"metadata": {"namespace": install.namespace}}));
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
