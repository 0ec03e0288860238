//! Reads the `name=value` lists of HTTP headers. Each function advances `rest` past what it takes.

use std::collections::BTreeMap;

const SEPARATORS: &str = "\"(),/:;<=>?@[]\\{}";

/// Stops at the first thing that is not a parameter, or that no `separator` comes before. The
/// names are in lower case.
pub fn take_parameters(rest: &mut &str, separator: char) -> BTreeMap<String, String> {
    let mut parameters = BTreeMap::new();
    loop {
        let mut next = rest.trim_start_matches([separator, ' ', '\t']);
        let Some((name, value)) = take_parameter(&mut next) else { return parameters };
        parameters.insert(name, value);
        *rest = next.trim_start();
        if !rest.starts_with(separator) {
            return parameters;
        }
    }
}

fn take_parameter(rest: &mut &str) -> Option<(String, String)> {
    let name = take_token(rest)?.to_ascii_lowercase();
    *rest = rest.trim_start().strip_prefix('=')?.trim_start();
    if rest.starts_with('"') {
        Some((name, take_quoted(rest)?))
    } else {
        Some((name, take_token(rest).unwrap_or_default().to_owned()))
    }
}

pub fn take_token<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let ends_it = |character: char| !character.is_ascii_graphic() || SEPARATORS.contains(character);
    let (token, after) = rest.split_at_checked(rest.find(ends_it).unwrap_or(rest.len()))?;
    *rest = after;
    if token.is_empty() { None } else { Some(token) }
}

fn take_quoted(rest: &mut &str) -> Option<String> {
    let mut characters = rest.strip_prefix('"')?.chars();
    let mut value = String::new();
    loop {
        match characters.next()? {
            '"' => break,
            '\\' => value.push(characters.next()?),
            character => value.push(character),
        }
    }
    *rest = characters.as_str();
    Some(value)
}
