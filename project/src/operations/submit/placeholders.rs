//! Finds the placeholders in a submission's arguments, and fills them in for each job.
//!
//! `{}` is the task number, `{name}` is one of the job's values, and `{cores}` is filled in when the job is sent.
//! Anything else that looks like a placeholder is an error. Doubling the braces makes any of these literal text. All
//! other braces, as in JSON, awk or `${HOME}`, are passed on unchanged.

use crate::error::{Result, bail, ensure};
use muster_protocol::files::{CORES_PLACEHOLDER, JobPayload};
use std::fmt::{Display, Write};

/// Words that can start an awk action, such as `{print}`.
const AWK_WORDS: [&str; 9] = ["print", "printf", "next", "nextfile", "exit", "getline", "delete", "break", "continue"];
const MAX_NAMES_SHOWN: usize = 12;

/// A submission's arguments, each split into text and placeholders.
pub(super) struct ArgumentTemplate(Vec<Vec<Piece>>);

#[derive(PartialEq)]
enum Piece {
    Text(String),
    Number,
    Cores,
    /// A cell, given by the index of its name.
    Cell(usize),
}

enum Strictness {
    Strict,
    Lenient,
}

/// What a pair of braces means.
enum BraceMeaning {
    Text,
    Placeholder(Piece),
    /// An invalid placeholder, with a message that gives the cause and the fix.
    Invalid(String),
}

impl ArgumentTemplate {
    /// Parses the arguments. `names` are the names of a job's cells.
    pub(super) fn parse(arguments: &[String], names: &[String]) -> Result<ArgumentTemplate> {
        let parsed = arguments.iter().map(|argument| parse_pieces(argument, names, Strictness::Strict));
        parsed.collect::<Result<_>>().map(ArgumentTemplate)
    }

    /// Parses a template's command line. BOINC's tools use the same line, so unknown placeholders are text and doubled
    /// braces are not escapes.
    pub(super) fn parse_leniently(arguments: &[String], names: &[String]) -> Result<ArgumentTemplate> {
        let parsed = arguments.iter().map(|argument| parse_pieces(argument, names, Strictness::Lenient));
        parsed.collect::<Result<_>>().map(ArgumentTemplate)
    }

    /// How often each of the first `count` cells is used.
    pub(super) fn uses(&self, count: usize) -> Vec<usize> {
        let mut uses = vec![0; count];
        for piece in self.0.iter().flatten() {
            if let Piece::Cell(position) = *piece
                && position < count
            {
                uses[position] += 1;
            }
        }
        uses
    }

    /// Whether every placeholder is one of the named values.
    pub(super) fn has_only_values(&self) -> bool {
        self.0.iter().flatten().all(|piece| matches!(piece, Piece::Text(_) | Piece::Cell(_)))
    }

    pub(super) fn fill(&self, number: impl Display, cells: &[impl AsRef<str>]) -> Vec<String> {
        self.payload(number, cells).arguments
    }

    /// Returns a payload that has only the arguments.
    pub(super) fn payload(&self, number: impl Display, cells: &[impl AsRef<str>]) -> JobPayload {
        let mut payload = JobPayload::default();
        for (index, pieces) in self.0.iter().enumerate() {
            let mut argument = String::new();
            for piece in pieces {
                match piece {
                    Piece::Text(text) => argument.push_str(text),
                    Piece::Number => write!(argument, "{number}").expect("writing to a string cannot fail"),
                    Piece::Cell(position) => argument.push_str(cells.get(*position).map_or("", |cell| cell.as_ref())),
                    Piece::Cores => {
                        payload.cores_at.push((index, argument.len()));
                        argument.push_str(CORES_PLACEHOLDER);
                    }
                }
            }
            payload.arguments.push(argument);
        }
        payload
    }

    /// Returns the arguments with `{}` left in place. A broadcast's jobs are created later, by replacing every `{}`.
    pub(super) fn for_broadcast(&self) -> Result<Vec<String>> {
        let no_cells: &[&str] = &[];
        let example = self.payload("0", no_cells);
        ensure!(
            example.cores_at.is_empty(),
            Invalid,
            "a `broadcast` cannot fill in {{cores}}; have the program read $MUSTER_CORES"
        );
        let has_literal = example.arguments.iter().any(|argument| argument.contains("{}"));
        ensure!(!has_literal, Invalid, "a `broadcast` cannot pass on a literal {{}}; put it in an `inputs`");
        Ok(self.fill("{}", no_cells))
    }
}

/// Whether a file's name has something that would be filled in if it were an argument.
pub(super) fn has_placeholder(name: &str, names: &[String]) -> bool {
    parse_pieces(name, names, Strictness::Lenient)
        .is_ok_and(|pieces| pieces.iter().any(|piece| !matches!(piece, Piece::Text(_))))
}

/// Whether a file's name has something that would be filled in, rejected or unescaped if it were an argument.
pub(super) fn resembles_placeholder(name: &str, names: &[String]) -> bool {
    has_placeholder(name, names)
        || !parse_pieces(name, names, Strictness::Strict).is_ok_and(|pieces| pieces == [Piece::Text(name.into())])
}

fn parse_pieces(argument: &str, names: &[String], strictness: Strictness) -> Result<Vec<Piece>> {
    let is_strict = matches!(strictness, Strictness::Strict);
    let mut pieces = Vec::new();
    let mut text = String::new();
    let mut rest = argument;
    while let Some((head, after)) = rest.split_once('}') {
        rest = after;
        let Some((before, inner)) = head.rsplit_once('{') else {
            text.extend([head, "}"]);
            continue;
        };
        let opening = before.bytes().rev().take_while(|&byte| byte == b'{').count();
        let closing = after.bytes().take_while(|&byte| byte == b'}').count();
        let extra_pairs = if is_strict { opening.min(closing) } else { 0 };
        let meaning = match interpret_braces(inner, names, argument) {
            placeholder @ BraceMeaning::Placeholder(_) if before.ends_with('%') => placeholder,
            // This is a shell or curl variable, unless a cell has exactly that name.
            _ if before.ends_with(['$', '%']) && !inner.is_empty() && !names.iter().any(|name| name == inner) => {
                BraceMeaning::Text
            }
            BraceMeaning::Invalid(_) if !is_strict || (extra_pairs == 0 && is_awk(inner)) => BraceMeaning::Text,
            meaning => meaning,
        };
        let pairs = extra_pairs + 1;
        let placeholder = match meaning {
            BraceMeaning::Text => {
                text.extend([head, "}"]);
                continue;
            }
            _ if pairs % 2 == 0 => None,
            BraceMeaning::Placeholder(piece) => Some(piece),
            BraceMeaning::Invalid(reason) => {
                bail!(Invalid, "{reason} (to pass {{{inner}}} on as it is, write {{{{{inner}}}}})")
            }
        };
        text.extend([&before[..before.len() - extra_pairs], &"{".repeat(pairs / 2)]);
        match placeholder {
            Some(piece) => pieces.extend([Piece::Text(std::mem::take(&mut text)), piece]),
            None => text.push_str(inner),
        }
        text.push_str(&"}".repeat(pairs / 2));
        rest = &after[extra_pairs..];
    }
    if is_strict && let Some(name) = unclosed(rest, names) {
        bail!(
            Invalid,
            "the argument {argument:?} has a brace that is never closed; write {{{name}}}, in quotes if it has spaces"
        );
    }
    pieces.push(Piece::Text(text + rest));
    Ok(pieces)
}

fn interpret_braces(inner: &str, names: &[String], argument: &str) -> BraceMeaning {
    if inner.is_empty() {
        return BraceMeaning::Placeholder(Piece::Number);
    }
    if let Some(position) = names.iter().position(|name| name == inner) {
        return BraceMeaning::Placeholder(Piece::Cell(position));
    }
    let lower_names = Vec::from_iter(names.iter().map(|name| name.to_lowercase()));
    let lower = inner.to_lowercase();
    let alike = Vec::from_iter((0..names.len()).filter(|&position| lower_names[position] == lower));
    match alike[..] {
        [] if lower == "cores" => return BraceMeaning::Placeholder(Piece::Cores),
        [] => {}
        [position] => return BraceMeaning::Placeholder(Piece::Cell(position)),
        [one, other, ..] => {
            let one = &names[one];
            let other = &names[other];
            return BraceMeaning::Invalid(format!(
                "{{{inner}}} could be {{{one}}} or {{{other}}}; write it as the table does"
            ));
        }
    }
    if let Some((name, format)) = inner.split_once([':', '!'])
        && (is_format(format) || !format.contains([' ', '"']) && lower_names.contains(&name.to_lowercase()))
        && (name.is_empty() || is_name(name, true) || lower_names.contains(&name.to_lowercase()))
    {
        return BraceMeaning::Invalid(format!(
            "{{{inner}}} has a format, but values are passed on as they are; write {{{name}}}"
        ));
    }
    let near = muster_config::closest_match(inner.trim(), lower_names.iter().map(String::as_str))
        .filter(|_| inner.contains(char::is_alphabetic))
        .and_then(|near| lower_names.iter().position(|name| name == near));
    // Within a longer argument, a number in braces is probably a repeat count in a regular expression.
    let is_whole_argument = argument.trim_matches(['{', '}']) == inner;
    let is_position = inner == "0" || is_whole_argument && inner.bytes().all(|byte| byte.is_ascii_digit());
    let fix = match near {
        Some(position) => format!("did you mean {{{}}}?", names[position]),
        None if is_position || is_name(without_unit(inner.trim()), !names.is_empty()) => choices(names),
        None => return BraceMeaning::Text,
    };
    BraceMeaning::Invalid(format!("nothing fills in {{{inner}}}; {fix}"))
}

/// Strips the unit from a column name such as `Temp (K)`.
fn without_unit(name: &str) -> &str {
    name.strip_suffix(')').and_then(|rest| rest.split_once(" (")).map_or(name, |(name, _)| name)
}

fn choices(names: &[String]) -> String {
    if names.is_empty() {
        return "{} is the task's number, {input} needs `each`, and other names need a `table` or a `params`".into();
    }
    let shown = Vec::from_iter(names.iter().take(MAX_NAMES_SHOWN).map(|name| format!("{{{name}}}")));
    format!(
        "choose from {{}}, {}, {{cores}}{}",
        shown.join(", "),
        if names.len() > MAX_NAMES_SHOWN { " and so on" } else { "" }
    )
}

fn is_name(text: &str, allows_spaces: bool) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c) || (allows_spaces && c == ' ');
    // `{a..z}` is a shell range, not a name.
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(is_allowed) && !text.contains("..")
}

/// Whether the text is a format such as Python's `.2f`, `03d` or `>8`. A bare number is more likely a value, as in
/// `{a:1}`.
fn is_format(text: &str) -> bool {
    let figures = text.strip_suffix(['d', 'e', 'f', 'g', 's', 'x', '%']).unwrap_or(text);
    let is_bare_number = text.parse::<f64>().is_ok() && (text == "0" || !text.starts_with(['0', '.']));
    (figures.contains(|c: char| c.is_ascii_digit()) || ["d", "f", "g", "s"].contains(&text))
        && figures.chars().all(|c| c.is_ascii_digit() || "<>^+.,".contains(c))
        && !is_bare_number
}

fn is_awk(inner: &str) -> bool {
    inner.split_whitespace().next().is_some_and(|word| AWK_WORDS.contains(&word))
}

/// Returns the placeholder name that follows the last opening brace in `text`, which has no closing brace.
fn unclosed<'a>(text: &str, names: &'a [String]) -> Option<&'a String> {
    let first_word = |text: &str| text.split(|c: char| !c.is_alphanumeric() && c != '_').next().map(str::to_lowercase);
    let word = first_word(text.rsplit_once('{')?.1).filter(|word| !word.is_empty());
    names.iter().find(|name| word.is_some() && first_word(name) == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(argument: &str) -> Result<String, String> {
        let names = ["Kelvin", "heat (J)", "ab", "AB"].map(String::from);
        let arguments = ArgumentTemplate::parse(&[argument.into()], &names).map_err(|error| error.to_string())?;
        Ok(arguments.fill("7", &["300", "{}", "lower", "upper"].map(String::from)).concat())
    }

    #[test]
    fn placeholders_are_filled_in_and_doubled_braces_are_text() {
        for (argument, filled) in [
            ("t={kelvin},{}", "t=300,7"),
            ("{heat (J)}{AB}{ab}", "{}upperlower"),
            ("${Kelvin} %{kelvin}", "$300 %300"),
            (r#"{"a":{"t":{Kelvin}},"none":{{}}}"#, r#"{"a":{"t":300},"none":{}}"#),
            ("{{Kelvin}} {{other}} {{{Kelvin}}} {{Kelvin:.2f}} {{0}}", "{Kelvin} {other} {300} {Kelvin:.2f} {0}"),
            ("{{Kelvin},{}}", "{300,7}"),
        ] {
            assert_eq!(check(argument).as_deref(), Ok(filled));
        }
    }

    #[test]
    fn the_braces_of_other_languages_are_left_alone() {
        for argument in [
            "{print $1}",
            "NR>1{print}",
            "{ s += $2 } END { print s }",
            r#"{"a":{"b":1}}"#,
            "{a: 1, b:2} {a:1}",
            "${HOME} ${KELVIN} ${x:-1} %{http_code}",
            "[0-9]{2,3}x{4}",
            "file.{c,h} {1..9} {a..z}",
            "{{1,2},{3,4}} {{1,2}}",
            "} é{",
        ] {
            assert_eq!(check(argument).as_deref(), Ok(argument));
        }
    }

    #[test]
    fn a_mistyped_placeholder_is_an_error() {
        for (argument, message) in [
            ("{Kelvn}", "did you mean {Kelvin}?"),
            ("{ Kelvin }", "did you mean {Kelvin}?"),
            ("{heat(J)}", "did you mean {heat (J)}?"),
            ("{Kelvin:.2f}", "write {Kelvin}"),
            ("{:03d}", "has a format"),
            ("{Temp:f}", "has a format"),
            ("{pressure (bar)}", "choose from"),
            ("{pressure}", "write {{pressure}}"),
            ("{1}", "choose from {}, {Kelvin}"),
            ("{Ab}", "could be {ab} or {AB}"),
            ("{heat", "never closed"),
        ] {
            let found = check(argument).unwrap_err();
            assert!(found.contains(message), "{found}");
        }
    }
}
