//! Backs up and restores the tables, in pieces small enough to fit in memory.

use super::archive::BackupWriter;
use super::{BackupMonitor, TABLES_FOLDER};
use crate::error::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use muster_db::{RestoreTransaction, SchemaTable, Session};
use serde_json::Value;
use std::io::{Read, Write};

/// The size of one piece, in bytes of uncompressed JSON.
const PIECE_BYTES: usize = 1 << 20;

/// Writes all the tables to the archive, and returns the number of rows.
pub(crate) async fn write(
    snapshot: &mut Session,
    format: usize,
    archive: &mut BackupWriter<'_>,
    monitor: &BackupMonitor<'_>,
) -> Result<u64> {
    let tables = SchemaTable::all(format)?;
    let mut total = 0;
    let mut done = 0;
    for table in &tables {
        total += snapshot.count_rows(table).await?;
    }
    for table in &tables {
        let heading = serde_json::to_string(&table.column_names())?;
        let mut lines = Vec::new();
        let mut pieces = 0;
        let mut flush = |lines: &mut Vec<u8>, done| {
            let mut packed = GzEncoder::new(Vec::new(), Compression::new(2));
            writeln!(packed, "{heading}")?;
            packed.write_all(&std::mem::take(lines))?;
            pieces += 1;
            archive.add(&format!("{TABLES_FOLDER}/{}/{pieces}.jsonl.gz", table.name), &packed.finish()?)?;
            monitor.report_progress("rows", done, total)
        };
        let add = |row: Vec<Value>| {
            serde_json::to_writer(&mut lines, &row)?;
            lines.push(b'\n');
            done += 1;
            if lines.len() >= PIECE_BYTES { flush(&mut lines, done) } else { Ok(()) }
        };
        snapshot.for_each_row_of(table, add).await.with_context(|| format!("at the table {}", table.name))?;
        if !lines.is_empty() {
            flush(&mut lines, done)?;
        }
    }
    Ok(done)
}

/// Inserts one piece of a table, and returns its number of rows.
pub(crate) async fn load(database: &mut RestoreTransaction, table: &str, piece: impl Read) -> Result<u64> {
    let mut text = String::new();
    GzDecoder::new(piece).read_to_string(&mut text)?;
    let mut lines = text.lines();
    let columns: Vec<String> = serde_json::from_str(lines.next().unwrap_or_default())?;
    let rows = lines.map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?;
    database.insert(table, &columns, &rows).await?;
    Ok(rows.len() as u64)
}
