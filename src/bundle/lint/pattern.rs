//! The usual ways in which a pattern is not one of Go's regular expressions.

const LOOK_AROUNDS: [&str; 4] = ["?=", "?!", "?<=", "?<!"];
const MAX_REPEATS: u32 = 1000;

/// It finds no flaw where it is in doubt.
pub fn flaw_in(pattern: &str) -> Option<&'static str> {
    if pattern.contains(r"\Q") {
        return None;
    }
    if pattern.starts_with(['*', '+', '?']) {
        return Some(
            "the pattern starts with a repetition; it is a regular expression, not a glob",
        );
    }
    let (mut rest, mut open, mut is_in_class) = (pattern.chars(), 0_usize, false);
    while let Some(character) = rest.next() {
        let after = rest.as_str();
        match character {
            '\\' if rest.next() == Some('u') => return Some(r"Go writes \uNNNN as \x{NNNN}"),
            '[' if is_in_class
                && after.starts_with(':')
                && after.get(..10).unwrap_or(after).contains(":]") =>
            {
                rest.find(|it| *it == ']');
            }
            '[' if !is_in_class => {
                // A bracket that comes first stands for itself.
                let inside = after.strip_prefix('^').unwrap_or(after);
                (rest, is_in_class) = (inside.strip_prefix(']').unwrap_or(inside).chars(), true);
            }
            ']' => is_in_class = false,
            _ if is_in_class => {}
            '(' if LOOK_AROUNDS.iter().any(|it| after.starts_with(it)) => {
                return Some("Go's regular expressions have no look-ahead and no look-behind");
            }
            '(' => open += 1,
            ')' if open == 0 => return Some("the pattern has a ')' too many"),
            ')' => open -= 1,
            '{' if repeats_too_often(after) => return Some("Go allows at most 1000 repeats"),
            _ => {}
        }
    }
    (open > 0 || is_in_class).then_some("the pattern leaves a bracket open")
}

/// `after` follows a `{`.
fn repeats_too_often(after: &str) -> bool {
    let rest = after.trim_start_matches(|it: char| it.is_ascii_digit() || it == ',');
    let bounds =
        after.strip_suffix(rest).filter(|it| rest.starts_with('}') && !it.starts_with(','));
    bounds
        .is_some_and(|it| it.split(',').any(|it| it.parse().is_ok_and(|it: u32| it > MAX_REPEATS)))
}
