//! Words the message for a value that has the wrong type.

use std::fmt::{self, Display};

use super::node::{Node, Value};
use super::scalar::ScalarType;

/// What a value should have been. It displays as the words that follow "must be".
#[derive(Clone, Copy)]
pub enum Expected<'a> {
    String,
    Bool,
    Integer,
    Number,
    /// A number or the given alternative, such as "a percentage".
    NumberOr(&'a str),
    List,
    Map,
    /// Anything else, in the caller's own words.
    Other(&'a str),
}

impl Display for Expected<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::String => f.write_str("a string"),
            Self::Bool => f.write_str("true or false"),
            Self::Integer => f.write_str("a whole number"),
            Self::Number => f.write_str("a number"),
            Self::NumberOr(alternative) => write!(f, "a number or {alternative}"),
            Self::List => f.write_str("a list"),
            Self::Map => f.write_str("a map"),
            Self::Other(words) => f.write_str(words),
        }
    }
}

impl Node<'_> {
    /// Gives words such as `the number 1, but must be a string; put it in quotes`.
    pub fn instead_of(&self, expected: Expected<'_>) -> String {
        format!("{}, but must be {expected}{}", self.describe(), self.quoting_hint(expected))
    }

    /// Gives the advice to add or remove quotes, to follow a sentence. It is empty if neither
    /// would help.
    pub fn quoting_hint(&self, expected: Expected<'_>) -> &'static str {
        match (expected, self.text()) {
            (Expected::String, None) if self.is_scalar() => "; put it in quotes",
            (Expected::Bool, Some("true" | "false")) => "; remove the quotes",
            (Expected::Integer | Expected::Number | Expected::NumberOr(_), Some(text))
                if text.parse::<u64>().is_ok() =>
            {
                "; remove the quotes"
            }
            _ => "",
        }
    }

    /// Describes the value for a message, as in `a list` or `the number 4.10`.
    pub fn describe(&self) -> String {
        match &self.value {
            Value::List(_) | Value::Map(_) | Value::Scalar(ScalarType::Null, _) => {
                self.type_name().into()
            }
            Value::Scalar(ScalarType::Text, text) => format!("the string \"{text:.60}\""),
            Value::Scalar(ScalarType::Bool(_), text) => format!("the boolean {text}"),
            Value::Scalar(_, text) => format!("the number {text:.60}"),
        }
    }

    /// Describes the value without quoting it, as in `a number`.
    pub fn type_name(&self) -> &'static str {
        match &self.value {
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            Value::Scalar(ScalarType::Null, _) => "empty",
            Value::Scalar(ScalarType::Text, _) => "a string",
            Value::Scalar(ScalarType::Bool(_), _) => "a boolean",
            Value::Scalar(..) => "a number",
        }
    }
}
