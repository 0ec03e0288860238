//! The way back: from ConfigMaps, ours or opm's, to a bundle's files.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;

use super::configmap::ConfigMap;
use super::split::part_name;
use super::{hash, labels};
use crate::bundle::{self, ANNOTATIONS_FILE, Annotations, Budget, File, Files, PART_CSV_KEY};
use crate::error::{Error, ErrorKind, Result};

/// `later` has what the cluster holds under the names of the other parts, in order. One that
/// is missing is empty.
pub fn restore(first: &ConfigMap, later: &[ConfigMap]) -> Result<Files> {
    check_first(first)?;
    let mut budget = Budget::default();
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

    let metadata_keys: Vec<_> = match first.annotation(labels::FORMAT) {
        Some(_) => first.annotation(labels::METADATA_KEYS).unwrap_or_default().split(',').collect(),
        None => bundle::KNOWN_METADATA_FILES.into(),
    };
    let file = File::new(format!("metadata/{ANNOTATIONS_FILE}"), annotations.to_file());
    let mut files = Files { annotations: Some(file), ..Files::default() };
    for (key, content) in contents {
        let (folder, list) = match metadata_keys.contains(&key.as_str()) {
            true => ("metadata", &mut files.metadata),
            false => ("manifests", &mut files.manifests),
        };
        list.push(File::new(format!("{folder}/{key}"), content));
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

fn decode(configmap: &ConfigMap, budget: &mut Budget) -> Result<BTreeMap<String, Vec<u8>>> {
    let is_gzipped = configmap.annotation(labels::CONTENT_ENCODING) == Some(labels::GZIP_BASE64);
    // Like OLM, read no `data` beside gzipped values.
    let texts = configmap.data.iter().filter(|_| !is_gzipped);
    let texts = texts.map(|(key, text)| (key, Some(text.clone().into_bytes())));
    let binaries = configmap.binary_data.iter();
    let binaries = binaries
        .map(|(key, it)| (key, if is_gzipped { gunzip(&it.0) } else { Some(it.0.clone()) }));
    let admit = |(key, content): (&String, Option<Vec<u8>>)| {
        let content =
            content.ok_or_else(|| torn(configmap, &format!("the key {key} does not decode")))?;
        budget.admit(key, content.len() as u64)?;
        Ok((key.clone(), content))
    };
    texts.chain(binaries).map(admit).collect()
}

/// It stops one byte past the limit on bundles, which the budget then reports.
fn gunzip(base64_text: &[u8]) -> Option<Vec<u8>> {
    let gzipped = BASE64_STANDARD.decode(base64_text.trim_ascii_end()).ok()?;
    let mut reader = MultiGzDecoder::new(gzipped.as_slice()).take(bundle::MAX_BUNDLE_BYTES + 1);
    let mut content = Vec::new();
    reader.read_to_end(&mut content).ok().map(|_| content)
}
