//! What a catalog says about a bundle, and the check that the bundle agrees.

use semver::Version;

use crate::error::{ErrorKind, Result};
use crate::olm::{Csv, Predicate, parse_version};
use crate::reason::Reason;
use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// The catalog's reference, with its digest if it has one.
    pub catalog: String,
    pub package: String,
    pub channel: String,
    /// Its build metadata is the bundle's release.
    pub version: Version,
    /// A ConfigMap does not store these, so they are empty unless the catalog was read.
    pub related_images: Vec<String>,
    /// `None` unless the catalog was read, for the same reason.
    pub requires: Option<Vec<Predicate>>,
}

impl Listing {
    /// Parses the result of [`Self::request`], which does not name the catalog.
    #[cfg(feature = "cli")]
    pub fn parse(request: &str) -> Option<Self> {
        let (rest, version) = request.rsplit_once('@')?;
        let (package, channel) = rest.split_once('/')?;
        Some(Self {
            catalog: String::new(),
            package: package.into(),
            channel: channel.into(),
            version: version.parse().ok()?,
            related_images: Vec::new(),
            requires: None,
        })
    }

    /// `NAME/CHANNEL@VERSION`, which asks the catalog for exactly this bundle.
    pub fn request(&self) -> String {
        format!("{}/{}@{}", self.package, self.channel, self.version)
    }

    /// Fails unless a bundle with this package and CSV is the one that is listed.
    pub(super) fn confirm(&self, package: &str, csv: &Csv) -> Result<()> {
        let version = if csv.spec.version.is_empty() { "0.0.0" } else { &csv.spec.version };
        if package != self.package || !self.matches_version(version) {
            return self.mismatch(&format!("{package} {version}"));
        }

        let listed_release = self.version.build.as_str();
        let (version, release) = (&csv.spec.version, &csv.spec.release);
        // A version that has build metadata of its own was compared above.
        if listed_release.is_empty() || listed_release == release || version.contains('+') {
            Ok(())
        } else if release.is_empty() {
            self.mismatch(&format!("{version} with no release"))
        } else {
            self.mismatch(&format!("{version} with the release {release}"))
        }
    }

    /// Build metadata counts only if both versions have it.
    fn matches_version(&self, version: &str) -> bool {
        let Some(version) = parse_version(version) else { return false };
        if version.build.is_empty() || self.version.build.is_empty() {
            version.cmp_precedence(&self.version).is_eq()
        } else {
            version == self.version
        }
    }

    fn mismatch(&self, actual: &str) -> Result<()> {
        let Self { package, version, .. } = self;
        let message = format!("the catalog lists it as {package} {version}, but it is {actual}");
        Err(ErrorKind::Invalid.because(printable(&message)).reason(Reason::InvalidCatalog).help(
            "its tag may have moved since the catalog was built: tell whoever publishes the catalog",
        ))
    }
}
