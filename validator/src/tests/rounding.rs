//! Tests of the comparison that allows for line ends and rounding.

use crate::Likeness::{self, Close, Different, Rounded, Same, Similar};
use crate::RoundingComparison;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::io::{self, Read};

/// Compares in both orders, which must give the same outcome.
#[track_caller]
fn likeness(one: impl AsRef<[u8]>, other: impl AsRef<[u8]>) -> Likeness {
    let compare = |one: &[u8], other: &[u8]| RoundingComparison::of(one, other).unwrap().likeness;
    let found = compare(one.as_ref(), other.as_ref());
    assert_eq!(found, compare(other.as_ref(), one.as_ref()));
    found
}

#[track_caller]
fn check(expected: Likeness, pairs: &[(&str, &str)]) {
    for (one, other) in pairs {
        assert_eq!(likeness(one, other), expected, "{one:?} {other:?}");
    }
}

fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn numpy_file(element: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{:117}\n", format!("{{'descr': '{element}', 'fortran_order': False, 'shape': (2,), }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

#[test]
fn line_ends_spellings_and_last_digits_are_rounding() {
    check(Same, &[("", ""), ("a 1.5\n", "a 1.5\n")]);
    let pairs = [
        ("a\nb\n", "a\r\nb\r\n"),
        ("1,2\r\n", "1,2\r\r\n"),
        ("1e-05 2.5E+10", "1e-005 2.5E+010"),
        ("0.15D+01", "0.15E+01"),
        ("x=-0.0,-0", "x=0.0,0"),
        ("nan -nan NaN inf -inf", "-nan(ind) 1.#QNAN0 -1.#IND00 1.#INF00e+000 -Infinity"),
        ("0.8414709848078965", "0.8414709848078966"),
        ("0.3 s", "0.30000000000000004 s"),
        ("0.9999999999999999", "1.0"),
        ("6.02214076e+23", "6.022140760000001e+23"),
        ("0.1234567899", "0.12345679"),
        ("3.141592653589793116e+00", "3.141592653589793560e+00"),
        ("3.14159265358979311600", "3.14159265358979310000"),
        ("(1.5+2.0000000000000004j)", "(1.5+2.0j)"),
        ("|  1.0e-05|-0.00|1e-05  |", "| 1.0e-005| 0.00|1e-005 |"),
    ];
    check(Rounded, &pairs);
}

#[test]
fn words_whole_numbers_and_layout_must_be_equal() {
    let pairs = [
        ("1.0", "1.1"),
        ("1000000000000000001", "1000000000000000002"),
        ("007", "7"),
        ("energy", "Energy"),
        ("1.5s", "1.5ms"),
        ("a b", "a  b"),
        ("a b", "a\nb"),
        ("a\n", "a"),
        ("a\rb", "a\nb"),
        ("1 2", "1 2 3"),
        ("1.10.3", "1.1.3"),
        ("v1.10", "v1.1"),
        ("1234567890123456e5", "1234567890123457e5"),
        ("0123456e-0012-4abc", "0123456d-0012-4abc"),
        ("nan", "1.0"),
        ("nancy", "NANcy"),
        ("inf", "-inf"),
        ("1e-400", "2e-400"),
        ("1.0e400", "2.0e400"),
        (
            "3.14159265358979323846264338327950288419716939937510",
            "3.14159265358979323846264338327950288419716939937511",
        ),
    ];
    check(Different, &pairs);
}

#[test]
fn near_misses_are_not_accepted() {
    let close = [
        ("1.1e-16", "-2.2e-16"),
        ("2460000.12345", "2460000.12365"),
        ("12345678901234.0", "12345678901235.0"),
        ("100", "99.999999999999986"),
        ("100", "1.0e2"),
        ("1.5 2.5", "1.5+2.5"),
        ("3.14159265358979323846264338327", "3.14159265358979323846264338328"),
    ];
    check(Close, &close);
    check(Similar, &[("3.14160", "3.14159"), ("50847534.0", "50847535.0"), ("0.000001", "0.000000")]);
}

#[test]
fn counts_codes_and_exact_decimals_are_not_rounded() {
    let pairs = [
        ("3.14159265358979323846", "3.14159265358999999999"),
        ("3.14159265358979323846", "3.141592653589793116"),
        ("24739954287740860.0", "24739954287749999.0"),
        ("2220819602560918840.0", "2220819602560918841.0"),
        ("1000000000000000.0", "1000000000000900.5"),
        ("1.0e+15", "1.0000000000009005e+15"),
        ("python 3.1", "python 3.10"),
        ("250.0", "250.00"),
    ];
    check(Close, &pairs);
}

#[test]
fn only_a_numpy_file_of_doubles_may_differ_in_its_last_bits() {
    let one = doubles(&[0.1, 2.5]);
    let other = doubles(&[0.1f64.next_up(), 2.5]);
    assert_eq!(likeness(numpy_file("<f8", &one), numpy_file("<f8", &other)), Rounded);
    assert_eq!(likeness(numpy_file("<f8", &one), numpy_file("<f8", &doubles(&[0.1, 2.6]))), Different);
    assert_eq!(likeness(numpy_file("<f8", &one), numpy_file("<i8", &one)), Different);
    assert_eq!(likeness(numpy_file("<i8", &one), numpy_file("<i8", &other)), Close);
    assert_eq!(likeness(&one, &other), Close);
    assert_eq!(likeness(&one, &one[..8]), Different);
    let singles = |second: f32| [1.5f32.to_le_bytes(), second.to_le_bytes()].concat();
    assert_eq!(likeness(singles(0.7), singles(0.7f32.next_up())), Similar);
    assert_eq!(likeness(1000u64.to_le_bytes(), 1001u64.to_le_bytes()), Different);
}

#[test]
fn a_binary_file_that_was_written_as_text_is_damaged() {
    let header = "x".repeat(5000);
    check(Different, &[("\0\n", "\0\r\n"), (&format!("{header}\n\0"), &format!("{header}\r\n\0"))]);
}

#[test]
fn the_first_difference_is_the_first_that_is_not_rounding() {
    let found = RoundingComparison::of(&b"1e-05\nx 2.5\n"[..], &b"1e-005\r\nx 2.6\r\n"[..]).unwrap();
    assert_eq!(found.difference.unwrap().to_string(), r#"line 2: "2.5" against "2.6""#);
}

#[test]
fn endless_words_and_blanks_are_compared_in_pieces() {
    for byte in [b'7', b'a', b' '] {
        let text = |end: &'static str| io::repeat(byte).take(200_000).chain(end.as_bytes());
        assert_eq!(RoundingComparison::of(text(" 1e-05\n"), text(" 1e-005\r\n")).unwrap().likeness, Rounded);
        assert_eq!(RoundingComparison::of(text("1"), text("2")).unwrap().likeness, Different);
    }
}

fn values() -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec((-1.0..1.0f64, -30..0).prop_map(|(digits, power)| digits * 10f64.powi(power)), 1..20)
}

fn table(values: impl Iterator<Item = f64>, decimals: usize, line_end: &str) -> String {
    values.enumerate().map(|(row, value)| format!("row {row}: {value:.decimals$e}{line_end}")).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn errors_in_the_last_bits_are_rounding_at_ten_digits_or_more(values in values(), decimals in 9..18usize) {
        let other = values.iter().map(|value| value * (1.0 + 9e-14));
        prop_assert_eq!(likeness(table(values.iter().copied(), decimals, "\n"), table(other, decimals, "\r\n")), Rounded);
    }

    #[test]
    fn no_accepted_number_is_off_by_more_than_a_billionth(value in 0.001..1e6f64, error in -16..0, decimals in 0..18usize) {
        let [one, other] = [value, value * (1.0 + 10f64.powi(error))].map(|value| format!("{value:.decimals$e}"));
        let ratio = one.parse::<f64>().unwrap() / other.parse::<f64>().unwrap();
        prop_assert!(!likeness(&one, &other).agrees() || (ratio - 1.0).abs() <= 1.001e-9, "{one} {other}");
    }

    #[test]
    fn texts_without_fractions_agree_only_if_equal(one in "[1-9ab ,+\n-]{0,12}", other in "[1-9ab ,+\n-]{0,12}") {
        prop_assert_eq!(likeness(&one, &other).agrees(), one == other);
    }

    #[test]
    fn any_bytes_can_be_compared(one in "[01.eE#INFnaf() \r\n\\x00+-]{0,24}", other in "[01.eE#INFnaf() \r\n+-]{0,24}") {
        prop_assert_eq!(likeness(&one, &other) == Same, one == other);
        prop_assert_eq!(likeness(&one, &one), Same);
    }
}
