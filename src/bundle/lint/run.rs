//! Applies the rules to each of a bundle's documents, and turns the faults into findings.

use std::collections::BTreeMap;

use super::context::Context;
use super::crd::ShippedCrd;
use super::field::{Fault, Faults, Field};
use super::options::CheckOptions;
use super::references::{self, Provided};
use super::{crd, csv, dependencies, objects, values};
use crate::bundle::declarations::is_list_file;
use crate::bundle::documents::MAX_DOCUMENT_BYTES;
use crate::bundle::finding::FindingCounts;
use crate::bundle::{Bundle, CRD_KIND, CSV_KIND, Code, Entry, Finding, Secrecy, threads};
use crate::k8s::is_custom_group;
use crate::yaml::{Detail, json_exceeds};

/// 1.5 MiB, which is what etcd accepts in one request by default.
const MAX_OBJECT_BYTES: usize = 3 << 19;
/// How many documents are checked before their surplus faults are dropped. This bounds the memory.
const BATCH_SIZE: usize = 256;

impl Bundle {
    /// Finds what would stop an install of the bundle. The result is sorted by file and line.
    pub(crate) fn lint(&self, options: &CheckOptions) -> Vec<Finding> {
        let context = Context::new(self, options);
        let provided = Provided::by(self);
        let mut collector =
            Collector { options, counts: FindingCounts::default(), findings: Vec::new() };

        // The CSV comes last, because its rules need to know the CRDs.
        let mut entries: Vec<&Entry> = self.entries.iter().collect();
        entries.retain(|entry| match &entry.object {
            Some(object) => object.kind != CSV_KIND,
            None => is_list_file(entry),
        });
        let mut crds = BTreeMap::new();
        for batch in entries.chunks(BATCH_SIZE) {
            let results = threads::map(
                batch,
                |entry| entry.content.len(),
                |entry| check_entry(entry, &provided, &context),
            );
            for (entry, (faults, crd)) in batch.iter().zip(results) {
                collector.add(entry, faults);
                if let Some(crd) = crd
                    && let Some(object) = &entry.object
                {
                    crds.insert(object.name.as_str(), crd);
                }
            }
        }

        // Under opm's rules a bundle may have more CSVs, but OLM ignores those.
        if let Some(entry) = self.csv_entry() {
            let faults = apply_rules(entry, &provided, &context, |root| {
                csv::check(root, &self.csv, &crds, &context)
            });
            collector.add(entry, faults);
        }
        collector.finish()
    }
}

fn check_entry(
    entry: &Entry,
    provided: &Provided<'_>,
    context: &Context<'_>,
) -> (Vec<Fault>, Option<ShippedCrd>) {
    let mut shipped_crd = None;
    let faults = apply_rules(entry, provided, context, |root| match &entry.object {
        Some(object) if context.without_olm && is_custom_group(&object.api_version) => {
            objects::check_custom_resource(root, object, context);
        }
        Some(object) if object.kind == CRD_KIND => {
            shipped_crd = Some(crd::check(root, object, entry.content.len()))
        }
        Some(object) => objects::check(root, object, context),
        None => dependencies::check_file(root, entry.file_name()),
    });
    (faults, shipped_crd)
}

/// Parses the entry, and calls `rules` and then those for all kinds. The offsets of the faults are
/// in the entry's content.
fn apply_rules(
    entry: &Entry,
    provided: &Provided<'_>,
    context: &Context<'_>,
    rules: impl FnOnce(Field<'_>),
) -> Vec<Fault> {
    let detail = if entry.is_of_kind(CRD_KIND) {
        Detail::Abridged(crd::is_schema_description)
    } else {
        Detail::Whole
    };
    let parsed =
        if entry.content.len() <= MAX_DOCUMENT_BYTES { entry.parse_with(detail) } else { None };
    let Some((document, parsed)) = parsed else {
        // The first stage has reported a metadata file that does not parse.
        if entry.object.is_none() {
            return Vec::new();
        }
        let message = "the object is too large to be checked, and probably to be stored in etcd";
        return vec![Fault::of_document(Code::ObjectTooLarge, message)];
    };

    let faults = Faults::default();
    let root = Field::root(&parsed.root, Code::InvalidObject, &faults);
    if entry.content.len() > MAX_OBJECT_BYTES && json_exceeds(&parsed, MAX_OBJECT_BYTES) {
        let message = "as JSON, the object is over the 1.5 MiB that etcd takes by default";
        root.get("kind").with_code(Code::ObjectTooLarge).report_without_values(message);
    }
    rules(root);
    // These give only warnings, so they come after the errors at the same places.
    if let Some(object) = &entry.object {
        references::check(root, object, provided, context);
        values::check(root, object);
    }

    let mut faults = faults.into_vec();
    for fault in &mut faults {
        fault.at += document.offset;
    }
    faults
}

/// Makes findings of the faults that are to be reported.
struct Collector<'a> {
    options: &'a CheckOptions,
    counts: FindingCounts,
    findings: Vec<Finding>,
}

impl Collector<'_> {
    fn add(&mut self, entry: &Entry, faults: Vec<Fault>) {
        // Working out the secrecy parses the entry again, so it is done only when it is needed.
        let mut secrecy: Option<Secrecy> = None;
        for fault in faults {
            if self.options.allowed.contains(&fault.code) || !self.counts.count(fault.code) {
                continue;
            }
            let mut finding = Finding::new(fault.code, entry.locate(fault.at), fault.message)
                .with_redacted_message(fault.without_values)
                .with_remedy(fault.remedy.unwrap_or(fault.code.remedy()));
            secrecy.get_or_insert_with(|| entry.secrecy()).apply(&mut finding);
            self.findings.push(if self.options.lenient { finding.into_warning() } else { finding });
        }
    }

    fn finish(self) -> Vec<Finding> {
        let Self { options, counts, mut findings } = self;
        findings.extend(counts.omissions().into_iter().filter(|warning| options.keeps(warning)));
        findings.sort_by(Finding::by_location);
        findings
    }
}
