//! Writes rendered objects into a directory: a file for each, and a `kustomization.yaml`.
//!
//! People keep the directory in Git, add files to it and edit the kustomization. Of that file, only
//! the lines of `resources` that name our files are ours.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::resources::Update;
use crate::bundle::SUPPORTED_KINDS;
use crate::error::Result;
use crate::k8s::US;
use crate::names::{generated, is_dns_subdomain, readable_label};
use crate::store::directory::decide::{File, Output, Plan};
use crate::store::directory::record::Entry;
use crate::store::directory::writer::{Options, Unrecorded, Writer, refusal};
use crate::text::{decoded, printable, short_hash};
use crate::toolbox::render::Rendered;

/// kustomize takes any one of these.
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const GROUPS_OF_OLMS_KINDS: [&str; 2] = ["console.openshift.io", "monitoring.coreos.com"];
const ADVICE: &str = ". Make changes in the kustomization.";
/// Of a file's name without its ending. File systems allow 255 bytes.
const MAX_STEM_BYTES: usize = 200;

/// Replaces what earlier versions of these packages had in the directory.
pub fn write(objects: &[Rendered], namespace: &str, directory: &Path, force: bool) -> Result<()> {
    let mut writer = Writer::open(directory, Options { force, dry_run: false })?;
    let existing = writer.list("")?;
    let origins = read_origins(&writer, &existing)?;
    for (name, origin) in &origins {
        let unrecorded = Entry { sha256: None, needed_by: [origin.clone()].into() };
        writer.record.files.entry(name.clone()).or_insert(unrecorded);
    }

    let names: Vec<_> = objects.iter().map(|object| file_name(object, namespace)).collect();
    let packages = objects.iter().flat_map(|object| &object.packages);
    let packages = packages.map(|package| origin(package, namespace)).collect();
    let mut output = Output {
        packages,
        files: Vec::new(),
        is_never_removed: is_a_crd,
        effect_of_force: "overwrites or removes them",
    };
    let mut unrecorded = Vec::new();
    for (name, object) in names.iter().zip(objects) {
        let needed_by = object.packages.iter().map(|package| origin(package, namespace)).collect();
        let origin = origin_to_show(name, &needed_by, &origins, &writer, &output);
        let content = format!("{}{origin}{ADVICE}\n{}", lead(name), object.text).into();
        if !is_a_namespace(name) {
            output.files.push(File { path: name.clone(), content, needed_by });
        } else if !existing.contains(name) {
            unrecorded.push((name.clone(), content));
        }
    }
    let plan = writer.plan(&output)?;

    let index = KUSTOMIZATIONS.into_iter().find(|name| existing.contains(*name));
    let index = index.unwrap_or(KUSTOMIZATIONS[0]).to_owned();
    let refused = |why: &str| {
        refusal(&directory.join(&index), why).help("correct it, or choose another --output-dir")
    };
    let before = writer.read(&index)?;
    if before.is_none() && existing.contains(&index) {
        return Err(refused("is a link or a folder"));
    }
    let was_rendered = &|name: &str| {
        existing.contains(name) && (is_a_namespace(name) || writer.record.files.contains_key(name))
    };
    let kustomization = Update { rendered: &names, stale: &plan.to_remove, was_rendered }
        .apply(&before.unwrap_or_default())
        .map_err(|why| refused(&format!("cannot be brought up to date: {why}")))?;
    if let Some(text) = kustomization {
        unrecorded.push((index.clone(), text.into()));
    }
    writer.commit(&plan, Unrecorded { files: unrecorded, index })?;
    report(&plan);
    Ok(())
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

fn is_a_crd(file_name: &str) -> bool {
    file_name.starts_with("customresourcedefinition")
}

/// Its file is written once and is then the user's, who may label it, as to admit privileged pods.
/// It is never removed, since a tool that prunes would delete all that is in the Namespace.
fn is_a_namespace(file_name: &str) -> bool {
    file_name.starts_with("namespace_")
}

/// The first line names one package. It stays while that one needs the file, so that a shared file
/// does not change with each package that is rendered.
fn origin_to_show(
    name: &str,
    needed_by: &BTreeSet<String>,
    origins: &BTreeMap<String, String>,
    writer: &Writer,
    output: &Output,
) -> String {
    let is_another_user = |package: &String| {
        let entry = writer.record.files.get(name);
        !output.packages.contains(package)
            && entry.is_some_and(|entry| entry.needed_by.contains(package))
    };
    let shown =
        origins.get(name).filter(|shown| needed_by.contains(*shown) || is_another_user(shown));
    shown.or(needed_by.first()).cloned().unwrap_or_default()
}

/// How a file of ours begins. It names itself, so that a copy under another name is the user's.
fn lead(name: &str) -> String {
    format!("# {US} rendered {name} from ")
}

fn origin(package: &str, namespace: &str) -> String {
    format!("{} for the namespace {namespace}", readable_label(package))
}

/// `KIND_NAME.yaml`. The namespace follows if it is another than the operator's.
fn file_name(Rendered { kind, group, name, namespace, .. }: &Rendered, own: &str) -> String {
    // Kubernetes' and OLM's kinds need no group to tell them apart.
    let is_olms = SUPPORTED_KINDS.contains(&&**kind) && GROUPS_OF_OLMS_KINDS.contains(&&**group);
    let is_known = is_olms || !group.contains('.') || group.ends_with(".k8s.io");
    let kind = if is_known { kind.clone() } else { format!("{kind}.{group}") };
    // A slip can join a line of a Secret to its kind.
    let kind = if kind.contains(char::is_whitespace) { short_hash(&kind, 10) } else { kind };
    let words = [kind.to_lowercase(), name.clone(), namespace.clone()];
    let words =
        words.get(..if [own, ""].contains(&&**namespace) { 2 } else { 3 }).unwrap_or_default();
    let stem = words.join("_");
    match words.iter().all(|it| is_dns_subdomain(it)) && stem.len() <= MAX_STEM_BYTES {
        true => stem + ".yaml",
        false => generated(&stem, &stem) + ".yaml",
    }
}

/// The package that each rendered file names in its first line.
fn read_origins(writer: &Writer, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
    let mut origins = BTreeMap::new();
    for name in names.iter().filter(|name| name.ends_with(".yaml") && !is_a_namespace(name)) {
        let content = writer.read(name)?.unwrap_or_default();
        let text = decoded(&content).unwrap_or_default();
        let line = text.lines().next().unwrap_or_default().trim_end();
        if let Some(origin) =
            line.strip_prefix(&lead(name)).and_then(|rest| rest.strip_suffix(ADVICE))
        {
            origins.insert(name.clone(), origin.to_owned());
        }
    }
    Ok(origins)
}
