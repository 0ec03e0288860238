//! Gives each entry a ConfigMap key that is legal, unique, and the same on every run.

use std::collections::HashMap;

use super::annotations;
use super::code::Code;
use super::entry::{Entry, Folder};
use super::files::base_name;
use super::finding::{Finding, Location};
use crate::names::{MAX_SUBDOMAIN_LENGTH as MAX_KEY_BYTES, is_key_character};
use crate::text::short_hash;

/// The key of the stand-in CSV in the later parts of a split bundle.
pub const PART_CSV_KEY: &str = "bundle-unpacker.part.json";

/// Sorts the entries by their new keys.
pub fn assign(entries: &mut [Entry]) -> Vec<Finding> {
    // A manifest has first claim, and among manifests one whose name needs no change.
    entries.sort_by_cached_key(|entry| {
        let is_renamed = preferred_key(entry) != base_name(&entry.location.file);
        (entry.folder, entry.index > 0, is_renamed, entry.location.file.clone(), entry.index)
    });
    let mut findings = Vec::new();
    let mut holders: HashMap<_, Option<String>> =
        HashMap::from([annotations::FILE_NAME, PART_CSV_KEY].map(|key| (key.to_owned(), None)));
    for entry in entries.iter_mut() {
        let preferred = preferred_key(entry);
        let (mut key, mut attempt) = (preferred.clone(), 0);
        while holders.contains_key(&key) || key.len() > MAX_KEY_BYTES {
            let (folder, name) = (entry.folder.name(), base_name(&entry.location.file));
            let identity = format!("{folder}/{name}/{attempt}/{}", entry.index);
            key = with_suffix(&preferred, &short_hash(&identity, 8));
            attempt += 1;
        }
        if let (0, Some(Some(holder))) = (entry.index, holders.get(&preferred)) {
            findings.push(collision(entry, holder, &key));
        }
        holders.insert(key.clone(), (entry.index == 0).then(|| entry.location.file.clone()));
        entry.key = key;
    }
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    findings
}

fn collision(entry: &Entry, holder: &str, key: &str) -> Finding {
    let loss = match entry.folder {
        Folder::Metadata => "opm would overwrite that manifest",
        Folder::Manifests => "opm would keep only one of them",
    };
    let message =
        format!("the file would share a key with {holder}, and is stored as {key}; {loss}");
    Finding::new(Code::KeyCollision, Location::file(&entry.location.file), message)
}

/// The file's name as opm would spell it, numbered from the second document on.
fn preferred_key(entry: &Entry) -> String {
    let legal = |c: char| if is_key_character(c) { c } else { '-' };
    let mut key: String = base_name(&entry.location.file).chars().map(legal).collect();
    if key.starts_with("..") || key == "." || key.is_empty() {
        key.insert(0, '-');
    }
    if entry.index == 0 { key } else { with_suffix(&key, &(entry.index + 1).to_string()) }
}

/// Puts `-suffix` before the extension, and shortens the rest if need be.
fn with_suffix(key: &str, suffix: &str) -> String {
    let dot = key.rfind('.').filter(|&dot| dot > 0 && key.len() - dot <= ".yaml".len());
    let (stem, extension) = key.split_at(dot.unwrap_or(key.len()));
    let room = MAX_KEY_BYTES - 1 - suffix.len() - extension.len();
    format!("{stem:.room$}-{suffix}{extension}")
}
