//! The limits that documents share, so that many small bombs count as one large one.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::node::Fault;
use crate::text::{count, in_mib};

/// What aliases may add to a whole bundle. Published bundles add a few hundred KB at most.
const MAX_ALIAS_BYTES: usize = 16 << 20;

/// By default, only aliases are limited.
#[derive(Debug, Default)]
pub struct Budget {
    alias_bytes: AtomicUsize,
    values: AtomicUsize,
    max_values: Option<usize>,
}

impl Budget {
    /// For a bundle. It counts each member of a map and each item of a list, whether kept or not.
    pub fn of_values(most: usize) -> Self {
        Self { max_values: Some(most), ..Self::default() }
    }

    pub(super) fn draw_alias(&self, bytes: usize, at: usize) -> Result<(), Fault> {
        if self.alias_bytes.fetch_add(bytes, Relaxed) + bytes <= MAX_ALIAS_BYTES {
            return Ok(());
        }
        let message = format!("aliases expand past the limit of {}", in_mib(MAX_ALIAS_BYTES));
        Err(Fault::Limit { at, message })
    }

    pub(super) fn draw_values(&self, values: usize, at: usize) -> Result<(), Fault> {
        match self.max_values {
            Some(most) if self.values.fetch_add(values, Relaxed) + values > most => {
                let message = format!("the bundle is past the limit of {}", count(most, "value"));
                Err(Fault::Limit { at, message })
            }
            _ => Ok(()),
        }
    }
}
