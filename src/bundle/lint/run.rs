//! Applies the rules to each of a bundle's documents.

use std::collections::BTreeMap;

use super::context::Context;
use super::crd::Served;
use super::field::{Fault, Faults, Field};
use super::{crd, csv, dependencies, objects};
use crate::bundle::code::Code;
use crate::bundle::documents::MAX_DOCUMENT_BYTES;
use crate::bundle::entry::{CRD_KIND, CSV_KIND, Entry, Folder};
use crate::bundle::finding::{Finding, Tally};
use crate::bundle::threads;
use crate::bundle::valid::Bundle;
use crate::k8s::is_custom_group;
use crate::yaml::{Detail, json_exceeds};

/// What etcd takes in one request, unless it was told otherwise.
const MAX_OBJECT_BYTES: usize = 3 << 19;
/// The documents whose faults are held at once, before all but the first of each code are dropped.
const BATCH: usize = 256;

pub fn lint(bundle: &Bundle, context: &Context<'_>, allowed: &[Code]) -> Vec<Finding> {
    let is_checked = |it: &&Entry| it.object.is_some() || dependencies::list_in(it).is_some();
    let (csvs, rest): (Vec<_>, Vec<_>) =
        bundle.entries.iter().filter(is_checked).partition(|it| it.is_of_kind(CSV_KIND));
    let (mut findings, mut tally, mut crds) = (Vec::new(), Tally::default(), BTreeMap::new());
    let mut keep = |entry: &Entry, faults: Vec<Fault>| {
        let mut secrecy = None;
        for fault in faults {
            if !allowed.contains(&fault.code) && tally.admits(fault.code) {
                let mut finding = placed(entry, fault);
                secrecy.get_or_insert_with(|| entry.secrecy()).apply(&mut finding);
                findings.push(finding);
            }
        }
    };
    for batch in rest.chunks(BATCH) {
        let checked = threads::map(batch, |it| it.content.len(), |it| check(it, context));
        for (&entry, (faults, served)) in batch.iter().zip(checked) {
            keep(entry, faults);
            crds.extend(entry.object.as_ref().map(|it| &*it.name).zip(served));
        }
    }
    // Only a stand-in for opm lets a bundle have others, which OLM passes over.
    if let Some(entry) = csvs.last() {
        keep(entry, faults_of(entry, |root| csv::check(root, &bundle.csv, &crds, context)));
    }
    findings.extend(tally.omissions());
    findings
}

fn check(entry: &Entry, context: &Context<'_>) -> (Vec<Fault>, Option<Served>) {
    let mut served = None;
    let faults = faults_of(entry, |root| match (entry.folder, &entry.object) {
        (_, Some(object)) if context.without_olm && is_custom_group(&object.api_version) => {
            objects::check_custom_resource(root, object, context);
        }
        (_, Some(it)) if it.kind == CRD_KIND => served = Some(crd::check(root, it)),
        (Folder::Manifests, Some(it)) => objects::check(root, it, context),
        _ => dependencies::check_file(root, dependencies::list_in(entry).unwrap_or_default()),
    });
    (faults, served)
}

fn faults_of(entry: &Entry, rules: impl FnOnce(Field<'_>)) -> Vec<Fault> {
    let faults = Faults::default();
    let is_crd = entry.is_of_kind(CRD_KIND);
    let detail = if is_crd { Detail::Abridged(crd::is_prose) } else { Detail::Whole };
    let parsed =
        (entry.content.len() <= MAX_DOCUMENT_BYTES).then(|| entry.parse_in(detail)).flatten();
    let Some((document, parsed)) = parsed else {
        let message = "the object is too large to be checked, and probably to be stored in etcd";
        let fault = Fault::at_the_top(Code::ObjectTooLarge, message);
        return Vec::from_iter(entry.object.is_some().then_some(fault));
    };
    let root = Field::root(&parsed.root, Code::InvalidObject, &faults);
    if entry.content.len() > MAX_OBJECT_BYTES && json_exceeds(&parsed, MAX_OBJECT_BYTES) {
        let message = "as JSON, the object is over the 1.5 MiB that etcd takes by default";
        root.get("kind").coded(Code::ObjectTooLarge).report_without_values(message);
    }
    rules(root);
    let mut faults = faults.into_vec();
    faults.iter_mut().for_each(|fault| fault.at += document.offset);
    faults
}

fn placed(entry: &Entry, fault: Fault) -> Finding {
    Finding::new(fault.code, entry.place(fault.at), fault.message)
        .or_without_values(fault.without_values)
        .with_remedy(fault.remedy.unwrap_or(fault.code.remedy()))
}
