//! The rules for an entry of `x-kubernetes-validations`.
//!
//! An expression is only split into tokens. That shows a bracket left open, and a field that the
//! schema lacks. Its types, its functions and its cost are left to the API server.

use super::keywords::INT_OR_STRING;
use super::paths::{self, Lookup};
use super::structural::COMMON_FIELDS;
use crate::bundle::lint::field::Field;
use crate::text::closest;

const REASONS: [&str; 4] =
    ["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"];
const OLD_SELF: &str = "oldSelf";
const VARIABLES: [&str; 2] = ["self", OLD_SELF];

/// `has_old_value` is whether the API server can find this field in the object before an update.
pub fn check(validation: Field<'_>, schema: Field<'_>, has_old_value: bool) {
    let rule = validation.get("rule").required();
    let message = validation.get("message");
    let has_lines = |field: Field<'_>| field.text().trim().contains(['\n', '\r']);
    if has_lines(message) || (message.has_content() && message.text().trim().is_empty()) {
        message.must_be("one line of text");
    } else if has_lines(rule) {
        message.with_remedy("a rule of several lines needs a message").required();
    }
    validation.get("reason").not_empty().one_of(&REASONS);
    let path = validation.get("fieldPath");
    if matches!(paths::find(schema, path.text()), Lookup::Missing) {
        path.must_be("the path of a field within this schema, such as .name");
    }

    check_expression(validation.get("messageExpression"), schema);
    let Some(tokens) = check_expression(rule, schema) else { return };
    let names_old_value = variables(&tokens).any(|(name, _)| name == OLD_SELF);
    if !names_old_value {
        validation.get("optionalOldSelf").only_for("a rule that uses oldSelf");
    } else if !has_old_value {
        rule.with_remedy("give each list around it x-kubernetes-list-type: map, and keys")
            .report("a rule cannot use oldSelf within a list whose items have no keys");
    }
}

/// Returns the tokens if the expression has no fault.
fn check_expression<'a>(expression: Field<'a>, schema: Field<'_>) -> Option<Vec<&'a str>> {
    let Some(tokens) = split(expression.text()).filter(|tokens| is_balanced(tokens)) else {
        expression.report(format_args!("the quotes or brackets of {expression} do not pair up"));
        return None;
    };
    // A macro such as `all(item, …)` declares a variable, which hides any other of that name.
    let is_declared = |name: &str| {
        tokens.windows(3).any(|window| match window {
            [before, declared, ","] => *declared == name && matches!(*before, "(" | ","),
            _ => false,
        })
    };
    let hidden = VARIABLES.map(is_declared);
    let mut is_typo_checked = false;
    for (name, rest) in variables(&tokens) {
        if let Some(index) = VARIABLES.iter().position(|variable| *variable == name) {
            if hidden.get(index) == Some(&false)
                && let Some(field) = missing_field(schema, rest)
            {
                expression
                    .report(format_args!("{expression} reads {field:.60}, which the schema lacks"));
                return None;
            }
        } else if !is_typo_checked && let Some(meant) = closest(name, VARIABLES) {
            // One search is enough, and keeps the work linear.
            is_typo_checked = true;
            if !is_declared(name) {
                expression
                    .report(format_args!("there is no variable {name}; did you mean {meant}?"));
                return None;
            }
        }
    }
    Some(tokens)
}

/// Each name that is neither a field nor a function, with the tokens after it.
fn variables<'t, 'a>(tokens: &'t [&'a str]) -> impl Iterator<Item = (&'a str, &'t [&'a str])> {
    (0..tokens.len()).filter_map(|index| match tokens.split_at(index) {
        ([.., "."] | [.., ".", "?"], _) | (_, [_, "(", ..]) => None,
        (_, [name, rest @ ..]) => name.starts_with(is_in_word).then_some((*name, rest)),
        _ => None,
    })
}

/// Follows the fields that `tokens` select one after another, and gives the first that is missing.
fn missing_field<'a>(mut schema: Field<'_>, mut tokens: &[&'a str]) -> Option<&'a str> {
    while let [".", "?", name, rest @ ..] | [".", name, rest @ ..] = tokens {
        // Two underscores stand for a character that a name in CEL cannot have.
        if rest.first() == Some(&"(") || name.contains("__") {
            return None;
        }
        match paths::member(schema, name) {
            Lookup::Found(_) if *name == "metadata" => return None,
            Lookup::Found(inner) => (schema, tokens) = (inner, rest),
            // A whole object has the common fields even if they are not declared.
            Lookup::Missing if !COMMON_FIELDS.contains(name) => {
                let is_typed =
                    schema.get("type").has_content() && !schema.get(INT_OR_STRING).is_true();
                return is_typed.then_some(name);
            }
            _ => return None,
        }
    }
    None
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Splits into words, strings and single characters. Returns `None` if a string does not end.
fn split(mut text: &str) -> Option<Vec<&str>> {
    let mut tokens: Vec<&str> = Vec::new();
    let mut is_raw = false;
    while let Some(first) = text.chars().next() {
        let length = match first {
            '/' if text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
            '\'' | '"' | '`' => string_length(text, is_raw)?,
            _ if is_in_word(first) => text.find(|next| !is_in_word(next)).unwrap_or(text.len()),
            _ => first.len_utf8(),
        };
        let (token, rest) = text.split_at_checked(length)?;
        if !first.is_whitespace() && !token.starts_with("//") {
            tokens.push(token);
        }
        is_raw = ["r", "br"].iter().any(|prefix| token.eq_ignore_ascii_case(prefix));
        text = rest;
    }
    Some(tokens)
}

/// `text` starts with a quote, or with three of them.
fn string_length(text: &str, is_raw: bool) -> Option<usize> {
    let triple = ["'''", "\"\"\""].into_iter().find(|quotes| text.starts_with(quotes));
    let quotes = triple.or(text.get(..1))?.as_bytes();
    let mut index = quotes.len();
    loop {
        match text.as_bytes().get(index..)? {
            rest if rest.starts_with(quotes) => return Some(index + quotes.len()),
            [b'\\', ..] if !is_raw => index += 2,
            _ => index += 1,
        }
    }
}

fn is_balanced(tokens: &[&str]) -> bool {
    let mut awaited = Vec::new();
    for token in tokens {
        match *token {
            "(" => awaited.push(")"),
            "[" => awaited.push("]"),
            "{" => awaited.push("}"),
            ")" | "]" | "}" if awaited.pop() != Some(token) => return false,
            _ => {}
        }
    }
    awaited.is_empty()
}
