//! Reads a CSV file as spreadsheets save it. Anything ambiguous is an error.

use super::cells::{Commas, is_grouped, read_cell};
use super::separator::{check_quotes, declared_separator, detect_separator};
use super::suspicious_rows::{self, last_row_adds_up, second_header_cell, total_label};
use super::{MAX_ROWS, Rows, TaskTable, header};
use crate::operations::submit::request::MAX_LIST_ITEMS;
use crate::operations::submit::text_list::TextList;
use csv::StringRecord;
use muster_config::{DOS_END_OF_FILE, Diagnostic, Diagnostics, decode, line_at};
use std::path::Path;

/// The largest file that a caller should pass to [`read_table`].
pub const MAX_TABLE_BYTES: usize = 64 << 20;
const MAX_CELLS: usize = 10_000_000;

/// Reads a table from the bytes of a file called `name`, and returns it with any warnings. The placeholders in
/// `arguments` help to tell the header from title lines above it.
pub fn read_table(
    bytes: Vec<u8>,
    name: &Path,
    commas: Option<Commas>,
    arguments: &[String],
) -> Result<(TaskTable, Vec<Diagnostic>), Diagnostic> {
    let mut diagnostics = Diagnostics::new(name.display().to_string());
    let Some(text) = decode(&bytes, &mut diagnostics) else {
        return Err(diagnostics.iter().next().cloned().expect("decoding reports why it failed"));
    };
    drop(bytes);
    let (table, warnings) =
        parse(text.trim_end_matches(DOS_END_OF_FILE), commas, arguments).map_err(|error| error.in_file(name))?;
    Ok((table, warnings.into_iter().map(|warning| warning.in_file(name)).collect()))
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
    if text.matches([separator, '\n']).count() > MAX_CELLS {
        let problem = format!("the table has more than {MAX_CELLS} cells");
        return Err(Diagnostic::error(0, problem, "split it, or remove the columns that no task uses"));
    }
    check_quotes(text, start, separator)?;
    let mut records = read_records(&text[start..], separator);
    let header = records.next().ok_or_else(|| {
        Diagnostic::error(0, "the table is empty", "write the columns' names, and a row for each task")
    })??;
    if header.iter().filter(|name| !name.is_empty()).count() > MAX_LIST_ITEMS {
        let problem = format!("a table can have at most {MAX_LIST_ITEMS} columns");
        return Err(Diagnostic::error(0, problem, "remove the columns that no task uses"));
    }
    let line_of = |record: &StringRecord| {
        // A record's position is before the empty lines that precede it.
        let offset = start + record.position().map_or(0, |position| position.byte() as usize);
        line_at(text, text.len() - text[offset..].trim_start_matches('\n').len())
    };
    let points_may_group = columns_that_may_group(&text[start..], separator, header.len(), commas)?;
    let named: Vec<_> = header.iter().enumerate().filter(|(_, name)| !name.is_empty()).collect();
    let header_line = line_of(&header);
    let cells = TextList::with_capacity(text.len() + 1);
    let mut rows = Rows { cells, count: 0, width: named.len() };
    for record in records {
        let record = &record?;
        rows.count += 1;
        if rows.count > MAX_ROWS {
            let problem = format!("the table has more than {MAX_ROWS} rows");
            return Err(Diagnostic::error(0, problem, "split it, and add each part with --batch"));
        }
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
        for &(column, _) in &named {
            rows.cells.push(&read_cell(record.get(column).ok_or_else(too_short)?, commas, error)?);
        }
    }
    let table = TaskTable { columns: named.iter().map(|&(_, name)| name.into()).collect(), rows };
    let line_of_row = |row: usize| {
        read_records(&text[start..], separator).flatten().nth(row + 1).map_or(0, |record| line_of(&record))
    };
    if let Some(cell) = second_header_cell(&table) {
        let problem = format!(
            "this looks like a second line of the header in line {header_line}, since it has {cell:?} above a column \
             of numbers"
        );
        let fix = "keep one line of names, or if it is a task, move it below another row";
        return Err(Diagnostic::error(line_of_row(0), problem, fix));
    }
    if let Some(cell) = total_label(&table)
        && last_row_adds_up(&table)
    {
        let problem = format!("{cell:?} starts a row that adds up those above it");
        let fix = "remove it, or if it is a task, move it up";
        return Err(Diagnostic::error(line_of_row(table.row_count() - 1), problem, fix));
    }
    let skipped = titles.map(|_| {
        let problem = "this is read as the header, and the lines above it are skipped";
        Diagnostic::warning(header_line, problem, "check that they are only titles")
    });
    let warnings = skipped.into_iter().chain(suspicious_rows::warnings(&table)).collect();
    Ok((table, warnings))
}

/// Returns the rows that are not blank, with the header first.
fn read_records(text: &str, separator: char) -> impl Iterator<Item = Result<StringRecord, Diagnostic>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator as u8);
    let is_blank = |record: &StringRecord| record.iter().all(str::is_empty);
    let records = reader.from_reader(text.as_bytes()).into_records();
    records
        .filter(move |record| !record.as_ref().is_ok_and(is_blank))
        .map(|record| record.map_err(|error| Diagnostic::error(0, error.to_string(), "save the table as CSV UTF-8")))
}

/// Says for each column whether a point in it may separate thousands.
fn columns_that_may_group(
    text: &str,
    separator: char,
    columns: usize,
    commas: Option<Commas>,
) -> Result<Vec<bool>, Diagnostic> {
    // Spreadsheets separate cells with semicolons in locales where the comma is the decimal sign.
    if commas.is_some() || separator != ';' {
        return Ok(vec![commas == Some(Commas::Decimal); columns]);
    }
    let is_decimal_point = |cell: &str| cell.contains('.') && cell.parse::<f64>().is_ok() && !is_grouped(cell, &['.']);
    let mut may_group = vec![true; columns];
    for record in read_records(text, separator).skip(1).take(MAX_ROWS) {
        for (may_group, cell) in may_group.iter_mut().zip(&record?) {
            *may_group &= !is_decimal_point(cell);
        }
    }
    Ok(may_group)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(bytes: &[u8], commas: Option<Commas>) -> Result<String, String> {
        let (table, _) = read_table(bytes.into(), Path::new("t"), commas, &[]).map_err(|error| error.to_string())?;
        let rows = (0..table.row_count()).map(|row| Vec::from_iter(table.row(row)).join("|"));
        Ok(Vec::from_iter([table.columns.join("|")].into_iter().chain(rows)).join("/"))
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
