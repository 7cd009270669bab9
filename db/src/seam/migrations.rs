//! The schema's history, embedded. A released migration is never edited.

use super::{Session, params};
use crate::{Error, Result};
use muster_protocol::md5_hex;

const MIGRATIONS: &[&str] = &[include_str!("../../migrations/0001_initial.sql")];

pub(super) const FORMAT: usize = MIGRATIONS.len();

/// How many migrations a database has had. Fails if they are not this build's.
pub(super) async fn format_of(session: &mut Session) -> Result<usize> {
    let applied = session.query("SELECT format, digest FROM migrations ORDER BY format", params![]).await?;
    let newest = applied.last().map_or(Ok(0), |row| row.get::<i64>("format"))?;
    if newest > FORMAT as i64 {
        return Err(Error::Newer(newest));
    }
    for (row, text) in applied.iter().zip(MIGRATIONS) {
        if row.get::<String>("digest")? != md5_hex(text) {
            return Err(Error::Unreleased);
        }
    }
    Ok(applied.len())
}

/// Applies all that are missing, or none.
pub(super) async fn apply(mut session: Session) -> Result<()> {
    session.change_schema("CREATE TABLE IF NOT EXISTS migrations (format {id}, digest TEXT NOT NULL)").await?;
    let applied = format_of(&mut session).await?;
    for (format, text) in (1usize..).zip(MIGRATIONS).skip(applied) {
        session.change_schema(text).await?;
        session
            .query("INSERT INTO migrations (format, digest) VALUES ($1, $2)", params![format, md5_hex(text)])
            .await?;
    }
    session.commit().await
}
