//! Splits a CEL expression into tokens, and finds the syntax errors that those show.

/// Gives the words, strings and other characters, or else what is wrong with the expression.
pub fn tokens(expression: &str) -> Result<Vec<&str>, &'static str> {
    let tokens = split(expression).ok_or("leaves a quote open")?;
    if !is_balanced(&tokens) {
        return Err("has brackets that do not pair up");
    }
    let mut previous = "";
    for (index, &token) in tokens.iter().enumerate() {
        let next = tokens.get(index + 1).copied().unwrap_or_default();
        let is_alone = previous != token && next != token;
        match token {
            "=" if is_alone && !matches!(previous, "!" | "<" | ">") => {
                return Err("has a single `=`; CEL compares with `==`");
            }
            "&" | "|" if is_alone => return Err("has a single `&` or `|`; CEL has `&&` and `||`"),
            "&" | "|" | "=" | "<" | ">" | "*" | "/" | "+"
                if previous.is_empty() || next.is_empty() =>
            {
                return Err("has an operator that lacks an operand");
            }
            _ if is_operand(previous) && is_operand(token) && !is_prefix(previous) => {
                return Err("has two operands in a row; CEL has `&&`, `||` and `!`, not words");
            }
            _ => previous = token,
        }
    }
    Ok(tokens)
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

fn is_operand(token: &str) -> bool {
    token != "in" && token.starts_with(|first| is_in_word(first) || matches!(first, '\'' | '"'))
}

/// Whether this may stand before a string, to make it raw or bytes.
fn is_prefix(token: &str) -> bool {
    ["r", "b", "br"].iter().any(|prefix| token.eq_ignore_ascii_case(prefix))
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Returns `None` if a string does not end.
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
        is_raw = is_prefix(token) && token.ends_with(['r', 'R']);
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
