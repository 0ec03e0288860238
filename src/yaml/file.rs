//! Reads a whole file of settings, such as a kubeconfig.

use serde_json::Value;

use super::budget::ParseBudget;
use super::error::ParseError;
use super::json::to_json;
use super::parse::parse;
use super::parsed::Detail;
use super::split::{Document, split};
use crate::text::{decoded, line_breaks};

/// Gives each document that holds anything. An error names the line, and does not quote it.
pub fn to_values(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let text = decoded(bytes)?;
    let budget = ParseBudget::default();
    let documents = split(&text, usize::MAX).documents;
    documents.iter().map(|document| read_document(document, &budget)).collect()
}

fn read_document(document: &Document<'_>, budget: &ParseBudget) -> Result<Value, String> {
    match parse(document, Detail::Whole, budget) {
        Ok(parsed) => {
            serde_json::from_slice(&to_json(&parsed.root)).map_err(|error| error.to_string())
        }
        Err(ParseError::Syntax { at, message } | ParseError::Limit { at, message }) => {
            let text_before = document.text.get(..at).unwrap_or_default();
            let line = document.lines_before + line_breaks(text_before) + 1;
            Err(format!("line {line}: {message}"))
        }
    }
}
