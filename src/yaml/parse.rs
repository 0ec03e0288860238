//! Parses one document, by the quickest way that gives Go's answer.

use super::budget::ParseBudget;
use super::node::{Detail, ParseError, Parsed};
use super::reader::{MAX_VALUES, read, too_many_values};
use super::respell::respell;
use super::split::Document;
use super::{dialect, skim};

pub fn parse<'a>(
    document: &Document<'a>,
    detail: Detail,
    budget: &ParseBudget,
) -> Result<Parsed<'a>, ParseError> {
    let has_old_breaks = !document.is_json && dialect::check_text(document.text)?;
    if !has_old_breaks
        && !document.is_json
        && let Some((parsed, values)) = skim::read(document.text, detail)
    {
        return budget.draw_values(values, parsed.root.at).map(|()| parsed);
    }
    let as_typed = read(document.text, document.is_json, detail, budget);
    if !has_old_breaks && !matches!(as_typed, Err(ParseError::Syntax { .. })) {
        return as_typed;
    }
    let copy = if document.is_json { None } else { respell(document.text, budget)? };
    let Some(copy) = copy else { return as_typed };
    drop(as_typed);
    let Parsed { root, duplicates, not_finite, values, .. } = read(&copy, false, detail, budget)?;
    if values > MAX_VALUES {
        return Err(too_many_values(root.at));
    }
    let root = root.detached();
    Ok(Parsed { root, duplicates, not_finite, in_doubt: true, values, abridged_bytes: 0 })
}
