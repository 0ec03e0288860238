//! Turns entries into the bytes that a ConfigMap holds.

use std::cmp::Reverse;
use std::fmt::{self, Display};

use bytes::Bytes;
use libdeflater::{CompressionLvl, Compressor};
use rayon::prelude::*;

use super::hash::{self, Sha256Sum};
use super::options::Encoding;
use crate::bundle::Entry;
use crate::bundle::documents::on_few_threads;

/// How much of a bundle gets the highest level, which can take 0.4 s for each MB. The largest
/// published bundle has 11 MB.
const MAX_BEST_BYTES: usize = 12 << 20;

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
        let mut queue: Vec<_> = entries.iter().enumerate().collect();
        // The largest first, so that no core is left alone with one at the end.
        queue.sort_by_key(|(_, entry)| Reverse(entry.content.len()));
        let mut left = MAX_BEST_BYTES;
        let queue = queue.into_iter().map(|(index, entry)| {
            let rest = left.checked_sub(entry.content.len()).inspect(|rest| left = *rest);
            let level = rest.map_or(self.level.min(Self::USUAL_GZIP.level), |_| self.level);
            (index, entry, Self { level, ..self })
        });
        let encode = |(index, entry, form): (_, _, Self)| (index, form.encode(entry));
        let mut values: Vec<_> = on_few_threads(|| queue.par_bridge().map(encode).collect());
        values.sort_by_key(|(index, _)| *index);
        values.into_iter().map(|(_, value)| value).collect()
    }

    pub(super) fn encode(self, entry: &Entry) -> Encoded<'_> {
        let minified = (self.encoding == Encoding::Compact).then(|| entry.minified()).flatten();
        let content = minified.map_or_else(|| entry.content.clone(), Bytes::from);
        let is_gzipped = self.encoding != Encoding::Plain;
        let bytes = || if is_gzipped { self.gzip(&content) } else { content.clone() };
        // One CRD can be most of a bundle.
        let (bytes, digest) = rayon::join(bytes, || hash::digest(&content));
        Encoded { entry, bytes, is_gzipped, digest }
    }

    fn gzip(self, content: &[u8]) -> Bytes {
        let level = CompressionLvl::new(self.level.into()).unwrap_or_default();
        let mut compressor = Compressor::new(level);
        let mut gzipped = vec![0; compressor.gzip_compress_bound(content.len())];
        // The only failure is a buffer below that bound.
        let length = compressor.gzip_compress(content, &mut gzipped).unwrap_or_default();
        gzipped.truncate(length);
        gzipped.into_boxed_slice().into()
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
