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
    if matches!(detail, Detail::Outline)
        && !has_old_breaks
        && !document.is_json
        && let Some(parsed) = read_head(document.text, aliases)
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

/// The outline of what stands before `spec`, if the rest can do without the parser.
fn read_head<'a>(text: &'a str, aliases: &AliasBudget) -> Option<Parsed<'a>> {
    // An alias could draw on the budget twice.
    let head = skim::head(text).filter(|head| !head.contains('*'))?;
    let parsed = read(head, false, Detail::Outline, aliases).ok()?;
    let (before, root) = head.split_at_checked(parsed.root.at)?;
    // The rest must continue this very map, and repeat none of its keys.
    let is_block_map = root.starts_with(|c: char| c.is_ascii_alphabetic())
        && (before.is_empty() || before.ends_with('\n'));
    let keys_come_first = parsed.root.members().iter().map(|it| &*it.key).max()? < skim::FIRST_KEY;
    (is_block_map && keys_come_first).then_some(parsed)
}
