//! Finds the values that a CEL rule uses whole. It then depends on fields that it does not name.

use std::collections::BTreeSet;

use crate::k8s::cel_syntax::{is_name, tokens};

/// These use their list only through their variable.
const QUANTIFIERS: [&str; 3] = ["all", "exists", "exists_one"];
/// How far to look along one path. Beyond that, the value counts as used whole.
const MAX_PATH_TOKENS: usize = 100;

/// The fields and variables that `rule` names without going on to a member of them.
pub fn names_in(rule: &str) -> BTreeSet<&str> {
    let Ok(tokens) = tokens(rule) else { return BTreeSet::from(["self"]) };
    let mut names = BTreeSet::new();
    // Both sides get the same defaults.
    if matches!(tokens[..], ["self", "=", "=", "oldSelf"] | ["oldSelf", "=", "=", "self"]) {
        return names;
    }
    // Going backwards, the uses of a quantifier's variable are known before its list is reached.
    for (index, &token) in tokens.iter().enumerate().rev() {
        if !is_name(token) {
            continue;
        }
        let (before, rest) = tokens.split_at(index);
        let is_declared = matches!(before, [.., ".", name, "("] if QUANTIFIERS.contains(name));
        let is_whole = match after_indexes(rest.get(1..).unwrap_or_default()) {
            ["(", ..] | [".", "size", "(", ..] => false,
            // A quantifier with two variables.
            [".", _, "(", _, ",", _, ",", ..] => true,
            [".", method, "(", variable, ..] => {
                !QUANTIFIERS.contains(method) || names.contains(variable)
            }
            [".", ..] => false,
            [")", ..] => !is_only_counted(before),
            _ => !is_declared,
        };
        if is_whole {
            names.insert(token);
        }
    }
    names
}

/// Skips any indexes, such as `[0]`, at the start of `tokens`.
fn after_indexes<'a>(tokens: &'a [&'a str]) -> &'a [&'a str] {
    let mut depth = 0_usize;
    for (index, &token) in tokens.iter().enumerate().take(MAX_PATH_TOKENS) {
        match token {
            "[" => depth += 1,
            _ if depth == 0 => return tokens.get(index..).unwrap_or_default(),
            "]" => depth -= 1,
            _ => {}
        }
    }
    &[]
}

/// Whether `before` ends with `has(` or `size(`, and the start of a path.
fn is_only_counted(before: &[&str]) -> bool {
    let backwards = before.iter().rev().take(MAX_PATH_TOKENS).copied();
    let mut outside = backwards.skip_while(|&token| token == "." || is_name(token));
    outside.next() == Some("(") && matches!(outside.next(), Some("has" | "size"))
}
