//! What an unquoted scalar means to Go's YAML 1.1 library.

/// The type of a scalar, with its value unless it is a string.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarType {
    Null,
    Bool(bool),
    Integer(i64),
    /// An integer above `i64::MAX`.
    Unsigned(u64),
    Float(f64),
    Text,
}

impl ScalarType {
    /// Resolves a scalar that has no quotes and no tag.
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

    /// Resolves a scalar with the core tag `!!tag`. Gives `None` if the text does not suit the tag.
    pub fn of_tagged(tag: &str, text: &str) -> Option<Self> {
        match (tag, Self::of_plain(text)) {
            ("float", Self::Integer(integer)) => Some(Self::Float(integer as f64)),
            ("null", resolved @ Self::Null)
            | ("bool", resolved @ Self::Bool(_))
            | ("int", resolved @ (Self::Integer(_) | Self::Unsigned(_)))
            | ("float", resolved @ Self::Float(_)) => Some(resolved),
            ("timestamp", Self::Text) => text.starts_with(is_digit).then_some(Self::Text),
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
    if text.starts_with('.') && !underscores_join_digits(text) {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).or_else(|| float(&digits))
}

fn underscores_join_digits(text: &str) -> bool {
    let mut neighbours = text.split('_').zip(text.split('_').skip(1));
    neighbours.all(|(before, after)| before.ends_with(is_digit) && after.starts_with(is_digit))
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

fn integer(text: &str) -> Option<ScalarType> {
    // Go has a second try at binary numbers, which lets a sign follow the prefix.
    if let Some(binary) = text.strip_prefix("0b")
        && let Ok(integer) = i64::from_str_radix(binary, 2)
    {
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
    // Rust would take a sign here, and Go does not.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
    let has_sign = unsigned.len() < text.len();
    match i64::try_from(value) {
        Ok(integer) => Some(ScalarType::Integer(integer)),
        Err(_) if has_sign => None,
        Err(_) => Some(ScalarType::Unsigned(magnitude)),
    }
}

/// Rust reads the same floats as Go, and also `inf`, `nan` and numbers that overflow. None of
/// those is finite.
fn float(text: &str) -> Option<ScalarType> {
    let float: f64 = text.parse().ok()?;
    float.is_finite().then_some(ScalarType::Float(float))
}
