//! Results go to stdout, as text or JSON. Progress, advice and errors go to stderr.

use anyhow::Result;
pub(crate) use muster_protocol::text::{counted, without_control_chars};
use serde_json::Value;
use std::fmt::{self, Display};
use std::io::{self, Write};

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

/// The error for a stdout pipe that its reader has closed, as `head` does. The command still exits with success.
#[derive(Debug)]
pub(crate) struct StdoutClosed;

impl Display for StdoutClosed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed by its reader")
    }
}

impl std::error::Error for StdoutClosed {}

impl Output {
    pub(crate) fn result(self, object: Value, text: impl Display) -> Result<()> {
        if self.json { print(object) } else { print(text) }
    }

    /// Prints more text after a result. In JSON mode the text goes to stderr, so that stdout holds only the JSON
    /// object.
    pub(crate) fn add(self, text: impl Display) -> Result<()> {
        if self.json {
            note(text);
            return Ok(());
        }
        print(text)
    }

    /// Prints advice to stderr, except in JSON mode.
    pub(crate) fn advise(self, text: impl Display) {
        if !self.json {
            note(text);
        }
    }

    /// Starts a listing. `columns` are the keys of each row that the text form shows.
    pub(crate) fn listing(self, columns: &'static [&'static str]) -> Listing {
        Listing { json: self.json, columns, widths: None }
    }
}

fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(StdoutClosed.into()),
        written => Ok(written?),
    }
}

pub(crate) fn note(text: impl Display) {
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(io::stderr().lock(), "{text}");
}

pub(crate) fn warn(warnings: impl IntoIterator<Item = impl Display>) {
    warnings.into_iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

/// Prints rows a page at a time, so that a listing of any length takes little memory.
pub(crate) struct Listing {
    json: bool,
    columns: &'static [&'static str],
    widths: Option<Vec<usize>>,
}

impl Listing {
    pub(crate) fn page(&mut self, rows: impl IntoIterator<Item = Value>) -> Result<()> {
        let lines: Vec<String> = if self.json {
            rows.into_iter().map(|row| row.to_string()).collect()
        } else {
            let header = self.widths.is_none().then(|| self.columns.iter().map(|key| key.to_uppercase()).collect());
            let cells = |row: Value| self.columns.iter().map(|&key| cell(&row[key])).collect();
            let rows: Vec<Vec<String>> = header.into_iter().chain(rows.into_iter().map(cells)).collect();
            let widths = self.widths.get_or_insert(vec![0; self.columns.len()]);
            for (column, width) in widths.iter_mut().enumerate() {
                *width = rows.iter().map(|row| row[column].chars().count()).fold(*width, usize::max);
            }
            let padded = |row: &Vec<String>| -> String {
                row.iter().zip(widths.iter()).map(|(cell, width)| format!("{cell:width$}  ")).collect()
            };
            rows.iter().map(|row| padded(row).trim_end().to_owned()).collect()
        };
        if lines.is_empty() { Ok(()) } else { print(lines.join("\n")) }
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
        Value::String(text) => without_control_chars(text),
        Value::Number(number) if number.is_f64() => credit(number.as_f64().unwrap_or_default()),
        Value::Object(pairs) if pairs.is_empty() => "-".into(),
        Value::Object(pairs) => pairs
            .iter()
            .map(|(name, count)| format!("{} {}", cell(count), without_control_chars(name)))
            .collect::<Vec<_>>()
            .join(", "),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Formats credit with two decimals, or with four below 0.1 so that a small amount does not look like zero.
pub(crate) fn credit(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 { format!("{amount:.4}") } else { format!("{amount:.2}") }
}

pub(crate) fn shell_word(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:=,+@".contains(c));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
