//! The schema's history, embedded. A released migration is never edited.

use super::{Session, params};
use crate::{Error, Result};
use muster_protocol::md5_hex;

pub(super) const MIGRATIONS: &[&str] = &[include_str!("../../migrations/0001_initial.sql")];

pub(crate) const FORMAT: usize = MIGRATIONS.len();

pub(crate) fn digests() -> impl Iterator<Item = String> {
    MIGRATIONS.iter().map(md5_hex)
}

/// Fails unless those are the digests of this build's first migrations.
pub(crate) fn check(applied: &[String]) -> Result<()> {
    if applied.len() > FORMAT {
        return Err(Error::Newer(applied.len() as i64));
    }
    if digests().zip(applied).all(|(own, applied)| own == *applied) { Ok(()) } else { Err(Error::Unreleased) }
}

/// How many migrations a database has had. Fails if they are not this build's.
pub(super) async fn format_of(session: &mut Session) -> Result<usize> {
    let applied = session.query("SELECT format, digest FROM migrations ORDER BY format", params![]).await?;
    let newest = applied.last().map_or(Ok(0), |row| row.get::<i64>("format"))?;
    if newest > FORMAT as i64 {
        return Err(Error::Newer(newest));
    }
    check(&applied.iter().map(|row| row.get("digest")).collect::<Result<Vec<_>>>()?)?;
    Ok(applied.len())
}

/// Applies all that are missing, or none.
pub(super) async fn apply(mut session: Session) -> Result<()> {
    advance(&mut session, FORMAT).await?;
    session.commit().await
}

/// Applies those that are missing up to the format `last`, and returns how many the database had before.
pub(crate) async fn advance(session: &mut Session, last: usize) -> Result<usize> {
    session.change_schema("CREATE TABLE IF NOT EXISTS migrations (format {id}, digest TEXT NOT NULL)").await?;
    let applied = format_of(session).await?;
    for (format, text) in (1..=last).zip(MIGRATIONS).skip(applied) {
        session.change_schema(text).await?;
        session
            .query("INSERT INTO migrations (format, digest) VALUES ($1, $2)", params![format, md5_hex(text)])
            .await?;
    }
    Ok(applied)
}
