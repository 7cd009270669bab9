//! The schema's history, embedded. A released migration is never edited.

use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr};

const MIGRATIONS: &[(&str, &str)] = &[("initial", include_str!("../../migrations/0001_initial.sql"))];

pub(super) const FORMAT: i64 = MIGRATIONS.len() as i64;

pub(super) fn for_sqlite() -> Migrator {
    migrator("INTEGER PRIMARY KEY", "WITHOUT ROWID")
}

pub(super) fn for_postgres() -> Migrator {
    migrator("BIGINT PRIMARY KEY", "")
}

fn migrator(id: &str, clustered: &str) -> Migrator {
    let migration = |(&(name, text), version): (&(&'static str, &str), i64)| {
        let sql = AssertSqlSafe(text.replace("{id}", id).replace("{clustered}", clustered));
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    Migrator::with_migrations(MIGRATIONS.iter().zip(1..).map(migration).collect())
}
