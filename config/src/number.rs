//! Parses numbers as people write them. An ambiguous spelling is rejected.

/// Whole numbers up to this are exact as floats.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// Parses forms such as `+5`, `5.`, `.5`, `1E3`, `0x10`, `1_000`, `1 000` and `1,000,000`. The result is always finite,
/// and `010` is ten.
pub(crate) fn parse_number(text: &str) -> Option<f64> {
    let text: String = text.trim().chars().map(to_ascii).collect();
    let number = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok()? as f64,
        None => text.parse().ok().or_else(|| strip_separators(&text)?.parse().ok())?,
    };
    // Adding zero takes the sign off -0.
    number.is_finite().then_some(number + 0.0)
}

/// Like `parse_number`, but accepts only whole numbers. `5.0` is five.
pub(crate) fn parse_integer(text: &str) -> Option<i64> {
    let number = parse_number(text)
        .filter(|number| number.fract() == 0.0 && number.abs() <= MAX_EXACT_INTEGER && !may_be_thousands(text));
    text.trim().parse().ok().or(number.map(|number| number as i64))
}

/// Returns advice to put first in the error for a number that was rejected because of its spelling.
pub(crate) fn spelling_advice(text: &str) -> Option<&'static str> {
    let has_only_figures = parse_number(&text.replace([',', '.'], "")).is_some();
    match parse_number(text) {
        None if has_only_figures && text.contains(',') => {
            Some("a comma could mark decimals or thousands, so use a point for decimals and nothing for thousands")
        }
        None if text.matches('.').count() > 1 && parse_number(&text.replace('.', "_")).is_some() => {
            Some("leave out the points that mark its thousands")
        }
        _ if has_only_figures && may_be_thousands(text) => Some("its point could mark thousands, so leave it out"),
        _ => None,
    }
}

/// Returns whether the point may mark thousands, as in `3.600`. People seldom pad decimals to three places.
pub(crate) fn may_be_thousands(text: &str) -> bool {
    text.trim().split_once('.').is_some_and(|(head, tail)| {
        let is_padded = tail.len() == 3 && tail.ends_with('0') && tail.bytes().all(|it| it.is_ascii_digit());
        is_padded && (1..=3).contains(&head.len()) && !head.starts_with('0')
    })
}

fn to_ascii(character: char) -> char {
    match character {
        '−' | '–' => '-',
        '’' => '\'',
        // The full-width forms of ASCII, which East Asian keyboards type.
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(character) - 0xfee0) as u8),
        _ if character.is_whitespace() && character != '\n' => ' ',
        _ => character,
    }
}

/// Removes thousands separators. A single comma with no point after it may be a decimal comma, and gives `None`.
fn strip_separators(text: &str) -> Option<String> {
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let mark = whole.chars().find(|it| ['_', ' ', '\'', ','].contains(it))?;
    let groups: Vec<_> = whole.trim_start_matches(['+', '-']).split(mark).collect();
    let has_digits = |group: &str, min_digits| {
        (min_digits..=3).contains(&group.len()) && group.bytes().all(|it| it.is_ascii_digit())
    };
    let is_grouped = has_digits(groups[0], 1) && groups[1..].iter().all(|group| has_digits(group, 3));
    (is_grouped && (mark != ',' || groups.len() > 2 || !fraction.is_empty()))
        .then(|| whole.replace(mark, "") + fraction)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_number() {
        for text in ["1000", "+1000", "01000", "1000.", "1000.000", "1E3", "1.0e+03", "0x3E8", "1_000", "1\u{202f}000"]
        {
            assert_eq!(parse_integer(text), Some(1000), "{text}");
        }
        let read = ["1,000,000", "1,000.5", "−１２", ".5", "1'000"].map(parse_number);
        assert_eq!(read, [1e6, 1000.5, -12.0, 0.5, 1000.0].map(Some));
        assert_eq!(parse_integer("9223372036854775807"), Some(i64::MAX));
    }

    #[test]
    fn what_could_mean_two_numbers_means_none() {
        for text in ["1,000", "0,5", "1.000", "3.600", "1.000,5", "5.000.000"] {
            assert!(parse_integer(text).is_none() && spelling_advice(text).is_some(), "{text}");
        }
        for text in ["", "1 2", "1\n000", "1,2,3", "nan", "inf", "1e999", "5 GB", "0x", "1.5.0"] {
            assert_eq!(parse_number(text), None, "{text}");
        }
    }
}
