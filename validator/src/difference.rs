//! Finds the first place at which two outputs differ, to show it to their submitter.

use std::fmt;
use std::io::{self, BufRead, Read};

/// How much of a line is shown on each side of a difference.
const CONTEXT_BYTES: usize = 40;

#[derive(Debug, PartialEq)]
pub enum Difference {
    /// Lines are counted from 1.
    Text { line: u64, one: String, other: String },
    /// Bytes are counted from 1.
    Binary { byte: u64 },
}

impl Difference {
    /// Compares byte for byte, holding neither output in memory.
    pub fn first(mut one: impl BufRead, mut other: impl BufRead) -> io::Result<Option<Difference>> {
        let mut byte = 1;
        let mut line = 1;
        let mut before = Vec::new();
        loop {
            let buffer = one.fill_buf()?;
            let other_buffer = other.fill_buf()?;
            if buffer.is_empty() && other_buffer.is_empty() {
                return Ok(None);
            }
            let equal = buffer.iter().zip(other_buffer).take_while(|(one, other)| one == other).count();
            if equal == 0 {
                break;
            }
            byte += equal as u64;
            line += count_line_ends(&buffer[..equal]);
            before.extend_from_slice(&buffer[equal.saturating_sub(CONTEXT_BYTES)..equal]);
            before.drain(..before.len().saturating_sub(CONTEXT_BYTES));
            one.consume(equal);
            other.consume(equal);
        }
        let line_start = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        let mut one = excerpt(line_start, one)?;
        let mut other = excerpt(line_start, other)?;
        if one.iter().chain(&other).any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
            return Ok(Some(Difference::Binary { byte }));
        }
        if one.ends_with(b"\n") && other.ends_with(b"\n") {
            one.pop();
            other.pop();
        }
        Ok(Some(Difference::text(line, &one, &other)))
    }

    pub(crate) fn text(line: u64, one: &[u8], other: &[u8]) -> Difference {
        let shown = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(2 * CONTEXT_BYTES)]).into_owned();
        Difference::Text { line, one: shown(one), other: shown(other) }
    }
}

pub(crate) fn count_line_ends(text: &[u8]) -> u64 {
    text.iter().filter(|&&byte| byte == b'\n').count() as u64
}

fn excerpt(start: &[u8], rest: impl BufRead) -> io::Result<Vec<u8>> {
    let mut excerpt = start.to_vec();
    Read::take(rest, CONTEXT_BYTES as u64).read_until(b'\n', &mut excerpt)?;
    Ok(excerpt)
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Difference::Text { line, one, other } => write!(f, "line {line}: {one:?} against {other:?}"),
            Difference::Binary { byte } => write!(f, "byte {byte}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::BufReader;

    #[track_caller]
    fn check(one: &str, other: &str, expected: Option<&str>) {
        for capacity in [1, 3, 4096] {
            let found =
                Difference::first(BufReader::with_capacity(capacity, one.as_bytes()), other.as_bytes()).unwrap();
            assert_eq!(found.map(|difference| difference.to_string()).as_deref(), expected);
        }
    }

    #[test]
    fn the_first_difference_is_shown_with_its_line() {
        check("a\nb\n", "a\nb\n", None);
        check("a\nseed 12\nc\n", "a\nseed 13\nd\n", Some(r#"line 2: "seed 12" against "seed 13""#));
        check("a\r\n", "a\n", Some(r#"line 1: "a\r" against "a""#));
        check("a\n", "a", Some(r#"line 1: "a\n" against "a""#));
        check("", "a", Some(r#"line 1: "" against "a""#));
        check("\0\0a", "\0\0b", Some("byte 3"));
    }

    #[test]
    fn a_long_line_is_cut_around_the_difference() {
        let line = |middle| format!("{0}{middle}{0}", "x".repeat(500));
        let shown = |middle| format!("\"{}{middle}{}\"", "x".repeat(40), "x".repeat(39));
        check(&line(1), &line(2), Some(&format!("line 1: {} against {}", shown(1), shown(2))));
    }
}
