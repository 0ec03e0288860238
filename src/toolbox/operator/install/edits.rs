//! Finds the edits to an installed CSV that an install would drop. No I/O.
//!
//! The API server's `managedFields` say which fields somebody else has written. They name a list
//! only as a whole, so the bundle that was installed narrows that down, if it is still stored.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::in_place::NewCsv;
use super::options::InstallOptions;
use super::transition::Transition;
use crate::k8s::{Json, ObjectExt};
use crate::olm::Csv;
use crate::reason::Reason;
use crate::text::some_of;
use crate::toolbox::diff::{CSV_SHAPE, Difference, Pair, differences};
use crate::toolbox::manifest::PROGRAM_NAME;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::{Problem, Problems};
use crate::toolbox::subscription_config::SubscriptionConfig;

/// `kubectl apply` keeps its own records in this annotation.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The field managers whose writes are no edits: OLM's olm-operator, and this program.
const TRUSTED_MANAGERS: [&str; 2] = ["olm", PROGRAM_NAME];
/// Nobody manages a field that is gone, so the removal of these is looked for separately.
const REMOVABLE_FIELDS: [&str; 3] = [
    "spec.install.spec.clusterPermissions",
    "spec.install.spec.permissions",
    "spec.webhookdefinitions",
];

/// An installed CSV that somebody may have edited.
pub struct EditedCsv {
    pub live: Value,
    /// The CSV in the bundle that was installed, if that is still stored.
    pub installed: Option<Value>,
}

/// The edited fields of one CSV that the new one would not have.
pub struct DroppedEdits {
    pub csv: String,
    pub fields: BTreeSet<String>,
    /// Whether there was an installed bundle to tell the edits from the new bundle's own changes.
    is_exact: bool,
}

impl DroppedEdits {
    pub fn find(csv: &Csv, edited: &EditedCsv, new: &NewCsv, config: &SubscriptionConfig) -> Self {
        let live = comparable(&edited.live);
        let wanted = comparable(&new.written_over(&edited.live));
        let changes = differences(Pair { old: &live, new: &wanted });

        let is_exact = edited.installed.is_some();
        let mut fields = BTreeSet::new();
        for path in edited_fields(csv, edited) {
            for change in &changes {
                if is_within(&path, &change.path) {
                    fields.insert(path.clone());
                } else if is_within(&change.path, &path) && !change.values.old.is_null() {
                    fields.insert(if is_exact { change.path.clone() } else { path.clone() });
                }
            }
        }
        // The pods get such an annotation either way.
        for (key, value) in config.annotations.iter().flatten() {
            if csv.annotation_opt(key) == Some(value) {
                fields.remove(&format!("metadata.annotations.{key}"));
            }
        }
        Self { csv: csv.name().into(), fields, is_exact }
    }

    /// Completes a sentence such as "this drops".
    pub fn describe(&self) -> String {
        format!("the edits that somebody made to {}: {}", self.csv, some_of(&self.fields))
    }

    fn refusal(&self) -> Problem {
        let help = if self.is_exact {
            "put them into --config or the bundle; --take-ownership overwrites them"
        } else {
            "put them into --config or the bundle, and pass --take-ownership to overwrite the CSV"
        };
        Problem::new(format!("the install would drop {}", self.describe()), help)
            .reason(Reason::CsvEdited)
    }
}

/// Refuses to drop the edits unasked, and else warns of them.
pub fn report(
    all_edits: &[DroppedEdits],
    transition: Option<&Transition<'_>>,
    options: &InstallOptions,
    problems: &mut Problems,
) {
    for edits in all_edits {
        let is_kept = match transition {
            Some(Transition::Keep) => true,
            Some(Transition::Restore { csv, .. }) => csv.name() == edits.csv,
            _ => false,
        };
        if is_kept {
            problems.warning(
                format!("this keeps {}", edits.describe()),
                "they will stop the next change, unless you put them into --config or the bundle",
            );
        } else if options.take_ownership {
            problems.warning(
                format!("this drops {}", edits.describe()),
                "to have them again, put them into --config or the bundle",
            );
        } else {
            problems.errors.push(edits.refusal());
        }
    }
}

/// Whether somebody else manages a field of the CSV, or may have removed one.
pub fn may_have_edits(csv: &Csv) -> bool {
    csv.metadata.generation > Some(1) || !fields_of_editors(csv).is_empty()
}

/// Removes the record of who has edited the CSV.
pub fn forget(csv: &mut Csv) {
    let editors: Vec<ManagedFieldsEntry> = editors(csv).into_iter().cloned().collect();
    if let Some(entries) = &mut csv.metadata.managed_fields {
        entries.retain(|entry| !editors.contains(entry));
    }
}

fn edited_fields(csv: &Csv, edited: &EditedCsv) -> Vec<String> {
    let managed = fields_of_editors(csv);
    let Some(installed) = &edited.installed else { return managed };

    let (installed, live) = (comparable(installed), comparable(&edited.live));
    let mut fields = Vec::new();
    for difference in differences(Pair { old: &installed, new: &live }) {
        let path = &difference.path;
        if difference.values.new.is_null() && REMOVABLE_FIELDS.contains(&path.as_str()) {
            fields.push(path.clone());
        }
        for field in &managed {
            if is_within(field, path) {
                fields.push(field.clone());
            } else if is_within(path, field) && !is_omitted_by_go(&difference) {
                fields.push(path.clone());
            }
        }
    }
    fields
}

/// OLM leaves out a field that has its type's zero value.
fn is_omitted_by_go(Difference { values, .. }: &Difference) -> bool {
    values.new.is_null() && [json!(""), json!(0), json!(false), json!({})].contains(&values.old)
}

fn comparable(csv: &Value) -> Value {
    let metadata = json!({"annotations": csv.at("metadata/annotations")});
    CSV_SHAPE.normalized(json!({"metadata": metadata, "spec": csv.at("spec")}))
}

/// Whether the field `path` is `outer`, or is below it.
fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn editors(csv: &Csv) -> Vec<&ManagedFieldsEntry> {
    // The creator must write `install.strategy`, which has one legal value, so nobody changes it.
    let has_strategy = |entry: &&ManagedFieldsEntry| {
        managed_fields(entry).at("f:spec/f:install").get("f:strategy").is_some()
    };
    let creator = csv.managed_fields().iter().filter(has_strategy).min_by_key(|entry| &entry.time);

    let mut editors = Vec::new();
    for entry in csv.managed_fields() {
        let manager = entry.manager.as_deref().unwrap_or_default();
        if Some(entry) != creator && !TRUSTED_MANAGERS.contains(&manager) {
            editors.push(entry);
        }
    }
    editors
}

fn fields_of_editors(csv: &Csv) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in editors(csv) {
        let fields = managed_fields(entry);
        add_paths(fields.at("f:spec"), "spec", &mut paths);
        add_paths(fields.at("f:metadata/f:annotations"), "metadata.annotations", &mut paths);
    }
    paths.retain(|path| !path.ends_with(LAST_APPLIED) && !path.ends_with(labels::SETTINGS));
    paths
}

fn managed_fields(entry: &ManagedFieldsEntry) -> &Value {
    entry.fields_v1.as_ref().map_or(&Value::Null, |fields| &fields.0)
}

/// In `fields`, a key `f:NAME` stands for a field, and an empty map ends a path.
fn add_paths(fields: &Value, path: &str, paths: &mut Vec<String>) {
    let Some(members) = fields.as_object() else { return };
    let count_before = paths.len();
    for (key, below) in members {
        if let Some(name) = key.strip_prefix("f:") {
            add_paths(below, &format!("{path}.{name}"), paths);
        }
    }
    if paths.len() == count_before {
        paths.push(path.into());
    }
}
