//! Parses one document, by the quickest way that gives Go's answer.

use super::budget::ParseBudget;
use super::error::ParseError;
use super::modernize::modernize;
use super::parsed::{Detail, Parsed};
use super::reader::{self, MAX_VALUES, too_many_values};
use super::split::Document;
use super::{dialect, fast};

pub fn parse<'a>(
    document: &Document<'a>,
    detail: Detail,
    budget: &ParseBudget,
) -> Result<Parsed<'a>, ParseError> {
    if document.is_json {
        return reader::read_json(document.text, detail, budget);
    }
    let text = document.text;
    let has_old_line_breaks = dialect::check_text(text)?;
    if !has_old_line_breaks && let Some((parsed, all_values)) = fast::read(text, detail) {
        budget.spend_values(all_values, parsed.root.at)?;
        return Ok(parsed);
    }

    let as_written = reader::read_yaml(text, detail, budget);
    let has_syntax_error = matches!(as_written, Err(ParseError::Syntax { .. }));
    if !has_old_line_breaks && !has_syntax_error {
        return as_written;
    }

    // The document may use a spelling that Go takes and YAML 1.2 does not.
    let Some(modern_text) = modernize(text, budget)? else { return as_written };
    drop(as_written);
    let parsed = reader::read_yaml(&modern_text, detail, budget)?;
    if parsed.values > MAX_VALUES {
        return Err(too_many_values(parsed.root.at));
    }
    Ok(Parsed {
        root: parsed.root.to_static(),
        duplicates: parsed.duplicates,
        not_finite: parsed.not_finite,
        in_doubt: true,
        values: parsed.values,
        abridged_bytes: 0,
    })
}
