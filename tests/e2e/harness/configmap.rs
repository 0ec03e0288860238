//! Decodes a ConfigMap as OLM's reader does, with none of our own code.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::files_in;

/// The content of each key.
pub fn stored_files(configmap: &Value) -> BTreeMap<String, Vec<u8>> {
    let gzipped = configmap["metadata"]["annotations"]["olm.contentEncoding"] == "gzip+base64";
    let field = if gzipped { "binaryData" } else { "data" };
    let values = configmap[field].as_object().into_iter().flatten();
    values
        .map(|(key, value)| {
            let text = value.as_str().unwrap();
            (key.clone(), if gzipped { inflate(text) } else { text.into() })
        })
        .collect()
}

/// One base64 is the API's, and the other is OLM's.
fn inflate(text: &str) -> Vec<u8> {
    let gzip = BASE64_STANDARD.decode(BASE64_STANDARD.decode(text).unwrap()).unwrap();
    let mut content = Vec::new();
    flate2::read::MultiGzDecoder::new(gzip.as_slice()).read_to_end(&mut content).unwrap();
    content
}

/// The content of each file in a bundle directory's `manifests/`.
pub fn manifests_of(bundle: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = files_in(&bundle.join("manifests")).into_iter();
    files.map(|(name, content)| (name.display().to_string(), content)).collect()
}

/// Asserts that a ConfigMap holds each manifest of a bundle directory, byte for byte, and nothing
/// that is not in the bundle.
#[track_caller]
pub fn assert_stores(configmap: &Value, bundle: &Path) {
    let mut stored = stored_files(configmap);
    for (name, content) in manifests_of(bundle) {
        assert!(stored.remove(&name) == Some(content), "{name} is absent or differs");
    }
    for (name, content) in stored {
        let source = std::fs::read(bundle.join("metadata").join(&name)).ok();
        assert!(source == Some(content), "{name} is not from the bundle");
    }
}
