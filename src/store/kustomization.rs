//! Writes rendered objects into a directory: a file for each, and a `kustomization.yaml`.
//!
//! People keep the directory in Git, add files to it and edit the kustomization. So a line at the top
//! of each of our files says whose it is, and of the kustomization only `resources` is ours.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, BufRead, Read};
use std::path::Path;

use serde_json::{Value, json};

use crate::bundle::SUPPORTED_KINDS;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Json, US, merge};
use crate::names::{generated, is_dns_subdomain, readable_label};
use crate::render::Rendered;
use crate::text::{decoded, printable};
use crate::yaml::{self, to_yaml};

/// kustomize takes any one of these.
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const NEW_KUSTOMIZATION: &str =
    "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";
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
    let files = BTreeMap::from_iter(objects.iter().map(|it| (file_name(it, namespace), it)));
    let earlier = origins(directory).map_err(cannot)?;
    let ours = BTreeSet::from_iter(objects.iter().map(|it| origin(&it.package, namespace)));
    for (name, object) in &files {
        let (path, is_the_same) =
            (directory.join(name), |it: &str| it.lines().skip(1).eq(object.text.lines()));
        match earlier.get(name) {
            Some(None) => return Err(refusal(&path, "exists, and `render` did not write it")),
            Some(Some(other))
                if !ours.contains(other)
                    && !is_the_same(&fs::read_to_string(&path).map_err(cannot)?) =>
            {
                return Err(refusal(&path, &format!("has another object, from {other}")));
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
    let stale = earlier
        .into_iter()
        .filter(|(_, origin)| origin.as_ref().is_some_and(|it| ours.contains(it)));
    let stale = Vec::from_iter(stale.map(|(name, _)| name).filter(|it| !is_needed(it)));
    let names = Vec::from_iter(objects.iter().map(|it| file_name(it, namespace)));
    let kustomization =
        listing(before.as_deref().unwrap_or(NEW_KUSTOMIZATION.as_bytes()), &names, &stale)
            .map_err(|why| refusal(&path, &format!("cannot be brought up to date: {why}")))?;

    for (name, Rendered { package, text, .. }) in files {
        let text = format!("{}{}{ADVICE}\n{text}", lead(&name), origin(package, namespace));
        replace(&directory.join(name), &text).map_err(cannot)?;
    }
    kustomization.iter().try_for_each(|text| replace(&path, text)).map_err(cannot)?;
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

/// The kustomization with `ours` among its resources and `stale` not, unless it is so already.
fn listing(before: &[u8], ours: &[String], stale: &[String]) -> Result<Option<String>, String> {
    let mut expected = match yaml::to_values(before)?.as_slice() {
        [] => return listing(NEW_KUSTOMIZATION.as_bytes(), ours, stale),
        [only] if !matches!(only.at("resources"), Value::Null | Value::Array(_)) => {
            return Err("its `resources` is not a list".into());
        }
        [only] if only.is_object() => only.clone(),
        _ => return Err("it is not one map".into()),
    };
    let (listed, known) =
        (expected.items("resources"), BTreeSet::from_iter(ours.iter().chain(stale)));
    let is_theirs = |it: &&Value| !known.contains(&it.text("").trim_start_matches("./").to_owned());
    let ours = ours.iter().map(|name| Value::from(&**name));
    let resources = Value::from_iter(listed.iter().filter(is_theirs).cloned().chain(ours));
    if resources == *expected.at("resources") {
        return Ok(None);
    }
    let block = to_yaml(&json!({"resources": resources}));
    merge(&mut expected, json!({"resources": resources}));
    let spliced = with_block(&decoded(before)?, "resources:", &block);
    let is_right = yaml::to_values(spliced.as_bytes()).is_ok_and(|it| it == [expected.clone()]);
    Ok(Some(if is_right { spliced } else { to_yaml(&expected) }))
}

/// Puts `block` in the place of the top-level member that starts with `key`, and keeps every comment.
fn with_block(text: &str, key: &str, block: &str) -> String {
    let lines = Vec::from_iter(text.lines());
    let (head, rest) = lines.split_at(lines.iter().take_while(|it| !it.starts_with(key)).count());
    let is_within = |line: &&&str| line.is_empty() || line.starts_with([' ', '-', '#']);
    let within = rest.iter().skip(1).take_while(is_within).count();
    let (old, tail) = rest.split_at(rest.len().min(within + 1));
    let remarks = old.iter().filter_map(|line| match line.trim_start().starts_with('#') {
        false if !line.trim().is_empty() => line.get(line.find(" #")? + 1..),
        _ => Some(*line),
    });
    let all = head.iter().copied().chain(block.lines()).chain(remarks).chain(tail.iter().copied());
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    all.flat_map(|line| [line, ending]).collect()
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
