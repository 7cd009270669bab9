//! Tests how a parameter's text becomes its values.

use super::Parameter;

fn check(text: &str) -> Result<String, String> {
    let parameter = Parameter::parse("x", text)?;
    let values = parameter.values().unwrap();
    Ok(Vec::from_iter((0..values.count()).map(|position| values.get(position))).join("|"))
}

#[test]
fn ranges_include_their_ends_and_are_exact() {
    for (text, values) in [
        ("1..3", "1|2|3"),
        ("5..5", "5"),
        ("1..10..4", "1|5|9"),
        (" 1 .. 5:2 ", "1|3|5"),
        ("0..0.3..0.1", "0.0|0.1|0.2|0.3"),
        ("-0.5..0.5..0.25", "-0.50|-0.25|0.00|0.25|0.50"),
        ("008..11", "008|009|010|011"),
        ("10..08", "10|09|08"),
        ("-01..1", "-01|00|01"),
        ("-1..-5..2", "-1|-3|-5"),
        ("4..0..-2", "4|2|0"),
        ("1e3..3e3..1e3", "1000|2000|3000"),
        ("1e-3..2e-3..5e-4", "0.0010|0.0015|0.0020"),
        ("18446744073709551615..18446744073709551616", "18446744073709551615|18446744073709551616"),
        ("none,1..2,7,9..8", "none|1|2|7|9|8"),
    ] {
        assert_eq!(check(text).as_deref(), Ok(values));
    }
}

#[test]
fn values_stay_as_typed() {
    for (text, values) in [
        ("280, 1.10 ,007,-4,1e-3", "280|1.10|007|-4|1e-3"),
        (r#""1,5" , "1..3","","say ""hi""","1-9""#, r#"1,5|1..3||say "hi"|1-9"#),
        (r#"a=b,5",C:\x,2024-01-31,[x]"#, r#"a=b|5"|C:\x|2024-01-31|[x]"#),
    ] {
        assert_eq!(check(text).as_deref(), Ok(values));
    }
}

#[test]
fn a_mistake_is_an_error_with_its_fix() {
    for (text, message) in [
        ("", "a value is missing"),
        ("1,2,", "a value is missing"),
        ("1..", "not a range of numbers"),
        ("1...5", "not a range of numbers"),
        ("1,2,…,9", "not a range of numbers"),
        ("a..z", "double quotes"),
        ("0.1..0.5", "needs a step"),
        ("1..5..0", "never reaches"),
        ("1..5..-1", "never reaches"),
        ("0..0.1..1", "in that order"),
        ("1..1e31", "over 30 digits"),
        ("0..0..1e-999", "over 30 digits"),
        ("1-100", "FIRST..LAST"),
        ("0:0.1:1", "FIRST..LAST"),
        ("[1, 2]", "brackets"),
        ("{1..9}", "brackets"),
        ("\"a", "never closed"),
        ("\"a\"b", "follows a closing quote"),
    ] {
        let found = check(text).unwrap_err();
        assert!(found.contains(message), "{text}: {found}");
    }
}

#[test]
fn a_list_refuses_only_a_value_that_reads_as_a_range() {
    assert!(Parameter::listed("x", &["../a".into(), "1,5".into(), "1-9".into()]).is_ok());
    assert!(Parameter::listed("x", &["1..5".into()]).unwrap_err().contains("one string"));
}

#[test]
fn a_huge_range_is_counted_without_overflow() {
    let parameter = Parameter::parse("x", "-1e29..1e29,1..5").unwrap();
    assert_eq!(parameter.values().unwrap().count(), u64::MAX);
}
