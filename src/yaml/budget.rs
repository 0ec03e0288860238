//! The limits that documents share, so that many small bombs count as one large one.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::node::ParseError;
use crate::text::{count, in_mib};

/// What aliases may add to a whole bundle. Published bundles add a few hundred KB at most.
const MAX_ALIAS_BYTES: usize = 16 << 20;
/// A map's member takes two events, and each may lie before a syntax error.
const REREAD_EVENTS_PER_VALUE: usize = 3;
/// The parser reads about so much text in the time of one event.
const BYTES_PER_EVENT: usize = 32;

/// By default, only aliases are limited.
#[derive(Debug, Default)]
pub struct ParseBudget {
    alias_bytes: AtomicUsize,
    values: AtomicUsize,
    reread_events: AtomicUsize,
    max_values: Option<usize>,
}

impl ParseBudget {
    /// For a bundle. It counts each member of a map and each item of a list, whether kept or not.
    pub fn of_values(most: usize) -> Self {
        Self { max_values: Some(most), ..Self::default() }
    }

    pub(super) fn draw_alias(&self, bytes: usize, at: usize) -> Result<(), ParseError> {
        if self.alias_bytes.fetch_add(bytes, Relaxed) + bytes <= MAX_ALIAS_BYTES {
            return Ok(());
        }
        let message = format!("aliases expand past the limit of {}", in_mib(MAX_ALIAS_BYTES));
        Err(ParseError::Limit { at, message })
    }

    pub(super) fn draw_values(&self, values: usize, at: usize) -> Result<(), ParseError> {
        match self.max_values {
            Some(most) if self.values.fetch_add(values, Relaxed) + values > most => {
                let message = format!("the bundle is past the limit of {}", count(most, "value"));
                Err(ParseError::Limit { at, message })
            }
            _ => Ok(()),
        }
    }

    /// For one event of a further pass over a document. Tells whether the budget had room for it.
    pub(super) fn draw_reread(&self, bytes: usize) -> bool {
        let events = 1 + bytes / BYTES_PER_EVENT;
        self.max_values.is_none_or(|most| {
            self.reread_events.fetch_add(events, Relaxed) + events <= most * REREAD_EVENTS_PER_VALUE
        })
    }
}
