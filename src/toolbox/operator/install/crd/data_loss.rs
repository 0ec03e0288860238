//! Finds the values that existing custom resources would lose if their CRD were replaced.
//!
//! The API server prunes a resource by the schema of the version that it is stored in, by that of
//! the version that is asked for, and on a write by that of the storage version. It does not tell
//! which version a resource is stored in. Without a conversion webhook, a value must therefore fit
//! every version that is in use.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::change::{CrdChange, resource_name};
use super::defaults::is_default;
use super::definition::Crd;
use super::pruning::{FieldPath, Pruner};
use crate::bundle::Code;
use crate::reason::Reason;
use crate::text::{count, some_joined_by, some_of};
use crate::toolbox::operator::problem::Problem;

/// The data that a new schema is tested against.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Resource(&'a Value),
    /// Every field that an old schema allows. This is for resources that cannot be read.
    OldSchema(Pruner<'a>),
}

impl Subject<'_> {
    fn dropped_by(self, crd: &Crd, version: &str) -> BTreeSet<FieldPath> {
        let Some(pruner) = Pruner::of_version(crd, version) else { return BTreeSet::new() };
        let paths = match self {
            Self::Resource(resource) => pruner.dropped_values(resource),
            Self::OldSchema(old) => pruner.dropped_fields(old),
        };
        paths.into_iter().collect()
    }
}

impl CrdChange {
    pub fn data_loss_problems(&self) -> Vec<Problem> {
        let subject = format!("{} changes the CRD {}", self.csv_name, self.old.name());
        let or_accept = format!("--allow {} accepts the loss", Code::DataLoss.name());
        let mut problems = Vec::new();

        let losses = self.lost_values();
        if !losses.is_empty() {
            let named = losses.iter().map(|(name, fields)| format!("{name}: {}", some_of(fields)));
            let message = format!(
                "{subject} so that {} would lose values: {}",
                count(losses.len(), "existing resource"),
                some_joined_by("; ", named)
            );
            let remedy = if self.stops_converting() {
                "keep the conversion webhook, and those fields"
            } else {
                "keep those fields in each version of the CRD, or remove them from the resources first"
            };
            problems.push(
                Problem::new(message, format!("{remedy}; {or_accept}")).reason(Reason::DataLoss),
            );
        }

        for (version, risk) in self.risks_of_unread_versions() {
            let message =
                format!("{subject} so that {risk}, and its resources cannot be read as {version}");
            let remedy = if !self.old.serves(version) {
                "keep that version as it is, or serve it first so that it can be checked"
            } else if self.old.converts_by_webhook() {
                "get the conversion webhook running first, and check that you may list the resources"
            } else {
                "check that you may list the resources in all namespaces"
            };
            problems.push(
                Problem::new(message, format!("{remedy}; {or_accept}")).reason(Reason::DataLoss),
            );
        }
        problems
    }

    /// The lost fields of each resource, by the resource's name.
    fn lost_values(&self) -> BTreeMap<String, BTreeSet<FieldPath>> {
        let mut losses = BTreeMap::<String, BTreeSet<FieldPath>>::new();
        let mut first_forms = BTreeMap::new();
        for (version, resources) in &self.resources {
            for resource in resources {
                let name = resource_name(resource);
                let mut lost = self.lost_fields(version, Subject::Resource(resource));
                if self.stops_converting() && self.stays_in_use(version) {
                    let first_form = *first_forms.entry(name.clone()).or_insert(resource);
                    lost.extend(converted_values(first_form, resource));
                }
                lost.retain(|path| !self.is_old_default(version, resource, path));
                if !lost.is_empty() {
                    losses.entry(name).or_default().extend(lost);
                }
            }
        }
        losses
    }

    /// For each version whose resources could not be read, the risk that the schemas alone show.
    fn risks_of_unread_versions(&self) -> Vec<(&str, String)> {
        let mut risks = Vec::new();
        // An empty list in any version means that the CRD has no resources at all.
        if self.resources.iter().any(|(_, resources)| resources.is_empty()) {
            return risks;
        }
        for version in self.old.versions_in_use(&self.old) {
            let was_read = self.resources.iter().any(|(listed, _)| listed == version);
            // Without conversion, the served versions show all that anyone can read of this one.
            let shows_in_others = !self.old.converts_by_webhook()
                && !self.old.serves(version)
                && !self.resources.is_empty();
            if was_read || shows_in_others {
                continue;
            }
            let Some(old_schema) = Pruner::of_version(&self.old, version) else { continue };
            let fields = self.lost_fields(version, Subject::OldSchema(old_schema));
            if !fields.is_empty() {
                risks.push((version, format!("it drops {}", some_of(fields))));
            } else if self.stops_converting() && self.stays_in_use(version) {
                risks.push((version, "it no longer converts between its versions".into()));
            }
        }
        risks
    }

    /// The fields that `subject` loses, where it is read as `version` under the old CRD.
    fn lost_fields(&self, version: &str, subject: Subject<'_>) -> BTreeSet<FieldPath> {
        let converts_now = self.old.converts_by_webhook();
        let mut lost = BTreeSet::new();
        // The webhook has put this version's values into the other versions.
        if converts_now && !self.stays_in_use(version) {
            return lost;
        }

        for other in self.new.versions_in_use(&self.old) {
            // A webhook gives each version its own form. Only what is stored already bypasses it.
            let is_stored_unconverted = !converts_now && self.old.is_stored_as(other);
            if self.will_convert && other != version && !is_stored_unconverted {
                continue;
            }
            let mut paths = subject.dropped_by(&self.new, other);
            if !converts_now && (self.will_convert || !self.is_newly_served_or_stored(other)) {
                let dropped_already = subject.dropped_by(&self.old, other);
                paths.retain(|path| !path.is_within(&dropped_already));
            }
            lost.extend(paths);
        }

        if !converts_now && !self.will_convert && !self.new.serves(version) {
            lost.extend(self.dropped_by_every_served_version(subject));
        }
        lost
    }

    /// A value that no served version shows cannot be read, and the next write drops it.
    fn dropped_by_every_served_version(&self, subject: Subject<'_>) -> Vec<FieldPath> {
        let mut by_version = Vec::new();
        for version in self.new.served_versions() {
            by_version.push(subject.dropped_by(&self.new, version));
        }
        let mut dropped = Vec::new();
        for path in by_version.iter().flatten() {
            if by_version.iter().all(|paths| path.is_within(paths)) {
                dropped.push(path.clone());
            }
        }
        dropped
    }

    fn stays_in_use(&self, version: &str) -> bool {
        self.new.versions_in_use(&self.old).contains(&version)
    }

    fn is_newly_served_or_stored(&self, version: &str) -> bool {
        let stores = |crd: &Crd| crd.storage_version() == Some(version);
        (self.new.serves(version) && !self.old.serves(version))
            || (stores(&self.new) && !stores(&self.old))
    }

    fn stops_converting(&self) -> bool {
        self.old.converts_by_webhook()
            && !self.will_convert
            && self.new.versions_in_use(&self.old).len() > 1
    }

    /// A resource gets the defaults of the version that it is stored in, whichever is asked for.
    fn is_old_default(&self, version: &str, resource: &Value, path: &FieldPath) -> bool {
        for source in &self.old.spec.versions {
            if (source.name == version || self.old.is_stored_as(&source.name))
                && let Some(schema) = self.old.schema(&source.name)
                && is_default(schema, resource, path)
            {
                return true;
            }
        }
        false
    }
}

/// The values in which two versions of one resource differ. Only the webhook can produce them.
fn converted_values(first: &Value, second: &Value) -> Vec<FieldPath> {
    let mut converted = Vec::new();
    let mut pending = vec![(FieldPath::default(), first, second)];
    while let Some((path, first, second)) = pending.pop() {
        if let (Value::Object(first), Value::Object(second)) = (first, second) {
            let keys: BTreeSet<&String> = first.keys().chain(second.keys()).collect();
            for key in keys {
                if path.0.is_empty() && matches!(key.as_str(), "apiVersion" | "metadata") {
                    continue;
                }
                let in_first = first.get(key).unwrap_or(&Value::Null);
                let in_second = second.get(key).unwrap_or(&Value::Null);
                pending.push((path.key(key), in_first, in_second));
            }
        } else if first != second {
            converted.push(path);
        }
    }
    converted
}
