//! What an unquoted scalar means to Go's YAML 1.1 library.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarType {
    Null,
    Bool(bool),
    Integer(i64),
    /// Only above `i64::MAX`.
    Unsigned(u64),
    Float(f64),
    Text,
}

impl ScalarType {
    pub fn of_plain(text: &str) -> Self {
        match text.as_bytes() {
            b"" | b"~" | b"null" | b"Null" | b"NULL" => Self::Null,
            b"y" | b"Y" | b"yes" | b"Yes" | b"YES" | b"on" | b"On" | b"ON" => Self::Bool(true),
            b"n" | b"N" | b"no" | b"No" | b"NO" | b"off" | b"Off" | b"OFF" => Self::Bool(false),
            b"true" | b"True" | b"TRUE" => Self::Bool(true),
            b"false" | b"False" | b"FALSE" => Self::Bool(false),
            [b'0'..=b'9' | b'+' | b'-' | b'.', ..] => number(text).unwrap_or(Self::Text),
            _ => Self::Text,
        }
    }

    /// The meaning under the core tag `!!tag`, or `None` if the text does not suit the tag.
    pub fn of_tagged(tag: &str, text: &str) -> Option<Self> {
        match (tag, Self::of_plain(text)) {
            ("float", Self::Integer(integer)) => Some(Self::Float(integer as f64)),
            ("null", meaning @ Self::Null)
            | ("bool", meaning @ Self::Bool(_))
            | ("int", meaning @ (Self::Integer(_) | Self::Unsigned(_)))
            | ("float", meaning @ Self::Float(_)) => Some(meaning),
            ("timestamp", Self::Text) => {
                text.starts_with(|c: char| c.is_ascii_digit()).then_some(Self::Text)
            }
            ("null" | "bool" | "int" | "float" | "timestamp", _) => None,
            _ => Some(Self::Text),
        }
    }
}

fn number(text: &str) -> Option<ScalarType> {
    match text {
        ".nan" | ".NaN" | ".NAN" => return Some(ScalarType::Float(f64::NAN)),
        ".inf" | ".Inf" | ".INF" => return Some(ScalarType::Float(f64::INFINITY)),
        "+.inf" | "+.Inf" | "+.INF" => return Some(ScalarType::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => return Some(ScalarType::Float(f64::NEG_INFINITY)),
        _ => {}
    }
    // After a leading point, Go allows an underscore only between two digits.
    let is_digit = |c: char| c.is_ascii_digit();
    let joins_digits = |(a, b): (&str, &str)| a.ends_with(is_digit) && b.starts_with(is_digit);
    if text.starts_with('.') && !text.split('_').zip(text.split('_').skip(1)).all(joins_digits) {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<ScalarType> {
    // Go has a second try at binary, which lets a sign follow the prefix.
    if let Some(Ok(integer)) = text.strip_prefix("0b").map(|it| i64::from_str_radix(it, 2)) {
        return Some(ScalarType::Integer(integer));
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let value = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
    let large = (unsigned.len() == text.len()).then_some(ScalarType::Unsigned(magnitude));
    i64::try_from(value).map(ScalarType::Integer).ok().or(large)
}

/// Rust's grammar is Go's, but for the words `inf` and `nan`, and for overflow: none is finite.
fn float(text: &str) -> Option<ScalarType> {
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(ScalarType::Float)
}
