//! Reads YAML and JSON as OLM does, which is by the rules of Go's YAML 1.1 library.
//!
//! Those rules decide what OLM installs, and following them means telling a plain `yes` from a
//! quoted one. serde_yaml hides that difference, and is archived. So granit-parser supplies only
//! the syntax, as events, and this module decides all in which Go differs: where documents end,
//! what a scalar means, and how keys merge.

mod budget;
mod dialect;
mod error;
mod expected;
mod fast;
mod fast_lines;
mod file;
mod json;
mod modernize;
mod node;
mod parse;
mod parsed;
mod partial_json;
mod reader;
mod scalar;
mod split;
mod stream;
#[cfg(test)]
pub mod tests;
mod write;

pub use budget::ParseBudget;
pub use error::ParseError;
pub use expected::Expected;
pub use file::to_values;
pub use json::{json_exceeds, minify_json, to_json, to_value};
pub use node::{Member, Node, Value};
pub use parse::parse;
pub use parsed::{Detail, Parsed};
pub use reader::MAX_VALUES;
pub use split::{BadStart, BadStartKind, Document, Split, first_document, split};
pub use stream::{Quirks, StreamedDocument, stream};
pub use write::to_yaml;
