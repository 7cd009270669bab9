//! Reads what a backup contains: every row, and the list of stored files that the rows refer to.

use crate::database::schema::{ColumnKind, tables_of};
use crate::driver::{Row, params};
use crate::{Chunk, Error, Result, SchemaTable, Session};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_protocol::files::download_route;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashSet;

/// This table is not backed up, because its rows concern only the database that they are in.
const HOLDS_TABLE: &str = "backup_holds";

/// A download or an output, described by the stored files that hold it.
#[derive(Serialize, Deserialize)]
pub struct StoredContent {
    /// The files' paths in the file store, in order.
    pub paths: Vec<String>,
    /// The digest of the concatenated files, if they hold the whole content.
    pub sha256: Option<String>,
    /// A file that is not needed may have been deleted already.
    pub is_needed: bool,
}

impl SchemaTable {
    /// Returns the tables that a backup in the given format holds.
    pub fn all(format: usize) -> Result<Vec<SchemaTable>> {
        Ok(tables_of(format)?.into_iter().filter(|table| table.name != HOLDS_TABLE).collect())
    }

    pub fn column_names(&self) -> Vec<&'static str> {
        self.columns.iter().map(|column| column.name).collect()
    }
}

impl Session {
    pub async fn count_rows(&mut self, table: &SchemaTable) -> Result<u64> {
        self.query_row(&format!("SELECT count(*) AS count FROM {}", table.name), params![]).await?.get("count")
    }

    /// Passes each row of the table to `callback` in key order, in a form that is the same for both databases.
    pub async fn for_each_row_of<E: From<Error>>(
        &mut self,
        table: &SchemaTable,
        mut callback: impl FnMut(Vec<Value>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let names = table.column_names();
        let order = names[..table.key_length.max(1)].join(", ");
        let all = format!("SELECT {} FROM {} ORDER BY {order}", names.join(", "), table.name);
        let cells =
            |row: &Row| table.columns.iter().map(|column| cell(row, column.name, column.kind)).collect::<Result<_>>();
        self.for_each_row(&all, |row| callback(cells(&row)?)).await
    }

    pub async fn for_each_stored_file<E: From<Error>>(
        &mut self,
        mut callback: impl FnMut(StoredContent) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let downloads = "SELECT sha256 FROM download_uses UNION SELECT sha256 FROM named_downloads ORDER BY sha256";
        let each_download = |row: Row| {
            let sha256: String = row.get("sha256")?;
            callback(StoredContent { paths: vec![download_route(&sha256)], sha256: Some(sha256), is_needed: true })
        };
        self.for_each_row(downloads, each_download).await?;
        let uploads =
            "SELECT outputs.job_id, chunks, sha256, coalesce(sha256 IS NOT NULL AND cleared_at IS NULL AND (outputs.number = canonical
                OR state IN ('in_progress', 'no_reply', 'unchecked', 'inconclusive')), FALSE) AS is_needed
            FROM outputs CROSS JOIN jobs CROSS JOIN instances
            WHERE jobs.id = outputs.job_id AND instances.job_id = outputs.job_id AND instances.number = outputs.number
                AND NOT deleted AND chunks LIKE '%\"path\"%'
            ORDER BY outputs.job_id, is_needed DESC, outputs.number, position";
        // Outputs of one job may share their files, which are listed once.
        let mut last_job = 0_i64;
        let mut listed = HashSet::new();
        let each_output = |row: Row| {
            let chunks: Vec<Chunk> = row.json("chunks")?;
            let paths = Vec::from_iter(chunks.iter().filter_map(|chunk| chunk.path.clone()));
            let job = row.get("job_id")?;
            if std::mem::replace(&mut last_job, job) != job {
                listed.clear();
            }
            if !listed.insert(paths.clone()) {
                return Ok(());
            }
            let sha256 = if paths.len() == chunks.len() { row.optional("sha256")? } else { None };
            callback(StoredContent { paths, sha256, is_needed: row.get("is_needed")? })
        };
        self.for_each_row(uploads, each_output).await
    }
}

fn cell(row: &Row, column: &'static str, kind: ColumnKind) -> Result<Value> {
    // JSON has no number for infinity.
    let real = |number: f64| if number.is_finite() { number.into() } else { number.to_string().into() };
    Ok(match kind {
        ColumnKind::Integer => row.optional::<i64>(column)?.into(),
        ColumnKind::Real => row.optional(column)?.map_or(Value::Null, real),
        ColumnKind::Text => row.optional::<String>(column)?.into(),
        ColumnKind::Flag => row.optional::<bool>(column)?.into(),
        ColumnKind::Bytes => row.optional::<Vec<u8>>(column)?.map(|bytes| BASE64_STANDARD.encode(bytes)).into(),
    })
}
