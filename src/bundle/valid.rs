//! A bundle that has passed its checks.

use std::collections::BTreeSet;

use serde_json::Value;

use super::annotations::Annotations;
use super::code::Code;
use super::declarations::Declarations;
use super::entry::{CRD_KIND, CSV_KIND, Entry, Object};
use super::files::Origin;
use super::finding::Finding;
use crate::error::{ErrorKind, Result};
use crate::k8s::{MAX_ANNOTATION_BYTES, ObjectExt, view};
use crate::olm::{ApiKind, Csv, Operator, Predicate, Property};
use crate::text::printable;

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
        match self.csv.name() {
            "" => self.csv.metadata.generate_name.as_deref().unwrap_or_default(),
            name => name,
        }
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
    /// It fails if a slip may have dropped a requirement.
    pub(crate) fn properties(&self) -> Result<Vec<Property>> {
        let (properties, faults) = self.readable_properties();
        let Some(fault) = faults.first() else { return Ok(properties) };
        let what = format!("cannot tell what {} requires: {fault}", printable(self.name()));
        Err(ErrorKind::Invalid.because(what).help(fault.remedy()))
    }

    /// The same for a caller that acts on none of them, with the faults that keep others from being read.
    pub(crate) fn readable_properties(&self) -> (Vec<Property>, Vec<Finding>) {
        let Declarations { properties, mut faults, .. } = Declarations::of(&self.entries);
        let mut all = self.annotated_properties(&mut faults);
        all.extend(properties);
        // OLM puts the properties on each pod.
        all.retain(|it| {
            !it.value.is_null() && !Property::BULKY.contains(&&*it.r#type) && !it.r#type.is_empty()
        });
        (all, faults)
    }

    fn annotated_properties(&self, faults: &mut Vec<Finding>) -> Vec<Property> {
        let text = self.csv.annotation("olm.properties");
        let mut properties: Vec<Property> = Vec::new();
        // A CSV with more cannot be created, and so much JSON could take all our memory.
        if text.len() <= MAX_ANNOTATION_BYTES
            && let Ok(json) = serde_json::from_str::<Value>(text)
        {
            properties = view(&json).unwrap_or_default();
        }
        // Most hold no requirement, and a slip in those drops nothing that we act on.
        let names_one = [".required", Property::CONSTRAINT].iter().any(|word| text.contains(word));
        let is_broken = |property: &Property| {
            property.r#type.is_empty() || (property.is_requirement() && !property.value.is_object())
        };
        if names_one
            && (properties.is_empty() || properties.iter().any(is_broken))
            && let Some(csv) = self.entries.iter().rfind(|entry| entry.is_of_kind(CSV_KIND))
        {
            let message =
                "olm.properties is not a list in JSON, with a type and a value in each entry";
            faults.push(Finding::new(Code::InvalidDependency, csv.location.clone(), message));
        }
        properties
    }

    /// The CSV must have the release that its catalog lists, if that lists one.
    pub(crate) fn confirm_release(&self) -> Result<()> {
        let Some(listing) = &self.origin.listing else { return Ok(()) };
        let (listed, spec) = (listing.version.build.as_str(), &self.csv.spec);
        // A listing has the release as its build. A version's own build has been compared already.
        if listed.is_empty() || listed == spec.release || spec.version.contains('+') {
            return Ok(());
        }
        let release = if spec.release.is_empty() { "no release" } else { "the release " };
        let what = format!(
            "the catalog lists it as {} {}, but it is {} with {release}{}",
            listing.package, listing.version, spec.version, spec.release
        );
        let help = "its tag may have moved since the catalog was built: tell whoever publishes the catalog";
        Err(ErrorKind::Invalid.because(printable(&what)).help(help))
    }

    /// What it provides and requires, as a catalog would have it.
    pub(crate) fn as_operator(&self) -> Result<Operator> {
        let mut properties = self.properties()?;
        for (entry, _) in self.objects().filter(|(_, object)| object.kind == CRD_KIND) {
            for api in ApiKind::served_by_crd(&entry.value()?)? {
                properties.push(Property::of_api(Property::GVK, &api));
            }
        }
        Ok(Operator::of_csv(&self.csv, self.package(), properties))
    }

    /// What it requires though its catalog does not say so.
    pub(crate) fn unlisted_requirements(&self) -> Vec<Predicate> {
        let Some(listed) = self.origin.listing.as_ref().and_then(|it| it.requires.as_ref()) else {
            return Vec::new();
        };
        // Properties that cannot be read are a finding of their own.
        let own = Operator::of_csv(&self.csv, self.package(), self.readable_properties().0);
        let all = own.requires.into_iter().map(|it| it.predicate);
        all.filter(|it| !listed.contains(it) && !it.admits(&own.provides)).collect()
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = (&Entry, &Object)> {
        self.entries.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)))
    }
}
