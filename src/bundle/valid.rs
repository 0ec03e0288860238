//! A bundle that has passed its checks.

use std::collections::BTreeSet;

use serde_json::Value;

use super::annotations::Annotations;
use super::entry::{CRD_KIND, Entry, Object};
use super::files::Origin;
use super::metadata::KNOWN_FILES;
use crate::error::Result;
use crate::k8s::{Crd, MAX_ANNOTATION_BYTES, view};
use crate::olm::{Api, Csv, Operator, Predicate, Properties, Property};

/// A bundle with no errors, repaired where OLM would have stumbled on it.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub(crate) annotations: Annotations,
    pub(crate) csv: Csv,
    /// Sorted by key, which is the order in which OLM reads them.
    pub(crate) entries: Vec<Entry>,
    pub(crate) origin: Origin,
}

impl Bundle {
    /// The name of the operator, which all its versions share.
    pub fn package(&self) -> &str {
        self.annotations.package()
    }

    /// The name of its ClusterServiceVersion, such as `etcdoperator.v0.9.4`.
    pub fn name(&self) -> &str {
        let metadata = &self.csv.metadata;
        if metadata.name.is_empty() { &metadata.generate_name } else { &metadata.name }
    }

    /// The version as it was typed. OLM takes a missing one for 0.0.0.
    pub fn version(&self) -> Option<&str> {
        Some(self.csv.spec.version.as_str()).filter(|version| !version.is_empty())
    }

    /// The images that the operator runs or names as related.
    pub fn images(&self) -> BTreeSet<&str> {
        self.csv.images()
    }

    /// The digest of the image that it came from, if it came from one.
    pub fn digest(&self) -> Option<&str> {
        self.origin.digest.as_deref()
    }

    /// The fingerprints of the keys whose signatures were verified when it was fetched.
    pub fn verified_keys(&self) -> &[String] {
        self.origin.verified.as_ref().map_or(&[], |it| &it.keys)
    }

    /// Those of the metadata files and of the CSV's `olm.properties`, dependencies included.
    pub(crate) fn properties(&self) -> Result<Vec<Property>> {
        // A CSV with more cannot be created, and so much JSON could take all our memory.
        let text = Some(self.csv.annotation("olm.properties"))
            .filter(|it| it.len() <= MAX_ANNOTATION_BYTES);
        let annotated = serde_json::from_str::<Value>(text.unwrap_or_default());
        let mut all: Vec<Property> = view(&annotated.unwrap_or_default())?;
        for entry in self.entries.iter().filter(|it| KNOWN_FILES.contains(&it.file_name())) {
            // Validation has warned of a file that does not parse.
            all.extend(view::<Properties>(&entry.value().unwrap_or_default())?.into_all());
        }
        // OLM puts the properties on each pod.
        all.retain(|it| {
            !it.value.is_null() && !Property::BULKY.contains(&&*it.r#type) && !it.r#type.is_empty()
        });
        Ok(all)
    }

    /// What its CSV and its metadata say that it provides and requires.
    pub(crate) fn as_declared(&self) -> Result<Operator> {
        Ok(Operator::of_csv(&self.csv, self.package(), self.properties()?))
    }

    /// What it provides and requires, as a catalog would have it.
    pub(crate) fn as_operator(&self) -> Result<Operator> {
        let mut properties = self.properties()?;
        for (entry, _) in self.objects().filter(|(_, object)| object.kind == CRD_KIND) {
            let crd: Crd = view(&entry.respelled()?)?;
            let apis =
                crd.served_versions().map(|it| Api::of_crd(crd.name(), it, &crd.spec.names.kind));
            properties.extend(apis.map(|api| Property::of_api(Property::GVK, &api)));
        }
        Ok(Operator::of_csv(&self.csv, self.package(), properties))
    }

    /// What it requires though its catalog does not say so.
    pub(crate) fn unlisted_requirements(&self) -> Vec<Predicate> {
        let Some(listed) = self.origin.listing.as_ref().and_then(|it| it.requires.as_ref()) else {
            return Vec::new();
        };
        // Properties that cannot be read are a finding of their own.
        let own =
            Operator::of_csv(&self.csv, self.package(), self.properties().unwrap_or_default());
        let all = own.requires.into_iter().map(|it| it.predicate);
        all.filter(|it| !listed.contains(it) && !it.admits(&own.provides)).collect()
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = (&Entry, &Object)> {
        self.entries.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)))
    }
}
