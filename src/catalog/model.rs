//! A whole catalog. A fault in one package leaves the other packages usable.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::blob::Blob;
use super::file::{self, CatalogFile, FaultyDocument};
use super::package::{Fault, FileLine, Package};
use crate::error::{Error, ErrorKind, Result};
use crate::oci::tree::NonFileKind;
use crate::reason::Reason;
use crate::text::{nearest, printable};

#[derive(Debug)]
pub struct Catalog {
    /// The name that the user gave, but with the image's digest if there is one.
    pub name: String,
    pub packages: BTreeMap<String, Package>,
    /// The faults that do not belong to one known package.
    pub stray_faults: Vec<Fault>,
    /// The place of each document that a sink has kept, and the sink's number for it.
    #[cfg_attr(
        not(feature = "toolbox"),
        expect(dead_code, reason = "only the toolbox has a sink")
    )]
    pub documents: Vec<(FileLine, usize)>,
    /// What we read as it was meant, and opm does not.
    #[cfg_attr(not(feature = "toolbox"), expect(dead_code, reason = "only the toolbox checks it"))]
    pub faults_for_opm: Vec<Fault>,
}

impl Catalog {
    /// Each file comes with the path that messages are to show.
    pub fn new(
        name: String,
        files: Vec<(String, Result<CatalogFile, NonFileKind>)>,
    ) -> Result<Self> {
        let mut builder = CatalogBuilder::default();
        for (path, file) in files {
            match file {
                Ok(file) if file.is_sqlite => return Err(Self::sqlite(&path)),
                Ok(file) if file.is_past_limit => return Err(file::past_limit()),
                Ok(file) => builder.add_file(path.into(), file),
                Err(kind) => builder
                    .stray_faults
                    .push(Fault { place: None, cause: not_a_file(&path, kind).into() }),
            }
        }
        let mut packages = BTreeMap::new();
        for (name, draft) in builder.drafts {
            packages.insert(name.clone(), Package::new(name, draft.blobs, draft.fault));
        }
        Ok(Self {
            name,
            packages,
            stray_faults: builder.stray_faults,
            documents: builder.documents,
            faults_for_opm: builder.faults_for_opm,
        })
    }

    /// The error for a file or an image that is an SQLite catalog.
    pub fn sqlite(name: &str) -> Error {
        let name = printable(name);
        ErrorKind::Invalid
            .because(format!("{name} is an SQLite catalog, and only file-based ones can be read"))
            .reason(Reason::InvalidCatalog)
            .help(format!("convert it with: opm migrate {name} ./catalog"))
    }
}

#[derive(Default)]
struct CatalogBuilder {
    drafts: BTreeMap<String, PackageDraft>,
    stray_faults: Vec<Fault>,
    documents: Vec<(FileLine, usize)>,
    faults_for_opm: Vec<Fault>,
}

#[derive(Default)]
struct PackageDraft {
    blobs: Vec<(FileLine, Blob)>,
    fault: Option<Fault>,
}

impl CatalogBuilder {
    fn add_file(&mut self, path: Arc<str>, file: CatalogFile) {
        if let Some(line) = file.quirks.empty_document {
            let message = "opm refuses a document that has only comments or blank lines";
            self.faults_for_opm.push(FileLine { path: path.clone(), line }.invalid(message));
        }
        if file.quirks.hides_later_documents {
            let message = "opm reads only the first document, unless the file is UTF-8 with no byte order mark";
            self.faults_for_opm.push(FileLine { path: path.clone(), line: 1 }.invalid(message));
        }
        for (line, number) in file.documents {
            self.documents.push((FileLine { path: path.clone(), line }, number));
        }
        let mut packages_in_file = BTreeSet::new();
        for found in file.blobs {
            let place = FileLine { path: path.clone(), line: found.line };
            self.drafts.entry(found.package.clone()).or_default().blobs.push((place, found.blob));
            packages_in_file.insert(found.package);
        }
        for FaultyDocument { package, line, mut error } in file.faults {
            if package.is_none() && packages_in_file.is_empty() {
                error =
                    error.help("if the file is not part of the catalog, name it in .indexignore");
            }
            let fault = FileLine { path: path.clone(), line }.fault(error);
            if let Some(package) = &package {
                self.mark_faulty(package, &fault);
                if packages_in_file.contains(package) {
                    continue;
                }
            }
            // The faulty document may belong to any package of this file.
            for package in &packages_in_file {
                self.mark_faulty(package, &fault);
            }
            self.stray_faults.push(fault);
        }
    }

    /// A package keeps its first fault.
    fn mark_faulty(&mut self, package: &str, fault: &Fault) {
        let draft = self.drafts.entry(package.to_owned()).or_default();
        if draft.fault.is_none() {
            draft.fault = Some(fault.clone());
        }
    }
}

fn not_a_file(path: &str, kind: NonFileKind) -> Error {
    let what = match kind {
        NonFileKind::Folder => "a link to a folder",
        NonFileKind::BrokenLink => "a link that leads nowhere, or out of the catalog",
        NonFileKind::Special => "not a regular file",
    };
    ErrorKind::Invalid
        .because(format!("{} is {what}", printable(path)))
        .reason(Reason::InvalidCatalog)
        .help("put the files themselves there, or name it in .indexignore")
}

/// Gives the package from each catalog that has it, by priority. The result is never empty, and its
/// first package has no fault.
pub fn find_package<'a>(
    catalogs: &'a [Catalog],
    name: &str,
) -> Result<Vec<(&'a Catalog, &'a Package)>> {
    let mut found = Vec::new();
    for catalog in catalogs {
        if let Some(package) = catalog.packages.get(name) {
            found.push((catalog, package));
        }
    }
    let Some((_, first)) = found.first() else { return Err(no_such_package(catalogs, name)) };
    if let Some(fault) = &first.fault {
        return Err(fault.to_error());
    }
    Ok(found)
}

fn no_such_package(catalogs: &[Catalog], name: &str) -> Error {
    let what = format!("there is no package {}", printable(name));
    let error = match catalogs.iter().find_map(|catalog| catalog.stray_faults.first()) {
        Some(fault) => fault.to_error().context(format!("{what} in the files that could be read")),
        None => ErrorKind::Unavailable
            .because(format!("{what} in the catalog"))
            .reason(Reason::PackageNotFound),
    };
    let all_names = catalogs.iter().flat_map(|catalog| catalog.packages.keys());
    let similar = nearest(name, all_names.map(String::as_str));
    if similar.is_empty() { error } else { error.help(format!("the nearest are {similar}")) }
}
