//! Gets a bundle's files back from its ConfigMaps, whether we or opm wrote them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::configmap::{ConfigMapExt, LaterSlot, PartPosition};
use super::split::part_name;
use super::{hash, labels};
use crate::bundle::{self, Annotations, File, FileBudget, Files, PART_CSV_KEY};
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::ObjectExt;

/// The content of each key.
type Contents = BTreeMap<String, Vec<u8>>;

/// `later` has what the cluster holds under the names of the other parts, in order. An empty
/// ConfigMap stands for one that is missing.
pub fn restore(first: &ConfigMap, later: &[ConfigMap]) -> Result<Files> {
    check_first_part(first)?;
    let mut budget = FileBudget::default();
    let mut contents = decode(first, &mut budget)?;
    for (part, place) in later.iter().zip(first.later_slots()) {
        check_later_part(first, part, place)?;
        let mut more = decode(part, &mut budget)?;
        more.remove(PART_CSV_KEY);
        contents.append(&mut more);
    }
    let annotations = Annotations::stored_in(first.annotations());
    check_hash(first, &annotations, &contents)?;

    let annotations_file = annotations.restore_file(first.annotation_opt(labels::ANNOTATIONS_FILE));
    let mut files = Files { annotations: Some(annotations_file), ..Files::default() };
    add_to_folders(&mut files, first, contents);
    files.origin.image = first.annotations().get(labels::SOURCE_IMAGE).cloned();
    files.origin.digest = first.annotations().get(labels::SOURCE_DIGEST).cloned();
    files.origin.recorded = first.verification();
    Ok(files)
}

fn add_to_folders(files: &mut Files, first: &ConfigMap, contents: Contents) {
    let is_ours = first.annotation_opt(labels::FORMAT).is_some();
    let metadata_keys: BTreeSet<_> = first.annotation(labels::METADATA_KEYS).split(',').collect();
    for (key, content) in contents {
        // opm does not record which folder a file came from.
        let is_metadata = if is_ours {
            metadata_keys.contains(key.as_str())
        } else {
            bundle::looks_like_metadata(&key, &content)
        };
        if is_metadata {
            files.metadata.push(File::new(format!("metadata/{key}"), content));
        } else {
            files.manifests.push(File::new(format!("manifests/{key}"), content));
        }
    }
}

fn check_first_part(first: &ConfigMap) -> Result<()> {
    let invalid =
        |why: &str| ErrorKind::Invalid.because(format!("configmap/{} {why}", first.name()));
    if first.is_empty() {
        return Err(invalid("is empty: nothing has been unpacked into it yet"));
    }
    if !first.holds_a_bundle() {
        let help = "name one that bundle-unpacker or opm wrote";
        return Err(invalid("does not hold a bundle").help(help));
    }
    if let Some(format) = first.annotation_opt(labels::FORMAT)
        && ![labels::FORMAT_1, labels::FORMAT_2].contains(&format)
    {
        let why = format!("is in format {format:.20}, which this release does not know");
        return Err(invalid(&why).help("upgrade bundle-unpacker"));
    }
    let PartPosition { index, count } = first.position();
    if index > 0 {
        return Err(invalid(&format!("is part {} of {count} of a bundle", index + 1))
            .help("name the first part, whose name lacks the -part suffix"));
    }
    Ok(())
}

fn check_later_part(first: &ConfigMap, part: &ConfigMap, place: LaterSlot) -> Result<()> {
    if part.is_part_of(first, place.index) {
        return Ok(());
    }
    let fault = if part.is_empty() { "is missing" } else { "belongs to another version" };
    let name = part_name(first.name(), place.slot);
    let (number, count) = (place.index + 1, first.position().count);
    Err(not_whole(first, &format!("part {number} of {count}, configmap/{name}, {fault}")))
}

fn check_hash(first: &ConfigMap, annotations: &Annotations, contents: &Contents) -> Result<()> {
    // opm stores no hash.
    let Some(expected) = first.content_hash() else { return Ok(()) };
    let digests = contents.iter().map(|(key, content)| (key.as_str(), hash::digest(content)));
    if hash::content_hash(&annotations.to_stored(), &digests.collect()) != expected {
        return Err(not_whole(first, "its content does not match its hash"));
    }
    Ok(())
}

fn not_whole(first: &ConfigMap, fault: &str) -> Error {
    ErrorKind::Invalid
        .because(format!("configmap/{} is not a whole bundle: {fault}", first.name()))
        .help("it was edited, or its writer was interrupted: unpack the bundle into it again")
}

fn decode(configmap: &ConfigMap, budget: &mut FileBudget) -> Result<Contents> {
    let mut contents = BTreeMap::new();
    for key in configmap.keys() {
        // OLM ignores `data` in a gzipped ConfigMap.
        if is_gzipped(configmap) && configmap.text_values().contains_key(key) {
            continue;
        }
        let undecodable = || not_whole(configmap, &format!("the key {key} does not decode"));
        let reader = content_of(configmap, key).ok_or_else(undecodable)?;
        // Reading stops one byte past the limit on bundles, which the budget then reports.
        let mut reader = reader.take(bundle::MAX_BUNDLE_BYTES + 1);
        let mut content = Vec::new();
        reader.read_to_end(&mut content).map_err(|_| undecodable())?;
        budget.admit(key, content.len() as u64)?;
        contents.insert(key.to_owned(), content);
    }
    Ok(contents)
}

/// Reads the file under `key`. Gives `None` if the value is not in the ConfigMap's encoding.
pub(super) fn content_of<'a>(configmap: &'a ConfigMap, key: &str) -> Option<Box<dyn Read + 'a>> {
    let binary = configmap.binary_values().get(key).map(|value| value.0.as_slice());
    if is_gzipped(configmap) {
        let gzipped = BASE64_STANDARD.decode(binary?.trim_ascii_end()).ok()?;
        return Some(Box::new(MultiGzDecoder::new(Cursor::new(gzipped))));
    }
    let text = configmap.text_values().get(key).map(String::as_bytes);
    Some(Box::new(text.or(binary)?))
}

fn is_gzipped(configmap: &ConfigMap) -> bool {
    configmap.annotation(labels::CONTENT_ENCODING) == labels::GZIP_BASE64
}
