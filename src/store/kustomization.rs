//! Writes rendered objects into a directory: a file for each, and a `kustomization.yaml`.
//!
//! People keep the directory in Git, add files to it and edit the kustomization. So a line at the top
//! of each of our files says whose it is, and of the kustomization only `resources` is ours.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, BufRead, Read};
use std::path::Path;

use super::resources::Update;
use crate::bundle::SUPPORTED_KINDS;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Kind, US};
use crate::names::{generated, is_dns_subdomain, readable_label};
use crate::render::Rendered;
use crate::text::{decoded, printable};

/// kustomize takes any one of these.
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const ADVICE: &str = ". Make changes in the kustomization.";
/// Of a file's name without its ending. File systems allow 255 bytes.
const MAX_STEM_BYTES: usize = 200;

/// Gives the files that it removed, which an earlier version of one of the packages had.
pub fn write(objects: &[Rendered], namespace: &str, directory: &Path) -> Result<Vec<String>> {
    let cannot = |error: io::Error| {
        ErrorKind::Unforeseen.because(format!("cannot write to {}: {error}", directory.display()))
    };
    if directory.exists() && !directory.is_dir() {
        return Err(refusal(directory, "is not a directory"));
    }
    fs::create_dir_all(directory).map_err(cannot)?;
    let earlier = origins(directory).map_err(cannot)?;
    let names = Vec::from_iter(objects.iter().map(|it| file_name(it, namespace)));
    let mut files = BTreeMap::from_iter(names.iter().zip(objects));
    // People label the Namespace, for one to admit privileged pods.
    files.retain(|name, it| !(it.kind == Kind::NAMESPACE.name && earlier.contains_key(*name)));
    let ours = BTreeSet::from_iter(objects.iter().map(|it| origin(&it.package, namespace)));
    for (name, object) in &files {
        let (path, is_the_same) =
            (directory.join(name), |it: &str| it.lines().skip(1).eq(object.text.lines()));
        match earlier.get(*name) {
            Some(None) => {
                return Err(refusal(&path, "exists, and its first line is not that of `render`"));
            }
            Some(Some(other))
                if !ours.contains(other)
                    && !is_the_same(&fs::read_to_string(&path).map_err(cannot)?) =>
            {
                let refusal = refusal(&path, &format!("has another object, from {other}"));
                return Err(refusal.help("give each install an --output-dir of its own"));
            }
            _ => {}
        }
    }
    let name = KUSTOMIZATIONS.into_iter().find(|name| earlier.contains_key(*name));
    let path = directory.join(name.unwrap_or(KUSTOMIZATIONS[0]));
    if path.is_symlink() {
        return Err(refusal(&path, "is a link"));
    }
    let before = name.map(|_| fs::read(&path)).transpose().map_err(cannot)?;

    // A tool that prunes would delete the Namespace with all that is in it.
    let is_needed = |name: &String| files.contains_key(name) || name.starts_with("namespace_");
    let stale = earlier.iter().filter(|(_, it)| it.as_ref().is_some_and(|it| ours.contains(it)));
    let stale = Vec::from_iter(stale.map(|it| it.0.clone()).filter(|it| !is_needed(it)));
    let was_rendered = &|name: &str| earlier.get(name).is_some_and(Option::is_some);
    let kustomization = Update { rendered: &names, stale: &stale, was_rendered }
        .apply(&before.unwrap_or_default())
        .map_err(|why| refusal(&path, &format!("cannot be brought up to date: {why}")))?;

    // First, or after a crash the new files would seem to be left out on purpose.
    kustomization.iter().try_for_each(|text| replace(&path, text)).map_err(cannot)?;
    for (name, Rendered { package, text, .. }) in files {
        let text = format!("{}{}{ADVICE}\n{text}", lead(name), origin(package, namespace));
        replace(&directory.join(name), &text).map_err(cannot)?;
    }
    stale.iter().try_for_each(|name| fs::remove_file(directory.join(name))).map_err(cannot)?;
    Ok(stale)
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
    // Ours and OLM's kinds need no group to tell them apart.
    let is_known =
        SUPPORTED_KINDS.contains(&&**kind) || !group.contains('.') || group.ends_with(".k8s.io");
    let kind = if is_known { kind.clone() } else { format!("{kind}.{group}") };
    let words = [kind.to_lowercase(), name.clone(), namespace.clone()];
    let words =
        words.get(..if [own, ""].contains(&&**namespace) { 2 } else { 3 }).unwrap_or_default();
    let stem = words.join("_");
    match words.iter().all(|it| is_dns_subdomain(it)) && stem.len() <= MAX_STEM_BYTES {
        true => stem + ".yaml",
        false => generated(&stem, &stem) + ".yaml",
    }
}

/// By the name of each entry. Only a plain file that we wrote has one.
fn origins(directory: &Path) -> io::Result<BTreeMap<String, Option<String>>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(directory)? {
        let (entry, mut line) = (entry?, Vec::new());
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_file() && name.ends_with(".yaml") {
            io::BufReader::new(fs::File::open(entry.path())?.take(512))
                .read_until(b'\n', &mut line)?;
        }
        let line = decoded(&line).unwrap_or_default();
        let origin =
            line.trim_end().strip_prefix(&lead(&name)).and_then(|it| it.strip_suffix(ADVICE));
        all.insert(name, origin.map(Into::into));
    }
    Ok(all)
}

/// Whole or not at all.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{US}-{}", std::process::id()));
    let file = fs::File::create_new(&draft);
    let written = file.and_then(|mut it| {
        fs::metadata(path).iter().try_for_each(|old| it.set_permissions(old.permissions()))?;
        io::Write::write_all(&mut it, text.as_bytes())
    });
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn refusal(path: &Path, why: &str) -> Error {
    ErrorKind::Usage
        .because(printable(&format!("{} {why}", path.display())))
        .help("correct or move it, or choose another --output-dir")
}
