//! Where a bundle's image may be pulled from.

use serde_json::Value;

use crate::error::{ErrorKind, Result};
use crate::oci::mirrors::{MirrorFlag, Mirrors, conf, sets};
use crate::oci::reference::Reference;
use crate::oci::registry::PullOptions;
use crate::source::Source;

pub struct Places(Mirrors);

impl Places {
    pub fn read(pull: &PullOptions, mirror_sets: &[Value]) -> Result<Self> {
        let mut mirrors = Mirrors { sets: sets::tables(mirror_sets)?, ..Mirrors::default() };
        for flag in pull.mirrors.iter().filter(|flag| !flag.is_empty()) {
            mirrors.flags.push(MirrorFlag::parse(flag)?);
        }
        if let Some(path) = &pull.registries_conf {
            mirrors.conf = conf::read(path)?;
        }
        Ok(Self(mirrors))
    }

    /// The image's mirrors and its own registry, but for those that are blocked. It fails if none is
    /// left, since a node that does the pulling would know nothing of the block.
    pub fn of(&self, image: &Source) -> Result<Vec<Reference>> {
        let Some(reference) = image.reference() else { return Ok(Vec::new()) };
        let (mut open, mut block) = (Vec::new(), None);
        for endpoint in self.0.endpoints(reference)? {
            match endpoint.blocked_by {
                Some(what) => block = Some(what),
                None => open.push(endpoint.reference),
            }
        }
        match block {
            Some(what) if open.is_empty() => Err(ErrorKind::Unavailable
                .because(format!("cannot pull {image}: it is blocked by {what}"))
                .help("name a mirror that has the image, or lift the block")),
            _ => Ok(open),
        }
    }
}
