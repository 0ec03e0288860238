//! How much of a ConfigMap a bundle fills under each encoding, and a chart of its largest files.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use clap::builder::styling::AnsiColor;
use serde::Serialize;

use super::section::HEADING;
use crate::bundle::Bundle;
use crate::pack::encode::{Encoded, Form};
use crate::pack::options::MAX_CONFIGMAP_BYTES;
use crate::pack::{self, Encoding};
use crate::text::{count, grouped};

/// The width in characters of a bar that has reached the limit.
const BAR_WIDTH: usize = 30;
/// The blocks from one to seven eighths of a character wide.
const PARTIAL_BLOCKS: [char; 7] = ['▏', '▎', '▍', '▌', '▋', '▊', '▉'];
/// How many files the chart shows under each encoding. The JSON has them all.
const CHARTED_FILES: usize = 5;
/// Below this share of the limit, a bundle has room to grow for years, and needs no chart.
const CHART_FROM_PERCENT: usize = 50;

pub type Sizes = BTreeMap<Encoding, EncodedSize>;

/// The size of a bundle under one encoding.
#[derive(Serialize)]
pub struct EncodedSize {
    bytes: usize,
    fits: bool,
    /// The bytes under each key of the ConfigMap.
    keys: BTreeMap<String, usize>,
}

/// Encodes the bundle in each way, so it blocks.
pub fn measure(bundle: &Bundle) -> Sizes {
    let mut all = Sizes::new();
    for form in [Form::PLAIN, Form::USUAL_GZIP, Form::COMPACT] {
        let encoded = form.encode_all(&bundle.entries);
        let sizes: Vec<usize> = encoded.iter().map(Encoded::size).collect();
        let bytes = sizes.iter().sum();
        let keys = bundle.entries.iter().map(|entry| entry.key.clone()).zip(sizes).collect();
        all.insert(
            form.encoding,
            EncodedSize { bytes, fits: bytes <= pack::size::room(bundle), keys },
        );
    }
    all
}

/// The lines of the section "Size". It has the chart if the bundle is large as OLM stores it.
pub fn lines(sizes: &Sizes, limit: usize, always_chart: bool) -> Vec<String> {
    let heading = format!("\n{HEADING}Size{HEADING:#}");
    let bytes = sizes.get(&Encoding::Gzip).map_or(0, |size| size.bytes);
    let percent = bytes * 100 / limit.max(1);
    if !always_chart && percent < CHART_FROM_PERCENT {
        let form = Form::USUAL_GZIP;
        let bytes = grouped(bytes);
        return vec![format!("{heading} {bytes} bytes as {form}, {percent}% of a ConfigMap")];
    }

    let mut lines = vec![format!("{heading} against the limit of {} bytes", grouped(limit))];
    for (encoding, size) in sizes {
        let verdict = if size.fits { "fits" } else { "does not fit" };
        lines.push(format!("  {HEADING}{encoding:<8}{HEADING:#}{}  {verdict}", bar(size.bytes)));
        for (label, bytes) in largest_files(size) {
            lines.push(format!("{:10}{}  {label}", "", bar(bytes)));
        }
    }
    lines
}

/// The keys with the most bytes, followed by one sum for all the others.
fn largest_files(size: &EncodedSize) -> Vec<(String, usize)> {
    let mut files: Vec<_> = size.keys.clone().into_iter().collect();
    files.sort_by_key(|(_, bytes)| Reverse(*bytes));
    // A single other file takes no more lines than its sum would.
    if files.len() > CHARTED_FILES + 1 {
        let others = files.split_off(CHARTED_FILES);
        let sum = others.iter().map(|(_, bytes)| bytes).sum();
        files.push((count(others.len(), "other file"), sum));
    }
    files
}

/// A bar, followed by the number of bytes and their share of the limit.
fn bar(bytes: usize) -> String {
    let eighths = (bytes * BAR_WIDTH * 8).div_ceil(MAX_CONFIGMAP_BYTES).min(BAR_WIDTH * 8);
    let mut blocks = "█".repeat(eighths / 8);
    if let Some(index) = (eighths % 8).checked_sub(1)
        && let Some(block) = PARTIAL_BLOCKS.get(index)
    {
        blocks.push(*block);
    }

    let is_over = bytes > MAX_CONFIGMAP_BYTES;
    let (colour, edge) = if is_over { (AnsiColor::Red, '▶') } else { (AnsiColor::Green, '│') };
    let style = colour.on_default();
    let percent = bytes * 100 / MAX_CONFIGMAP_BYTES;
    format!("{style}{blocks:BAR_WIDTH$}{style:#}{edge} {:>10} {percent:>4}%", grouped(bytes))
}
