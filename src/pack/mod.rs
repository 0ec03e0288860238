//! Keys, encodings, size and parts, and the way back. No I/O.

/// The API server's limit on the values of `data` and `binaryData` together. Keys do not count.
pub const MAX_CONFIGMAP_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Gzip,
    Compact,
}

#[derive(Clone, Copy, Debug)]
pub struct PackOptions {
    /// `None` takes the cheapest compressed form that fits.
    pub encoding: Option<Encoding>,
    pub max_size: usize,
    pub split: bool,
}
