//! Tells whether two bundles would install the same. No I/O.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::bundle::{Bundle, CSV_KIND};
use crate::error::Result;
use crate::k8s::merge;

/// 64 bits tell one author's builds apart, and keep the pods' annotations short.
const DIGITS: usize = 16;

/// Of what the objects mean, whatever their files' names, comments, layout and encoding.
pub fn of_meaning<'a>(package: &str, objects: impl Iterator<Item = &'a Value>) -> String {
    let digest = |object: &Value| {
        let mut object = object.clone();
        // Generators write these, and OLM or the API server overwrites them.
        let metadata = json!({"namespace": null, "creationTimestamp": null});
        merge(&mut object, json!({"metadata": metadata, "status": null}));
        object.sort_all_objects();
        Sha256::digest(object.to_string())
    };
    let mut digests: Vec<_> = objects.map(digest).collect();
    digests.sort();
    combined(package, digests)
}

pub fn of_bundle(bundle: &Bundle) -> Result<String> {
    let objects: Vec<_> =
        bundle.objects().map(|(entry, _)| entry.respelled()).collect::<Result<_>>()?;
    Ok(of_meaning(bundle.package(), objects.iter()))
}

/// The one that the first release gave, which made JSON of a CSV that was to have pull Secrets.
pub fn of_bytes(bundle: &Bundle, has_pull_secrets: bool) -> Result<String> {
    let mut digests = Vec::new();
    for (entry, object) in bundle.objects() {
        digests.push(match has_pull_secrets && object.kind == CSV_KIND {
            true => Sha256::digest(entry.respelled()?.to_string()),
            false => Sha256::digest(&entry.content),
        });
    }
    Ok(combined(bundle.package(), digests))
}

fn combined(package: &str, digests: Vec<impl AsRef<[u8]>>) -> String {
    let hash = digests.into_iter().fold(Sha256::new_with_prefix(package), Sha256::chain_update);
    hex::encode(hash.finalize()).chars().take(DIGITS).collect()
}
