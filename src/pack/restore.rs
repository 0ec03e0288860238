//! The way back: from ConfigMaps, ours or opm's, to a bundle's files.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;

use super::configmap::ConfigMap;
use super::split::part_name;
use super::{hash, labels};
use crate::bundle::{self, Annotations, File, FileBudget, Files, PART_CSV_KEY};
use crate::error::{Error, ErrorKind, Result};

/// `later` has what the cluster holds under the names of the other parts, in order. One that
/// is missing is empty.
pub fn restore(first: &ConfigMap, later: &[ConfigMap]) -> Result<Files> {
    check_first(first)?;
    let mut budget = FileBudget::default();
    let mut contents = decode(first, &mut budget)?;
    for ((part, slot), index) in later.iter().zip(first.slots()).zip(1..) {
        check_part(first, part, index, slot)?;
        let mut values = decode(part, &mut budget)?;
        values.remove(PART_CSV_KEY);
        contents.append(&mut values);
    }
    let stored = first.metadata.annotations.clone().unwrap_or_default();
    let annotations = Annotations::stored_in(&stored);
    let digests = contents.iter().map(|(key, content)| (key.as_str(), hash::digest(content)));
    let actual = || hash::content_hash(&annotations.to_stored(), &digests.collect());
    if first.annotation(labels::CONTENT_HASH).is_some_and(|hash| hash != actual()) {
        return Err(torn(first, "its content does not match its hash"));
    }

    let metadata_keys: Vec<_> =
        first.annotation(labels::METADATA_KEYS).unwrap_or_default().split(',').collect();
    let file = annotations.restore_file(first.annotation(labels::ANNOTATIONS_FILE));
    let mut files = Files { annotations: Some(file), ..Files::default() };
    for (key, content) in contents {
        let is_metadata = match first.annotation(labels::FORMAT) {
            Some(_) => metadata_keys.contains(&key.as_str()),
            None => bundle::looks_like_metadata(&key, &content),
        };
        if is_metadata {
            files.metadata.push(File::new(format!("metadata/{key}"), content));
        } else {
            files.manifests.push(File::new(format!("manifests/{key}"), content));
        }
    }
    files.origin.image = stored.get(labels::SOURCE_IMAGE).cloned();
    files.origin.digest = stored.get(labels::SOURCE_DIGEST).cloned();
    files.origin.recorded = first.verification();
    Ok(files)
}

fn check_first(first: &ConfigMap) -> Result<()> {
    let invalid =
        |why: &str| ErrorKind::Invalid.because(format!("configmap/{} {why}", first.name()));
    Err(match (first.annotation(labels::FORMAT), first.part()) {
        _ if first.is_empty() => invalid("is empty: nothing has been unpacked into it yet"),
        _ if !first.holds_a_bundle() => {
            invalid("does not hold a bundle").help("name one that bundle-unpacker or opm wrote")
        }
        (Some(format), _) if ![labels::FORMAT_1, labels::FORMAT_2].contains(&format) => {
            invalid(&format!("is in format {format:.20}, which this release does not know"))
                .help("upgrade bundle-unpacker")
        }
        (_, (index @ 1.., count)) => {
            invalid(&format!("is part {} of {count} of a bundle", index + 1))
                .help("name the first part, whose name lacks the -part suffix")
        }
        _ => return Ok(()),
    })
}

fn check_part(first: &ConfigMap, part: &ConfigMap, index: usize, slot: usize) -> Result<()> {
    let (name, count) = (part_name(first.name(), slot), first.part().1);
    let fault = if part.is_empty() {
        "is missing"
    } else if !part.follows(first, index) {
        "belongs to another version"
    } else {
        return Ok(());
    };
    Err(torn(first, &format!("part {} of {count}, configmap/{name}, {fault}", index + 1)))
}

fn torn(first: &ConfigMap, fault: &str) -> Error {
    ErrorKind::Invalid
        .because(format!("configmap/{} is not a whole bundle: {fault}", first.name()))
        .help("it was edited, or its writer was interrupted: unpack the bundle into it again")
}

fn decode(configmap: &ConfigMap, budget: &mut FileBudget) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut contents = BTreeMap::new();
    for key in configmap.keys() {
        // Like OLM, read no `data` beside gzipped values.
        if is_gzipped(configmap) && configmap.data.contains_key(key) {
            continue;
        }
        let undecodable = || torn(configmap, &format!("the key {key} does not decode"));
        let reader = content_of(configmap, key).ok_or_else(undecodable)?;
        // It stops one byte past the limit on bundles, which the budget then reports.
        let (mut reader, mut content) = (reader.take(bundle::MAX_BUNDLE_BYTES + 1), Vec::new());
        reader.read_to_end(&mut content).map_err(|_| undecodable())?;
        budget.admit(key, content.len() as u64)?;
        contents.insert(key.to_owned(), content);
    }
    Ok(contents)
}

/// The file under a key. `None` if the value is not in the ConfigMap's encoding.
pub(super) fn content_of<'a>(configmap: &'a ConfigMap, key: &str) -> Option<Box<dyn Read + 'a>> {
    let binary = configmap.binary_data.get(key).map(|value| value.0.as_slice());
    if !is_gzipped(configmap) {
        return Some(Box::new(configmap.data.get(key).map(String::as_bytes).or(binary)?));
    }
    let gzipped = BASE64_STANDARD.decode(binary?.trim_ascii_end()).ok()?;
    Some(Box::new(MultiGzDecoder::new(Cursor::new(gzipped))))
}

fn is_gzipped(configmap: &ConfigMap) -> bool {
    configmap.annotation(labels::CONTENT_ENCODING) == Some(labels::GZIP_BASE64)
}
