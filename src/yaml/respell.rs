//! What OLM's reader takes although a YAML 1.2 parser does not. Such a document is checked through
//! a copy in the modern spelling, and stored as it was typed.

use granit_parser::{ErrorKind, Event, ScanError, StructureStyle};

use super::budget::ParseBudget;
use super::dialect::OLD_LINE_BREAKS;
use super::node::ParseError;
use super::reader::events;
use super::split::is_directive;

/// Each costs another pass over the document.
const MAX_CHANGES: usize = 16;
/// The text that those passes may read beyond the document's own length.
const SPARE_BYTES: usize = 1 << 20;

/// The copy, if anything in it differs. Offsets stay as they are, or nearly.
pub fn respell(text: &str, budget: &ParseBudget) -> Result<Option<String>, ParseError> {
    let mut bytes_left = text.len() + SPARE_BYTES;
    let mut copy = text.to_owned();
    for old in OLD_LINE_BREAKS {
        copy = copy.replace(old, &format!("{:>width$}", "\n", width = old.len_utf8()));
    }
    for _ in 0..MAX_CHANGES {
        let Some(error) = first_error(&copy, budget)? else { break };
        let Some(at) = error.marker().byte_offset() else { break };
        let Some(changed) = change(&copy, at, error.kind()) else { break };
        bytes_left = bytes_left.checked_sub(at).ok_or_else(|| {
            let why = "so large a document is past the limit for what only old YAML allows";
            ParseError::Limit { at, message: format!("{}; {why}", super::reader::explain(&error)) }
        })?;
        copy = changed;
    }
    Ok((copy != text).then_some(copy))
}

fn first_error(text: &str, budget: &ParseBudget) -> Result<Option<ScanError>, ParseError> {
    let mut last = 0;
    for event in events(text) {
        let marker = event.as_ref().map_or_else(|error| *error.marker(), |(_, span)| span.end);
        let at = marker.byte_offset().unwrap_or(last).max(last);
        if !budget.draw_reread(at - last) {
            let message = "the bundle is past the limit for what only old YAML allows".into();
            return Err(ParseError::Limit { at, message });
        } else if let Err(error) = event {
            return Ok(Some(error));
        }
        last = at;
    }
    Ok(None)
}

fn change(text: &str, at: usize, error: &ErrorKind) -> Option<String> {
    let (before, rest) = text.split_at_checked(at)?;
    let line_start = before.rfind('\n').map_or(0, |end| end + 1);
    let line_end = at + rest.find(['\n', '\r']).unwrap_or(rest.len());
    let line = text.get(line_start..line_end)?;
    let replace = |from, to, new: &str| Some([text.get(..from)?, new, text.get(to..)?].concat());
    let follows_key = text.get(..line_start)?.trim_end().ends_with(':');
    match error {
        // `"value"#comment`
        ErrorKind::CommentNotSeparated => replace(at, line_end, &" ".repeat(line_end - at)),
        // The next document's directive, which Go never gets to.
        ErrorKind::MissingDocumentEndBeforeDirective if is_directive(line) => {
            replace(line_start, line_start + 1, "#")
        }
        // A tab that indents a line inside brackets. The dialect's check refuses any other.
        ErrorKind::TabInBlockIndentation if is_inside_brackets(text) => {
            replace(line_start, line_end, &line.replace('\t', " "))
        }
        // `\'`
        ErrorKind::UnknownQuotedScalarEscape => {
            let quote = at + rest.find("\\'")?;
            replace(quote, quote + 2, "'")
        }
        // A `|` or `>` on the line after its key, and no deeper than that.
        _ if follows_key && line.trim_start().starts_with(['|', '>']) => {
            replace(line_start, line_start, " ")
        }
        _ => None,
    }
}

/// Whether the parser stops inside a flow collection.
fn is_inside_brackets(text: &str) -> bool {
    let mut open = Vec::new();
    for (event, _) in events(text).map_while(Result::ok) {
        match event {
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => open.push(style),
            Event::SequenceEnd | Event::MappingEnd => drop(open.pop()),
            _ => {}
        }
    }
    open.contains(&StructureStyle::Flow)
}
