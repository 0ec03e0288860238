//! How a bundle may be stored.

use std::fmt::{self, Display};

use serde::Serialize;

/// The API server's limit on the values of `data` and `binaryData` together. Keys do not count.
pub const MAX_CONFIGMAP_BYTES: usize = 1 << 20;

/// The form that each file takes in a ConfigMap. OLM reads all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Encoding {
    /// Each file as it is.
    Plain,
    /// Each file gzipped, as OLM's own Job stores it.
    Gzip,
    /// Each object as minified JSON, gzipped at the highest effort.
    Compact,
}

impl Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How to pack a bundle. By default it goes into one ConfigMap, compressed as hard as that takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PackOptions {
    /// `None` takes the cheapest compressed form that fits.
    pub encoding: Option<Encoding>,
    /// The limit on each ConfigMap's size, in bytes. The API server's own 1 MiB holds above it.
    pub max_size: usize,
    /// Lets a bundle that does not fit one ConfigMap span several. OLM finds the later ones only
    /// through an InstallPlan's steps, so a Subscription cannot install such a bundle.
    pub split: bool,
}

impl PackOptions {
    pub(super) fn allows_the_smallest_form(self) -> bool {
        matches!(self.encoding, None | Some(Encoding::Compact))
    }
}

impl Default for PackOptions {
    fn default() -> Self {
        Self { encoding: None, max_size: MAX_CONFIGMAP_BYTES, split: false }
    }
}
