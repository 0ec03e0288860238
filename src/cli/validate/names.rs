//! Notices when two sources are different bundles with the same CSV name.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::bundle::{Bundle, Code, Finding, Location};

/// What is kept of a bundle in order to compare it with the other sources.
pub struct Release {
    csv_name: String,
    location: Location,
    /// The same for a folder and for the image that was built from it.
    content_hash: u64,
}

impl Release {
    pub fn of(bundle: &Bundle) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        bundle.package().hash(&mut hasher);
        for (entry, _) in bundle.objects() {
            entry.content.hash(&mut hasher);
        }
        let location = bundle.csv_entry()?.location.clone();
        Some(Self { csv_name: bundle.name().into(), location, content_hash: hasher.finish() })
    }
}

/// For each CSV name, the first source that had it and the hash of that source's content.
#[derive(Default)]
pub struct CsvNames<'a>(BTreeMap<String, (&'a str, u64)>);

impl<'a> CsvNames<'a> {
    /// Gives a finding if an earlier source has the name and other content.
    pub fn add(&mut self, source: &'a str, release: Release) -> Option<Finding> {
        let Release { csv_name, location, content_hash } = release;
        let (first, first_hash) = *self.0.entry(csv_name.clone()).or_insert((source, content_hash));
        if first_hash == content_hash {
            return None;
        }
        let message =
            format!("{first} is another bundle, and its CSV is also named {csv_name:.253}");
        Some(Finding::new(Code::DuplicateCsvName, location, message))
    }
}
