//! Lists the images of one bundle. No I/O.

use std::collections::BTreeSet;

use super::mentions::mentions_in_bundle;
use super::words::{Unreadable, read_declared};
use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};
use crate::oci::reference::Reference;
use crate::text::printable;

/// The bundle's own image, those that its objects name, and those that its catalog relates to it.
///
/// What cannot be read is an error. A mirror that lacks an image would show that only once the
/// cluster is disconnected.
pub fn images_of(bundle: &Bundle) -> Result<Vec<Reference>> {
    // Requirements that cannot be read would leave out a dependency.
    bundle.properties()?;

    let mut found = Vec::new();
    for (object, mention) in mentions_in_bundle(bundle)? {
        let mut place = format!("\"{:.300}\" at {}", mention.text, mention.pointer);
        if !object.is_empty() {
            place += &format!(" of {object}");
        }
        found.push((place, mention.image));
    }
    let related = bundle.origin.listing.iter().flat_map(|listing| &listing.related_images);
    for text in bundle.origin.image.iter().chain(related) {
        if let Some(image) = read_declared(text) {
            found.push((format!("\"{text:.300}\" in its catalog"), image));
        }
    }

    let name = printable(bundle.name());
    let mut images = Vec::new();
    let mut faults = BTreeSet::new();
    for (place, image) in found {
        let place = printable(&place);
        match image {
            Ok(image) => images.push(image),
            Err(Unreadable::Invalid(why)) => {
                faults.insert(format!("\n  {place}: {why}"));
            }
            Err(Unreadable::Doubtful(why)) => {
                let help = "if the operator makes an image's name of it, copy that image too";
                tracing::warn!(help, "{name}: {place} is not listed: {why}");
            }
        }
    }
    if faults.is_empty() {
        return Ok(images);
    }
    let lines: String = faults.into_iter().collect();
    Err(ErrorKind::Invalid
        .because(format!("{name} names an image that cannot be read:{lines}"))
        .help("correct the name; for a published bundle, in a copy from unpack --output-dir"))
}
