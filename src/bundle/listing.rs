//! What a catalog says of a bundle, which the bundle must bear out.

use semver::Version;

use crate::error::{ErrorKind, Result};
use crate::olm::{Predicate, parse_version};
use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// With its digest, if it has one.
    pub catalog: String,
    pub package: String,
    pub channel: String,
    pub version: Version,
    /// They are not stored.
    pub related_images: Vec<String>,
    /// Nor are these, so `None` unless the catalog was read.
    pub requires: Option<Vec<Predicate>>,
}

impl Listing {
    /// The way back from [`Self::request`], which does not tell the catalog.
    pub fn parse(request: &str) -> Option<Self> {
        let (rest, version) = request.rsplit_once('@')?;
        let (package, channel) = rest.split_once('/')?;
        let [catalog, package, channel] = ["", package, channel].map(String::from);
        Some(Self {
            catalog,
            package,
            channel,
            version: version.parse().ok()?,
            related_images: Vec::new(),
            requires: None,
        })
    }

    /// `NAME/CHANNEL@VERSION`, which asks that catalog for this very bundle.
    pub fn request(&self) -> String {
        format!("{}/{}@{}", self.package, self.channel, self.version)
    }

    /// Takes what the bundle says of itself. Only one of the two may have a build or a release.
    pub(super) fn confirm(&self, package: &str, version: &str) -> Result<()> {
        let version = if version.is_empty() { "0.0.0" } else { version };
        let is_listed = |it: Version| {
            let is_bare = it.build.is_empty() || self.version.build.is_empty();
            it == self.version || (is_bare && it.cmp_precedence(&self.version).is_eq())
        };
        if package == self.package && parse_version(version).is_some_and(is_listed) {
            return Ok(());
        }
        let what = format!(
            "the catalog lists it as {} {}, but it is {package} {version}",
            self.package, self.version
        );
        Err(ErrorKind::Invalid
            .because(printable(&what))
            .help("its tag may have moved since the catalog was built: tell whoever publishes the catalog"))
    }
}
