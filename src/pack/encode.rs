//! Turns entries into the bytes that a ConfigMap holds.

use std::cmp::Reverse;
use std::fmt::{self, Display};

use bytes::Bytes;
use libdeflater::{CompressionLvl, Compressor};

use super::hash::{self, Sha256Sum};
use super::options::Encoding;
use crate::bundle::{Entry, threads};

/// How much of a bundle gets the highest level, which can take 0.4 s for each MB. The largest
/// published bundle has 11 MB.
const MAX_BEST_BYTES: usize = 12 << 20;
/// Extra room in the output buffer for the start of a file, which shrinks less than the rest.
const SPARE_BYTES: usize = 32 << 10;

/// An encoding, and how hard its compressor tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub encoding: Encoding,
    /// libdeflate's level, from 1 to 12.
    pub level: u8,
}

impl Form {
    pub const PLAIN: Self = Self { encoding: Encoding::Plain, level: 0 };
    pub const QUICK_GZIP: Self = Self { encoding: Encoding::Gzip, level: 2 };
    /// The level at which opm compresses.
    pub const USUAL_GZIP: Self = Self { encoding: Encoding::Gzip, level: 6 };
    pub const BEST_GZIP: Self = Self { encoding: Encoding::Gzip, level: 12 };
    pub const COMPACT: Self = Self { encoding: Encoding::Compact, level: 12 };
    /// Tells cheaply what minifying would save. It is never stored.
    pub(super) const TRIAL_COMPACT: Self = Self { encoding: Encoding::Compact, level: 2 };

    /// Encodes the entries in parallel, and gives them in their order.
    pub fn encode_all(self, entries: &[Entry]) -> Values<'_> {
        let mut jobs: Vec<_> = entries.iter().map(|entry| Job { entry, form: self }).collect();

        // The largest files gain most from the highest level, so they use its budget first.
        let mut largest_first: Vec<&mut Job> = jobs.iter_mut().collect();
        largest_first.sort_by_key(|job| Reverse(job.size()));
        let mut bytes_left = MAX_BEST_BYTES;
        for job in largest_first {
            if job.size() <= bytes_left {
                bytes_left -= job.size();
            } else {
                job.form.level = self.level.min(Self::USUAL_GZIP.level);
            }
        }

        threads::map(&jobs, Job::size, |job| job.form.encode(job.entry))
    }

    pub(super) fn encode(self, entry: &Entry) -> Encoded<'_> {
        let mut content = entry.content.clone();
        if self.encoding == Encoding::Compact
            && let Some(minified) = entry.minified()
        {
            content = minified.into();
        }
        let is_gzipped = self.encoding != Encoding::Plain;
        let digest = hash::digest(&content);
        let bytes = if is_gzipped { self.gzip(&content) } else { content };
        Encoded { entry, bytes, is_gzipped, digest }
    }

    fn gzip(self, content: &[u8]) -> Bytes {
        let level = CompressionLvl::new(self.level.into()).unwrap_or_default();
        let mut compressor = Compressor::new(level);
        let worst_case = compressor.gzip_compress_bound(content.len());

        // A large buffer takes time to clear, and a manifest nearly always shrinks to less than a
        // quarter. So a small buffer is tried first, except where a second attempt would be slow.
        let likely_case = content.len() / 4 + SPARE_BYTES;
        if likely_case < worst_case
            && self.level <= Self::USUAL_GZIP.level
            && let Some(gzipped) = gzip_within(&mut compressor, content, likely_case)
        {
            return gzipped;
        }
        // This cannot fail, because the buffer has room for the worst case.
        gzip_within(&mut compressor, content, worst_case).unwrap_or_default()
    }
}

/// Gives `None` if the result needs more than `room` bytes.
fn gzip_within(compressor: &mut Compressor, content: &[u8], room: usize) -> Option<Bytes> {
    let mut gzipped = vec![0; room];
    let length = compressor.gzip_compress(content, &mut gzipped).ok()?;
    gzipped.truncate(length);
    gzipped.shrink_to_fit();
    Some(gzipped.into())
}

/// An entry, and the form that it is to get.
struct Job<'a> {
    entry: &'a Entry,
    form: Form,
}

impl Job<'_> {
    fn size(&self) -> usize {
        self.entry.content.len()
    }
}

impl Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.encoding {
            Encoding::Gzip => write!(f, "gzip (level {})", self.level),
            encoding => encoding.fmt(f),
        }
    }
}

pub type Values<'a> = Vec<Encoded<'a>>;

/// One file as a ConfigMap holds it.
#[derive(Clone, Debug)]
pub struct Encoded<'a> {
    pub entry: &'a Entry,
    pub bytes: Bytes,
    pub is_gzipped: bool,
    /// The digest of the file that OLM will read, before compression.
    pub digest: Sha256Sum,
}

impl Encoded<'_> {
    /// The size that the API server counts. OLM wants gzipped data as base64 text, even in
    /// `binaryData`.
    pub fn size(&self) -> usize {
        if self.is_gzipped { self.bytes.len().div_ceil(3) * 4 } else { self.bytes.len() }
    }
}

pub(super) fn total_size(values: &[Encoded<'_>]) -> usize {
    values.iter().map(Encoded::size).sum()
}
