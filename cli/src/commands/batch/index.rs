//! Writes the `index.csv` of a fetched batch.

use super::folder::{FetchFolder, rename_existing, sha256_of};
use crate::output::{self, shell_word};
use anyhow::Result;
use csv::{StringRecord, StringRecordsIntoIter};
use muster_project::operations::FetchedTask;
use std::fs::{self, File};
use std::iter::Peekable;
use std::path::PathBuf;
use tempfile::NamedTempFile;

const FIXED_COLUMNS: [&str; 4] = ["task", "state", "input", "arguments"];
/// The file that holds the SHA-256 of the index as last written, so that a user's edits can be detected.
const DIGEST_FILE: &str = ".muster-index";

/// An `index.csv` that is being written, with one row for each job.
pub(super) struct Index {
    path: PathBuf,
    columns: Vec<String>,
    writer: csv::Writer<NamedTempFile>,
    /// The rows of the index from an earlier fetch. Jobs that have been purged since are listed only there.
    earlier_rows: Option<Peekable<StringRecordsIntoIter<File>>>,
    /// How many rows of validated jobs were copied from the earlier index.
    earlier_validated: u64,
}

impl Index {
    pub(super) fn begin(folder: &FetchFolder, columns: &[String], has_purged: bool) -> Result<Index> {
        let path = folder.path.join("index.csv");
        let temp_file = folder.create_temp_file()?;
        let reader = if has_purged { csv::ReaderBuilder::new().flexible(true).from_path(&path).ok() } else { None };
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(temp_file);
        let heading = |column: &String| {
            if FIXED_COLUMNS.contains(&column.as_str()) { format!("table.{column}") } else { escape_formulas(column) }
        };
        writer.write_record(FIXED_COLUMNS.map(String::from).into_iter().chain(columns.iter().map(heading)))?;
        Ok(Index {
            path,
            columns: columns.into(),
            writer,
            earlier_rows: reader.map(|reader| reader.into_records().peekable()),
            earlier_validated: 0,
        })
    }

    /// Adds a job's row. Jobs must be added in order of task number.
    pub(super) fn add(&mut self, task: &FetchedTask, state: &str) -> Result<()> {
        self.copy_earlier_rows(task.task)?;
        let arguments: Vec<_> = task.arguments.iter().map(|word| shell_word(word)).collect();
        let fixed = [&task.task.to_string(), state, task.input.as_deref().unwrap_or_default(), &arguments.join(" ")];
        let cells = self.columns.iter().map(|column| task.cells.get(column).map_or("", String::as_str));
        Ok(self.writer.write_record(fixed.into_iter().chain(cells).map(escape_formulas))?)
    }

    /// Puts the index in place. Returns the number of purged jobs whose outputs an earlier fetch wrote.
    pub(super) fn finish(mut self) -> Result<u64> {
        self.copy_earlier_rows(u64::MAX)?;
        let temp_file = self.writer.into_inner().map_err(|error| error.into_error())?;
        let digest_file = self.path.with_file_name(DIGEST_FILE);
        let old_digest = sha256_of(&self.path);
        let new_digest = sha256_of(temp_file.path());
        if old_digest != new_digest && old_digest != fs::read_to_string(&digest_file).ok() {
            output::warn(rename_existing(&self.path)?);
        }
        temp_file.persist(&self.path)?;
        fs::write(digest_file, new_digest.unwrap_or_default())?;
        Ok(self.earlier_validated)
    }

    fn copy_earlier_rows(&mut self, before: u64) -> Result<()> {
        let task = |row: &csv::Result<StringRecord>| row.as_ref().ok()?.get(0)?.parse::<u64>().ok();
        while let Some(row) = self.earlier_rows.as_mut().and_then(|rows| rows.next_if(|row| task(row) <= Some(before)))
        {
            if task(&row).is_some_and(|task| task < before) {
                let row = row?;
                self.earlier_validated += u64::from(row.get(1) == Some("validated"));
                self.writer.write_record(&row)?;
            }
        }
        Ok(())
    }
}

/// Puts `'` before text that a spreadsheet would run as a formula. The parts after semicolons, tabs and line breaks are
/// checked too, because some spreadsheets split cells there.
fn escape_formulas(cell: &str) -> String {
    let inert = |piece: &str| {
        let bare = piece.trim_start_matches([' ', '"']).trim_end_matches([';', '\t', '\n', '\r']);
        let is_formula = bare.trim_start().starts_with(['=', '+', '-', '@']) && bare.parse::<f64>().is_err();
        if is_formula { format!("'{piece}") } else { piece.into() }
    };
    cell.split_inclusive([';', '\t', '\n', '\r']).map(inert).collect()
}
