//! Gives each entry a ConfigMap key that is legal, unique, and the same on every run.

use std::collections::{HashMap, HashSet};

use super::annotations;
use super::code::Code;
use super::entry::{Entry, Folder};
use super::files::base_name;
use super::finding::Finding;
use super::location::Location;
use crate::names::{MAX_SUBDOMAIN_LENGTH as MAX_KEY_BYTES, is_key_character};
use crate::text::short_hash;

/// The key of the placeholder CSV in the later parts of a split bundle.
pub const PART_CSV_KEY: &str = "bundle-unpacker.part.json";

/// Sets each entry's key, and sorts the entries by key. Returns a finding for each collision.
pub fn assign(entries: &mut [Entry]) -> Vec<Finding> {
    // Earlier entries keep their preferred keys: manifests before metadata, first documents before
    // later ones, and then files whose names are legal keys already.
    entries.sort_by_cached_key(|entry| {
        let is_renamed = preferred_key(entry) != base_name(&entry.location.file);
        (entry.folder, entry.index > 0, is_renamed, entry.location.file.clone(), entry.index)
    });

    let mut taken = HashSet::from([annotations::FILE_NAME.to_owned(), PART_CSV_KEY.to_owned()]);
    // opm stores only a file's first document, so only those can collide for it.
    let mut files_by_key: HashMap<String, String> = HashMap::new();
    let mut findings = Vec::new();
    for entry in entries.iter_mut() {
        let preferred = preferred_key(entry);
        entry.key = free_key(entry, &preferred, &taken);
        taken.insert(entry.key.clone());
        if entry.index == 0 {
            if let Some(other_file) = files_by_key.get(&preferred) {
                findings.push(collision(entry, other_file));
            }
            files_by_key.insert(entry.key.clone(), entry.location.file.clone());
        }
    }

    entries.sort_by(|a, b| a.key.cmp(&b.key));
    findings
}

/// The preferred key, with a hash added if it is taken or too long.
fn free_key(entry: &Entry, preferred: &str, taken: &HashSet<String>) -> String {
    let folder = entry.folder.name();
    let name = base_name(&entry.location.file);
    let mut key = preferred.to_owned();
    let mut attempt = 0;
    while taken.contains(&key) || key.len() > MAX_KEY_BYTES {
        let seed = format!("{folder}/{name}/{attempt}/{}", entry.index);
        key = with_suffix(preferred, &short_hash(&seed, 8));
        attempt += 1;
    }
    key
}

fn collision(entry: &Entry, other_file: &str) -> Finding {
    let loss = match entry.folder {
        Folder::Metadata => "opm would overwrite that manifest",
        Folder::Manifests => "opm would keep only one of them",
    };
    let key = &entry.key;
    let message =
        format!("the file would share a key with {other_file}, and is stored as {key}; {loss}");
    Finding::new(Code::KeyCollision, Location::file(&entry.location.file), message)
}

/// The file's name as opm would make a key of it. Documents after the first get a number.
fn preferred_key(entry: &Entry) -> String {
    let name = base_name(&entry.location.file);
    let mut key = name.replace(|character| !is_key_character(character), "-");
    if key.starts_with("..") || key == "." || key.is_empty() {
        key.insert(0, '-');
    }
    if entry.index == 0 { key } else { with_suffix(&key, &(entry.index + 1).to_string()) }
}

/// Puts `-suffix` before the extension, and shortens the stem if the key would be too long.
fn with_suffix(key: &str, suffix: &str) -> String {
    let (stem, extension) = match key.rfind('.') {
        Some(dot) if dot > 0 && key.len() - dot <= ".yaml".len() => key.split_at(dot),
        _ => (key, ""),
    };
    let room = MAX_KEY_BYTES - "-".len() - suffix.len() - extension.len();
    format!("{stem:.room$}-{suffix}{extension}")
}
