//! Parses Kubernetes' quantities, such as `100m` and `64Mi`.

/// Returns `None` for text that Go cannot parse.
pub fn parse_quantity(text: &str) -> Option<f64> {
    let text = text.trim();
    if text.is_empty() {
        return None;
    }

    let is_digit = |character: char| character.is_ascii_digit();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let fraction = unsigned.trim_start_matches(is_digit);
    let suffix = fraction.strip_prefix('.').unwrap_or(fraction).trim_start_matches(is_digit);

    // To Go, a suffix with no digits before it means 0.
    let number: f64 = text.strip_suffix(suffix)?.parse().unwrap_or(0.0);
    Some(number * multiplier(suffix)?)
}

fn multiplier(suffix: &str) -> Option<f64> {
    let power_of_two = |exponent: u32| (1_u64 << exponent) as f64;
    Some(match suffix {
        "n" => 1e-9,
        "u" => 1e-6,
        "m" => 1e-3,
        "" => 1.0,
        "k" => 1e3,
        "M" => 1e6,
        "G" => 1e9,
        "T" => 1e12,
        "P" => 1e15,
        "E" => 1e18,
        "Ki" => power_of_two(10),
        "Mi" => power_of_two(20),
        "Gi" => power_of_two(30),
        "Ti" => power_of_two(40),
        "Pi" => power_of_two(50),
        "Ei" => power_of_two(60),
        _ => {
            let exponent = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
            10_f64.powi(exponent)
        }
    })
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
