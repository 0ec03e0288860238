//! Gives a bundle's objects as OLM sends them to the API server, however their files are written.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::conform::{conform, drop_nulls};
use super::respell::{UnknownFields, respell};
use crate::bundle::csv::CSV_SCHEMA;
use crate::bundle::{
    Annotations, Bundle, CSV_KIND, Declarations, Entry, Folder, Location, Object, Origin,
    PACKAGE_KEY,
};
use crate::error::Result;
use crate::k8s::{Json, ObjectExt, view};
use crate::olm::{Csv, Operator, Step, labels};
use crate::toolbox::json::merge;

/// Identifies an object across the versions of a bundle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    /// Empty for the built-in kinds, whose `apiVersion` OLM ignores.
    pub group: &'a str,
}

impl Entry {
    /// The entry's object, without a namespace and without the fields that OLM's types drop.
    pub fn decoded(&self) -> Result<Value> {
        let mut json = self.value()?;
        let Some(Object { api_version, kind, name }) = &self.object else {
            return Ok(json);
        };
        if kind == CSV_KIND {
            respell(&mut json, &CSV_SCHEMA, UnknownFields::Drop);
            drop_nulls(&mut json);
            return Ok(json);
        }
        if let Some(kind) = Step::from_parts(api_version, kind, name).built_in_kind() {
            merge(&mut json, json!({"apiVersion": kind.api_version()}));
        }
        conform(&mut json);
        Ok(json)
    }
}

impl Bundle {
    /// Null if there is no CSV, which only [`Self::of_objects`] allows.
    pub(crate) fn decoded_csv(&self) -> Result<Value> {
        match self.csv_entry() {
            Some(entry) => entry.decoded(),
            None => Ok(Value::Null),
        }
    }

    /// All objects except the CSV, each with the entry that it has in the end.
    pub(crate) fn shipped(&self) -> BTreeMap<ObjectKey<'_>, &Entry> {
        let written = self.written().into_iter();
        written.filter_map(|(key, entries)| Some((key, *entries.last()?))).collect()
    }

    /// The entries that OLM writes for each object except the CSV, in that order. Each entry has a
    /// step, and a step takes the first entry that has its name, its kind and its `apiVersion`.
    pub(crate) fn written(&self) -> BTreeMap<ObjectKey<'_>, Vec<&Entry>> {
        let mut steps = BTreeMap::new();
        for (position, (entry, object)) in self.objects().enumerate() {
            // Of several steps that write the same entry, only the last one matters.
            steps.entry(object).or_insert((position, entry)).0 = position;
        }
        let mut steps: Vec<_> = steps.into_iter().collect();
        steps.sort_by_key(|(_, (position, _))| *position);

        let mut written: BTreeMap<_, Vec<&Entry>> = BTreeMap::new();
        for (object, (_, entry)) in steps {
            let Object { kind, name, .. } = object;
            if kind == CSV_KIND {
                continue;
            }
            let is_built_in = Step::from_parts("", kind, name).built_in_kind().is_some();
            let group = if is_built_in { "" } else { object.group() };
            written.entry(ObjectKey { kind, name, group }).or_default().push(entry);
        }
        written
    }

    /// What the bundle's CSV and metadata say that it provides and requires.
    pub(crate) fn as_declared(&self) -> Result<Operator> {
        Ok(Operator::of_csv(&self.csv, self.package(), self.properties()?))
    }

    /// Makes a bundle of the objects that a cluster holds. It is not checked, and may lack a CSV.
    pub(crate) fn of_objects(package: &str, objects: &[Value]) -> Result<Self> {
        let csv = objects.iter().rfind(|object| object.text("kind") == CSV_KIND);
        let csv: Csv = view(csv.unwrap_or(&Value::Null))?;

        let mut entries: Vec<Entry> = objects.iter().map(entry_of_object).collect();
        let properties = csv.annotation(labels::PROPERTIES).to_owned().into();
        entries.push(Entry::new(Folder::Metadata, Location::file("properties.yaml"), properties));

        let annotations = BTreeMap::from([(PACKAGE_KEY.into(), package.into())]);
        let annotations = Annotations::stored_in(&annotations);
        let declarations = Declarations::of(&entries);
        Ok(Self { annotations, csv, entries, declarations, origin: Origin::default() })
    }
}

fn entry_of_object(json: &Value) -> Entry {
    let object = Object {
        api_version: json.text("apiVersion").into(),
        kind: json.text("kind").into(),
        name: json.text("metadata/name").into(),
    };
    let location = Location::file(&format!("{} {}", object.kind, object.name));
    let entry = Entry::new(Folder::Manifests, location, json.to_string().into());
    Entry { object: Some(object), ..entry }
}
