//! Runs every check on a bundle's files.

use super::annotations::{self, Annotations};
use super::declarations::Declarations;
use super::documents::Limits;
use super::entry::Folder;
use super::files::{File, Files};
use super::finding::{Finding, Rules, Tally};
use super::manifest::{self, Contents};
use super::valid::Bundle;
use super::{consistency, keys, metadata, secrecy, threads};
use crate::error::{ErrorKind, Result};

/// What checking a bundle's files came to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Checked {
    /// All errors and warnings, sorted by file and line.
    pub findings: Vec<Finding>,
    /// `None` if any finding is an error.
    pub bundle: Option<Bundle>,
    /// Known even of most bundles that have errors, and otherwise empty.
    pub(crate) package: String,
}

impl Checked {
    pub(crate) fn retaining(mut self, keep: impl FnMut(&Finding) -> bool) -> Self {
        self.findings.retain(keep);
        self
    }

    /// The bundle, or an error of the kind [`ErrorKind::Invalid`] that lists why there is none.
    pub fn into_bundle(self) -> Result<Bundle> {
        let errors = self.findings.iter().filter(|finding| finding.is_error());
        let causes = String::from_iter(errors.map(|error| format!("\n  {error}")));
        let message = format!("not a valid bundle:{causes}");
        self.bundle.ok_or_else(|| ErrorKind::Invalid.because(message))
    }
}

impl Files {
    /// Parses the files, and finds all that would make OLM fail or install the wrong thing.
    ///
    /// It fails only for a bundle past one of the limits, or one that is not what its catalog says.
    /// It keeps several cores busy for up to some tenths of a second, so async code calls it
    /// through `tokio::task::spawn_blocking`.
    pub fn check(&self) -> Result<Checked> {
        check_by(Rules::Ours, self)
    }
}

pub fn check_by(rules: Rules, files: &Files) -> Result<Checked> {
    let limits = Limits::default();
    let mut contents = read_all(files, rules, &limits)?;
    let (annotations, findings) = match &files.annotations {
        Some(file) => annotations::read(file, &files.labels, rules, &limits)?,
        None => {
            (Annotations::default(), vec![rules.forgive(consistency::missing_annotations(files))])
        }
    };
    contents.findings.extend(findings);
    contents.findings.extend(keys::assign(&mut contents.entries));
    let csv = consistency::choose_csv(&mut contents, rules);

    let Contents { mut entries, mut findings, .. } = contents;
    let layout = annotations.layout();
    match &csv {
        // The CRD may be in the file that cannot be read.
        Some(_) if findings.iter().any(consistency::is_unread) => {}
        Some(csv) => findings.extend(consistency::missing_crds(csv, &entries)),
        None => findings.extend(consistency::missing_csv(files, &layout, &findings)),
    }
    let astray = consistency::metadata_elsewhere(files, &layout).filter(|_| rules == Rules::Ours);
    findings.extend(astray.into_iter().chain(consistency::duplicate_objects(&entries)));
    findings.extend(Declarations::of(&entries).shadowed);
    if rules == Rules::Opm {
        consistency::drop_unseen_duplicates(&mut entries);
    }
    findings.extend(consistency::non_files(files).chain(consistency::unreadable_files(files)));
    findings.sort_by(Finding::by_place);
    let csv = csv.filter(|_| !findings.iter().any(Finding::is_error));
    let mut tally = Tally::default();
    findings.retain(|finding| tally.admits(finding.code));
    findings.extend(tally.omissions());
    secrecy::conceal(files, &mut findings);
    // Later findings are placed at an entry's kind, and minified JSON has all else on that line.
    for entry in &mut entries {
        entry.location.drop_excerpt();
    }
    let (origin, package) = (files.origin.clone(), annotations.package().to_owned());
    let bundle = csv.map(|it| Bundle { annotations, csv: it.csv, entries, origin });
    if let Some((bundle, listing)) = bundle.as_ref().zip(files.origin.listing.as_ref()) {
        listing.confirm(bundle.package(), &bundle.csv.spec.version)?;
        bundle.confirm_release()?;
    }
    Ok(Checked { findings, bundle, package })
}

fn read_all(files: &Files, rules: Rules, limits: &Limits) -> Result<Contents> {
    let is_manifest =
        |file: &File| files.manifests.binary_search_by_key(&&file.path, |it| &it.path).is_ok();
    let manifests = files.manifests.iter().map(|file| (file, Folder::Manifests));
    // A bundle may name one folder for both.
    let metadata = files.metadata.iter().filter(|file| !is_manifest(file));
    let metadata = metadata.map(|file| (file, Folder::Metadata));
    let annotations = files.annotations.as_ref().map(|file| &file.path);
    let queue: Vec<_> =
        manifests.chain(metadata).filter(|(file, _)| Some(&file.path) != annotations).collect();
    let read = |&(file, folder): &_| match folder {
        Folder::Manifests => manifest::read(file, rules, limits),
        Folder::Metadata => metadata::read(file, rules, limits),
    };
    let results = threads::try_map(&queue, |(file, _)| file.content.len(), read)?;
    let mut all = Contents::default();
    results.into_iter().for_each(|contents| all.absorb(contents));
    Ok(all)
}
