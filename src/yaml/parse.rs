//! Parses one document, by the quickest way that gives Go's answer.

use super::node::{Detail, Fault, Parsed};
use super::reader::{AliasBudget, MAX_VALUES, read, too_many_values};
use super::respell::respell;
use super::split::Document;
use super::{dialect, skim};

pub fn parse<'a>(
    document: &Document<'a>,
    detail: Detail,
    aliases: &AliasBudget,
) -> Result<Parsed<'a>, Fault> {
    let has_old_breaks = !document.is_json && dialect::check_text(document.text)?;
    if !has_old_breaks
        && !document.is_json
        && let Some(parsed) = skim::read(document.text, detail)
    {
        return Ok(parsed);
    }
    let as_typed = read(document.text, document.is_json, detail, aliases);
    if !has_old_breaks && !matches!(as_typed, Err(Fault::Syntax { .. })) {
        return as_typed;
    }
    let copy = if document.is_json { None } else { respell(document.text)? };
    let Some(copy) = copy else { return as_typed };
    drop(as_typed);
    let Parsed { root, duplicates, not_finite, values, .. } = read(&copy, false, detail, aliases)?;
    if values > MAX_VALUES {
        return Err(too_many_values(root.at));
    }
    Ok(Parsed { root: root.detached(), duplicates, not_finite, in_doubt: true, values })
}
