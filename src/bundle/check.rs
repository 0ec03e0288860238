//! Runs every check on a bundle's files, in two stages.
//!
//! The first stage finds what keeps a bundle from being stored. It needs only the outline of each
//! document except the CSV. The second, in `lint`, reads each document whole, and finds what would
//! stop an install.

use std::collections::BTreeSet;

use super::annotations::{self, Annotations};
use super::code::{Code, Severity};
use super::documents::Limits;
use super::entry::Folder;
use super::files::{File, Files};
use super::finding::{Finding, FindingCounts};
use super::lint::CheckOptions;
use super::manifest::{self, Contents};
use super::model::Bundle;
use super::rules::Rules;
use super::{Declarations, consistency, keys, metadata, secrecy, threads};
use crate::error::{ErrorKind, Result};

/// The result of checking a bundle's files.
#[derive(Debug)]
#[non_exhaustive]
pub struct Checked {
    /// All errors and warnings, sorted by file and line.
    pub findings: Vec<Finding>,
    /// `None` if any finding is an error.
    pub bundle: Option<Bundle>,
    /// The bundle if it could be stored, but has errors that would stop an install.
    uninstallable: Option<Bundle>,
    /// The package's name. It is known even for most bundles with errors, and is otherwise empty.
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "only the stand-in for opm reads it")
    )]
    pub(crate) package: String,
}

impl Checked {
    /// The bundle, or an error of the kind [`ErrorKind::Invalid`] that lists why there is none.
    pub fn into_bundle(self) -> Result<Bundle> {
        if let Some(bundle) = self.bundle {
            return Ok(bundle);
        }
        let mut message = String::from("not a valid bundle:");
        for error in self.findings.iter().filter(|finding| finding.is_error()) {
            message += &format!("\n  {error}");
        }
        Err(ErrorKind::Invalid.because(message))
    }

    /// The bundle if it can be stored, whether or not it can be installed.
    #[cfg(feature = "cli")]
    pub(crate) fn storable_bundle(&self) -> Option<&Bundle> {
        self.bundle.as_ref().or(self.uninstallable.as_ref())
    }
}

impl Files {
    /// Parses the files, and finds all that would make OLM fail or install the wrong thing. The
    /// findings are those of `bundle-unpacker validate`, except that [`Bundle::pack`] checks the
    /// size.
    ///
    /// It fails only for a bundle past one of the limits, or one that is not what its catalog says.
    /// It keeps several cores busy for up to some tenths of a second, so async code calls it
    /// through `tokio::task::spawn_blocking`.
    pub fn check(&self) -> Result<Checked> {
        self.check_with(&CheckOptions::default())
    }

    /// Like [`Files::check`], with options.
    pub fn check_with(&self, options: &CheckOptions) -> Result<Checked> {
        self.check_by(Rules::Standard, options)
    }

    /// Runs only the first stage, for a caller that reads the bundle and does not install it.
    #[cfg(any(test, feature = "cli"))]
    pub(crate) fn check_without_lint(&self, rules: Rules) -> Result<Checked> {
        self.check_by(rules, &CheckOptions { skip_lint: true, ..CheckOptions::default() })
    }

    pub(crate) fn check_by(&self, rules: Rules, options: &CheckOptions) -> Result<Checked> {
        let mut checked = check_for_storing(self, rules)?;
        checked.findings.retain(|finding| options.keeps(finding));
        if options.skip_lint {
            return Ok(checked);
        }
        for finding in &mut checked.findings {
            if options.stops_install(finding.code) {
                finding.severity = Severity::Error;
            }
        }
        if let Some(bundle) = &checked.bundle {
            checked.findings.extend(bundle.lint(options));
        }
        checked.findings.sort_by(Finding::by_location);
        if checked.findings.iter().any(Finding::is_error) {
            checked.uninstallable = checked.bundle.take();
        }
        Ok(checked)
    }
}

fn check_for_storing(files: &Files, rules: Rules) -> Result<Checked> {
    let limits = Limits::default();
    let mut contents = read_documents(files, rules, &limits)?;
    let annotations = read_annotations(files, rules, &limits, &mut contents.findings)?;
    contents.findings.extend(keys::assign(&mut contents.entries));
    let csv = consistency::choose_csv(&mut contents, rules);

    let Contents { mut entries, mut findings, .. } = contents;
    let layout = annotations.layout();
    match &csv {
        // A CRD that seems to be missing may be in the file that cannot be read.
        Some(_) if findings.iter().any(is_unread_manifest_error) => {}
        Some(csv) => findings.extend(consistency::missing_crds(csv, &entries)),
        None => findings.extend(consistency::missing_csv(files, &layout, &findings)),
    }
    if rules == Rules::Standard {
        findings.extend(consistency::metadata_elsewhere(files, &layout));
    }
    findings.extend(consistency::duplicate_objects(&entries));
    let declarations = Declarations::of(&entries);
    report_declarations(&declarations, &mut findings);
    if rules == Rules::Opm {
        consistency::drop_unseen_duplicates(&mut entries);
    }
    findings.extend(files.non_files.iter().map(consistency::non_file));
    findings.extend(consistency::not_world_readable(files));

    let has_errors = findings.iter().any(Finding::is_error);
    let findings = ready_to_show(findings, files);
    let package = annotations.package().to_owned();
    let mut checked = Checked { findings, bundle: None, uninstallable: None, package };
    if let Some(csv) = csv
        && !has_errors
    {
        // Later findings are placed at an entry's kind. In minified JSON, an excerpt of that line
        // would hold the whole object.
        for entry in &mut entries {
            entry.location.drop_excerpt();
        }
        if let Some(listing) = &files.origin.listing {
            listing.confirm(annotations.package(), &csv.csv)?;
        }
        let origin = files.origin.clone();
        checked.bundle = Some(Bundle { annotations, csv: csv.csv, entries, declarations, origin });
    }
    Ok(checked)
}

fn read_documents(files: &Files, rules: Rules, limits: &Limits) -> Result<Contents> {
    let is_annotations = |file: &File| {
        files.annotations.as_ref().is_some_and(|annotations| annotations.path == file.path)
    };
    let is_manifest = |file: &File| {
        files.manifests.binary_search_by_key(&&file.path, |manifest| &manifest.path).is_ok()
    };
    let mut queue = Vec::new();
    for file in &files.manifests {
        if !is_annotations(file) {
            queue.push((file, Folder::Manifests));
        }
    }
    for file in &files.metadata {
        // A bundle may name one folder for both its manifests and its metadata.
        if !is_annotations(file) && !is_manifest(file) {
            queue.push((file, Folder::Metadata));
        }
    }

    let read = |&(file, folder): &(&File, Folder)| match folder {
        Folder::Manifests => manifest::read(file, rules, limits),
        Folder::Metadata => metadata::read(file, rules, limits),
    };
    let mut all = Contents::default();
    for contents in threads::try_map(&queue, |(file, _)| file.content.len(), read)? {
        all.append(contents);
    }
    Ok(all)
}

fn read_annotations(
    files: &Files,
    rules: Rules,
    limits: &Limits,
    findings: &mut Vec<Finding>,
) -> Result<Annotations> {
    let Some(file) = &files.annotations else {
        findings.push(rules.warn_if_opm(consistency::missing_annotations(files)));
        return Ok(Annotations::default());
    };
    let (annotations, faults) = annotations::read(file, &files.labels, rules, limits)?;
    findings.extend(faults);
    Ok(annotations)
}

fn is_unread_manifest_error(finding: &Finding) -> bool {
    consistency::is_about_unread_manifest(finding) && finding.is_error()
}

/// Faults in the structure of a list are left to the lint, which describes them in more detail.
fn report_declarations(declarations: &Declarations, findings: &mut Vec<Finding>) {
    // A file that is not text was reported when it was decoded.
    let reported: BTreeSet<String> = findings
        .iter()
        .filter(|finding| finding.code == Code::UnparsableMetadata)
        .map(|finding| finding.file().to_owned())
        .collect();
    for fault in &declarations.faults {
        if fault.code == Code::UnparsableMetadata && !reported.contains(fault.file()) {
            findings.push(fault.clone());
        }
    }
    findings.extend_from_slice(&declarations.shadowed);
}

/// Sorts the findings, keeps only the first few of each code, and takes Secrets' values out of
/// them.
fn ready_to_show(mut findings: Vec<Finding>, files: &Files) -> Vec<Finding> {
    findings.sort_by(Finding::by_location);
    let mut counts = FindingCounts::default();
    findings.retain(|finding| counts.count(finding.code));
    findings.extend(counts.omissions());
    secrecy::conceal(files, &mut findings);
    findings
}
