//! Parses version numbers in the free text that hosts report.

/// Returns the weighted sum of the numbers that `text` starts with: `6.1.0-amd64` by `[10_000, 100, 1]` is 60100.
/// Returns `None` if the text starts with fewer numbers than there are weights.
pub fn dotted_version(text: &str, weights: &[u32]) -> Option<u32> {
    let mut rest = text.trim_start();
    let mut sum = 0u32;
    for (position, &weight) in weights.iter().enumerate() {
        if position > 0 {
            rest = rest.strip_prefix('.')?;
        }
        let digits;
        (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        sum = sum.checked_add(digits.parse::<u32>().ok()?.checked_mul(weight)?)?;
    }
    Some(sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_needs_all_its_parts_and_ignores_what_follows() {
        assert_eq!(dotted_version("6.1.26r145957", &[10_000, 100, 1]), Some(60_126));
        for other in ["7.4-RELEASE", "6.1x.2", "", "-1.2.3", "999999.0.0", "1.99999999999999999999.0"] {
            assert_eq!(dotted_version(other, &[10_000, 100, 1]), None, "{other}");
        }
    }
}
