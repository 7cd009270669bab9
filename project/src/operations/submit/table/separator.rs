//! Finds the character that separates a table's cells, and checks the quotes around them.

use muster_config::{Diagnostic, line_at};
use std::borrow::Cow;

pub(super) const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// Returns the separator that an Excel first line such as `sep=;` declares, and the offset at which the table starts.
pub fn declared_separator(text: &str) -> (Option<char>, usize) {
    let first = text.lines().next().unwrap_or_default();
    let declared =
        first.trim_matches(['"', ' ']).to_lowercase().strip_prefix("sep=").and_then(|rest| rest.chars().next());
    declared.filter(char::is_ascii).map_or((None, 0), |separator| (Some(separator), first.len()))
}

pub fn detect_separator(text: &str) -> Result<char, Diagnostic> {
    // Each quoted part becomes an `x`, so that the separators inside it are not counted.
    let unquoted = match text.contains('"') {
        true => Cow::Owned(text.split('"').step_by(2).flat_map(|part| ["x", part]).skip(1).collect::<String>()),
        false => Cow::Borrowed(text),
    };
    let has_text = |line: &&str| line.contains(|c: char| !c.is_whitespace() && !SEPARATORS.contains(&c));
    let mut lines = unquoted.lines().filter(has_text).map(|line| line.trim_matches(' '));
    let header = lines.next().unwrap_or_default();
    let mut found: Vec<_> = SEPARATORS.into_iter().filter(|&sign| header.contains(sign)).collect();
    if found.contains(&'\t') && found.len() > 1 && header.split('\t').filter(has_text).count() == 1 {
        found.retain(|&sign| sign != '\t');
    }
    let is_consistent = |&sign: &char| {
        let count = header.matches(sign).count();
        lines.clone().all(|line| line.matches(sign).count() == count)
    };
    match (&found[..], &found.iter().copied().filter(is_consistent).collect::<Vec<_>>()[..]) {
        ([], _) => Ok(','),
        (&[only], _) | (_, &[only]) => Ok(only),
        _ => Err(Diagnostic::error(
            0,
            format!("the table's cells could be separated by any of {found:?}"),
            "add a first line such as sep=; that says which",
        )),
    }
}

/// Rejects stray quotes. The CSV reader would treat one as text, or would merge the following rows into one cell.
pub fn check_quotes(text: &str, start: usize, separator: char) -> Result<(), Diagnostic> {
    let bytes = text.as_bytes();
    let mut opened = None;
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| [b'\n', b'"', separator as u8].contains(byte));
    for offset in (start..bytes.len()).filter(|&offset| bytes[offset] == b'"') {
        let is_at_cell_edge = match opened {
            None => is_edge(bytes[..offset].last()),
            Some(_) => is_edge(bytes[offset + 1..].iter().find(|&&byte| byte != b' ')),
        };
        if !is_at_cell_edge {
            let problem = "a quote is in the middle of a cell, or after a space";
            let fix = "quote the whole cell, and double the quotes inside it";
            return Err(Diagnostic::error(line_at(text, offset), problem, fix));
        }
        opened = if opened.is_some() { None } else { Some(offset) };
    }
    opened.map_or(Ok(()), |offset| Err(Diagnostic::error(line_at(text, offset), "a quote is never closed", "close it")))
}
