//! Compiles the POSIX extended regular expressions in admins' files.

use regex_lite::{Regex, RegexBuilder};
use std::iter::Peekable;
use std::str::Chars;

const MAX_PATTERN_BYTES: usize = 4096;
/// A compiled pattern may take this many bytes, plus `COMPILED_BYTES_PER_SOURCE_BYTE` for each byte of its source. The limit is
/// needed because nested repetition counts multiply.
const BASE_COMPILED_BYTES: usize = 32 << 10;
const COMPILED_BYTES_PER_SOURCE_BYTE: usize = 256;

/// A case-sensitive regular expression, which matches anywhere in a text unless it is anchored.
#[derive(Clone, Debug)]
pub struct Pattern {
    source: String,
    compiled: Regex,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Pattern, String> {
        if source.len() > MAX_PATTERN_BYTES {
            return Err(format!("is over {MAX_PATTERN_BYTES} bytes long"));
        }
        let compile = |native: String| {
            RegexBuilder::new(&native)
                .size_limit(BASE_COMPILED_BYTES + COMPILED_BYTES_PER_SOURCE_BYTE * source.len())
                .build()
        };
        let compiled = translate(source).and_then(|native| compile(native).map_err(|error| error.to_string()));
        let compiled = compiled.map_err(|reason| format!("\"{source}\" is not a POSIX extended regex: {reason}"))?;
        Ok(Pattern { source: source.into(), compiled })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.compiled.is_match(text)
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.source == other.source
    }
}

/// Translates POSIX syntax to that of the `regex` crate. They differ in brackets, escapes and consecutive repetitions.
fn translate(source: &str) -> Result<String, String> {
    let mut out = String::from("(?s)");
    let mut rest = source.chars().peekable();
    // `operand` is the offset in `out` of the expression that a repetition would apply to.
    let mut operand = None;
    let mut groups = Vec::new();
    while let Some(c) = rest.next() {
        if "*+?{".contains(c) {
            out.insert_str(operand.ok_or(format!("there is nothing before {c} to repeat"))?, "(?:");
            out.extend([')', c]);
            if c == '{' {
                out.extend((rest.peek() == Some(&',')).then_some('0'));
                out.extend(std::iter::from_fn(|| rest.next_if(|&c| c.is_ascii_digit() || c == ',')));
                out.push(rest.next_if_eq(&'}').ok_or("a count must look like {2} or {2,5}")?);
            }
            continue;
        }
        operand = (!"(|^$".contains(c)).then_some(out.len());
        match c {
            '(' => {
                groups.push(out.len());
                out.push_str("(?:");
            }
            ')' if !groups.is_empty() => {
                operand = groups.pop();
                out.push(c);
            }
            '|' | '^' | '$' | '.' => out.push(c),
            '[' => translate_bracket(&mut rest, &mut out)?,
            '\\' => match rest.next().ok_or("it ends in a backslash")? {
                // GNU's extensions, which both syntaxes have.
                c @ ('w' | 'W' | 's' | 'S' | 'b' | 'B' | '<' | '>') => out.extend(['\\', c]),
                'd' => return Err("\\d is not supported, so write [0-9]".into()),
                c if c.is_ascii_alphanumeric() => return Err(format!("\\{c} is not supported")),
                c => push_literal(c, &mut out),
            },
            c => push_literal(c, &mut out),
        }
    }
    Ok(out)
}

fn translate_bracket(rest: &mut Peekable<Chars<'_>>, out: &mut String) -> Result<(), String> {
    const CLASSES: &str = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit";
    out.push('[');
    out.extend(rest.next_if_eq(&'^'));
    let start = out.len();
    loop {
        match rest.next().ok_or("a [ is never closed")? {
            ']' if out.len() > start => break,
            '-' if out.len() > start && !out.ends_with('-') && rest.peek() != Some(&']') => out.push('-'),
            '[' if matches!(rest.peek(), Some(':' | '.' | '=')) => {
                let item: String = rest.by_ref().take_while(|&c| c != ']').collect();
                let class = item.strip_prefix(':').and_then(|item| item.strip_suffix(':'));
                match item.chars().collect::<Vec<_>>()[..] {
                    _ if CLASSES.split(' ').any(|known| class == Some(known)) => out.extend(["[", &item, "]"]),
                    ['.', c, '.'] | ['=', c, '='] => push_literal(c, out),
                    _ => return Err(format!("[{item}] is not a class of characters")),
                }
            }
            c => push_literal(c, out),
        }
    }
    out.push(']');
    Ok(())
}

fn push_literal(c: char, out: &mut String) {
    out.push_str(&format!("\\x{{{:x}}}", u32::from(c)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(pattern: &str, matching: &str, other: &str) {
        let pattern = Pattern::new(pattern).unwrap();
        assert!(pattern.is_match(matching) && !pattern.is_match(other), "{}", pattern.as_str());
    }

    #[test]
    fn patterns_are_case_sensitive_and_unanchored() {
        check("xeon|Ryzen [79]", "AMD Ryzen 7", "Intel Xeon");
        check(r"Pack [[:digit:]]{1}, \(06", "Service Pack 1, (06.01)", "Service Pack 1, 06");
        check("^Linux\t3\\.", "Linux\t3.4", "Linux\t314");
    }

    #[test]
    fn everything_inside_brackets_is_literal() {
        check(r"^[\d]$", "\\", "7");
        check("^[]a&&b[-]+$", "]&[-", "c");
        check("^[^]a-c]$", "d", "b");
    }

    #[test]
    fn a_repetition_repeats_the_one_before_it() {
        check("^a(bc)+?d$", "ad", "abd");
        check("^a{,2}$", "aa", "aaa");
    }

    #[test]
    fn other_dialects_are_refused_and_not_misread() {
        for bad in ["(?i)xeon", r"\d+", r"(a)\1", "*a", "(a", "[a", "a{2", "[[:word:]]", "[z-a]", "a\\"] {
            assert!(Pattern::new(bad).is_err(), "{bad}");
        }
    }
}
