//! Turns the bundles that a catalog's resolver has chosen into the images to pull.

use super::address::Source;
use crate::bundle::Listing;
use crate::catalog::{Choice, Request, Resolution};
use crate::error::{ErrorKind, Result};
use crate::reason::Reason;
use crate::text::printable;

/// Logs what was chosen, and returns the image of each choice.
pub fn sources_of(resolution: Resolution) -> Result<Vec<Source>> {
    resolution.log_warnings().into_iter().map(source_of).collect()
}

fn source_of(choice: Choice) -> Result<Source> {
    let Choice { catalog, package, channel, version, related_images, requires, .. } = choice;
    let requires = Some(requires);
    let listing = Listing { catalog, package, channel, version, related_images, requires };
    let request = format!("{}{}", Request::PREFIX, listing.request());
    let chose = format!("chose {request} from {}: {}", listing.catalog, choice.reason);
    tracing::info!("{}", printable(&chose));

    let name = printable(&choice.name);
    let image = &choice.image;
    if image.is_empty() {
        let what = format!("{name} has no image: its manifests are in the catalog itself");
        return Err(ErrorKind::Unavailable
            .because(what)
            .help("only OLM can install such a bundle"));
    }

    // This is parsed only as an image, so that a catalog can never name a file of this machine.
    let mut source = Source::image(image).map_err(|_| {
        let what = format!("the image of {name} is no reference: {}", printable(image));
        ErrorKind::Invalid.because(what).reason(Reason::InvalidCatalog)
    })?;
    source.listing = Some(listing.into());
    Ok(source)
}
