//! A list under a heading.

use clap::builder::styling::Style;

use crate::text::printable;

pub const HEADING: Style = Style::new().bold();

/// Nothing, if it has no lines.
pub fn section(title: &str, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines.into_iter().map(|line| format!("  {}", printable(&line))));
    if !lines.is_empty() {
        lines.insert(0, format!("\n{HEADING}{title}{HEADING:#}"));
    }
    lines
}
