//! Keeps PostgreSQL from gathering statistics of column values, so that no plan can depend on them.
//!
//! Such statistics mislead even when they are fresh. While a project has one large batch they say that every job is in
//! the same batch, and a plan made from them reads all jobs to find those of a second batch.

use super::schema::tables_of;
use crate::{Result, Session};

/// Turns the statistics off for every column of the format's tables.
pub(super) async fn turn_off(session: &mut Session, format: usize) -> Result<()> {
    if !session.dialect().is_postgres {
        return Ok(());
    }
    let tables = Vec::from_iter(tables_of(format)?.iter().map(|table| format!("'{}'", table.name)));
    session.change_schema(&include_str!("no_statistics.sql").replace("{tables}", &tables.join(", "))).await
}
