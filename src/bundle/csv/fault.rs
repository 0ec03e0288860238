//! A value of the wrong type, in words.

use crate::yaml::Node;

/// More than a page of faults in one object helps nobody, and costs time to place.
pub const MAX_FAULTS: usize = 25;

/// An offset in the document, and what is wrong there.
pub type Faults = Vec<(usize, String)>;

pub fn mismatch(node: &Node<'_>, path: &str, wanted: &str) -> (usize, String) {
    let needs_quotes = wanted == "a string" && node.typed().is_some();
    let hint = if needs_quotes { "; put it in quotes" } else { "" };
    (node.at, format!("{path} is {}, but must be {wanted}{hint}", node.describe()))
}
