//! Fills an empty database from a backup, in one transaction.

use crate::database::migrations;
use crate::database::schema::{ColumnKind, tables_of};
use crate::driver::{RowSet, Value, params};
use crate::{Database, Error, Location, MIGRATIONS, Migration, Result, SchemaTable, Session};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

/// The counters of ids that clients, submitters and statistics sites remember.
const PUBLIC_ID_COUNTERS: [&str; 4] = ["batches", "hosts", "teams", "users"];

/// A restore in progress. Dropping it without [`RestoreTransaction::commit`] leaves the database empty.
pub struct RestoreTransaction {
    session: Session,
    tables: Vec<SchemaTable>,
}

impl RestoreTransaction {
    /// Returns the digest of each migration of a format. A backup records its format in this way.
    pub fn digests_of(format: usize) -> Vec<String> {
        MIGRATIONS.iter().take(format).map(Migration::digest).collect()
    }

    /// Fails unless this build can upgrade the given format.
    pub fn check_format(format: &[String]) -> Result<()> {
        migrations::check(format, MIGRATIONS)
    }

    /// Creates the tables of the given format. Returns `None` if the database already has muster's tables.
    pub async fn begin(location: &Location, format: &[String]) -> Result<Option<(Database, RestoreTransaction)>> {
        let database = Database::connect(location)?;
        let mut session = database.write().await?;
        if !migrations::create_tables(&mut session, format.len()).await? {
            return Ok(None);
        }
        let tables = tables_of(format.len())?;
        // Delete the rows that the migrations inserted, because the backup holds them too.
        for table in &tables {
            session.query(&format!("DELETE FROM {}", table.name), params![]).await?;
        }
        Ok(Some((database, RestoreTransaction { session, tables })))
    }

    /// Inserts rows in the form that [`Session::for_each_row_of`] produced.
    pub async fn insert(&mut self, table: &str, columns: &[String], rows: &[Vec<Json>]) -> Result<()> {
        let found = self.tables.iter().find(|known| known.name == table && known.columns.len() == columns.len());
        let unknown = || Error::Statement(format!("the backup's table {table} does not match the backup's format"));
        let mut values = Vec::new();
        for column in &found.ok_or_else(unknown)?.columns {
            let index = columns.iter().position(|name| name == column.name).ok_or_else(unknown)?;
            let cells = rows.iter().map(|row| value(row.get(index)?, column.kind));
            values.push((column.name, cells.collect::<Option<_>>().ok_or_else(unknown)?));
        }
        self.session.insert(table, RowSet::of_columns(rows, values)).await
    }

    /// Upgrades the restored data to the latest format, and returns the fingerprint of the project's keys.
    pub async fn migrate(&mut self) -> Result<String> {
        migrations::apply_missing(&mut self.session, MIGRATIONS).await?;
        self.session.key_fingerprint().await
    }

    pub async fn commit(mut self, ids_to_skip: u64) -> Result<()> {
        for counter in PUBLIC_ID_COUNTERS {
            self.session.reserve(counter, ids_to_skip).await?;
        }
        self.session.commit().await
    }
}

fn value(cell: &Json, kind: ColumnKind) -> Option<Value> {
    fn nullable<T>(cell: &Json, read: impl Fn(&Json) -> Option<T>) -> Option<Option<T>> {
        if cell.is_null() { Some(None) } else { read(cell).map(Some) }
    }
    match kind {
        ColumnKind::Integer => nullable(cell, Json::as_i64).map(Value::Integer),
        ColumnKind::Real => {
            nullable(cell, |cell| cell.as_f64().or_else(|| cell.as_str()?.parse().ok())).map(Value::Real)
        }
        ColumnKind::Text => nullable(cell, |cell| cell.as_str().map(String::from)).map(Value::Text),
        ColumnKind::Flag => nullable(cell, Json::as_bool).map(Value::Flag),
        ColumnKind::Bytes => nullable(cell, |cell| BASE64_STANDARD.decode(cell.as_str()?).ok()).map(Value::Bytes),
    }
}
