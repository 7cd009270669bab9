//! Compares two texts token by token. Words, punctuation and blanks must be the same.

use super::window::Window;
use super::{Likeness, RoundingComparison, number};
use crate::Difference;
use std::io::{self, Read};

const ESCAPE: u8 = 0x1b;
/// A longer run of blanks is split, so that the token after it lies within the window.
const MAX_BLANKS: usize = 256;

pub(super) fn is_binary(byte: u8) -> bool {
    byte.is_ascii_control() && !byte.is_ascii_whitespace() && byte != ESCAPE
}

pub(super) fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

#[derive(Clone, Copy, PartialEq)]
enum TokenKind {
    LineEnd,
    Number,
    Other,
}

/// A line end, a number, a word or one other byte, with the blanks before it. It is empty at the end of the text.
struct Token<'a> {
    blanks: usize,
    kind: TokenKind,
    bytes: &'a [u8],
}

impl Token<'_> {
    /// Returns the token that `text` starts with. `previous` is the byte before it.
    fn at(text: &[u8], previous: u8) -> Token<'_> {
        let blanks = text.iter().take(MAX_BLANKS).take_while(|&&byte| byte == b' ').count();
        let rest = &text[blanks..];
        // A sign may start a number anywhere, as in `1.5+2.5i`. Digits that continue a name do not.
        let continues_name = blanks == 0 && (is_in_word(previous) || previous == b'.');
        let (kind, length) = match rest {
            [] => (TokenKind::Other, 0),
            [b'\n', ..] => (TokenKind::LineEnd, 1),
            [b'\r', b'\n', ..] => (TokenKind::LineEnd, 2),
            // Windows gives this to a program that writes CRLF itself, as Python's `csv` module does.
            [b'\r', b'\r', b'\n', ..] => (TokenKind::LineEnd, 3),
            [first, ..] => match number::length_at(rest).filter(|_| !continues_name || b"+-".contains(first)) {
                Some(length) => (TokenKind::Number, length),
                None => (TokenKind::Other, rest.iter().take_while(|&&byte| is_in_word(byte)).count().max(1)),
            },
        };
        Token { blanks, kind, bytes: &rest[..length] }
    }

    fn length(&self) -> usize {
        self.blanks + self.bytes.len()
    }

    fn likeness(&self, other: &Token<'_>) -> Likeness {
        match (self.kind, other.kind) {
            _ if self.bytes == other.bytes => Likeness::Same,
            (TokenKind::LineEnd, TokenKind::LineEnd) => Likeness::Rounded,
            (TokenKind::Number, TokenKind::Number) => number::compare_spellings(self.bytes, other.bytes),
            _ => Likeness::Different,
        }
    }
}

pub(super) fn compare(
    mut one: Window<impl Read>,
    mut other: Window<impl Read>,
    comparison: &mut RoundingComparison,
) -> io::Result<()> {
    let mut line = 1;
    let mut previous = [b'\n'; 2];
    // How much longer the previous token was in `one` than in `other`, if it was a number.
    let mut previous_excess = 0;
    let mut has_binary = false;
    loop {
        let first = Token::at(one.ahead()?, previous[0]);
        let second = Token::at(other.ahead()?, previous[1]);
        if first.length() == 0 && second.length() == 0 {
            return Ok(());
        }
        let is_number = first.kind == TokenKind::Number;
        let excess = if is_number { first.bytes.len() as isize - second.bytes.len() as isize } else { 0 };
        // In a column of a fixed width, a longer number has fewer blanks before or after it.
        let missing_blanks = second.blanks as isize - first.blanks as isize;
        let is_aligned = [0, excess, previous_excess].contains(&missing_blanks);
        let mut likeness = if is_aligned { first.likeness(&second) } else { Likeness::Different };
        // In a binary file, bytes may only happen to look like a line end or a number.
        has_binary |= first.bytes.first().copied().is_some_and(is_binary);
        if has_binary && likeness.max(comparison.likeness) != Likeness::Same {
            likeness = Likeness::Different;
        }
        if !comparison.record(likeness, || Difference::text(line, first.bytes, second.bytes)) {
            return Ok(());
        }
        line += u64::from(first.kind == TokenKind::LineEnd);
        previous = [first.bytes, second.bytes].map(|bytes| bytes.last().copied().unwrap_or(b' '));
        previous_excess = excess;
        let lengths = [first.length(), second.length()];
        one.advance(lengths[0]);
        other.advance(lengths[1]);
    }
}
