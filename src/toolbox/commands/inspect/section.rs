//! A list under a heading, in the text output of `inspect`.

use clap::builder::styling::Style;

use crate::text::printable;

pub const HEADING: Style = Style::new().bold();

/// The heading and the indented items. A section with no items has no lines.
pub fn section(title: &str, items: &[impl AsRef<str>]) -> Vec<String> {
    if items.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!("\n{HEADING}{title}{HEADING:#}")];
    for item in items {
        lines.push(format!("  {}", printable(item.as_ref())));
    }
    lines
}
