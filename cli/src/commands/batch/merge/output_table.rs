//! Reads one task's output as a table.

use muster_config::{Diagnostic, Diagnostics, decode};
use muster_project::index::is_number;
use muster_project::operations::{check_quotes, declared_separator, detect_separator};

const SEPARATOR_FIX: &str =
    "say what separates the cells with --separator, or keep each line whole with --separator none";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Separator {
    Comma,
    Semicolon,
    Tab,
    /// Any run of spaces and tabs
    Space,
    /// Each line is one cell
    None,
}

impl Separator {
    const CHARACTERS: [(Separator, char); 3] = [(Self::Comma, ','), (Self::Semicolon, ';'), (Self::Tab, '\t')];

    fn character(self) -> Option<char> {
        Self::CHARACTERS.into_iter().find(|&(separator, _)| separator == self).map(|(_, character)| character)
    }

    fn of(character: char) -> Option<Separator> {
        Self::CHARACTERS.into_iter().find(|&(_, other)| other == character).map(|(separator, _)| separator)
    }

    fn split(self, line: &str) -> Vec<String> {
        match self.character() {
            Some(character) => line.split(character).map(|cell| cell.trim().into()).collect(),
            None if self == Separator::Space => line.split_whitespace().map(String::from).collect(),
            None => vec![line.trim().into()],
        }
    }
}

/// An output whose rows all have the same number of cells.
pub(super) struct OutputTable {
    /// The lines that are not part of the table are left empty, so that the others keep their numbers.
    text: String,
    pub(super) separator: Separator,
    pub(super) has_comments: bool,
}

impl OutputTable {
    /// Reads a table. `separator` is detected if it is `None`. With `may_have_header`, the last of the comments at the
    /// top is taken as the first row if it names the columns, as numpy and gnuplot have it.
    pub(super) fn read(
        bytes: &[u8],
        separator: Option<Separator>,
        may_have_header: bool,
    ) -> Result<OutputTable, Diagnostic> {
        let mut diagnostics = Diagnostics::new(String::new());
        let text = decode(bytes, &mut diagnostics).ok_or_else(|| {
            let line = diagnostics.iter().next().map_or(0, |diagnostic| diagnostic.line);
            Diagnostic::error(line, "the output is not text in UTF-8 or UTF-16", "only such text can be merged")
        })?;
        let (declared, start) = declared_separator(&text);
        let declared = declared.and_then(Separator::of);
        let text = if declared.is_some() { &text[start..] } else { &text };
        let (comments, body) = split_comments(text);
        let separator = separator.or(declared).map_or_else(|| detect(body), Ok)?;
        let mut table = OutputTable { text: body.into(), separator, has_comments: !comments.trim().is_empty() };

        let mut top = Vec::from_iter(comments.lines().map(|_| ""));
        let last_comment = comments.trim_end().lines().next_back().map(|line| line.trim_start_matches('#').trim());
        if let Some(line) = last_comment.filter(|line| may_have_header && table.is_headed_by(line))
            && let Some(last) = top.last_mut()
        {
            *last = line;
            table.has_comments = comments.trim().lines().count() > 1;
        }
        table.text.insert_str(0, &String::from_iter(top.into_iter().flat_map(|line| [line, "\n"])));
        table.check()?;
        Ok(table)
    }

    /// Returns the rows that are not empty.
    pub(super) fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.numbered_rows().map(|(_, cells)| cells)
    }

    fn numbered_rows(&self) -> impl Iterator<Item = (usize, Vec<String>)> {
        // Making a CSV reader takes longer than splitting a small file, so one is made only if there are quotes.
        let rows: Box<dyn Iterator<Item = (usize, Vec<String>)> + '_> = match self.separator.character() {
            Some(character) if self.text.contains('"') => {
                let mut builder = csv::ReaderBuilder::new();
                builder.has_headers(false).flexible(true).delimiter(character as u8);
                let mut records = builder.from_reader(self.text.as_bytes()).into_records();
                Box::new(std::iter::from_fn(move || {
                    let record = records.next()?.ok()?;
                    let position = records.reader().position();
                    let has_line_break = self.text.as_bytes()[..position.byte() as usize].ends_with(b"\n");
                    let line = position.line() as usize - usize::from(has_line_break);
                    Some((line, record.iter().map(|cell| cell.trim().into()).collect()))
                }))
            }
            _ => Box::new((1..).zip(self.text.lines().map(|line| self.separator.split(line)))),
        };
        rows.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()))
    }

    fn is_headed_by(&self, comment: &str) -> bool {
        let names = self.separator.split(comment);
        let is_name = |name: &String| !name.is_empty() && !is_number(name) && !name.contains(['=', ':']);
        let is_prose = self.separator == Separator::None && comment.contains(' ');
        let fits = |first: Vec<String>| first.len() == names.len() && first.iter().any(|cell| is_number(cell));
        !is_prose && names.iter().all(is_name) && self.rows().next().is_some_and(fits)
    }

    fn check(&self) -> Result<(), Diagnostic> {
        if let Some(character) = self.separator.character() {
            check_quotes(&self.text, 0, character).map_err(with_separator_fix)?;
        }
        let mut rows = self.numbered_rows();
        let Some((first_line, first)) = rows.next() else { return Ok(()) };
        let Some((line, cells)) = rows.find(|(_, cells)| cells.len() != first.len()) else { return Ok(()) };
        let problem = format!("the number of cells is {} here, but {} on line {first_line}", cells.len(), first.len());
        Err(Diagnostic::error(line, problem, SEPARATOR_FIX))
    }
}

fn with_separator_fix(diagnostic: Diagnostic) -> Diagnostic {
    Diagnostic { fix: SEPARATOR_FIX.into(), ..diagnostic }
}

/// Splits off the first lines that are blank or start with `#`, unless nothing else follows.
fn split_comments(text: &str) -> (&str, &str) {
    let comments = text.split_inclusive('\n').take_while(|line| line.starts_with('#') || line.trim().is_empty());
    let length = comments.map(str::len).sum();
    text.split_at(if length == text.len() { 0 } else { length })
}

fn detect(text: &str) -> Result<Separator, Diagnostic> {
    let mut lines = text.lines().filter(|line| !line.trim().is_empty());
    let first = lines.next().unwrap_or_default();
    if first.starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(first).is_ok() {
        return Ok(Separator::None);
    }
    if first.contains([',', ';', '\t', '"']) {
        let character = detect_separator(text).map_err(with_separator_fix)?;
        let has_cells = first.contains(character) || (first.starts_with('"') && first.trim_end().ends_with('"'));
        if let Some(separator) = Separator::of(character).filter(|_| has_cells) {
            return Ok(separator);
        }
    }
    // Spaces separate numbers, and the words of lines that form a table with numbers. Other lines are prose.
    let last = Vec::from_iter(lines.clone().next_back().unwrap_or(first).split_whitespace());
    let is_grid = lines.clone().next().is_some()
        && lines.chain([first]).all(|line| line.split_whitespace().count() == last.len())
        && last.iter().any(|word| is_number(word));
    let is_spaced = last.len() > 1 && (is_grid || last.iter().all(|word| is_number(word)));
    Ok(if is_spaced { Separator::Space } else { Separator::None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> String {
        match OutputTable::read(bytes.as_ref(), None, true) {
            Ok(table) => Vec::from_iter(table.rows().map(|cells| cells.join("|"))).join(" / "),
            Err(error) => format!("line {}: {}", error.line, error.problem),
        }
    }

    #[test]
    fn a_table_is_the_same_however_it_is_written() {
        let utf16 = Vec::from_iter("\u{feff}t\te\r\n1\t-2.5\r\n".encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(read(utf16), "t|e / 1|-2.5");
        for text in [
            "t,e\n1,-2.5",
            "\u{feff}t;e\r\n\r\n1; -2.5\r\n;\r\n",
            "sep=;\n\"t\";\"e\"\n1;-2.5\n",
            "   t      e\n   1   -2.5\n",
            "# made at noon\n# t e\n\n1 -2.5\n",
            "# made at noon\nt,e\n1,-2.5\n",
        ] {
            assert_eq!(read(text), "t|e / 1|-2.5", "{text}");
        }
    }

    #[test]
    fn a_line_is_split_only_if_it_is_a_row() {
        for line in ["42", "Energy: -3.2 eV", r#"{"a": 1, "b": 2}"#, "#ff0000", "said \"no\""] {
            assert_eq!(read(format!("{line}\n")), line);
        }
        assert_eq!(read("1.5 2e3"), "1.5|2e3");
        assert_eq!(read("\"a, b\",\"c\nd\""), "a, b|c\nd");
        assert_eq!(read("energy\n-1,5\n"), "energy / -1,5");
    }

    #[test]
    fn a_problem_names_its_line() {
        assert_eq!(read("# note\na,b\n\n1,2,3\n"), "line 4: the number of cells is 3 here, but 2 on line 2");
        assert_eq!(read("\n\"a\",b\n\n1\n"), "line 4: the number of cells is 1 here, but 2 on line 2");
        assert_eq!(read("a,b\n1,\"2\n3,4\n"), "line 2: a quote is never closed");
        assert_eq!(read(b"a\n\xff"), "line 2: the output is not text in UTF-8 or UTF-16");
        assert!(read("1,5;2,5").contains("could be separated by any of"));
    }
}
