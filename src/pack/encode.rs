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
/// Room for the start of a file, which shrinks less than the rest.
const SPARE_BYTES: usize = 32 << 10;

/// An encoding, and how hard its compressor tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub encoding: Encoding,
    /// libdeflate's, from 1 to 12.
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

    /// In the order of `entries`.
    pub(super) fn encode_all(self, entries: &[Entry]) -> Vec<Encoded<'_>> {
        let mut queue = Vec::from_iter(entries.iter().map(|entry| (entry, self)));
        let mut by_size = Vec::from_iter(&mut queue);
        by_size.sort_by_key(|(entry, _)| Reverse(entry.content.len()));
        let mut left = MAX_BEST_BYTES;
        for (entry, form) in by_size {
            match left.checked_sub(entry.content.len()) {
                Some(rest) => left = rest,
                None => form.level = self.level.min(Self::USUAL_GZIP.level),
            }
        }
        threads::map(&queue, |(it, _)| it.content.len(), |&(it, form)| form.encode(it))
    }

    pub(super) fn encode(self, entry: &Entry) -> Encoded<'_> {
        let minified = (self.encoding == Encoding::Compact).then(|| entry.minified()).flatten();
        let content = minified.map_or_else(|| entry.content.clone(), Bytes::from);
        let is_gzipped = self.encoding != Encoding::Plain;
        let digest = hash::digest(&content);
        let bytes = if is_gzipped { self.gzip(&content) } else { content };
        Encoded { entry, bytes, is_gzipped, digest }
    }

    fn gzip(self, content: &[u8]) -> Bytes {
        let level = CompressionLvl::new(self.level.into()).unwrap_or_default();
        let mut compressor = Compressor::new(level);
        let most = compressor.gzip_compress_bound(content.len());
        // Clearing memory takes time, and a manifest nearly always shrinks to less than a quarter.
        // At the highest level, a second attempt would cost far more.
        let likely = content.len() / 4 + SPARE_BYTES;
        let likely = (likely < most && self.level <= Self::USUAL_GZIP.level).then_some(likely);
        let gzipped = likely.into_iter().chain([most]).find_map(|room| {
            let mut gzipped = vec![0; room];
            let length = compressor.gzip_compress(content, &mut gzipped).ok()?;
            gzipped.truncate(length);
            Some(gzipped.into_boxed_slice())
        });
        // The only failure is a buffer below that bound.
        gzipped.unwrap_or_default().into()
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

#[derive(Clone, Debug)]
pub(super) struct Encoded<'a> {
    pub entry: &'a Entry,
    pub bytes: Bytes,
    pub is_gzipped: bool,
    /// Of what OLM will read.
    pub digest: Sha256Sum,
}

impl Encoded<'_> {
    /// As the API server counts it. OLM wants gzipped data as base64 text, even in `binaryData`.
    pub fn size(&self) -> usize {
        if self.is_gzipped { self.bytes.len().div_ceil(3) * 4 } else { self.bytes.len() }
    }
}

pub(super) fn total(values: &[Encoded<'_>]) -> usize {
    values.iter().map(Encoded::size).sum()
}
