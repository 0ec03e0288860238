//! A bundle's objects as OLM hands them to the API server, however their files are written.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::annotations::{Annotations, PACKAGE_KEY};
use super::csv;
use super::entry::{CSV_KIND, Entry, Folder, Object};
use super::files::Origin;
use super::finding::Location;
use super::valid::Bundle;
use crate::error::Result;
use crate::k8s::{Json, ObjectExt, conform, merge, view};
use crate::olm::{Csv, Step, labels};

/// Its kind, name and API group.
pub type ObjectKey<'a> = (&'a str, &'a str, &'a str);

impl Entry {
    /// Its object, with no namespace and no field that OLM's types drop.
    pub fn decoded(&self) -> Result<Value> {
        if let Some((_, parsed)) = self.is_of_kind(CSV_KIND).then(|| self.parse()).flatten() {
            return Ok(csv::decoded(&parsed.root));
        }
        let mut json = self.value()?;
        let Some(Object { api_version, kind, name }) = &self.object else { return Ok(json) };
        if let Some(kind) = Step::from_parts(api_version, kind, name).built_in_kind() {
            merge(&mut json, json!({"apiVersion": kind.api_version()}));
        }
        conform(&mut json);
        Ok(json)
    }
}

impl Bundle {
    pub(crate) fn decoded_csv(&self) -> Result<Value> {
        let entry = self.entries.iter().rfind(|it| it.is_of_kind(CSV_KIND));
        Ok(entry.map(Entry::decoded).transpose()?.unwrap_or_default())
    }

    /// All objects but the CSV. Of two that are the same object, OLM installs the first.
    pub(crate) fn shipped(&self) -> BTreeMap<ObjectKey<'_>, &Entry> {
        let mut all = BTreeMap::new();
        for (entry, object) in self.objects().filter(|(_, it)| it.kind != CSV_KIND) {
            let [group, kind, name] = object.identity();
            let is_built_in = Step::from_parts("", kind, name).built_in_kind().is_some();
            all.entry((kind, name, if is_built_in { "" } else { group })).or_insert(entry);
        }
        all
    }

    /// Stands for objects that a cluster holds, and is not checked. It may lack even a CSV.
    pub(crate) fn of_objects(package: &str, objects: &[Value]) -> Result<Self> {
        let csv = objects.iter().rfind(|it| it.text("kind") == CSV_KIND);
        let csv: Csv = view(csv.unwrap_or(&Value::Null))?;
        let entry = |json: &Value| {
            let [api_version, kind, name] =
                ["apiVersion", "kind", "metadata/name"].map(|it| json.text(it).to_owned());
            let location = Location::file(&format!("{kind} {name}"));
            let entry = Entry::new(Folder::Manifests, location, json.to_string().into());
            Entry { object: Some(Object { api_version, kind, name }), ..entry }
        };
        let properties = csv.annotation(labels::PROPERTIES).to_owned().into();
        let properties =
            Entry::new(Folder::Metadata, Location::file("properties.yaml"), properties);
        Ok(Self {
            annotations: Annotations::stored_in(&[(PACKAGE_KEY.into(), package.into())].into()),
            csv,
            entries: objects.iter().map(entry).chain([properties]).collect(),
            origin: Origin::default(),
        })
    }
}
