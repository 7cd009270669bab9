//! The schema's history, embedded. A released migration is never edited.

use super::{Session, params};
use crate::{Error, Result};
use muster_protocol::md5_hex;

/// A stored format is the number of these that a database has had.
pub const MIGRATIONS: &[&str] =
    &[include_str!("../../migrations/0001_initial.sql"), include_str!("../../migrations/0002_format_2.sql")];

/// Fails unless those are the digests of the first migrations of `history`.
pub(crate) fn check(applied: &[String], history: &[&str]) -> Result<()> {
    if applied.len() > history.len() {
        return Err(Error::Newer { found: applied.len(), known: history.len() });
    }
    let is_own = history.iter().zip(applied).all(|(script, digest)| md5_hex(script) == *digest);
    if is_own { Ok(()) } else { Err(Error::Unreleased) }
}

/// How many migrations a database has had. Fails if they are not those of `history`.
pub(super) async fn format_of(session: &mut Session, history: &[&str]) -> Result<usize> {
    let applied = session.query("SELECT digest FROM migrations ORDER BY format", params![]).await?;
    check(&applied.iter().map(|row| row.get("digest")).collect::<Result<Vec<_>>>()?, history)?;
    Ok(applied.len())
}

/// Applies all that are missing, or none.
pub(super) async fn apply(mut session: Session, history: &[&str]) -> Result<()> {
    advance(&mut session, history, history.len()).await?;
    session.commit().await
}

/// Applies those that are missing up to the format `last`, and returns how many the database had before.
pub(crate) async fn advance(session: &mut Session, history: &[&str], last: usize) -> Result<usize> {
    session.change_schema("CREATE TABLE IF NOT EXISTS migrations (format {id}, digest TEXT NOT NULL)").await?;
    let applied = format_of(session, history).await?;
    for (format, script) in (1..=last).zip(history).skip(applied) {
        session.change_schema(script).await.map_err(|error| match error {
            Error::Statement(why) if applied == 0 => Error::Occupied(why),
            Error::Statement(why) => Error::Migration { from: applied, to: format, why },
            other => other,
        })?;
        let note = "INSERT INTO migrations (format, digest) VALUES ($1, $2)";
        session.query(note, params![format, md5_hex(script)]).await?;
    }
    Ok(applied)
}
