//! Quantities, such as `100m` and `64Mi`.

const SUFFIXES: [(&str, f64); 16] = {
    const KI: f64 = 1024.0;
    [
        ("n", 1e-9),
        ("u", 1e-6),
        ("m", 1e-3),
        ("", 1.0),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("P", 1e15),
        ("E", 1e18),
        ("Ki", KI),
        ("Mi", KI * KI),
        ("Gi", KI * KI * KI),
        ("Ti", (1_u64 << 40) as f64),
        ("Pi", (1_u64 << 50) as f64),
        ("Ei", (1_u64 << 60) as f64),
    ]
};

/// `None` if Go cannot read it.
pub fn parse_quantity(text: &str) -> Option<f64> {
    let (text, is_digit) = (text.trim(), |c: char| c.is_ascii_digit());
    let fraction = text.strip_prefix(['+', '-']).unwrap_or(text).trim_start_matches(is_digit);
    let suffix = fraction.strip_prefix('.').unwrap_or(fraction).trim_start_matches(is_digit);
    let exponent = || Some(10_f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?));
    let scale =
        SUFFIXES.iter().find(|(name, _)| *name == suffix).map(|it| it.1).or_else(exponent)?;
    // To Go, a suffix with no digits before it is 0.
    (!text.is_empty())
        .then(|| text.strip_suffix(suffix).and_then(|it| it.parse().ok()).unwrap_or(0.0) * scale)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_suffix_has_its_scale() {
        let read =
            ["500m", "1.5Ki", "2e3", "1E", "-1", "5GB", "1 Gi", ""].map(super::parse_quantity);
        assert_eq!(
            read,
            [Some(0.5), Some(1536.0), Some(2e3), Some(1e18), Some(-1.0), None, None, None]
        );
    }
}
