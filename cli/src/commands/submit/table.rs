//! Reads a CSV file as spreadsheets save it. Anything ambiguous is an error.

use super::header;
use super::separator::{check_quotes, declared_separator, detect_separator};
use super::suspicious_rows::{self, last_row_adds_up, second_header_cell, total_label};
use anyhow::Result;
use muster_config::{Diagnostic, line_at, read_text};
use muster_project::operations::TaskTable;
use std::path::Path;

const MAX_TABLE_BYTES: usize = 64 << 20;
const MAX_CELLS: usize = 10_000_000;
const MAX_ROWS: usize = 1_000_000;
/// The thousands separators other than the point and the comma.
const GROUPING_SIGNS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];
const FORMULA_ERRORS: [&str; 7] = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Commas {
    /// A number with a decimal comma, which the program gets as 1.5
    Decimal,
    /// Text, which the program gets unchanged
    Text,
}

/// Reads a table. The placeholders in `arguments` help to tell the header from title lines above it.
pub(super) fn read(path: &Path, commas: Option<Commas>, arguments: &[String]) -> Result<TaskTable> {
    let text = read_text(path, MAX_TABLE_BYTES)?;
    let (table, warnings) = parse(&text, commas, arguments).map_err(|error| error.in_file(path))?;
    crate::output::warn(warnings.into_iter().map(|warning| warning.in_file(path).to_string()));
    Ok(table)
}

/// Checks a table. A number with a comma is accepted here; `submit` asks what the comma means.
pub(crate) fn check(path: &Path) -> Vec<Diagnostic> {
    match read_text(path, MAX_TABLE_BYTES) {
        Ok(text) => {
            let findings =
                parse(&text, Some(Commas::Text), &[]).map_or_else(|error| vec![error], |(_, warnings)| warnings);
            findings.into_iter().map(|finding| finding.in_file(path)).collect()
        }
        Err(diagnostics) => diagnostics.iter().cloned().collect(),
    }
}

/// Parses a table, and returns it with any warnings.
fn parse(text: &str, commas: Option<Commas>, arguments: &[String]) -> Result<(TaskTable, Vec<Diagnostic>), Diagnostic> {
    if text.trim_start().starts_with("```") {
        let problem = "the table starts with backticks, which were copied from a web page";
        return Err(Diagnostic::error(1, problem, "remove those lines"));
    }
    let (declared, top) = declared_separator(text);
    let titles = header::offset_after_titles(&text[top..], arguments);
    let start = top + titles.unwrap_or(0);
    let separator = declared.map_or_else(|| detect_separator(&text[start..]), Ok)?;
    if text.matches([separator, '\n']).nth(MAX_CELLS).is_some() {
        let problem = format!("the table has more than {MAX_CELLS} cells");
        return Err(Diagnostic::error(0, problem, "split it, or remove the columns that no task uses"));
    }
    check_quotes(text, start, separator)?;
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .delimiter(separator as u8)
        .from_reader(&text.as_bytes()[start..]);
    let is_blank = |record: &csv::StringRecord| record.iter().all(str::is_empty);
    let records = reader.into_records().filter(|record| !record.as_ref().is_ok_and(is_blank)).take(MAX_ROWS + 2);
    let records = records
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| Diagnostic::error(0, error.to_string(), "save the table as CSV UTF-8"))?;
    if records.len() > MAX_ROWS + 1 {
        let problem = format!("the table has more than {MAX_ROWS} rows");
        return Err(Diagnostic::error(0, problem, "split it, and add each part with --batch"));
    }
    let (header, records) = records.split_first().ok_or_else(|| {
        Diagnostic::error(0, "the table is empty", "write the columns' names, and a row for each task")
    })?;
    let line_of = |record: &csv::StringRecord| {
        // A record's position is before the empty lines that precede it.
        let offset = start + record.position().map_or(0, |position| position.byte() as usize);
        line_at(text, text.len() - text[offset..].trim_start_matches('\n').len())
    };
    // Spreadsheets separate cells with semicolons in locales where the comma is the decimal sign.
    let is_decimal_point = |cell: &str| cell.contains('.') && cell.parse::<f64>().is_ok() && !is_grouped(cell, &['.']);
    let points_may_group = Vec::from_iter((0..header.len()).map(|column| match commas {
        Some(commas) => commas == Commas::Decimal,
        None => separator == ';' && !records.iter().filter_map(|record| record.get(column)).any(is_decimal_point),
    }));
    let named: Vec<_> = header.iter().enumerate().filter(|(_, name)| !name.is_empty()).collect();
    let header_line = line_of(header);
    let row = |record: &csv::StringRecord| -> Result<Vec<String>, Diagnostic> {
        // Counting lines is slow, so a row's line is found only for an error.
        let error = |problem: String, fix: &str| Diagnostic::error(line_of(record), problem, fix);
        let is_nameless =
            |&(column, cell): &(usize, &str)| !cell.is_empty() && header.get(column).is_none_or(str::is_empty);
        if let Some((_, cell)) = record.iter().enumerate().find(is_nameless) {
            return Err(error(
                format!("{cell:?} is in a column that has no name in line {header_line}, which is read as the header"),
                &format!(
                    "name every column in that one line and remove any titles above it, or quote a cell that holds \
                     {separator:?}"
                ),
            ));
        }
        if let Some((cell, _)) =
            record.iter().zip(&points_may_group).find(|&(cell, &may_group)| may_group && is_grouped(cell, &['.']))
        {
            return Err(error(
                format!("{cell:?} is ambiguous, since a point separates thousands where a comma is the decimal sign"),
                "save the numbers without thousands separators, or pass every cell on as it is with --commas text",
            ));
        }
        let too_short = || {
            error(
                format!("this row has {} cells, but line {header_line} names {} columns", record.len(), named.len()),
                &format!("add a {separator:?} for each empty cell, or remove that line if it is a title"),
            )
        };
        named.iter().map(|&(column, _)| read_cell(record.get(column).ok_or_else(too_short)?, commas, error)).collect()
    };
    let table = TaskTable {
        columns: named.iter().map(|&(_, name)| name.into()).collect(),
        rows: records.iter().map(row).collect::<Result<_, _>>()?,
    };
    if let Some(cell) = second_header_cell(&table) {
        let problem = format!(
            "this looks like a second line of the header in line {header_line}, since it has {cell:?} above a column \
             of numbers"
        );
        let fix = "keep one line of names, or if it is a task, move it below another row";
        return Err(Diagnostic::error(line_of(&records[0]), problem, fix));
    }
    if let Some(cell) = total_label(&table)
        && last_row_adds_up(&table)
    {
        let problem = format!("{cell:?} starts a row that adds up those above it");
        let fix = "remove it, or if it is a task, move it up";
        return Err(Diagnostic::error(records.last().map_or(0, line_of), problem, fix));
    }
    let skipped = titles.map(|_| {
        let problem = "this is read as the header, and the lines above it are skipped";
        Diagnostic::warning(header_line, problem, "check that they are only titles")
    });
    let warnings = skipped.into_iter().chain(suspicious_rows::warnings(&table)).collect();
    Ok((table, warnings))
}

/// Whether `cell` is a number whose thousands are separated by one of `signs`, as in `1.000` or `12 345 678,9`.
fn is_grouped(cell: &str, signs: &[char]) -> bool {
    let is_decimal_sign = |c: char| ".,".contains(c) && !signs.contains(&c);
    let unsigned = cell.trim_start_matches(['-', '+']);
    let (whole, fraction) = unsigned.split_once(is_decimal_sign).unwrap_or((unsigned, ""));
    let Some((first, groups)) = whole.split_once(signs) else { return false };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && is_digits(fraction)
        && groups.split(signs).all(|group| group.len() == 3 && is_digits(group))
}

/// Returns a cell as the program gets it. `error` makes a diagnostic from a problem and its fix.
fn read_cell(
    text: &str,
    commas: Option<Commas>,
    error: impl Fn(String, &str) -> Diagnostic,
) -> Result<String, Diagnostic> {
    if FORMULA_ERRORS.contains(&text) {
        return Err(error(format!("{text} is a formula that failed"), "correct it in the spreadsheet"));
    }
    if is_grouped(text, &GROUPING_SIGNS) && commas != Some(Commas::Text) {
        let problem = format!("{text:?} looks like a number with thousands separators");
        return Err(error(problem, "save the numbers without them, or use --commas text"));
    }
    let is_number_with_comma = text.contains(',')
        && text.contains(|c: char| c.is_ascii_digit())
        && text.replace([',', '.'], "").parse::<f64>().is_ok();
    let is_figure = |c: char| c.is_numeric() || ".．".contains(c);
    let bare = text.trim_matches(['(', ')', '-', '−', '–']);
    if bare.contains(char::is_numeric)
        && bare.chars().all(is_figure)
        && bare.matches('.').count() < 2
        && text.parse::<f64>().is_err()
        && commas != Some(Commas::Text)
    {
        let problem = format!("{text:?} is a number in a spelling that programs do not read");
        return Err(error(problem, "write it in the form -1.5, or use --commas text"));
    }
    let with_point = || Some(text.replace(',', ".")).filter(|number| number.parse::<f64>().is_ok());
    match commas {
        _ if !is_number_with_comma => Ok(text.into()),
        Some(Commas::Text) => Ok(text.into()),
        Some(Commas::Decimal) => with_point()
            .ok_or_else(|| error(format!("{text:?} has thousands separators"), "save the numbers without them")),
        None => Err(error(
            format!("{text:?} could be a decimal number, a large one or a list"),
            "use --commas decimal or --commas text",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(bytes: &[u8], commas: Option<Commas>) -> Result<String, String> {
        let mut found = muster_config::Diagnostics::new("t".into());
        let text = muster_config::decode(bytes, &mut found);
        let (table, _) = parse(&text.ok_or(found.to_string())?, commas, &[])
            .map_err(|error| error.in_file(Path::new("t")).to_string())?;
        Ok([table.columns].into_iter().chain(table.rows).map(|row| row.join("|")).collect::<Vec<_>>().join("/"))
    }

    #[test]
    fn every_way_of_saving_gives_the_same_table() {
        let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        for saved in [
            "name,heat\né b,1.5\nc,\n".into(),
            "\u{feff}name;heat\r\né b;1,5\r\n;\r\nc;\r\n;\r\n".into(),
            "sep=;\n\nname;heat;;\né b;1.5;;\nc;;;".into(),
            "\"name\",\"heat\"\r\"é b\",\"1,5\"\r\"c\",\"\"\r".into(),
            ",,\n, name , heat\n,é b, 1.5\n,c,\n".into(),
            wide("\u{feff}name\theat\r\né b\t1.5\r\nc\t\r\n"),
        ] {
            assert_eq!(cells(&saved, Some(Commas::Decimal)).as_deref(), Ok("name|heat/é b|1.5/c|"));
        }
        assert_eq!(
            cells(b"a;b, c\n\"x;\"\"y\"\"\nz\";1,5\n2;3", Some(Commas::Text)).as_deref(),
            Ok("a|b, c/x;\"y\"\nz|1,5/2|3")
        );
    }

    #[test]
    fn rows_that_may_be_units_or_totals_draw_a_warning() {
        let check = |text| parse(text, Some(Commas::Text), &[]).unwrap().1.len();
        assert_eq!(["a,b\nx,1\ny,2", "a,b\nx,1\n,K\ny,2", "a,b\nx,1\nTotal,1"].map(check), [0, 1, 1]);
    }

    #[test]
    fn ambiguous_input_is_an_error() {
        for (saved, message) in [
            (&b"a;b\n1;2\n\n1,5;2"[..], "t:4: \"1,5\" could be"),
            (b"a\n1,5", "t:2: \"5\" is in a column that has no name"),
            (b"a,b;c\n1,2;3", "sep=;"),
            (b"a,b\n1", "t:2: this row has 1 cells"),
            (b"a,b\n1,\"2\n3,4", "t:2: a quote is never closed"),
            (b"a,b\n1, \"2,3\"", "t:2: a quote is in the middle"),
            (b"a\nM\xfcller", "t:2: the file is not valid UTF-8"),
            ("a\n−4".as_bytes(), "spelling"),
            (b"a\n(4)", "spelling"),
            (b"n;version\n1.000;1.2", "\"1.000\" is ambiguous"),
            (b"Heat sweep, run 2\nname;k\na;1", "if it is a title"),
            (b"a\n#DIV/0!", "formula that failed"),
            (b"PK\x03\x04", "workbook"),
            (b"\n,,\n", "the table is empty"),
        ] {
            let found = cells(saved, None).unwrap_err();
            assert!(found.contains(message), "{found}");
        }
    }
}
