//! Compares two versions of one CustomResourceDefinition.
//!
//! What no rule here explains is reported by its path.

mod subresources;
mod version;

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use self::version::{VERSION_KEYS, Version, served_versions, storage_version, versions};
use super::change::{Change, Changes, Code, short_list};
use super::json::differences;
use super::pair::Pair;
use super::schema::{self, Usage};
use crate::bundle::CRD_KIND;
use crate::k8s::Json;
use crate::toolbox::json::{JsonExt, merge, remove};

fn kind(crd: &Value) -> &str {
    crd.text("spec/names/kind")
}

fn has_webhook_strategy(crd: &Value) -> bool {
    crd.text("spec/conversion/strategy") == "Webhook"
}

fn is_v1beta1(crd: &Value) -> bool {
    crd.text("apiVersion").ends_with("v1beta1")
}

fn keeps_unknown_fields(crd: &Value) -> bool {
    crd.at("spec/preserveUnknownFields").as_bool().unwrap_or(is_v1beta1(crd))
}

/// Gives words such as `Greeting in v1, v2`.
pub fn describe(crd: &Value) -> String {
    format!("{} in {}", kind(crd), short_list(served_versions(crd)))
}

/// `csv_has_webhook` says whether each version's CSV has a conversion webhook for the CRD.
pub fn compare(crds: Pair<&Value>, csv_has_webhook: Pair<bool>, changes: &mut Changes<'_>) {
    compare_immutable_fields(crds, changes);
    for (name, pair) in crds.map(versions).by_key() {
        compare_version(name, pair, changes);
    }

    let is_converted = Pair {
        old: csv_has_webhook.old || has_webhook_strategy(crds.old),
        new: csv_has_webhook.new || has_webhook_strategy(crds.new),
    };
    let mut in_use = versions(crds.new);
    in_use.retain(|_, version| version.is_served() || version.is_storage());
    if (is_converted.is_lost() || csv_has_webhook.is_lost()) && in_use.len() > 1 {
        let message = format!("no webhook converts between {} any more", short_list(in_use.keys()));
        changes.add(Code::ConversionRemoved, message);
    }
    compare_storage_versions(crds, is_converted.new, changes);
    compare_pruning(crds, changes);

    let is_set_by_olm = csv_has_webhook.old || csv_has_webhook.new;
    let other_fields = crds.map(|crd| other_fields(crd, kind(crds.new), is_set_by_olm));
    for difference in differences(other_fields.as_ref()) {
        changes.add(Code::CrdChanged, difference.with_values());
    }
}

/// Compares a cluster's CRD with a new one, for the versions in which resources were once stored.
/// [`compare`] knows only the version in which they are stored now.
pub fn compare_stored_versions(live: &Value, new: &Value) -> Vec<Change> {
    let mut all = Vec::new();
    let changes = &mut Changes::of(CRD_KIND, live.text("metadata/name"), &mut all);
    let pairs = Pair { old: live, new }.map(versions).by_key();
    for name in live.texts("status/storedVersions") {
        match pairs.get(name) {
            Some(Pair { old: Some(old), .. }) if old.is_served() || old.is_storage() => {}
            Some(&Pair { old: Some(old), new: Some(new) }) => {
                let schemas = Pair { old, new }.map(Version::schema);
                let label = format!("{name}, among the storedVersions");
                schema::compare(&label, schemas, Usage::NewlyStored, changes);
            }
            _ => {
                let message = format!("{name} is removed, but is among the CRD's storedVersions");
                changes.add(Code::VersionRemoved, message);
            }
        }
    }
    all
}

fn compare_immutable_fields(crds: Pair<&Value>, changes: &mut Changes<'_>) {
    for (code, name, path, default) in [
        (Code::ScopeChanged, "scope", "spec/scope", "Namespaced"),
        (Code::KindChanged, "kind", "spec/names/kind", ""),
        (Code::ImmutableFieldChanged, "group", "spec/group", ""),
        (Code::ImmutableFieldChanged, "plural", "spec/names/plural", ""),
    ] {
        let Pair { old, new } = crds.map(|crd| crd.at(path).as_str().unwrap_or(default));
        if old != new {
            changes.add(code, format!("the {name} changes from {old} to {new}"));
        }
    }
}

fn compare_version(name: &str, pair: Pair<Option<Version<'_>>>, changes: &mut Changes<'_>) {
    let is_served = pair.map(|version| version.is_some_and(Version::is_served));
    if is_served.is_lost() {
        changes.add(Code::VersionRemoved, format!("{name} is no longer served"));
    } else if is_served.is_gained() {
        changes.add(Code::ApiAdded, format!("{name} is now served"));
    }

    match pair {
        Pair { old: Some(old), new: Some(new) } => {
            compare_kept_version(name, Pair { old, new }, changes);
        }
        _ if is_served.old || is_served.new => {}
        Pair { old: Some(removed), .. } if removed.is_storage() => {
            changes.add(Code::VersionRemoved, format!("{name}, the stored version, is removed"));
        }
        Pair { old: Some(_), .. } => {
            changes.add(Code::CrdChanged, format!("{name}, which was not served, is removed"));
        }
        Pair { old: None, .. } => {
            changes.add(Code::CrdChanged, format!("{name} is new, and is not served"));
        }
    }
}

fn compare_kept_version(name: &str, versions: Pair<Version<'_>>, changes: &mut Changes<'_>) {
    let usage = if versions.old.is_served() && versions.new.is_served() {
        Usage::Served
    } else if versions.old.is_storage() {
        Usage::Stored
    } else {
        Usage::Unused
    };
    schema::compare(name, versions.map(Version::schema), usage, changes);
    if usage == Usage::Served {
        subresources::compare(name, versions, changes);
    }

    let mut other_fields = versions.map(|version| {
        let mut fields = version.other_fields();
        if usage != Usage::Served {
            fields.insert("subresources".into(), version.subresources().clone());
        }
        Value::Object(fields)
    });
    if usage == Usage::Served {
        take_removed_selectable_fields(name, &mut other_fields, changes);
    }
    for difference in differences(other_fields.as_ref()) {
        changes.add(Code::CrdChanged, format!("{name}: {}", difference.with_values()));
    }
}

/// Reports them and takes them out of the old version's `fields`, so that they get only one line.
fn take_removed_selectable_fields(name: &str, fields: &mut Pair<Value>, changes: &mut Changes<'_>) {
    let Some(Value::Array(old)) = fields.old.get_mut("selectableFields") else { return };
    let kept: BTreeSet<&str> =
        fields.new.items("selectableFields").iter().map(|field| field.text("jsonPath")).collect();
    for removed in old.extract_if(.., |field| !kept.contains(field.text("jsonPath"))) {
        let path = removed.text("jsonPath");
        let message = format!("{name}: a field selector may no longer use {path}");
        changes.add(Code::SelectableFieldRemoved, message);
    }
}

fn compare_storage_versions(crds: Pair<&Value>, is_converted: bool, changes: &mut Changes<'_>) {
    let names = crds.map(|crd| {
        let mut stored = versions(crd);
        stored.retain(|_, version| version.is_storage());
        if stored.is_empty() { "no version".into() } else { short_list(stored.keys()) }
    });
    if names.old == names.new {
        return;
    }
    changes.add(Code::CrdChanged, format!("is stored as {} in place of {}", names.new, names.old));

    // Without a conversion, a resource of the old version is pruned by the new one's schema.
    if let Pair { old: Some((from, old)), new: Some((to, new)) } = crds.map(storage_version)
        && !is_converted
        && versions(crds.new).contains_key(from)
    {
        let schemas = Pair { old, new }.map(Version::schema);
        schema::compare(&format!("{from}, stored as {to}"), schemas, Usage::NewlyStored, changes);
    }
}

fn compare_pruning(crds: Pair<&Value>, changes: &mut Changes<'_>) {
    let keeps_unknown = crds.map(keeps_unknown_fields);
    if keeps_unknown.is_lost() {
        changes.add(Code::PruningEnabled, "fields that its schema lacks are now dropped");
    } else if keeps_unknown.is_gained() && is_v1beta1(crds.new) {
        changes.add(Code::SchemaWidened, "fields that its schema lacks are now kept");
    } else if keeps_unknown.is_gained() {
        let message = "preserveUnknownFields is now true, which an existing CRD does not allow";
        changes.add(Code::ImmutableFieldChanged, message);
    }
}

/// All of the CRD that the functions above do not compare, with its defaults filled in.
///
/// The default names follow from `kind`, whose change has a line of its own. So has a change of the
/// CSV's conversion webhook, from which OLM sets the CRD's conversion.
fn other_fields(crd: &Value, kind: &str, is_conversion_set_by_olm: bool) -> Value {
    let mut spec = Map::new();
    for (key, value) in crd.members("spec") {
        if !VERSION_KEYS.contains(&key.as_str()) {
            spec.insert(key.clone(), value.clone());
        }
    }

    let mut fields = json!({"spec": {
        "names": {"singular": kind.to_lowercase(), "listKind": format!("{kind}List")},
        "conversion": {"strategy": "None"},
    }});
    if crd.at("spec/conversion/webhook/clientConfig/service").is_object() {
        let webhook = json!({"clientConfig": {"service": {"port": 443}}});
        merge(&mut fields, json!({"spec": {"conversion": {"webhook": webhook}}}));
    }
    let written =
        json!({"apiVersion": crd.at("apiVersion"), "metadata": crd.at("metadata"), "spec": spec});
    merge(&mut fields, written);

    for compared in ["scope", "group", "names/kind", "names/plural", "preserveUnknownFields"] {
        remove(&mut fields, &format!("spec/{compared}"));
    }
    if is_conversion_set_by_olm {
        remove(&mut fields, "spec/conversion");
    }
    fields
}
