//! Compares two texts word by word, letting their numbers differ a little. Neither is held in memory.

use crate::difference::{Difference, count_line_ends};
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead};

/// A longer word is compared in pieces, as text.
const MAX_WORD_BYTES: usize = 1024;

/// Two numbers agree if they are within either tolerance. It is stored as JSON, so its keys are part of the stored
/// format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    /// A fraction of the larger of the two magnitudes.
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    pub const DEFAULT: Tolerance = Tolerance { relative: 1e-6, absolute: 0.0 };
}

/// The rules of the `numeric` validator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NumericComparison {
    pub tolerance: Tolerance,
    /// The tolerance does not apply to two words that are both written as whole numbers.
    pub exact_integers: bool,
}

impl NumericComparison {
    /// Returns the first pair of words that do not agree.
    pub fn first_difference(self, one: impl BufRead, other: impl BufRead) -> io::Result<Option<Difference>> {
        let mut one = WordReader::new(one);
        let mut other = WordReader::new(other);
        loop {
            match (one.next()?, other.next()?) {
                ([], []) => return Ok(None),
                (one, other) if one == other || self.words_agree(one, other) => {}
                _ => return Ok(Some(Difference::text(one.line, &one.word, &other.word))),
            }
        }
    }

    fn words_agree(self, one_word: &[u8], other_word: &[u8]) -> bool {
        let Some((one, unit)) = leading_number(one_word) else { return false };
        let Some((other, other_unit)) = leading_number(other_word) else { return false };
        if unit != other_unit {
            return false;
        }
        if self.exact_integers
            && let Some(one) = whole_number(&one_word[..one_word.len() - unit.len()])
            && let Some(other) = whole_number(&other_word[..other_word.len() - unit.len()])
        {
            return one == other;
        }
        let allowed = self.tolerance.absolute.max(self.tolerance.relative * one.abs().max(other.abs()));
        let is_near = one.is_finite() && other.is_finite() && (one - other).abs() <= allowed;
        is_near || one == other || (one.is_nan() && other.is_nan())
    }
}

/// Returns whether a whole number is negative, and its digits without leading zeros, so that numbers of any size
/// compare exactly. A final point, as at the end of a sentence, does not make a fraction.
fn whole_number(text: &[u8]) -> Option<(bool, &[u8])> {
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let digits = unsigned.strip_suffix(b".").unwrap_or(unsigned);
    let significant = &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..];
    digits.iter().all(u8::is_ascii_digit).then_some((text.starts_with(b"-") && !significant.is_empty(), significant))
}

/// Splits a word into the number that it starts with and the rest, such as a unit.
fn leading_number(word: &[u8]) -> Option<(f64, &[u8])> {
    let parse = |text: &[u8]| std::str::from_utf8(text).ok()?.parse::<f64>().ok();
    if word.len() == MAX_WORD_BYTES {
        return None;
    }
    let (number, length) = parse(word).map(|number| (number, word.len())).or_else(|| {
        let candidate = word.iter().take_while(|byte| b"0123456789+-.eEdD".contains(byte));
        // Fortran writes an exponent with D.
        let text: Vec<_> = candidate.map(|&byte| if byte.eq_ignore_ascii_case(&b'd') { b'e' } else { byte }).collect();
        (1..=text.len()).rev().find_map(|length| Some((parse(&text[..length])?, length)))
    })?;
    // Digits that overflow, as those of a hash may, are not infinity.
    (number.is_finite() || !word[..length].iter().any(u8::is_ascii_digit)).then_some((number, &word[length..]))
}

/// Splits a text into words. White space only separates words, and each punctuation mark is a word of its own.
struct WordReader<R> {
    text: R,
    word: Vec<u8>,
    /// The line that `word` is on, counted from 1.
    line: u64,
}

fn is_punctuation(byte: u8) -> bool {
    matches!(
        byte,
        b',' | b';' | b':' | b'=' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' | b'"' | b'\'' | b'|' | b'/'
    )
}

impl<R: BufRead> WordReader<R> {
    fn new(text: R) -> WordReader<R> {
        WordReader { text, word: Vec::new(), line: 1 }
    }

    /// Returns the next word, which is empty at the end of the text.
    fn next(&mut self) -> io::Result<&[u8]> {
        self.word.clear();
        loop {
            let buffer = self.text.fill_buf()?;
            let skipped = if self.word.is_empty() { buffer.len() - buffer.trim_ascii_start().len() } else { 0 };
            self.line += count_line_ends(&buffer[..skipped]);
            let rest = &buffer[skipped..buffer.len().min(skipped + MAX_WORD_BYTES - self.word.len())];
            let end = match rest.iter().position(|&byte| byte.is_ascii_whitespace() || is_punctuation(byte)) {
                // The word is one punctuation mark.
                Some(0) if self.word.is_empty() => Some(1),
                end => end,
            };
            let taken = end.unwrap_or(rest.len());
            self.word.extend_from_slice(&rest[..taken]);
            let is_whole = end.is_some() || buffer.is_empty() || self.word.len() == MAX_WORD_BYTES;
            self.text.consume(skipped + taken);
            if is_whole {
                return Ok(&self.word);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::BufReader;

    /// Checks each pair in both orders, and with several buffer sizes.
    #[track_caller]
    fn check(tolerance: Tolerance, expected: bool, pairs: &[(&str, &str)]) {
        check_by(NumericComparison { tolerance, exact_integers: true }, expected, pairs);
    }

    #[track_caller]
    fn check_by(comparison: NumericComparison, expected: bool, pairs: &[(&str, &str)]) {
        for &(one, other) in pairs {
            for (one, other, capacity) in [(one, other, 1), (other, one, 3), (one, other, 4096)] {
                let found =
                    comparison.first_difference(BufReader::with_capacity(capacity, one.as_bytes()), other.as_bytes());
                assert_eq!(found.unwrap().is_none(), expected, "{one:?} {other:?}");
            }
        }
    }

    #[test]
    fn numbers_agree_however_they_are_spelt_and_spaced() {
        let pairs = [
            ("", "\n"),
            ("1.0000001 2\n", "  1.0\t2.0\r\n"),
            ("x=1e-05,y=-0.0;", "x = 1.0e-005, y=0;"),
            ("{\"e\": [1.0000001]}", "{\"e\":[1]}"),
            ("0.15D+01", "1.5"),
            ("took 1.5000001s.", "took 1.5s."),
            ("nan inf", "-NaN Infinity"),
        ];
        check(Tolerance::DEFAULT, true, &pairs);
    }

    #[test]
    fn all_else_must_be_the_same() {
        let pairs = [
            ("1.00001", "1"),
            ("1 2", "1 2 3"),
            ("1", ""),
            ("1 2", "12"),
            ("1,2", "1;2"),
            ("energy 1", "Energy 1"),
            ("1.5s", "1.5ms"),
            ("run10000001", "run10000002"),
            ("nan", "1"),
            ("inf", "1e308"),
            ("inf", "-inf"),
            ("1e999", "2e999"),
            ("1e-30", "0"),
        ];
        check(Tolerance::DEFAULT, false, &pairs);
    }

    #[test]
    fn either_tolerance_will_do() {
        let tolerance = Tolerance { relative: 0.01, absolute: 0.5 };
        check(tolerance, true, &[("0", "0.5"), ("1000", "1010.0"), ("-0.2", "0.2")]);
        check(tolerance, false, &[("0", "0.51"), ("1000", "1011.0")]);
    }

    #[test]
    fn whole_numbers_must_be_equal_unless_the_app_opts_out() {
        let tolerance = Tolerance { relative: 0.01, absolute: 5.0 };
        let different = [
            ("50847530", "50847534"),
            ("9007199254740992", "9007199254740993"),
            ("-1", "1"),
            ("n=100 ms", "n=101 ms"),
            ("100ms", "101ms"),
            ("there are 50847530.", "there are 50847534."),
        ];
        check(tolerance, false, &different);
        check_by(NumericComparison { tolerance, exact_integers: false }, true, &different);
        check(tolerance, true, &[("007", "+7"), ("-0", "0"), ("100", "101.0"), ("100", "1.01e2"), ("5.", "5")]);
    }

    #[test]
    fn the_first_difference_names_its_line_and_words() {
        let comparison = NumericComparison { tolerance: Tolerance::DEFAULT, exact_integers: true };
        let found = comparison.first_difference(&b"1.0\n\nx = 2.5\n"[..], &b"1\nx=2.6"[..]).unwrap().unwrap();
        assert_eq!(found.to_string(), r#"line 3: "2.5" against "2.6""#);
    }

    #[test]
    fn an_endless_word_is_compared_as_text() {
        let word = "1".repeat(3 * MAX_WORD_BYTES);
        check(Tolerance::DEFAULT, true, &[(&format!("{word} 1"), &format!(" {word} 1.0"))]);
        check(Tolerance::DEFAULT, false, &[(&format!("0.{word}"), &format!("0.1111111119{}", &word[10..]))]);
    }
}
