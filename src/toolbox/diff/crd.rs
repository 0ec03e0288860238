//! Compares two versions of one CustomResourceDefinition.
//!
//! Each may be v1 or v1beta1. k8s-openapi has no type for v1beta1, so both are read as JSON.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::change::{Changes, Code, short_list};
use super::json::{differences, without};
use super::pair::Pair;
use super::schema;
use crate::k8s::Json;
use crate::toolbox::json::JsonExt;
use crate::toolbox::json::merge;

/// One API version of a CRD.
#[derive(Clone, Copy)]
struct Version<'a> {
    crd_spec: &'a Value,
    /// Its entry in `spec.versions`. This is null if a v1beta1 CRD has only `spec.version`.
    entry: &'a Value,
}

/// A CRD's versions, by name.
type Versions<'a> = BTreeMap<&'a str, Version<'a>>;

impl<'a> Version<'a> {
    fn is_served(self) -> bool {
        self.entry.is_null() || self.entry.is_true("served")
    }

    fn is_storage(self) -> bool {
        self.entry.is_null() || self.entry.is_true("storage")
    }

    fn schema(self) -> &'a Value {
        self.own_or_shared("schema/openAPIV3Schema", "validation/openAPIV3Schema")
    }

    fn subresources(self) -> &'a Value {
        self.own_or_shared("subresources", "subresources")
    }

    /// The name and the path of each column.
    fn printer_columns(self) -> Vec<Value> {
        let columns = self.own_or_shared("additionalPrinterColumns", "additionalPrinterColumns");
        let mut names_and_paths = Vec::new();
        for column in columns.items("") {
            // v1beta1 spells this key differently.
            let path = column.get("jsonPath").or(column.get("JSONPath"));
            names_and_paths.push(json!([column.at("name"), path]));
        }
        names_and_paths
    }

    /// A v1beta1 CRD may give a setting once for all its versions, at `path_in_spec`.
    fn own_or_shared(self, path_in_entry: &str, path_in_spec: &str) -> &'a Value {
        match self.entry.at(path_in_entry) {
            Value::Null => self.crd_spec.at(path_in_spec),
            own => own,
        }
    }
}

fn versions(crd: &Value) -> Versions<'_> {
    let crd_spec = crd.at("spec");
    let mut versions = Versions::new();
    if !crd_spec.text("version").is_empty() {
        versions.insert(crd_spec.text("version"), Version { crd_spec, entry: &Value::Null });
    }
    for entry in crd_spec.items("versions") {
        versions.insert(entry.text("name"), Version { crd_spec, entry });
    }
    versions
}

fn served_versions(crd: &Value) -> Vec<&str> {
    let served = versions(crd).into_iter().filter(|(_, version)| version.is_served());
    served.map(|(name, _)| name).collect()
}

fn storage_version(crd: &Value) -> Option<(&str, Version<'_>)> {
    versions(crd).into_iter().find(|(_, version)| version.is_storage())
}

fn kind(crd: &Value) -> &str {
    crd.text("spec/names/kind")
}

fn has_webhook_strategy(crd: &Value) -> bool {
    crd.text("spec/conversion/strategy") == "Webhook"
}

/// This is the default for v1beta1.
fn keeps_unknown_fields(crd: &Value) -> bool {
    let is_v1beta1 = crd.text("apiVersion").ends_with("v1beta1");
    crd.at("spec/preserveUnknownFields").as_bool().unwrap_or(is_v1beta1)
}

/// Gives words such as `Greeting in v1, v2`.
pub fn describe(crd: &Value) -> String {
    format!("{} in {}", kind(crd), short_list(served_versions(crd)))
}

/// `csv_has_webhook` says whether each version's CSV has a conversion webhook for the CRD.
pub fn compare(crds: Pair<&Value>, csv_has_webhook: Pair<bool>, changes: &mut Changes<'_>) {
    let Pair { old, new } = crds.map(|crd| crd.at("spec/scope").as_str().unwrap_or("Namespaced"));
    if old != new {
        changes.add(Code::ScopeChanged, format!("the scope changes from {old} to {new}"));
    }
    let Pair { old, new } = crds.map(kind);
    if old != new {
        changes.add(Code::KindChanged, format!("the kind changes from {old} to {new}"));
    }
    for (name, pair) in crds.map(versions).by_key() {
        compare_version(name, pair, changes);
    }

    let is_converted = Pair {
        old: csv_has_webhook.old || has_webhook_strategy(crds.old),
        new: csv_has_webhook.new || has_webhook_strategy(crds.new),
    };
    let served = served_versions(crds.new);
    if (is_converted.is_lost() || csv_has_webhook.is_lost()) && served.len() > 1 {
        let message = format!("no webhook converts between {} any more", short_list(served));
        changes.add(Code::ConversionRemoved, message);
    }
    compare_storage_versions(crds, is_converted.new, changes);

    let keeps_unknown = crds.map(keeps_unknown_fields);
    if keeps_unknown.is_lost() {
        changes.add(Code::PruningEnabled, "fields that its schema lacks are now dropped");
    } else if keeps_unknown.is_gained() {
        changes.add(Code::SchemaWidened, "fields that its schema lacks are now kept");
    }
    compare_other_fields(crds, csv_has_webhook.old || csv_has_webhook.new, changes);
}

fn compare_version(name: &str, pair: Pair<Option<Version<'_>>>, changes: &mut Changes<'_>) {
    match pair.map(|version| version.filter(|version| version.is_served())) {
        Pair { old: Some(old), new: Some(new) } => {
            compare_served_version(name, Pair { old, new }, changes);
        }
        Pair { old: Some(_), new: None } => {
            changes.add(Code::VersionRemoved, format!("{name} is no longer served"));
        }
        Pair { old: None, new: Some(_) } => {
            changes.add(Code::ApiAdded, format!("{name} is now served"));
        }
        Pair { old: None, new: None } => {
            let Pair { old: Some(removed), new: None } = pair else { return };
            if removed.is_storage() {
                changes
                    .add(Code::VersionRemoved, format!("{name}, the stored version, is removed"));
            } else {
                changes.add(Code::CrdChanged, format!("{name}, which was not served, is removed"));
            }
        }
    }
}

fn compare_served_version(name: &str, versions: Pair<Version<'_>>, changes: &mut Changes<'_>) {
    schema::compare(name, versions.map(Version::schema), changes);

    let subresources = versions.map(Version::subresources);
    let is_kept = |subresource: &str| subresources.new.get(subresource).is_some();
    for (subresource, _) in subresources.old.members("") {
        if !is_kept(subresource) {
            let message = format!("{name}: the subresource {subresource} is removed");
            changes.add(Code::SubresourceRemoved, message);
        }
    }

    let other_fields = versions.map(|version| {
        let mut kept: Map<String, Value> =
            version.subresources().as_object().cloned().unwrap_or_default();
        kept.retain(|subresource, _| is_kept(subresource));
        json!({
            "additionalPrinterColumns": version.printer_columns(),
            "deprecated": version.entry.at("deprecated"),
            "selectableFields": version.entry.at("selectableFields"),
            "subresources": kept,
        })
    });
    for difference in differences(other_fields.as_ref()) {
        changes.add(Code::CrdChanged, format!("{name}: {}", difference.with_values()));
    }
}

fn compare_storage_versions(crds: Pair<&Value>, is_converted: bool, changes: &mut Changes<'_>) {
    let Pair { old: Some((from, old)), new: Some((to, new)) } = crds.map(storage_version) else {
        return;
    };
    if from == to {
        return;
    }
    changes.add(Code::CrdChanged, format!("is stored as {to} in place of {from}"));
    // Without a conversion, a resource written in the old version is pruned by the new one's
    // schema.
    if !is_converted && versions(crds.new).contains_key(from) {
        let schemas = Pair { old, new }.map(Version::schema);
        schema::report_removed_fields(&format!("{from}, stored as {to}"), schemas, changes);
    }
}

/// A change of the kind or of the CSV's webhooks has been reported. The names and the conversion
/// strategy that follow from it are not reported again.
fn compare_other_fields(crds: Pair<&Value>, any_csv_has_webhook: bool, changes: &mut Changes<'_>) {
    let kind = kind(crds.new);
    let other_fields = crds.map(|crd| {
        let mut names = json!({"singular": kind.to_lowercase(), "listKind": format!("{kind}List")});
        merge(&mut names, crd.at("spec/names").clone());
        json!({
            "metadata": crd.at("metadata"),
            "spec": {
                "names": without(names, &["kind"]),
                "conversion": any_csv_has_webhook || has_webhook_strategy(crd),
            },
        })
    });
    for difference in differences(other_fields.as_ref()) {
        changes.add(Code::CrdChanged, difference.with_values());
    }
}
