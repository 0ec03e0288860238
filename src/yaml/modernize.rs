//! Rewrites what OLM's reader takes although a YAML 1.2 parser does not.
//!
//! Such a document is checked through a copy in the modern spelling, and stored as it was written.

use std::ops::Range;

use granit_parser::{ErrorKind, Event, ScanError, StructureStyle};

use super::budget::ParseBudget;
use super::dialect::OLD_LINE_BREAKS;
use super::error::ParseError;
use super::reader::{describe_scan_error, events};
use super::split::is_directive;

/// Each repair costs another pass over the document.
const MAX_REPAIRS: usize = 16;
/// How much text those passes may read beyond the document's own length.
const SPARE_BYTES: usize = 1 << 20;

/// Gives the modern copy, or `None` if nothing had to change. Offsets stay the same, or nearly.
pub fn modernize(text: &str, budget: &ParseBudget) -> Result<Option<String>, ParseError> {
    let mut copy = text.to_owned();
    for line_break in OLD_LINE_BREAKS {
        let padding = " ".repeat(line_break.len_utf8() - 1);
        copy = copy.replace(line_break, &format!("{padding}\n"));
    }
    let mut bytes_left = text.len() + SPARE_BYTES;
    for _ in 0..MAX_REPAIRS {
        let Some(error) = first_error(&copy, budget)? else { break };
        let Some(at) = error.marker().byte_offset() else { break };
        let Some(repaired) = repair(&copy, at, error.kind()) else { break };
        if at > bytes_left {
            let why = "so large a document is past the limit for what only old YAML allows";
            return Err(ParseError::limit(at, format!("{}; {why}", describe_scan_error(&error))));
        }
        bytes_left -= at;
        copy = repaired;
    }
    Ok((copy != text).then_some(copy))
}

fn first_error(text: &str, budget: &ParseBudget) -> Result<Option<ScanError>, ParseError> {
    let mut read_to = 0;
    for event in events(text) {
        let marker = match &event {
            Ok((_, span)) => span.end,
            Err(error) => *error.marker(),
        };
        let at = marker.byte_offset().unwrap_or(read_to).max(read_to);
        budget.spend_reread(at - read_to, at)?;
        if let Err(error) = event {
            return Ok(Some(error));
        }
        read_to = at;
    }
    Ok(None)
}

/// Repairs the cause of the error at `at`. Gives `None` if Go would fail there too.
fn repair(text: &str, at: usize, error: &ErrorKind) -> Option<String> {
    let (before, rest) = text.split_at_checked(at)?;
    let line_start = before.rfind('\n').map_or(0, |line_feed| line_feed + 1);
    let line_end = at + rest.find(['\n', '\r']).unwrap_or(rest.len());
    let line = text.get(line_start..line_end)?;
    let follows_key = text.get(..line_start)?.trim_end().ends_with(':');
    match error {
        // Go takes a comment with no space before it, as in `"value"#comment`.
        ErrorKind::CommentNotSeparated => replace(text, at..line_end, &" ".repeat(line_end - at)),
        // This is the next document's directive, which Go never gets to.
        ErrorKind::MissingDocumentEndBeforeDirective if is_directive(line) => {
            replace(text, line_start..line_start + 1, "#")
        }
        // Go takes a tab that indents a line inside brackets. The dialect's check refuses any
        // other.
        ErrorKind::TabInBlockIndentation if stops_inside_brackets(text) => {
            replace(text, line_start..line_end, &line.replace('\t', " "))
        }
        // Go takes the escape `\'`.
        ErrorKind::UnknownQuotedScalarEscape => {
            let backslash = at + rest.find("\\'")?;
            replace(text, backslash..backslash + 2, "'")
        }
        // Go takes a `|` or `>` on the line after its key, with no more indentation than the key.
        _ if follows_key && line.trim_start().starts_with(['|', '>']) => {
            replace(text, line_start..line_start, " ")
        }
        _ => None,
    }
}

fn replace(text: &str, range: Range<usize>, replacement: &str) -> Option<String> {
    let before = text.get(..range.start)?;
    let after = text.get(range.end..)?;
    Some(format!("{before}{replacement}{after}"))
}

/// Whether the parser stops inside a list or map in flow style.
fn stops_inside_brackets(text: &str) -> bool {
    let mut open = Vec::new();
    for (event, _) in events(text).map_while(Result::ok) {
        match event {
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => open.push(style),
            Event::SequenceEnd | Event::MappingEnd => {
                open.pop();
            }
            _ => {}
        }
    }
    open.contains(&StructureStyle::Flow)
}
