//! Compares the subresources of one served version of a CRD.

use serde_json::Value;

use super::version::Version;
use crate::k8s::Json;
use crate::toolbox::diff::change::{Changes, Code};
use crate::toolbox::diff::json::differences;
use crate::toolbox::diff::pair::Pair;
use crate::toolbox::json::JsonExt;

pub fn compare(name: &str, versions: Pair<Version<'_>>, changes: &mut Changes<'_>) {
    let old_schema = versions.old.schema();
    for (key, pair) in versions.map(|version| version.subresources().members("")).by_key() {
        match pair {
            Pair { new: None, .. } => {
                let message = format!("{name}: the subresource {key} is removed");
                changes.add(Code::SubresourceRemoved, message);
            }
            Pair { old: None, .. } if key == "status" && keeps(old_schema, "status") => {
                let message = "status is now dropped, unless it is written to its subresource";
                changes.add(Code::PruningEnabled, format!("{name}: {message}"));
            }
            Pair { old: None, .. } => {
                changes.add(Code::CrdChanged, format!("{name}: subresources.{key} is added"));
            }
            Pair { old: Some(old), new: Some(new) } => {
                for difference in differences(Pair { old, new }) {
                    let change = difference.with_values();
                    changes.add(Code::CrdChanged, format!("{name}: subresources.{key}.{change}"));
                }
            }
        }
    }

    // The API server validates the field that `scale` names, whatever its schema says.
    let Pair { old, new } =
        versions.map(|version| version.subresources().text("scale/specReplicasPath"));
    let path = new.trim_start_matches('.');
    if old != new && !new.is_empty() && keeps(old_schema, path) && !is_count(old_schema, path) {
        let message = format!("{name}: {path} must now be 0 or more, as it is the scale");
        changes.add(Code::BoundNarrowed, message);
    }
}

/// Whether a resource may have a value at `path`, which has dots between its keys.
fn keeps(mut schema: &Value, path: &str) -> bool {
    for key in path.split('.') {
        let Some(property) = schema.at("properties").get(key) else {
            return schema.is_true("x-kubernetes-preserve-unknown-fields")
                || schema.get("additionalProperties").is_some();
        };
        schema = property;
    }
    true
}

fn is_count(schema: &Value, path: &str) -> bool {
    let field = schema.at(&format!("properties/{}", path.replace('.', "/properties/")));
    field.text("type") == "integer" && field.at("minimum").as_f64().is_some_and(|min| min >= 0.0)
}
