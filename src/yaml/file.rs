//! Reads a whole file of settings, such as a kubeconfig.

use serde_json::Value;

use super::budget::ParseBudget;
use super::json::to_json;
use super::node::{Detail, ParseError};
use super::parse::parse;
use super::split::{Document, split};
use crate::text::{decoded, line_breaks};

/// Each document that holds anything. An error gives the line, and does not quote it.
pub fn to_values(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let (text, budget) = (decoded(bytes)?, ParseBudget::default());
    let value = |document: &Document<'_>| match parse(document, Detail::Whole, &budget) {
        Ok(parsed) => serde_json::from_slice(&to_json(&parsed.root)).map_err(|it| it.to_string()),
        Err(ParseError::Syntax { at, message } | ParseError::Limit { at, message }) => {
            let breaks = line_breaks(document.text.get(..at).unwrap_or_default());
            Err(format!("line {}: {message}", document.lines_before + breaks + 1))
        }
    };
    split(&text, usize::MAX).0.iter().map(value).collect()
}
