//! Reads a CSV file as spreadsheets save it. Anything ambiguous is an error.

use super::header;
use super::text::{self, line_at};
use anyhow::{Result, anyhow};
use muster_config::{Diagnostic, Severity};
use muster_project::operations::TaskTable;
use std::path::Path;

const MAX_TABLE_BYTES: usize = 64 << 20;
const MAX_CELLS: usize = 10_000_000;
const MAX_ROWS: usize = 1_000_000;
pub(super) const SEPARATORS: [char; 3] = [',', ';', '\t'];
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
    let text = text::read(path, MAX_TABLE_BYTES)?;
    let (table, warnings) = parse(&text, commas, arguments).map_err(|error| anyhow!("{}: {error}", path.display()))?;
    crate::output::warn(warnings.iter().map(|warning| format!("{}: {warning}", path.display())));
    Ok(table)
}

/// Checks a table. A number with a comma is accepted here; `submit` asks what the comma means.
pub(crate) fn check(path: &Path) -> Vec<Diagnostic> {
    let located = |message: &str| {
        let line = message
            .strip_prefix("line ")
            .and_then(|rest| rest.split_once(": "))
            .and_then(|(number, rest)| Some((number.parse().ok()?, rest)));
        let (line, message) = line.unwrap_or((0, message));
        text::error(path, line, message)
    };
    match text::read(path, MAX_TABLE_BYTES).map(|text| parse(&text, Some(Commas::Text), &[])) {
        Ok(Ok((_, warnings))) => {
            warnings.iter().map(|warning| Diagnostic { severity: Severity::Warning, ..located(warning) }).collect()
        }
        Ok(Err(message)) => vec![located(&message)],
        Err(diagnostics) => diagnostics.iter().cloned().collect(),
    }
}

/// Returns warnings about rows that may hold units or totals, which would otherwise become jobs unnoticed.
fn suspicious_row_warnings(table @ TaskTable { columns, rows }: &TaskTable) -> Vec<String> {
    let mixed_column_warning = |(column, name): (usize, &String)| {
        let (numbers, others): (Vec<_>, Vec<_>) = rows
            .iter()
            .map(|row| &row[column])
            .filter(|cell| !cell.is_empty())
            .partition(|cell| cell.parse::<f64>().is_ok());
        let other = others.first().filter(|_| numbers.len() > others.len())?;
        Some(format!("the column {name:?} holds numbers, but also {other:?}, which the program gets as it is"))
    };
    let total = total_label(table).map(|cell| format!("the last row, {cell:?}, makes a task like any other"));
    columns.iter().enumerate().filter_map(mixed_column_warning).chain(total).collect()
}

/// Returns a cell of the last row that says "total" or similar, if there is one.
fn total_label(table: &TaskTable) -> Option<&String> {
    let is_total = |cell: &&String| {
        ["total", "totals", "grand total", "sum", "summe"].contains(&cell.to_lowercase().trim_end_matches(':'))
    };
    table.rows.last()?.iter().find(is_total)
}

/// Whether a number in the last row is the sum of its column, allowing for the rounding of a spreadsheet.
fn last_row_adds_up(table: &TaskTable) -> bool {
    let Some((last, above)) = table.rows.split_last().filter(|(_, above)| above.len() > 1) else { return false };
    last.iter().enumerate().any(|(column, cell)| {
        let sum: f64 = above.iter().filter_map(|row| row[column].parse::<f64>().ok()).sum();
        cell.parse::<f64>().is_ok_and(|total| total != 0.0 && (total - sum).abs() <= total.abs() * 1e-3)
    })
}

/// Parses a table, and returns it with any warnings.
fn parse(text: &str, commas: Option<Commas>, arguments: &[String]) -> Result<(TaskTable, Vec<String>), String> {
    if text.trim_start().starts_with("```") {
        return Err(
            "line 1: the table starts with backticks, which were copied from a web page; remove those lines".into()
        );
    }
    let (declared, top) = declared_separator(text);
    let titles = header::offset_after_titles(&text[top..], arguments);
    let start = top + titles.unwrap_or(0);
    let separator = declared.map_or_else(|| separator(&text[start..]), Ok)?;
    if text.matches([separator, '\n']).nth(MAX_CELLS).is_some() {
        return Err(format!(
            "the table has more than {MAX_CELLS} cells; split it, or remove the columns that no task uses"
        ));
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
    let records = records.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    if records.len() > MAX_ROWS + 1 {
        return Err(format!("the table has more than {MAX_ROWS} rows; split it, and add each part with --batch"));
    }
    let (header, records) =
        records.split_first().ok_or("the table is empty; write the columns' names, and a row for each task")?;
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
    let row = |record: &csv::StringRecord| -> Result<Vec<String>, String> {
        if let Some((_, cell)) = record
            .iter()
            .enumerate()
            .find(|&(column, cell)| !cell.is_empty() && header.get(column).is_none_or(str::is_empty))
        {
            return Err(format!(
                "{cell:?} is in a column that has no name in line {}, which is read as the header; name every column \
                 in that one line and remove any titles above it, or quote a cell that holds {separator:?}",
                line_of(header)
            ));
        }
        if let Some((cell, _)) =
            record.iter().zip(&points_may_group).find(|&(cell, &may_group)| may_group && is_grouped(cell, &['.']))
        {
            return Err(format!(
                "{cell:?} is ambiguous, since a point separates thousands where a comma is the decimal sign; save \
                 the numbers without thousands separators, or pass every cell on as it is with --commas text"
            ));
        }
        let short = || {
            format!(
                "this row has {} cells, but line {} names {} columns; add a {separator:?} for each empty cell, or remove that line \
                 if it is a title",
                record.len(),
                line_of(header),
                named.len()
            )
        };
        named.iter().map(|&(column, _)| cell(record.get(column).ok_or_else(short)?, commas)).collect()
    };
    let located =
        |record: &csv::StringRecord| row(record).map_err(|message| format!("line {}: {message}", line_of(record)));
    let table = TaskTable {
        columns: named.iter().map(|&(_, name)| name.into()).collect(),
        rows: records.iter().map(located).collect::<Result<_, _>>()?,
    };
    if let Some(cell) = second_header_cell(&table) {
        return Err(format!(
            "line {}: this looks like a second line of the header in line {}, since it has {cell:?} above a column \
             of numbers; keep one line of names, or if it is a task, move it below another row",
            line_of(&records[0]),
            line_of(header)
        ));
    }
    if let Some(cell) = total_label(&table).filter(|_| last_row_adds_up(&table)) {
        return Err(format!(
            "line {}: {cell:?} starts a row that adds up those above it; remove it, or if it is a task, move it up",
            records.last().map_or(0, line_of)
        ));
    }
    let skipped = titles
        .map(|_| format!("line {}: this is read as the header, and the lines above it are skipped", line_of(header)));
    let warnings = skipped.into_iter().chain(suspicious_row_warnings(&table)).collect();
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

/// Detects a first row that holds units or more column names: it has no number, and has text above a column of numbers.
/// Returns the cell with that text.
fn second_header_cell(table: &TaskTable) -> Option<&String> {
    let (first, rest) = table.rows.split_first().filter(|(_, rest)| !rest.is_empty())?;
    let is_number = |cell: &String| cell.parse::<f64>().is_ok();
    let is_above_numbers = |&(column, cell): &(usize, &String)| {
        let mut below = rest.iter().map(|row| &row[column]).filter(|cell| !cell.is_empty()).peekable();
        !cell.is_empty() && below.peek().is_some() && below.all(is_number)
    };
    let (_, cell) = first.iter().enumerate().find(is_above_numbers)?;
    // With `--commas text`, a number may still have its comma.
    (!first.iter().any(|cell| is_number(&cell.replace(',', "")))).then_some(cell)
}

/// Returns the separator that an Excel first line such as `sep=;` declares, and the offset at which the table starts.
fn declared_separator(text: &str) -> (Option<char>, usize) {
    let first = text.lines().next().unwrap_or_default();
    let declared =
        first.trim_matches(['"', ' ']).to_lowercase().strip_prefix("sep=").and_then(|rest| rest.chars().next());
    declared.filter(char::is_ascii).map_or((None, 0), |separator| (Some(separator), first.len()))
}

fn separator(text: &str) -> Result<char, String> {
    let unquoted = text.split('"').step_by(2).flat_map(|part| ["x", part]).skip(1).collect::<String>();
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
        _ => Err(format!(
            "the table's cells could be separated by any of {found:?}; add a first line such as sep=; that says which"
        )),
    }
}

/// Rejects stray quotes. The CSV reader would treat one as text, or would merge the following rows into one cell.
fn check_quotes(text: &str, start: usize, separator: char) -> Result<(), String> {
    let bytes = text.as_bytes();
    let mut opened = None;
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| [b'\n', b'"', separator as u8].contains(byte));
    for offset in (start..bytes.len()).filter(|&offset| bytes[offset] == b'"') {
        let is_at_cell_edge = match opened {
            None => is_edge(bytes[..offset].last()),
            Some(_) => is_edge(bytes[offset + 1..].iter().find(|&&byte| byte != b' ')),
        };
        if !is_at_cell_edge {
            return Err(format!(
                "line {}: a quote is in the middle of a cell, or after a space; quote the whole cell, and double the quotes inside it",
                line_at(text, offset)
            ));
        }
        opened = opened.xor(Some(offset));
    }
    opened.map_or(Ok(()), |offset| Err(format!("line {}: a quote is never closed; close it", line_at(text, offset))))
}

fn cell(text: &str, commas: Option<Commas>) -> Result<String, String> {
    if FORMULA_ERRORS.contains(&text) {
        return Err(format!("{text} is a formula that failed; correct it in the spreadsheet"));
    }
    if is_grouped(text, &GROUPING_SIGNS) && commas != Some(Commas::Text) {
        return Err(format!(
            "{text:?} looks like a number with thousands separators; save the numbers without them, or use --commas text"
        ));
    }
    let is_number = text.contains(',')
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
        return Err(format!(
            "{text:?} is a number in a spelling that programs do not read; write it in the form -1.5, or use --commas text"
        ));
    }
    let with_point = || Some(text.replace(',', ".")).filter(|number| number.parse::<f64>().is_ok());
    match commas {
        _ if !is_number => Ok(text.into()),
        Some(Commas::Text) => Ok(text.into()),
        Some(Commas::Decimal) => {
            with_point().ok_or_else(|| format!("{text:?} has thousands separators; save the numbers without them"))
        }
        None => Err(format!(
            "{text:?} could be a decimal number, a large one or a list; use --commas decimal or --commas text"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(bytes: &[u8], commas: Option<Commas>) -> Result<String, String> {
        let mut found = muster_config::Diagnostics::new("t".into());
        let text = muster_config::decode(bytes, muster_config::UndeclaredEncoding::Refused, &mut found);
        let (table, _) = parse(&text.ok_or(found.to_string())?, commas, &[])?;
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
            (&b"a;b\n1;2\n\n1,5;2"[..], "line 4: \"1,5\" could be"),
            (b"a\n1,5", "line 2: \"5\" is in a column that has no name"),
            (b"a,b;c\n1,2;3", "sep=;"),
            (b"a,b\n1", "line 2: this row has 1 cells"),
            (b"a,b\n1,\"2\n3,4", "line 2: a quote is never closed"),
            (b"a,b\n1, \"2,3\"", "line 2: a quote is in the middle"),
            (b"a\nM\xfcller", "t:2: this line has a character"),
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
