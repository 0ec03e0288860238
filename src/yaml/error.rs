//! Why a document could not be parsed.

/// `at` is a byte offset in the document. The message quotes nothing from the text, which may hold
/// a password.
#[derive(Debug, PartialEq, Eq)]
pub enum ParseError {
    Syntax { at: usize, message: String },
    Limit { at: usize, message: String },
}

impl ParseError {
    pub(super) fn syntax(at: usize, message: impl Into<String>) -> Self {
        Self::Syntax { at, message: message.into() }
    }

    pub(super) fn limit(at: usize, message: impl Into<String>) -> Self {
        Self::Limit { at, message: message.into() }
    }
}
