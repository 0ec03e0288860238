//! Finds the common reasons why Go cannot compile the `pattern` of a schema.

const LOOK_AROUNDS: [&str; 4] = ["?=", "?!", "?<=", "?<!"];
const MAX_REPEATS: u32 = 1000;

/// This is not a full parser. When it cannot be sure, it returns `None`.
pub fn find_error(pattern: &str) -> Option<&'static str> {
    // After `\Q`, every character is literal.
    if pattern.contains(r"\Q") {
        return None;
    }
    if pattern.starts_with(['*', '+', '?']) {
        return Some(
            "the pattern starts with a repetition; it is a regular expression, not a glob",
        );
    }

    let mut characters = pattern.chars();
    let mut open_groups = 0_usize;
    let mut is_in_class = false;
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match character {
            '\\' => {
                let escaped = characters.next();
                if escaped == Some('u') {
                    return Some(r"Go writes \uNNNN as \x{NNNN}");
                }
            }
            '[' if !is_in_class => {
                // A `]` at the start of a class is literal.
                let content = rest.strip_prefix('^').unwrap_or(rest);
                characters = content.strip_prefix(']').unwrap_or(content).chars();
                is_in_class = true;
            }
            '[' if starts_named_class(rest) => {
                characters.find(|character| *character == ']');
            }
            ']' => is_in_class = false,
            _ if is_in_class => {}
            '(' if LOOK_AROUNDS.iter().any(|prefix| rest.starts_with(prefix)) => {
                return Some("Go's regular expressions have no look-ahead and no look-behind");
            }
            '(' => open_groups += 1,
            ')' if open_groups == 0 => return Some("the pattern has a ')' too many"),
            ')' => open_groups -= 1,
            '{' if repeats_too_often(rest) => return Some("Go allows at most 1000 repeats"),
            _ => {}
        }
    }
    if open_groups > 0 || is_in_class { Some("the pattern leaves a bracket open") } else { None }
}

/// Whether the text after a `[` is the rest of a class such as `[:alpha:]`.
fn starts_named_class(rest: &str) -> bool {
    rest.starts_with(':') && rest.get(..10).unwrap_or(rest).contains(":]")
}

/// `rest` is the text after a `{`.
fn repeats_too_often(rest: &str) -> bool {
    let Some(end) = rest.find(|character: char| !character.is_ascii_digit() && character != ',')
    else {
        return false;
    };
    let (bounds, after) = rest.split_at(end);
    // In any other form, the brace is literal.
    let is_repetition = after.starts_with('}') && !bounds.starts_with(',');
    let mut counts = bounds.split(',').filter_map(|bound| bound.parse::<u32>().ok());
    is_repetition && counts.any(|count| count > MAX_REPEATS)
}
