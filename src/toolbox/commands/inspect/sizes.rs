//! What takes the room in a ConfigMap, as a chart.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use clap::builder::styling::AnsiColor;
use serde::Serialize;

use super::section::HEADING;
use crate::bundle::Bundle;
use crate::pack::{self, Encoding, Form, MAX_CONFIGMAP_BYTES};
use crate::text::{count, grouped};

const BAR_WIDTH: usize = 30;
/// How many files the chart shows under each encoding. The JSON has them all.
const CHARTED_FILES: usize = 5;
/// Below this share of the limit, a bundle has room to grow for years.
const NOTABLE_PERCENT: usize = 50;

/// Of each entry, under each encoding.
pub type Sizes = [(Encoding, Vec<usize>); 3];

/// What a bundle takes under one encoding.
#[derive(Serialize)]
pub struct Room<'a> {
    bytes: usize,
    fits: bool,
    keys: BTreeMap<&'a str, usize>,
}

/// With the chart if it `is_asked` for, or the bundle is large as OLM stores it.
pub fn lines(sizes: &BTreeMap<Encoding, Room<'_>>, limit: usize, is_asked: bool) -> Vec<String> {
    let bytes = sizes.get(&Encoding::Gzip).map_or(0, |room| room.bytes);
    let (percent, limit) = (bytes * 100 / limit.max(1), grouped(limit));
    if !is_asked && percent < NOTABLE_PERCENT {
        return vec![format!(
            "\n{HEADING}Size{HEADING:#} {} bytes as {}, {percent}% of a ConfigMap",
            grouped(bytes),
            Form::USUAL_GZIP
        )];
    }
    let heading = format!("\n{HEADING}Size{HEADING:#} against the limit of {limit} bytes");
    std::iter::once(heading)
        .chain(sizes.iter().flat_map(|(encoding, room)| room.chart(*encoding)))
        .collect()
}

impl<'a> Room<'a> {
    pub fn of(bundle: &'a Bundle, sizes: Vec<usize>) -> Self {
        let (bytes, keys) = (sizes.iter().sum(), bundle.entries.iter().map(|it| &*it.key));
        Self { bytes, fits: bytes <= pack::room(bundle), keys: keys.zip(sizes).collect() }
    }

    fn chart(&self, encoding: Encoding) -> Vec<String> {
        let verdict = if self.fits { "fits" } else { "does not fit" };
        let mut keys = Vec::from_iter(self.keys.iter().map(|(key, size)| (key.to_string(), *size)));
        keys.sort_by_key(|(_, size)| Reverse(*size));
        if keys.len() > CHARTED_FILES + 1 {
            let rest = keys.split_off(CHARTED_FILES);
            keys.push((count(rest.len(), "other file"), rest.iter().map(|(_, size)| size).sum()));
        }
        let total = format!("  {HEADING}{encoding:<8}{HEADING:#}{}  {verdict}", bar(self.bytes));
        let files = keys.iter().map(|(key, size)| format!("{:10}{}  {key}", "", bar(*size)));
        std::iter::once(total).chain(files).collect()
    }
}

/// The whole width is the limit, in steps of an eighth of a cell.
fn bar(bytes: usize) -> String {
    let eighths = (bytes * BAR_WIDTH * 8).div_ceil(MAX_CONFIGMAP_BYTES).min(BAR_WIDTH * 8);
    let mut cells = "█".repeat(eighths / 8);
    cells.extend((eighths % 8).checked_sub(1).and_then(|part| "▏▎▍▌▋▊▉".chars().nth(part)));
    let is_over = bytes > MAX_CONFIGMAP_BYTES;
    let (colour, edge) = if is_over { (AnsiColor::Red, '▶') } else { (AnsiColor::Green, '│') };
    let (style, percent) = (colour.on_default(), bytes * 100 / MAX_CONFIGMAP_BYTES);
    format!("{style}{cells:BAR_WIDTH$}{style:#}{edge} {:>10} {percent:>4}%", grouped(bytes))
}
