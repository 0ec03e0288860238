//! A hash that is equal for two bundles if they would install the same objects. No I/O.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::toolbox::json::set;

/// 64 bits are enough to tell one author's builds apart, and keep the pods' annotations short.
const HEX_DIGITS: usize = 16;

/// The order of the objects does not count, and neither does anything about their files.
pub fn of_objects<'a>(package: &str, objects: impl IntoIterator<Item = &'a Value>) -> String {
    let mut digests = Vec::new();
    for object in objects {
        digests.push(Sha256::digest(normalized(object).to_string()));
    }
    digests.sort();
    combine(package, &digests)
}

/// Blanks the fields that generators write, and that OLM or the API server overwrites. They are set
/// to null and not removed, because the fingerprints of installed operators were made that way.
fn normalized(object: &Value) -> Value {
    let mut object = object.clone();
    for path in ["metadata/namespace", "metadata/creationTimestamp", "status"] {
        set(&mut object, path, Value::Null);
    }
    object.sort_all_objects();
    object
}

/// Makes one fingerprint from the digests of a package's objects.
pub fn combine(package: &str, digests: &[impl AsRef<[u8]>]) -> String {
    let mut hasher = Sha256::new_with_prefix(package);
    for digest in digests {
        hasher.update(digest);
    }
    let mut fingerprint = hex::encode(hasher.finalize());
    fingerprint.truncate(HEX_DIGITS);
    fingerprint
}
