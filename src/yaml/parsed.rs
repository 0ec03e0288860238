//! What to ask of the parser, and what it answers.

use super::node::Node;

/// How much of a document to keep. All of it is checked either way.
#[derive(Clone, Copy)]
pub enum Detail {
    /// Enough to name an object. Collections below the second level come back empty, and `spec`
    /// and the keys that sort after it may be missing.
    Outline,
    Whole,
}

#[derive(Debug)]
pub struct Parsed<'a> {
    pub root: Node<'a>,
    /// Keys that their map has already, with their offsets.
    pub duplicates: Vec<(String, usize)>,
    /// The offset of an infinity or a NaN, which JSON cannot hold and OLM so refuses.
    pub not_finite: Option<usize>,
    /// Whether Go might give another value than we do.
    pub in_doubt: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    Syntax { at: usize, message: String },
    Limit { at: usize, message: String },
}

pub(super) fn syntax(at: usize, message: impl Into<String>) -> Fault {
    Fault::Syntax { at, message: message.into() }
}
