//! Embeds and applies the schema's migrations. A released migration is never edited.

use super::small_outputs::decode_small_outputs;
use super::statistics;
use crate::driver::params;
use crate::session::Session;
use crate::{Error, Result};
use futures::future::BoxFuture;
use muster_protocol::md5_hex;

/// All migrations, in order. A database's format is the number of migrations that have been applied to it.
pub const MIGRATIONS: &[Migration] = &[
    Migration(&[MigrationStep::Sql(include_str!("../../migrations/0001_initial.sql"))]),
    Migration(&[
        MigrationStep::Sql(include_str!("../../migrations/0002_format_2.sql")),
        MigrationStep::Dialects {
            sqlite: include_str!("../../migrations/0002_space_sqlite.sql"),
            postgres: include_str!("../../migrations/0002_space_postgres.sql"),
        },
        MigrationStep::Rust { name: "small outputs as bytes", run: |session| Box::pin(decode_small_outputs(session)) },
    ]),
];

/// The steps from one format to the next. They run in order, in one transaction.
#[derive(Clone, Copy)]
pub struct Migration(pub &'static [MigrationStep]);

#[derive(Clone, Copy)]
pub enum MigrationStep {
    /// SQL for both databases.
    Sql(&'static str),
    /// SQL for each database. Both texts must leave the same tables and columns.
    Dialects { sqlite: &'static str, postgres: &'static str },
    /// Code that changes rows, but no tables or columns. It must run its own SQL, because the rest of this crate
    /// expects the latest format. The name stands for the code in the migration's digest.
    Rust { name: &'static str, run: for<'a> fn(&'a mut Session) -> BoxFuture<'a, Result<()>> },
}

impl Migration {
    /// Returns the digest that databases and backups store, so that an edited migration is noticed.
    pub(crate) fn digest(&self) -> String {
        let texts = self.0.iter().flat_map(|step| match *step {
            MigrationStep::Sql(script) => [script, ""],
            MigrationStep::Dialects { sqlite, postgres } => [sqlite, postgres],
            MigrationStep::Rust { name, .. } => [name, ""],
        });
        md5_hex(String::from_iter(texts))
    }

    async fn run(&self, session: &mut Session) -> Result<()> {
        for step in self.0 {
            match *step {
                MigrationStep::Sql(script) => session.change_schema(script).await?,
                MigrationStep::Dialects { postgres, .. } if session.dialect().is_postgres => {
                    session.change_schema(postgres).await?
                }
                MigrationStep::Dialects { sqlite, .. } => session.change_schema(sqlite).await?,
                MigrationStep::Rust { run, .. } => run(session).await?,
            }
        }
        Ok(())
    }
}

/// Fails unless `applied` holds the digests of the first migrations of `history`.
pub(crate) fn check(applied: &[String], history: &[Migration]) -> Result<()> {
    if applied.len() > history.len() {
        return Err(Error::Newer { found: applied.len(), known: history.len() });
    }
    let is_match = history.iter().zip(applied).all(|(migration, digest)| migration.digest() == *digest);
    if is_match { Ok(()) } else { Err(Error::Unreleased) }
}

/// Returns how many migrations a database has had. Fails if they do not match `history`.
pub(super) async fn format_of(session: &mut Session, history: &[Migration]) -> Result<usize> {
    let applied = session.query("SELECT digest FROM migrations ORDER BY format", params![]).await?;
    check(&applied.iter().map(|row| row.get("digest")).collect::<Result<Vec<_>>>()?, history)?;
    Ok(applied.len())
}

/// Gives an empty database the tables of the format `last`. Returns false, and changes nothing, if it has muster's
/// tables already.
pub(crate) async fn create_tables(session: &mut Session, last: usize) -> Result<bool> {
    session.change_schema("CREATE TABLE IF NOT EXISTS migrations (format {id}, digest TEXT NOT NULL)").await?;
    if format_of(session, MIGRATIONS).await? > 0 {
        return Ok(false);
    }
    session.check_encoding().await?;
    apply_missing(session, &MIGRATIONS[..last]).await.map(|()| true)
}

/// Applies the migrations of `history` that the database has not had.
pub(crate) async fn apply_missing(session: &mut Session, history: &[Migration]) -> Result<()> {
    let applied = format_of(session, history).await?;
    for (format, migration) in (1..).zip(history).skip(applied) {
        migration.run(session).await.map_err(|error| match error {
            Error::Statement(reason) if applied == 0 => Error::Occupied(reason),
            Error::Statement(reason) => Error::Migration { from: applied, to: format, reason },
            other => other,
        })?;
        let note = "INSERT INTO migrations (format, digest) VALUES ($1, $2)";
        session.execute(note, params![format, migration.digest()]).await?;
    }
    statistics::turn_off(session, history.len()).await
}
