//! Writes the index of a fetched batch: `index.csv` for people, and `index.jsonl`, whose values are exact, for programs.

use super::folder::FetchFolder;
use anyhow::{Context, Result};
use csv::StringRecord;
use muster_project::index::{CellStyle, IndexRow, IndexTable, csv_line};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::iter::Peekable;
use std::path::Path;
use tempfile::NamedTempFile;

const CSV_FILE: &str = "index.csv";
const JSON_FILE: &str = "index.jsonl";

/// An index that is being written, with one row for each job.
pub(super) struct Index<'a> {
    folder: &'a FetchFolder,
    table: IndexTable,
    style: CellStyle,
    csv: BufWriter<NamedTempFile>,
    json: BufWriter<NamedTempFile>,
    /// The rows of the folder's present index. Jobs that have been purged are listed only there.
    earlier_rows: Peekable<Box<dyn Iterator<Item = IndexRow> + Send>>,
    /// How many rows of validated jobs were copied from the earlier index.
    earlier_validated: u64,
    last_task: Option<u64>,
}

impl<'a> Index<'a> {
    /// The jobs that are not added keep the rows that they have in the folder's present index.
    pub(super) fn begin(folder: &'a FetchFolder, columns: &[String], style: CellStyle) -> Result<Index<'a>> {
        let table = IndexTable::new(columns);
        let earlier_rows: Box<dyn Iterator<Item = IndexRow> + Send> = match read_rows(&folder.path) {
            Ok(rows) => Box::new(rows),
            Err(_) => Box::new(read_csv_rows(&folder.path, columns.into())),
        };
        let mut csv = BufWriter::new(folder.create_temp_file()?);
        csv.write_all(csv_line(&table.header(), style).as_bytes())?;
        let json = BufWriter::new(folder.create_temp_file()?);
        Ok(Index {
            folder,
            table,
            style,
            csv,
            json,
            earlier_rows: earlier_rows.peekable(),
            earlier_validated: 0,
            last_task: None,
        })
    }

    /// Adds a job's row. Jobs must be added in order of task number.
    pub(super) fn add(&mut self, row: &IndexRow) -> Result<()> {
        self.copy_earlier_rows(row.task)?;
        self.write(row)
    }

    /// Puts the index in place. Returns the number of validated jobs whose rows were kept from the earlier one.
    pub(super) fn finish(mut self) -> Result<u64> {
        self.copy_earlier_rows(u64::MAX)?;
        for (name, writer) in [(JSON_FILE, self.json), (CSV_FILE, self.csv)] {
            self.folder.replace(name, writer.into_inner().map_err(|error| error.into_error())?)?;
        }
        Ok(self.earlier_validated)
    }

    fn write(&mut self, row: &IndexRow) -> Result<()> {
        self.last_task = Some(row.task);
        self.csv.write_all(csv_line(&self.table.cells(row), self.style).as_bytes())?;
        serde_json::to_writer(&mut self.json, row)?;
        Ok(self.json.write_all(b"\n")?)
    }

    fn copy_earlier_rows(&mut self, before: u64) -> Result<()> {
        while let Some(row) = self.earlier_rows.next_if(|row| row.task <= before) {
            if row.task < before && self.last_task < Some(row.task) {
                self.earlier_validated += u64::from(row.state == "validated");
                self.write(&row)?;
            }
        }
        Ok(())
    }
}

/// Reads the folder's index, in order of task number.
pub(super) fn read_rows(folder: &Path) -> Result<impl Iterator<Item = IndexRow> + use<>> {
    let path = folder.join(JSON_FILE);
    let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(BufReader::new(file).lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok()))
}

/// Recovers the rows of a folder that has only `index.csv`, without how their tasks ran.
fn read_csv_rows(folder: &Path, columns: Vec<String>) -> impl Iterator<Item = IndexRow> + use<> {
    let mut reader = csv::ReaderBuilder::new().flexible(true).from_path(folder.join(CSV_FILE)).ok();
    let is_index = |header: &StringRecord| header.iter().take(2).eq(["task", "state"]);
    reader.take_if(|reader| !reader.headers().is_ok_and(is_index));
    let to_row = move |record: StringRecord| {
        let arguments = record.get(3)?;
        // A line of arguments is unbalanced if a `'` was put before it for spreadsheets.
        let arguments = shlex::split(arguments).or_else(|| shlex::split(arguments.strip_prefix('\'')?));
        Some(IndexRow {
            task: record.get(0)?.parse().ok()?,
            state: record.get(1)?.into(),
            input: record.get(2).filter(|input| !input.is_empty()).map(String::from),
            arguments: arguments.unwrap_or_default(),
            cells: columns.iter().cloned().zip(record.iter().skip(4).map(String::from)).collect(),
            ..IndexRow::default()
        })
    };
    reader.into_iter().flat_map(|reader| reader.into_records().flatten()).filter_map(to_row)
}
