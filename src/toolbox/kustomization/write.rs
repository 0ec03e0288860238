//! Writes rendered objects into a directory: a file for each, and a `kustomization.yaml`.
//!
//! People keep the directory in Git, add files to it and edit the kustomization. In that file we
//! change only the lines of `resources` that name our files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::file_names::{file_name, is_crd_file, is_namespace_file};
use super::resources::ResourcesUpdate;
use crate::error::Result;
use crate::store::directory::decide::{File, Output, Plan};
use crate::store::directory::record::{self, Entry, RecordedSource};
use crate::store::directory::writer::{Options, Unrecorded, Writer, refusal};
use crate::text::{decoded, printable};
use crate::toolbox::manifest::PROGRAM_NAME;
use crate::toolbox::names::readable_label;
use crate::toolbox::render::{Rendered, differ_only_in_labels, is_earlier_form_of};

/// kustomize takes any one of these names.
const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The end of the comment in the first line of each file.
const HEADER_SUFFIX: &str = ". Make changes in the kustomization.";

/// Writes `objects`, and removes what earlier versions of their packages had in the directory.
pub fn write(
    objects: &[Rendered],
    sources: Vec<RecordedSource>,
    namespace: &str,
    directory: &Path,
    force: bool,
) -> Result<()> {
    let mut writer = Writer::open(directory, Options { force, dry_run: false })?;
    let existing = writer.list("")?;

    // A file's header shows that it is ours, even if the record has been lost.
    let header_origins = read_header_origins(&writer, &existing)?;
    for (name, origin) in &header_origins {
        let entry = Entry { sha256: None, needed_by: [origin.clone()].into() };
        writer.record.files.entry(name.clone()).or_insert(entry);
    }

    let mut output = Output {
        packages: objects.iter().flat_map(|object| origins(object, namespace)).collect(),
        files: Vec::new(),
        is_never_removed: is_crd_file,
        effect_of_force: "overwrites or removes them",
    };
    let names: Vec<_> = objects.iter().map(|object| file_name(object, namespace)).collect();
    let mut unrecorded = Vec::new();
    for (name, object) in names.iter().zip(objects) {
        let needed_by = origins(object, namespace);
        let named = header_origin(name, &needed_by, &header_origins, &writer, &output);
        let content = format!("{}{named}{HEADER_SUFFIX}\n{}", header_prefix(name), object.text);
        if !is_namespace_file(name) {
            adopt_earlier_form(name, content.as_bytes(), &mut writer)?;
            let content = shared_content(name, content.into_bytes(), &writer, &output)?;
            output.files.push(File { path: name.clone(), content: content.into(), needed_by });
        } else if !existing.contains(name) {
            unrecorded.push((name.clone(), content.into()));
        }
    }
    let mut plan = writer.plan(&output)?;
    for source in sources {
        plan.record.sources.insert(origin(&source.package, namespace), source);
    }

    let index = kustomization_name(&existing).to_owned();
    let was_rendered = |name: &str| {
        existing.contains(name)
            && (is_namespace_file(name) || writer.record.files.contains_key(name))
    };
    let update =
        ResourcesUpdate { rendered: &names, removed: &plan.to_remove, was_rendered: &was_rendered };
    if let Some(text) = updated_kustomization(&writer, directory, &existing, &update)? {
        unrecorded.push((index.clone(), text.into()));
    }

    writer.commit(&plan, Unrecorded { files: unrecorded, index })?;
    report(&plan);
    Ok(())
}

/// A file with no record may be overwritten if it is what an earlier release made of this object.
fn adopt_earlier_form(name: &str, content: &[u8], writer: &mut Writer) -> Result<()> {
    let has_no_hash = writer.record.files.get(name).is_some_and(|entry| entry.sha256.is_none());
    if has_no_hash
        && let Some(existing) = writer.read(name)?
        && is_earlier_form_of(&existing, content)
        && let Some(entry) = writer.record.files.get_mut(name)
    {
        entry.sha256 = Some(record::hash(&existing));
    }
    Ok(())
}

/// A file that another package needs keeps that package's labels, if nothing else in it changes.
fn shared_content(
    name: &str,
    content: Vec<u8>,
    writer: &Writer,
    output: &Output,
) -> Result<Vec<u8>> {
    if let Some(entry) = writer.record.files.get(name)
        && !entry.needed_by.is_subset(&output.packages)
        && let Some(existing) = writer.read(name)?
        && entry.sha256 == Some(record::hash(&existing))
        && differ_only_in_labels(&existing, &content)
    {
        return Ok(existing);
    }
    Ok(content)
}

fn kustomization_name(existing: &BTreeSet<String>) -> &'static str {
    let found = KUSTOMIZATION_NAMES.into_iter().find(|name| existing.contains(*name));
    found.unwrap_or(KUSTOMIZATION_NAMES[0])
}

/// Returns `None` if the kustomization needs no change.
fn updated_kustomization(
    writer: &Writer,
    directory: &Path,
    existing: &BTreeSet<String>,
    update: &ResourcesUpdate<'_>,
) -> Result<Option<String>> {
    let name = kustomization_name(existing);
    let refuse = |why: &str| {
        refusal(&directory.join(name), why).help("correct it, or choose another --output-dir")
    };
    let before = writer.read(name)?;
    if before.is_none() && existing.contains(name) {
        return Err(refuse("is a link or a folder"));
    }
    update
        .apply(&before.unwrap_or_default())
        .map_err(|why| refuse(&format!("cannot be brought up to date: {why}")))
}

fn report(plan: &Plan) {
    for name in &plan.to_remove {
        tracing::info!("removed {}", printable(name));
    }
    for name in &plan.retained {
        tracing::info!(
            "{} stays, though the new version drops that CRD: pruning it would delete its resources",
            printable(name)
        );
    }
}

/// An origin is a package in a namespace.
fn origin(package: &str, namespace: &str) -> String {
    format!("{} for the namespace {namespace}", readable_label(package))
}

/// One for each package that has the object.
fn origins(object: &Rendered, namespace: &str) -> BTreeSet<String> {
    object.packages.iter().map(|package| origin(package, namespace)).collect()
}

/// Chooses the one origin that a file's header names. It stays the same for as long as that package
/// needs the file, so that a shared file does not change with each package that is rendered.
fn header_origin(
    name: &str,
    needed_by: &BTreeSet<String>,
    header_origins: &BTreeMap<String, String>,
    writer: &Writer,
    output: &Output,
) -> String {
    if let Some(current) = header_origins.get(name) {
        let still_needs_file = if output.packages.contains(current) {
            needed_by.contains(current)
        } else {
            writer.record.files.get(name).is_some_and(|entry| entry.needed_by.contains(current))
        };
        if still_needs_file {
            return current.clone();
        }
    }
    needed_by.first().cloned().unwrap_or_default()
}

/// The header names its own file, so that a copy under another name counts as the user's.
fn header_prefix(name: &str) -> String {
    format!("# {PROGRAM_NAME} rendered {name} from ")
}

/// For each of the files that has our header, the origin that it names.
fn read_header_origins(
    writer: &Writer,
    names: &BTreeSet<String>,
) -> Result<BTreeMap<String, String>> {
    let mut origins = BTreeMap::new();
    for name in names {
        if !name.ends_with(".yaml") || is_namespace_file(name) {
            continue;
        }
        let content = writer.read(name)?.unwrap_or_default();
        let text = decoded(&content).unwrap_or_default();
        let first_line = text.lines().next().unwrap_or_default().trim_end();
        if let Some(rest) = first_line.strip_prefix(&header_prefix(name))
            && let Some(origin) = rest.strip_suffix(HEADER_SUFFIX)
        {
            origins.insert(name.clone(), origin.to_owned());
        }
    }
    Ok(origins)
}
