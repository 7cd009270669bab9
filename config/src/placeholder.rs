//! Detects placeholders that an installer's script should have replaced.

use regex_lite::Regex;
use std::sync::LazyLock;

/// The patterns of placeholders. The less distinctive forms match only in capitals or at the start of a value, so that
/// addresses, passwords and regular expressions are not mistaken for them.
const FORMS: [&str; 8] = [
    r"\$\{\w+(:?[-=?][^{}]{0,64})?\}",
    r"\{\{ ?[\w.]+ ?\}\}",
    r"\$\([A-Z_]+\)",
    r"%\(\w+\)[sd]",
    r"@[A-Z][A-Z_]{2,}@|%[A-Z][A-Z_]{3,}%",
    r"__[A-Z][A-Z_]+__",
    r"^\$[A-Z][A-Z_]+\b",
    r"^\{[A-Za-z_]\w*\}",
];

/// Returns the first placeholder in `text`, such as `${name}`, `{{ name }}` or `@NAME@`.
pub fn placeholder_in(text: &str) -> Option<&str> {
    static ANY: LazyLock<Regex> = LazyLock::new(|| Regex::new(&FORMS.join("|")).expect("the forms are valid"));
    let may_have_one = text.contains(['{', '$', '%', '@']) || text.contains("__");
    if may_have_one { ANY.find(text.trim()).map(|found| found.as_str()) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_told_from_values() {
        for form in
            ["${url_base}", "${A:-b}", "{{ a.b }}", "$(HOME)", "%(a)s", "@URL@", "%ROOT%", "__URL__", "$URL", "{a}"]
        {
            assert_eq!(placeholder_in(&format!("{form}/x")), Some(form));
        }
        for value in
            ["smtps://a@b.org:c$DE@f", "http://a/%C3%A9%C3%A9", "^a{2}$", "x86_64__cuda__2", "Folding@Home", "50%"]
        {
            assert_eq!(placeholder_in(value), None, "{value}");
        }
    }
}
