//! Compares two binary files eight bytes at a time. Only a NumPy file says that its bytes are doubles. In any other
//! file they may be whole numbers or text, so no difference counts as rounding there.

use super::number::compare_values;
use super::window::Window;
use super::{Likeness, RoundingComparison};
use crate::Difference;
use std::io::{self, Read};
use std::ops::RangeInclusive;

const WORD_BYTES: usize = 8;
const NUMPY_MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
const NUMPY_DOUBLES: [&[u8]; 2] = [b"{'descr': '<f8'", b"{'descr': '<c16'"];
/// Bytes that give a magnitude outside this range are unlikely to be a floating-point number.
const USUAL_MAGNITUDES: RangeInclusive<f64> = 1e-20..=1e20;

pub(super) fn compare(
    mut one: Window<impl Read>,
    mut other: Window<impl Read>,
    comparison: &mut RoundingComparison,
) -> io::Result<()> {
    let doubles_from = start_of_numpy_doubles(one.ahead()?).unwrap_or(u64::MAX);
    let mut offset = 0;
    loop {
        let first = one.ahead()?;
        let second = other.ahead()?;
        let length = first.len().min(second.len());
        let words = first[..length].chunks(WORD_BYTES).zip(second[..length].chunks(WORD_BYTES));
        for (start, (word, other_word)) in (offset..).step_by(WORD_BYTES).zip(words) {
            let Some(index) = word.iter().zip(other_word).position(|(one, other)| one != other) else { continue };
            let likeness = compare_words([word, other_word], start >= doubles_from);
            if !comparison.record(likeness, || Difference::Binary { byte: start + index as u64 + 1 }) {
                return Ok(());
            }
        }
        offset += length as u64;
        if first.len() != second.len() {
            comparison.record(Likeness::Different, || Difference::Binary { byte: offset + 1 });
            return Ok(());
        }
        if length == 0 {
            return Ok(());
        }
        one.advance(length);
        other.advance(length);
    }
}

/// Returns where the values start, if the file is a NumPy array of real or complex doubles.
fn start_of_numpy_doubles(file: &[u8]) -> Option<u64> {
    let (&length, header) = file.strip_prefix(NUMPY_MAGIC)?.split_first_chunk()?;
    let start = NUMPY_MAGIC.len() + length.len() + usize::from(u16::from_le_bytes(length));
    let holds_doubles = NUMPY_DOUBLES.iter().any(|description| header.starts_with(description));
    (holds_doubles && start.is_multiple_of(WORD_BYTES)).then_some(start as u64)
}

fn compare_words(words: [&[u8]; 2], are_doubles: bool) -> Likeness {
    let words = words.map(|word| word.iter().rev().fold(0, |bits, &byte| (bits << 8) | u64::from(byte)));
    let doubles = words.map(f64::from_bits);
    if are_doubles {
        return compare_values(doubles[0], doubles[1], 0.0);
    }
    let as_singles = |shift: u32| {
        let halves = words.map(|bits| (bits >> shift) as u32);
        let singles = halves.map(|bits| f64::from(f32::from_bits(bits)));
        if halves[0] == halves[1] { Likeness::Same } else { compare_if_usual(singles).max(Likeness::Similar) }
    };
    compare_if_usual(doubles).min(as_singles(0).max(as_singles(32))).max(Likeness::Close)
}

fn compare_if_usual(values: [f64; 2]) -> Likeness {
    let is_usual = |value: &f64| *value == 0.0 || USUAL_MAGNITUDES.contains(&value.abs());
    if values.iter().all(is_usual) { compare_values(values[0], values[1], 0.0) } else { Likeness::Different }
}
