//! The rules for an entry of `x-kubernetes-validations`.
//!
//! An expression is only split into tokens. That shows common slips of syntax, and a field that the
//! schema lacks. Its types, its functions and its cost are left to the API server.

use std::collections::BTreeSet;

use super::keywords::INT_OR_STRING;
use super::paths::{self, Lookup};
use super::structural::COMMON_FIELDS;
use crate::bundle::lint::field::Field;
use crate::k8s::cel_syntax;
use crate::text::closest;

const REASONS: [&str; 4] =
    ["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"];
const OLD_SELF: &str = "oldSelf";
const VARIABLES: [&str; 2] = ["self", OLD_SELF];
/// The names of CEL's constants, types and libraries, which a field may have too.
const BUILT_IN_NAMES: [&str; 29] = [
    "b",
    "base64",
    "bool",
    "bytes",
    "cel",
    "double",
    "dyn",
    "false",
    "format",
    "google",
    "in",
    "int",
    "ip",
    "kubernetes",
    "list",
    "lists",
    "map",
    "math",
    "net",
    "null",
    "optional",
    "r",
    "regex",
    "sets",
    "string",
    "strings",
    "true",
    "type",
    "uint",
];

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
    let tokens = match cel_syntax::tokens(expression.text()) {
        Ok(tokens) => tokens,
        Err(problem) => {
            expression.report(format_args!("{expression} {problem}"));
            return None;
        }
    };
    // A macro such as `all(item, …)` declares a variable, which hides any other of that name.
    let mut declared = BTreeSet::new();
    for window in tokens.windows(3) {
        if let ["(" | ",", name, ","] = window {
            declared.insert(*name);
        }
    }

    for (name, rest) in variables(&tokens).filter(|(name, _)| !declared.contains(name)) {
        let problem = if VARIABLES.contains(&name) {
            missing_field(schema, rest)
                .map(|field| format!("reads {field:.60}, which the schema lacks"))
        } else if let Some(meant) = closest(name, VARIABLES) {
            Some(format!("has no variable {name}; did you mean {meant}?"))
        } else if !BUILT_IN_NAMES.contains(&name)
            && matches!(paths::property(schema, name), Lookup::Found(_))
        {
            Some(format!("has no variable {name:.60}; did you mean self.{name:.60}?"))
        } else {
            None
        };
        if let Some(problem) = problem {
            expression.report(format_args!("{expression} {problem}"));
            return None;
        }
    }
    Some(tokens)
}

/// Each name that is neither a field nor a function, with the tokens after it.
fn variables<'t, 'a>(tokens: &'t [&'a str]) -> impl Iterator<Item = (&'a str, &'t [&'a str])> {
    (0..tokens.len()).filter_map(|index| match tokens.split_at(index) {
        ([.., "."] | [.., ".", "?"], _) | (_, [_, "(", ..]) => None,
        (_, [name, rest @ ..]) => cel_syntax::is_name(name).then_some((*name, rest)),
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
