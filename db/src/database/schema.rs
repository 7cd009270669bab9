//! Finds the tables of a stored format by running its migrations on an in-memory database. The result is therefore the
//! same for both databases, and omits any other tables that an admin has added.

use super::migrations::{MIGRATIONS, MigrationStep};
use crate::driver::scratch_database;
use crate::{Error, Result};

pub struct SchemaTable {
    pub name: String,
    /// The table's columns. The primary key's columns come first, in key order.
    pub(crate) columns: Vec<Column>,
    pub(crate) key_length: usize,
}

pub(crate) struct Column {
    pub(crate) name: &'static str,
    pub(crate) kind: ColumnKind,
}

#[derive(Clone, Copy)]
pub(crate) enum ColumnKind {
    Integer,
    Real,
    Text,
    Flag,
    Bytes,
}

/// Returns the format's tables in order of name. Call this seldom: it leaks the column names, because rows and sets
/// need `&'static str`.
pub(crate) fn tables_of(format: usize) -> Result<Vec<SchemaTable>> {
    let steps = MIGRATIONS.iter().take(format).flat_map(|migration| migration.0);
    let database = scratch_database(steps.filter_map(|step| match *step {
        MigrationStep::Sql(script) | MigrationStep::Dialects { sqlite: script, .. } => Some(script),
        MigrationStep::Rust { .. } => None,
    }))?;
    let mut find = database.prepare(
        "SELECT tables.name, columns.name, columns.type, columns.pk
        FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*'
        ORDER BY tables.name, columns.pk = 0, columns.pk, columns.cid",
    )?;
    let mut rows = find.query([])?;
    let mut tables = Vec::<SchemaTable>::new();
    while let Some(row) = rows.next()? {
        let table: String = row.get(0)?;
        let name: String = row.get(1)?;
        let kind: String = row.get(2)?;
        let key: i64 = row.get(3)?;
        let kind = match kind.as_str() {
            "BIGINT" | "INTEGER" => ColumnKind::Integer,
            "DOUBLE PRECISION" => ColumnKind::Real,
            "TEXT" => ColumnKind::Text,
            "BOOLEAN" => ColumnKind::Flag,
            "BYTEA" => ColumnKind::Bytes,
            _ => return Err(Error::Statement(format!("{table}.{name} is of the unknown type {kind}"))),
        };
        let empty = || SchemaTable { name: table.clone(), columns: Vec::new(), key_length: 0 };
        let mut table = tables.pop_if(|last| last.name == table).unwrap_or_else(empty);
        table.columns.push(Column { name: name.leak(), kind });
        table.key_length += usize::from(key > 0);
        tables.push(table);
    }
    Ok(tables)
}
