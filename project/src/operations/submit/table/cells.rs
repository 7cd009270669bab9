//! Reads the numbers in a table's cells, however a spreadsheet spelled them.

use muster_config::Diagnostic;
use std::borrow::Cow;

/// The thousands separators other than the point and the comma.
const GROUPING_SIGNS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];
const FORMULA_ERRORS: [&str; 7] = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

/// What a cell such as `1,5` is.
#[derive(Clone, Copy, PartialEq)]
pub enum Commas {
    /// A number with a decimal comma, which the program gets as 1.5.
    Decimal,
    /// Text, which the program gets unchanged.
    Text,
}

/// Whether `cell` is a number whose thousands are separated by one of `signs`, as in `1.000` or `12 345 678,9`.
pub(super) fn is_grouped(cell: &str, signs: &[char]) -> bool {
    let is_decimal_sign = |c: char| ".,".contains(c) && !signs.contains(&c);
    let unsigned = cell.trim_start_matches(['-', '+']);
    let (whole, fraction) = unsigned.split_once(is_decimal_sign).unwrap_or((unsigned, ""));
    let Some((first, groups)) = whole.split_once(signs) else { return false };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && is_digits(fraction)
        && groups.split(signs).all(|group| group.len() == 3 && is_digits(group))
}

/// Returns a cell as the program gets it. `error` makes a diagnostic from a problem and its fix.
pub(super) fn read_cell<'a>(
    text: &'a str,
    commas: Option<Commas>,
    error: impl Fn(String, &str) -> Diagnostic,
) -> Result<Cow<'a, str>, Diagnostic> {
    if text.parse::<f64>().is_ok() {
        return Ok(text.into());
    }
    if FORMULA_ERRORS.contains(&text) {
        return Err(error(format!("{text} is a formula that failed"), "correct it in the spreadsheet"));
    }
    if is_grouped(text, &GROUPING_SIGNS) && commas != Some(Commas::Text) {
        let problem = format!("{text:?} looks like a number with thousands separators");
        return Err(error(problem, "save the numbers without them, or use --commas text"));
    }
    let is_number_with_comma = text.contains(',')
        && text.contains(|c: char| c.is_ascii_digit())
        && text.replace([',', '.'], "").parse::<f64>().is_ok();
    let is_figure = |c: char| c.is_numeric() || ".．".contains(c);
    let bare = text.trim_matches(['(', ')', '-', '−', '–']);
    if bare.contains(char::is_numeric)
        && bare.chars().all(is_figure)
        && bare.matches('.').count() < 2
        && commas != Some(Commas::Text)
    {
        let problem = format!("{text:?} is a number in a spelling that programs do not read");
        return Err(error(problem, "write it in the form -1.5, or use --commas text"));
    }
    let with_point = || Some(text.replace(',', ".")).filter(|number| number.parse::<f64>().is_ok());
    match commas {
        _ if !is_number_with_comma => Ok(text.into()),
        Some(Commas::Text) => Ok(text.into()),
        Some(Commas::Decimal) => with_point()
            .map(Cow::from)
            .ok_or_else(|| error(format!("{text:?} has thousands separators"), "save the numbers without them")),
        None => Err(error(
            format!("{text:?} could be a decimal number, a large one or a list"),
            "use --commas decimal or --commas text",
        )),
    }
}
