//! Finds the line of a table that names its columns, below any titles.

use super::separator::SEPARATORS;

/// How many non-empty lines may precede the header.
const MAX_TITLE_LINES: usize = 20;

struct Line<'a> {
    offset: usize,
    cells: Vec<&'a str>,
    /// How many of the line's cells appear as placeholders in the arguments.
    named: usize,
}

/// Returns the offset of the header if there are title lines above it.
///
/// The header is the line with the most cells named in `arguments`, provided that every line above it has fewer cells.
/// If the arguments name no cell, only lines with a single cell count as titles.
pub(super) fn offset_after_titles(text: &str, arguments: &[String]) -> Option<usize> {
    let arguments = arguments.join(" ").to_lowercase();
    let mut lines = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let cells = line.split(SEPARATORS).map(|cell| cell.trim().trim_matches('"').trim());
        let cells = Vec::from_iter(cells.filter(|cell| !cell.is_empty()));
        if !cells.is_empty() {
            let named = cells.iter().filter(|cell| arguments.contains(&format!("{{{}}}", cell.to_lowercase()))).count();
            lines.push(Line { offset, cells, named });
        }
        offset += line.len();
        if lines.len() > MAX_TITLE_LINES {
            break;
        }
    }
    let most_named = lines.iter().map(|line| line.named).max()?;
    let position = match most_named {
        0 => lines.iter().position(|line| line.cells.len() > 1)?,
        _ => lines.iter().position(|line| line.named == most_named)?,
    };
    let header = &lines[position];
    let has_number = header.cells.iter().any(|cell| cell.parse::<f64>().is_ok());
    let is_widest = lines[..position].iter().all(|title| title.cells.len() < header.cells.len());
    // A quoted cell of the header may hold a line break.
    let is_outside_quotes = text[..header.offset].matches('"').count().is_multiple_of(2);
    (position > 0 && is_widest && is_outside_quotes && (most_named > 0 || !has_number)).then_some(header.offset)
}
