//! The limits on the memory and the time that one image may take, however it was made.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, ErrorKind};

/// The limits that depend on what an image is for.
#[derive(Clone, Copy)]
pub struct ImageLimits {
    /// The size of all layers together, both before and after decompression.
    pub image_bytes: u64,
    pub files: usize,
    /// The content that is held in memory.
    pub kept_bytes: u64,
}

/// The limit for a manifest, a config or a token reply. The distribution specification asks
/// registries to accept manifests of this size.
pub const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
/// An empty descriptor takes sixty times as much memory as text. Fewer real ones than this fit a
/// document.
pub const MAX_LIST_ITEMS: usize = 50_000;
/// overlayfs stacks no more layers than this, so no container runtime does.
pub const MAX_LAYERS: usize = 128;
/// Linux's `PATH_MAX`: no container could open a longer path.
pub const MAX_PATH_BYTES: usize = 4096;
/// The paths of a whole image. They are held in memory, and real ones average under 100 bytes.
pub const MAX_TOTAL_PATH_BYTES: usize = 16 << 20;
/// An entry's long names and PAX records, which are read whole. Go's reader has the same limit.
pub const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Linux follows no more links than this in one path.
pub const MAX_LINKS: usize = 40;
/// The length of all the paths that we resolve, with the targets of their links. Without this
/// limit, resolving them could take hours.
pub const MAX_FOLLOWED_BYTES: usize = 4 * MAX_TOTAL_PATH_BYTES;
/// Linux's `NAME_MAX`. Without it, links could create any number of folders with one very long
/// name.
pub const MAX_FOLDER_NAME_BYTES: usize = 255;
/// Real images have one index, or two in an archive.
pub const MAX_NESTED_INDEXES: usize = 4;
/// The part of its window that a zstd frame may fill. Only `--ultra` and `--long` make a wider one.
pub const MAX_ZSTD_WINDOW_BYTES: usize = 32 << 20;
/// Docker downloads as many at once. Their zstd windows fit in 96 MiB.
pub const CONCURRENT_LAYERS: usize = 3;

pub fn past_limit(what: &str, limit: impl std::fmt::Display) -> Error {
    ErrorKind::TooLarge.because(format!("{what} is past the limit of {limit}"))
}

/// The limits that the layers of one image share.
#[derive(Clone)]
pub struct ImageBudget {
    pub bytes: SharedLimit,
    pub entries: SharedLimit,
    pub path_bytes: SharedLimit,
    pub kept_bytes: SharedLimit,
}

impl ImageBudget {
    pub fn new(limits: ImageLimits) -> Self {
        Self {
            bytes: SharedLimit::new(limits.image_bytes),
            entries: SharedLimit::new(limits.files as u64),
            path_bytes: SharedLimit::new(MAX_TOTAL_PATH_BYTES as u64),
            kept_bytes: SharedLimit::new(limits.kept_bytes),
        }
    }
}

/// A limit that its clones share. Each clone releases what it has reserved when it is dropped, so
/// that a download that is retried counts only once.
pub struct SharedLimit {
    pub total: u64,
    left: Arc<AtomicU64>,
    reserved: u64,
}

impl SharedLimit {
    pub fn new(total: u64) -> Self {
        Self { total, left: Arc::new(total.into()), reserved: 0 }
    }

    /// Reserves `amount` if that much is left, and returns whether it was.
    pub fn reserve(&mut self, amount: u64) -> bool {
        let take = |left: u64| left.checked_sub(amount);
        let granted = self.left.try_update(Relaxed, Relaxed, take).is_ok();
        if granted {
            self.reserved += amount;
        }
        granted
    }
}

impl Clone for SharedLimit {
    fn clone(&self) -> Self {
        Self { total: self.total, left: self.left.clone(), reserved: 0 }
    }
}

impl Drop for SharedLimit {
    fn drop(&mut self) {
        self.left.fetch_add(self.reserved, Relaxed);
    }
}
