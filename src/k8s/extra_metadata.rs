//! The labels and annotations that a user wants on every object of our own.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;

use crate::error::{Error, ErrorKind, Result};
use crate::names::{self, Rule};
use crate::text::printable;

/// OLM, the Job controller or this program reads the keys with these beginnings.
const RESERVED_PREFIXES: [&str; 6] = [
    "bundle-unpacker/",
    "olm.",
    "operatorframework.io/",
    "operators.operatorframework.io.bundle.",
    "operators.coreos.com/",
    "batch.kubernetes.io/",
];
const RESERVED_KEYS: [&str; 3] = ["app.kubernetes.io/managed-by", "job-name", "controller-uid"];

/// Many clusters refuse an object that lacks a label such as `team`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExtraMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl ExtraMetadata {
    /// Fails for what the API server would refuse, and for a key that has a meaning already.
    pub fn check(&self) -> Result<()> {
        for (key, value) in &self.labels {
            check_key("label", key, &names::LABEL_KEY)?;
            if !(names::LABEL_VALUE.holds)(value) {
                let rule = names::LABEL_VALUE.words;
                return Err(refusal("label", key, &format!("its value must be {rule}")));
            }
        }
        for key in self.annotations.keys() {
            check_key("annotation", key, &names::ANNOTATION_KEY)?;
        }
        Ok(())
    }

    pub fn add_to(&self, metadata: &mut ObjectMeta) {
        if !self.labels.is_empty() {
            metadata.labels.get_or_insert_default().extend(self.labels.clone());
        }
        if !self.annotations.is_empty() {
            metadata.annotations.get_or_insert_default().extend(self.annotations.clone());
        }
    }
}

fn check_key(what: &str, key: &str, rule: &Rule) -> Result<()> {
    if !(rule.holds)(key) {
        return Err(refusal(what, key, &format!("its key must be {}", rule.words)));
    }
    let is_reserved = RESERVED_KEYS.contains(&key)
        || RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    if is_reserved {
        return Err(refusal(what, key, "Kubernetes, OLM or bundle-unpacker sets it")
            .help("choose a key of your own, such as example.com/team"));
    }
    Ok(())
}

fn refusal(what: &str, key: &str, why: &str) -> Error {
    ErrorKind::Usage.because(format!("cannot set the {what} {}: {why}", printable(key)))
}
