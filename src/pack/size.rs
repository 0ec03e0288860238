//! Measures a packed bundle, and reports one that is too large or nearly so.

use std::cmp::Reverse;

use super::annotations;
use super::encode::{Form, Values, total_size};
use super::options::{MAX_CONFIGMAP_BYTES, PackOptions};
use crate::bundle::{Bundle, Code, Finding, Location};
use crate::error::{Error, ErrorKind};
use crate::reason::Reason;
use crate::text::{grouped, printable};

/// A bundle that is fuller than this gets a warning, because its next version may not fit.
const NEARLY_FULL_PERCENT: usize = 90;
/// How many of the largest files a size error names.
const NAMED_FILES: usize = 5;
/// etcd's default limit on a request. Keys and metadata count here, and a dry run does not ask
/// etcd.
const MAX_ETCD_BYTES: usize = 1536 << 10;
/// What protobuf adds to each key and its value, at most.
const BYTES_PER_KEY: usize = 11;
/// Room for names, labels and owners. The API server drops the managed fields if they do not fit.
const METADATA_BYTES: usize = 4 << 10;

/// How a bundle fits.
#[derive(Clone, Debug)]
pub struct Fit {
    pub form: Form,
    /// The size of each ConfigMap, as the API server counts it.
    pub sizes: Vec<usize>,
    pub options: PackOptions,
    /// The size at opm's level of compression, if the search has tried that level.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `validate` reads it"))]
    pub size_for_opm: Option<usize>,
}

impl Fit {
    pub fn size(&self) -> usize {
        self.sizes.iter().sum()
    }

    pub fn is_split(&self) -> bool {
        self.sizes.len() > 1
    }

    /// Gives a text such as `gzip (level 6), 11,900 of 1,048,576 bytes`.
    #[cfg(feature = "cli")]
    pub fn describe(&self) -> String {
        let room = match self.sizes.len() {
            1 => format!("of {} bytes", grouped(self.options.max_size)),
            parts => format!("bytes in {}", crate::text::count(parts, "ConfigMap")),
        };
        format!("{}, {} {room}", self.form, grouped(self.size()))
    }
}

/// The bytes that the values of one of the bundle's ConfigMaps may take.
pub fn room(bundle: &Bundle) -> usize {
    let keys: usize = bundle.entries.iter().map(|entry| entry.key.len() + BYTES_PER_KEY).sum();
    let taken = keys + annotations::size(bundle) + METADATA_BYTES;
    MAX_ETCD_BYTES.saturating_sub(taken).min(MAX_CONFIGMAP_BYTES)
}

pub(super) fn is_nearly_full(size: usize, limit: usize) -> bool {
    size * 100 > limit * NEARLY_FULL_PERCENT
}

/// The error for values that exceed `limit`. `subject` begins its message.
pub(super) fn too_large(subject: &str, form: Form, mut values: Values<'_>, limit: usize) -> Error {
    let size = total_size(&values);
    values.sort_by_key(|value| Reverse(value.size()));
    let mut largest = Vec::new();
    for value in values.iter().take(NAMED_FILES) {
        largest.push(format!("{} ({})", printable(value.entry.file_name()), grouped(value.size())));
    }
    ErrorKind::TooLarge.because(format!(
        "{subject} {} bytes as {form}, which is {} over the limit of {}; the largest files are {}",
        grouped(size),
        grouped(size.saturating_sub(limit)),
        grouped(limit),
        largest.join(", "),
    )).reason(Reason::BundleTooLarge)
}

/// Gives `needs-split` or `nearly-full`, if one is due.
pub(super) fn warning_for(bundle: &Bundle, fit: &Fit) -> Option<Finding> {
    if fit.is_split() {
        let parts = fit.sizes.len();
        let message =
            format!("the bundle takes {parts} ConfigMaps, and a Subscription reads only one");
        return Some(finding(bundle, Code::NeedsSplit, message));
    }
    let limit = fit.options.max_size;
    if !is_nearly_full(fit.size(), limit) {
        return None;
    }
    let percent = fit.size() * 100 / limit.max(1);
    let message = format!("the bundle takes {percent}% of the limit of {} bytes", grouped(limit));
    Some(finding(bundle, Code::NearlyFull, message))
}

/// A finding about the manifests as a whole.
pub(super) fn finding(bundle: &Bundle, code: Code, message: String) -> Finding {
    Finding::new(code, Location::folder(&bundle.annotations.layout().manifests), message)
}
