//! Reads YAML and JSON as OLM does, which is by the rules of Go's YAML 1.1 library.
//!
//! granit-parser supplies the syntax as events. Where documents end, what a scalar means and how
//! keys merge are decided here, since that is where Go differs.

mod budget;
mod dialect;
mod excerpt;
mod file;
mod insert;
mod json;
mod lines;
mod node;
mod parse;
mod reader;
mod respell;
mod scalar;
mod skim;
mod split;
mod stream;
#[cfg(test)]
pub mod tests;
mod write;

pub use budget::ParseBudget;
pub use file::to_values;
pub use insert::{DISUSED, with_member};
pub use json::{json_exceeds, minify_json, to_json, to_value};
pub use node::{Detail, Member, Node, ParseError, Parsed, Rekey, Value};
pub use parse::parse;
pub use reader::MAX_VALUES;
pub use scalar::ScalarType;
pub use split::{Document, Obstacle, Opening, Split, first_document, split};
pub use stream::{Streamed, stream};
pub use write::to_yaml;
