//! The replacement of an existing CRD, and the checks that OLM makes before it.

use serde_json::Value;

use super::definition::Crd;
use crate::error::{Error, Result};
use crate::k8s::Validator;
use crate::k8s::{Json, ObjectExt, view};
use crate::olm::Csv;
use crate::reason::Reason;
use crate::text::count;
use crate::toolbox::operator::operators::describe_csv;
use crate::toolbox::operator::problem::Problem;

/// A message names this many invalid resources, which is enough to show the pattern.
const MAX_NAMED_RESOURCES: usize = 3;

#[derive(Debug)]
pub struct CrdChange {
    pub old: Crd,
    pub new: Crd,
    /// Whether a webhook converts afterwards. It may be named by the new CRD or by the CSV.
    pub(super) will_convert: bool,
    /// The existing resources, in each served version that could be listed.
    pub resources: Vec<(String, Vec<Value>)>,
    /// Why a version that stays served could not be listed.
    pub list_error: Option<Error>,
    /// The name of the CSV whose bundle has the new CRD.
    pub(super) csv_name: String,
}

impl CrdChange {
    /// The caller adds the resources.
    pub fn new(existing: &Value, shipped: &Value, csv: &Csv) -> Result<Self> {
        let old: Crd = view(existing)?;
        let new: Crd = view(shipped)?;
        Ok(Self {
            will_convert: new.converts_by_webhook() || csv.converts(old.name()),
            old,
            new,
            resources: Vec::new(),
            list_error: None,
            csv_name: csv.name().into(),
        })
    }

    /// `other_csvs` are the operators that remain after the install.
    pub fn compatibility_problems(&self, other_csvs: &[&Csv]) -> Vec<Problem> {
        let mut problems = self.dropped_stored_versions();
        problems.extend(self.dropped_needed_versions(other_csvs));
        // OLM trusts a conversion webhook to make the resources valid.
        if !self.new.converts_by_webhook() {
            problems.extend(self.invalid_resources());
        }
        problems
    }

    fn dropped_stored_versions(&self) -> Vec<Problem> {
        let csv = &self.csv_name;
        let crd = self.old.name();
        let mut problems = Vec::new();
        for version in &self.old.status.stored_versions {
            if self.new.schema(version).is_none() {
                problems.push(
                    Problem::new(
                        format!(
                            "{csv} drops {version} from the CRD {crd}, which is a stored version: \
                         there is a risk of data loss"
                        ),
                        "keep that version in the CRD, or migrate its resources and take it out of \
                     status.storedVersions",
                    )
                    .reason(Reason::CrdIncompatible),
                );
            }
        }
        problems
    }

    fn dropped_needed_versions(&self, other_csvs: &[&Csv]) -> Vec<Problem> {
        let csv = &self.csv_name;
        let crd = self.old.name();
        let mut problems = Vec::new();
        for other in other_csvs {
            for needed in other.crds() {
                let version = &needed.version;
                if needed.name == crd && self.old.serves(version) && !self.new.serves(version) {
                    let user = describe_csv(other);
                    problems.push(Problem::new(
                        format!(
                            "{csv} no longer serves {version} of the CRD {crd}, which {user} needs"
                        ),
                        "keep that version served, or upgrade that operator first",
                    ).reason(Reason::CrdIncompatible));
                }
            }
        }
        problems
    }

    fn invalid_resources(&self) -> Vec<Problem> {
        let mut validator = Validator::default();
        let mut problems = Vec::new();
        for (version, resources) in &self.resources {
            if !self.new.serves(version) {
                continue;
            }
            let Some(schema) = self.new.schema(version) else { continue };
            let mut faults = Vec::new();
            for resource in resources {
                if let Some(fault) = validator.fault(schema, resource) {
                    faults.push(format!("{}: {fault}", resource_name(resource)));
                }
            }
            if !faults.is_empty() {
                let total = count(faults.len(), "existing resource");
                faults.truncate(MAX_NAMED_RESOURCES);
                problems.push(
                    Problem::new(
                        format!(
                            "{} has a schema for {version} of {} that refuses {total}: {}",
                            self.csv_name,
                            self.old.name(),
                            faults.join("; ")
                        ),
                        "change or delete those first, or loosen the schema",
                    )
                    .reason(Reason::CrdIncompatible),
                );
            }
        }
        problems
    }
}

/// `NAMESPACE/NAME`, or only the name of a cluster-scoped resource.
pub(super) fn resource_name(resource: &Value) -> String {
    let name = resource.text("metadata/name");
    match resource.text("metadata/namespace") {
        "" => name.to_owned(),
        namespace => format!("{namespace}/{name}"),
    }
}
