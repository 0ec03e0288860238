//! The limits that documents share, so that many small YAML bombs count as one large bomb.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::error::ParseError;
use crate::text::{count, in_mib};

/// What aliases may add to a whole bundle. Published bundles add a few hundred KB at most.
const MAX_ALIAS_BYTES: usize = 16 << 20;
/// A member of a map takes two events, and all members may lie before a syntax error.
const REREAD_EVENTS_PER_VALUE: usize = 3;
/// The parser reads about this much text in the time that one event takes.
const BYTES_PER_EVENT: usize = 32;

/// Counts the work of parsing, across threads. The default budget limits only aliases.
#[derive(Debug, Default)]
pub struct ParseBudget {
    alias_bytes: AtomicUsize,
    values: AtomicUsize,
    reread_events: AtomicUsize,
    max_values: Option<usize>,
}

impl ParseBudget {
    /// Each member of a map and each item of a list counts as a value, whether it is kept or not.
    pub fn with_max_values(max_values: usize) -> Self {
        Self { max_values: Some(max_values), ..Self::default() }
    }

    pub(super) fn spend_alias_bytes(&self, bytes: usize, at: usize) -> Result<(), ParseError> {
        if add(&self.alias_bytes, bytes) > MAX_ALIAS_BYTES {
            let message = format!("aliases expand past the limit of {}", in_mib(MAX_ALIAS_BYTES));
            return Err(ParseError::limit(at, message));
        }
        Ok(())
    }

    pub(super) fn spend_values(&self, values: usize, at: usize) -> Result<(), ParseError> {
        if let Some(max_values) = self.max_values
            && add(&self.values, values) > max_values
        {
            let message = format!("the bundle is past the limit of {}", count(max_values, "value"));
            return Err(ParseError::limit(at, message));
        }
        Ok(())
    }

    /// Counts one event of a repeated pass over a document, which covered `bytes` of text.
    pub(super) fn spend_reread(&self, bytes: usize, at: usize) -> Result<(), ParseError> {
        let events = 1 + bytes / BYTES_PER_EVENT;
        if let Some(max_values) = self.max_values
            && add(&self.reread_events, events) > max_values * REREAD_EVENTS_PER_VALUE
        {
            let message = "the bundle is past the limit for what only old YAML allows";
            return Err(ParseError::limit(at, message));
        }
        Ok(())
    }
}

/// Returns the new total.
fn add(counter: &AtomicUsize, amount: usize) -> usize {
    counter.fetch_add(amount, Relaxed) + amount
}
