//! Reads a number as any platform's C library prints it, and decides how alike two numbers are.

use super::Likeness;

/// Numbers that differ by at most this fraction have the same first twelve digits, give or take one.
const ROUNDED_FRACTION: f64 = 1e-12;
/// From this many significant digits on, the last one may have been rounded the other way.
const MIN_DIGITS_TO_ROUND: usize = 10;
/// This many significant digits identify a double. Older Windows libraries print zeros for any further ones.
const DOUBLE_DIGITS: usize = 17;
/// A longer number is compared as text.
const MAX_NUMBER_BYTES: usize = 48;
/// From here on every double is a whole number, so being one says nothing.
const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// Each likeness with the largest difference as a fraction, and the largest magnitude that may be a rounded zero.
const NEAR_MISSES: [(Likeness, f64, f64); 2] = [(Likeness::Close, 1e-8, 1e-12), (Likeness::Similar, 1e-3, 1e-5)];

/// Words for the values that are not finite, longest first. Those with `#` come from older Windows libraries.
const NON_FINITE: [(&str, f64); 9] = [
    ("nan(snan)", f64::NAN),
    ("nan(ind)", f64::NAN),
    ("infinity", f64::INFINITY),
    ("1.#qnan", f64::NAN),
    ("1.#snan", f64::NAN),
    ("1.#ind", f64::NAN),
    ("1.#inf", f64::INFINITY),
    ("nan", f64::NAN),
    ("inf", f64::INFINITY),
];

/// Returns the length of the number that `text` starts with.
pub(super) fn length_at(text: &[u8]) -> Option<usize> {
    let sign = sign_length(text);
    let unsigned = &text[sign..];
    let length = sign + non_finite_at(unsigned).map(|(length, _)| length).or_else(|| decimal_length(unsigned))?;
    // A further point makes a name such as `1.10.2`.
    let is_name = matches!(text[length..], [b'.', b'0'..=b'9', ..]);
    (length <= MAX_NUMBER_BYTES && !is_name).then_some(length)
}

fn sign_length(text: &[u8]) -> usize {
    usize::from(matches!(text.first(), Some(b'+' | b'-')))
}

fn digit_count(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn decimal_length(text: &[u8]) -> Option<usize> {
    let whole = digit_count(text);
    let fraction = text[whole..].strip_prefix(b".").map_or(0, digit_count);
    let mantissa = whole + usize::from(fraction > 0) + fraction;
    // Without a point, C prints only the form `1e-05`. In `1e45` or `12e-45` the letter may be a hexadecimal digit.
    let exponent = if fraction > 0 || whole == 1 { exponent_length(&text[mantissa..], fraction == 0) } else { 0 };
    (mantissa > 0).then_some(mantissa + exponent)
}

fn exponent_length(text: &[u8], needs_sign: bool) -> usize {
    let [b'e' | b'E' | b'd' | b'D', rest @ ..] = text else { return 0 };
    let sign = sign_length(rest);
    let digits = digit_count(&rest[sign..]);
    if digits == 0 || (needs_sign && sign == 0) { 0 } else { 1 + sign + digits }
}

fn non_finite_at(text: &[u8]) -> Option<(usize, f64)> {
    let starts_with = |word: &str| text.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()));
    let &(word, value) = NON_FINITE.iter().find(|(word, _)| starts_with(word))?;
    let mut length = word.len();
    if word.contains('#') {
        length += digit_count(&text[length..]);
        length += exponent_length(&text[length..], true);
    }
    (!text.get(length).is_some_and(|&byte| super::text::is_in_word(byte))).then_some((length, value))
}

/// A number that is written with a point or an exponent, or is not finite.
struct Real {
    value: f64,
    significant_digits: usize,
    /// The value of one unit in the last place that is written.
    last_place: f64,
    /// The number seems to come from exact arithmetic, as a huge count or twenty digits of pi do.
    is_exact: bool,
}

impl Real {
    /// Returns `None` for a number beyond the range of a double.
    fn parse(text: &[u8]) -> Option<Real> {
        let unsigned = &text[sign_length(text)..];
        let sign = if text.starts_with(b"-") { -1.0 } else { 1.0 };
        if let Some((_, value)) = non_finite_at(unsigned) {
            return Some(Real { value: sign * value, significant_digits: 0, last_place: 0.0, is_exact: false });
        }
        let unsigned = str::from_utf8(unsigned).ok()?;
        let with_exponent = unsigned.split_once(['e', 'E', 'd', 'D']);
        let (mantissa, exponent) = with_exponent.unwrap_or((unsigned, "0"));
        let exponent: i16 = exponent.parse().ok()?;
        let value: f64 = format!("{mantissa}e{exponent}").parse().ok()?;
        let decimals = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let digits = mantissa.trim_start_matches(['0', '.']).replace('.', "");
        let last_place = 10f64.powi(i32::from(exponent) - decimals as i32);
        let is_huge_count = with_exponent.is_none() && value >= MAX_EXACT_INTEGER;
        let is_exact = is_huge_count || !are_digits_of(&digits, value);
        let is_in_range = value.is_normal() || digits.is_empty();
        is_in_range.then_some(Real { value: sign * value, significant_digits: digits.len(), last_place, is_exact })
    }
}

/// Whether a C library could have printed these significant digits for the double that is nearest to them.
fn are_digits_of(digits: &str, value: f64) -> bool {
    digits.trim_end_matches('0').len() <= DOUBLE_DIGITS
        || format!("{value:.*e}", digits.len() - 1).replace('.', "").starts_with(digits)
}

/// Compares two numbers that [`length_at`] found and that are spelt differently.
pub(super) fn compare_spellings(one: &[u8], other: &[u8]) -> Likeness {
    let is_whole = |text: &[u8]| text[sign_length(text)..].iter().all(u8::is_ascii_digit);
    let is_zero = |text: &[u8]| matches!(text, b"0" | b"-0" | b"+0");
    if is_whole(one) && is_whole(other) {
        return if is_zero(one) && is_zero(other) { Likeness::Rounded } else { Likeness::Different };
    }
    let (Some(first), Some(second)) = (Real::parse(one), Real::parse(other)) else { return Likeness::Different };
    let digits = first.significant_digits.max(second.significant_digits);
    let last_place = first.last_place.min(second.last_place);
    // Half a unit more allows for the error of the subtraction.
    let slack = if digits >= MIN_DIGITS_TO_ROUND { 1.5 * last_place } else { 0.0 };
    let likeness = compare_values(first.value, second.value, slack);
    // A whole number must stay one for whoever reads the output.
    let is_exact = is_whole(one) || is_whole(other) || first.is_exact || second.is_exact;
    // A new plus sign could replace a blank.
    let gains_plus = first.value.is_normal() && one.starts_with(b"+") != other.starts_with(b"+");
    // No platform adds zeros to a short number, and `3.1` and `3.10` may be two versions or codes.
    let gains_zeros = digits < MIN_DIGITS_TO_ROUND && first.last_place != second.last_place;
    if is_exact || gains_plus || gains_zeros { likeness.max(Likeness::Close) } else { likeness }
}

/// Compares two values whose bits or spellings differ. A difference of up to `slack` also counts as rounding.
pub(super) fn compare_values(one: f64, other: f64, slack: f64) -> Likeness {
    if one == other || (one.is_nan() && other.is_nan()) {
        return Likeness::Rounded;
    }
    if !one.is_finite() || !other.is_finite() {
        return Likeness::Different;
    }
    let difference = (one - other).abs();
    let magnitude = one.abs().max(other.abs());
    // A whole value may be a count, so the other value must round to it.
    let may_be_count = |value: f64| value.fract() == 0.0 && value.abs() <= MAX_EXACT_INTEGER;
    let is_miscount = (may_be_count(one) || may_be_count(other)) && difference >= 0.5;
    if !is_miscount && difference <= slack.max(ROUNDED_FRACTION * magnitude) {
        return Likeness::Rounded;
    }
    let near_miss =
        NEAR_MISSES.iter().find(|&&(_, fraction, zero)| difference <= fraction * magnitude || magnitude <= zero);
    near_miss.map_or(Likeness::Different, |&(likeness, ..)| likeness)
}
