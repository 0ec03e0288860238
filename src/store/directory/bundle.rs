//! Writes a bundle's two folders into a directory.
//!
//! The folders hold exactly one version of the bundle. So unlike `render`, this removes the file of
//! a CRD that the new version has dropped.

use std::collections::BTreeSet;
use std::path::Path;

use super::decide::{File, Output};
use super::record::Entry;
use super::writer::{Options, Unrecorded, Writer, refusal};
use crate::bundle::{ANNOTATIONS_FILE, Bundle, Folder};
use crate::error::Result;
use crate::text::{printable, some_of};

pub const EFFECT_OF_FORCE: &str = "replaces manifests/ and metadata/ with all that is in them";
/// The metadata is removed first, because a reader begins there.
const FOLDERS: [Folder; 2] = [Folder::Metadata, Folder::Manifests];

pub fn write(bundle: &Bundle, directory: &Path, options: Options) -> Result<()> {
    let index = format!("{}/{ANNOTATIONS_FILE}", Folder::Metadata.name());
    let output = output(bundle, &index);
    let mut writer = Writer::open(directory, options)?;
    if options.force {
        for folder in FOLDERS {
            writer.clear(folder.name());
        }
    } else if let Some(Entry { needed_by, .. }) = writer.record.files.get(&index) {
        if *needed_by != output.packages {
            let why = format!("holds a bundle of the package {}", some_of(needed_by));
            let help = format!("choose another --output-dir; --force {EFFECT_OF_FORCE}");
            return Err(refusal(directory, &why).help(help));
        }
    } else {
        // There is no record, so any file may be from an earlier version and must not stay.
        for path in paths_in_folders(&writer)? {
            let entry = Entry { sha256: None, needed_by: output.packages.clone() };
            writer.record.files.insert(path, entry);
        }
    }
    let plan = writer.plan(&output)?;
    let mut others = paths_in_folders(&writer)?;
    others.retain(|path| {
        !writer.record.files.contains_key(path) && !plan.record.files.contains_key(path)
    });
    writer.commit(&plan, Unrecorded { files: Vec::new(), index })?;
    if !others.is_empty() && !options.force && !options.dry_run {
        tracing::info!(
            "these files are not the bundle's, and stay: {}",
            printable(&some_of(others))
        );
    }
    Ok(())
}

fn output(bundle: &Bundle, index: &str) -> Output {
    let packages = BTreeSet::from([bundle.package().to_owned()]);
    let mut files = Vec::new();
    for entry in &bundle.entries {
        files.push(File {
            path: format!("{}/{}", entry.folder.name(), entry.file_name()),
            content: entry.content.clone(),
            needed_by: packages.clone(),
        });
    }
    files.push(File {
        path: index.to_owned(),
        content: bundle.annotations.in_usual_layout().to_file(),
        needed_by: packages.clone(),
    });
    Output { packages, files, is_never_removed: |_| false, effect_of_force: EFFECT_OF_FORCE }
}

fn paths_in_folders(writer: &Writer) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for folder in FOLDERS.map(Folder::name) {
        paths.extend(writer.list(folder)?.iter().map(|name| format!("{folder}/{name}")));
    }
    Ok(paths)
}
