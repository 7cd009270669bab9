//! The `index.csv` of a fetched batch.

use super::fetch::draft_in;
use crate::output::shell_word;
use anyhow::Result;
use csv::{StringRecord, StringRecordsIntoIter};
use muster_db::TaskRecord;
use std::fs::File;
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub(super) struct Index {
    path: PathBuf,
    writer: csv::Writer<NamedTempFile>,
    /// The index from an earlier fetch, which alone still knows the tasks that have been purged since.
    earlier: Option<Peekable<StringRecordsIntoIter<File>>>,
}

impl Index {
    pub(super) fn begin(folder: &Path, has_purged: bool) -> Result<Index> {
        let (path, draft) = (folder.join("index.csv"), draft_in(folder)?);
        let reader = csv::ReaderBuilder::new().flexible(true).from_path(&path).ok().filter(|_| has_purged);
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(draft);
        writer.write_record(["task", "state", "input", "arguments"])?;
        Ok(Index { path, writer, earlier: reader.map(|reader| reader.into_records().peekable()) })
    }

    /// In order of task.
    pub(super) fn add(&mut self, task: &TaskRecord, state: &str) -> Result<()> {
        self.keep_earlier(task.task)?;
        let arguments: Vec<_> = task.particulars.arguments.iter().map(|word| shell_word(word)).collect();
        let input = task.particulars.source.as_deref().unwrap_or_default();
        Ok(self.writer.write_record([&task.task.to_string(), state, &inert(input), &inert(&arguments.join(" "))])?)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.keep_earlier(u64::MAX)?;
        self.writer.into_inner().map_err(|error| error.into_error())?.persist(&self.path)?;
        Ok(())
    }

    fn keep_earlier(&mut self, before: u64) -> Result<()> {
        let task = |row: &csv::Result<StringRecord>| row.as_ref().ok()?.get(0)?.parse::<u64>().ok();
        while let Some(row) = self.earlier.as_mut().and_then(|rows| rows.next_if(|row| task(row) <= Some(before))) {
            if task(&row).is_some_and(|task| task < before) {
                self.writer.write_record(&row?)?;
            }
        }
        Ok(())
    }
}

/// A spreadsheet would run a cell that starts like a formula.
fn inert(cell: &str) -> String {
    let formula = cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    if formula { format!("'{cell}") } else { cell.into() }
}
