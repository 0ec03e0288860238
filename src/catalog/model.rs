//! A whole catalog. A fault in one package leaves the others usable.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::blob::Blob;
use super::file::{self, Fault, File};
use super::package::{Package, Place};
use crate::error::{Error, ErrorKind, Result};
use crate::oci::tree::NonFileKind;
use crate::text::{nearest, printable};

#[derive(Debug)]
pub struct Catalog {
    /// As it was typed, but with its digest if it has one.
    pub name: String,
    pub packages: BTreeMap<String, Package>,
    /// Those that we cannot lay at one package's door.
    pub stray_faults: Vec<Error>,
}

#[derive(Default)]
struct Draft {
    blobs: Vec<(Place, Blob)>,
    fault: Option<Error>,
}

impl Catalog {
    /// Takes each file with the path that a message is to give.
    pub fn new(name: String, files: Vec<(String, Result<File, NonFileKind>)>) -> Result<Self> {
        let (mut drafts, mut stray_faults) = (BTreeMap::<String, Draft>::new(), Vec::new());
        for (path, file) in files {
            let file = match file {
                Ok(file) if file.is_sqlite => return Err(Self::sqlite(&path)),
                Ok(file) if file.is_too_much => return Err(file::too_much()),
                Ok(file) => file,
                Err(kind) => {
                    stray_faults.push(not_a_file(&path, kind));
                    continue;
                }
            };
            let (path, mut neighbours) = (Arc::<str>::from(path), BTreeSet::new());
            for (line, package, blob) in file.blobs {
                let draft = drafts.entry(package.clone()).or_default();
                draft.blobs.push((Place(path.clone(), line), blob));
                neighbours.insert(package);
            }
            for Fault { package, line, error } in file.faults {
                let mut error = Place(path.clone(), line).blame(error);
                let mut blamed = Vec::from_iter(package);
                if !blamed.iter().any(|it| neighbours.contains(it)) {
                    if blamed.is_empty() && neighbours.is_empty() {
                        error = error.help(
                            "if the file is not part of the catalog, name it in .indexignore",
                        );
                    }
                    stray_faults.push(error.clone());
                    blamed.extend(neighbours.iter().cloned());
                }
                for package in blamed {
                    drafts.entry(package).or_default().fault.get_or_insert_with(|| error.clone());
                }
            }
        }
        let package = |(name, Draft { blobs, fault }): (String, _)| {
            (name.clone(), Package::new(name, blobs, fault))
        };
        Ok(Self { name, packages: drafts.into_iter().map(package).collect(), stray_faults })
    }

    /// `what` is a file or an image.
    pub fn sqlite(what: &str) -> Error {
        let what = printable(what);
        ErrorKind::Invalid
            .because(format!("{what} is an SQLite catalog, and only file-based ones can be read"))
            .help(format!("convert it with: opm migrate {what} ./catalog"))
    }

    /// Each once.
    pub fn faults(&self) -> Vec<&Error> {
        let all = self.stray_faults.iter().chain(self.packages.values().flat_map(|it| &it.fault));
        BTreeMap::from_iter(all.map(|it| (&it.message, it))).into_values().collect()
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
        .help("put the files themselves there, or name it in .indexignore")
}

/// The package in each catalog that has it, by priority. There is at least one, and it is sound.
pub fn find_package<'a>(
    catalogs: &'a [Catalog],
    name: &str,
) -> Result<Vec<(&'a Catalog, &'a Package)>> {
    let found = Vec::from_iter(catalogs.iter().filter_map(|it| Some((it, it.packages.get(name)?))));
    if let Some((_, first)) = found.first() {
        return first.fault.clone().map_or(Ok(found), Err);
    }
    let names = catalogs.iter().flat_map(|it| it.packages.keys()).map(String::as_str);
    let (what, near) = (format!("there is no package {}", printable(name)), nearest(name, names));
    let error = match catalogs.iter().find_map(|it| it.stray_faults.first()) {
        Some(fault) => fault.clone().context(format!("{what} in the files that could be read")),
        None => ErrorKind::Unavailable.because(format!("{what} in the catalog")),
    };
    Err(if near.is_empty() { error } else { error.help(format!("the nearest are {near}")) })
}
