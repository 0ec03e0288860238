//! A table, as kubectl prints one.

use crate::text::printable;

/// A longer cell pushes its own row aside, and does not widen every other.
const MAX_WIDTH: usize = 200;

/// The first row is the heading.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let safe =
        |row: Vec<String>| Vec::from_iter(row.iter().map(|cell| printable(cell).into_owned()));
    let rows = Vec::from_iter(rows.into_iter().map(safe));
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|it: &String| it.chars().count()).max()
    };
    let widths = Vec::from_iter((0..).map_while(width).map(|width| width.min(MAX_WIDTH)));
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}   "));
        format!("{}\n", String::from_iter(cells).trim_end())
    };
    rows.iter().map(line).collect()
}
