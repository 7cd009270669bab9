//! Tests that a migration is atomic, follows a backup, and never happens under a running server.

use super::{assert_whole, empty, expected_state_of, load_fixture};
use crate::support::project::{Backend, Project, TestDir, expect};
use crate::support::{assert_mentions, postgres, wait_until};
use muster_db::{Database, Location, MIGRATIONS, Migration, MigrationStep, Upgrade};
use muster_protocol::Time;
use std::path::Path;
use std::process::Stdio;
use tokio::runtime::Runtime;

on_both_databases!(
    the_files_of_the_first_format_are_counted,
    an_interrupted_cancel_and_a_disagreement_of_the_first_format_are_migrated,
    an_upgrade_first_saves_a_copy_and_names_it,
    nothing_is_migrated_under_a_running_older_server,
    processes_that_start_together_migrate_once,
    a_migration_that_is_killed_half_way_changes_nothing,
    a_migration_runs_sql_for_each_database_and_steps_in_rust,
    a_failed_migration_changes_nothing,
    a_newer_format_stops_the_server_and_is_refused,
);

const BACKUP_PATH: &str = "project/database-format-1.tar";

const FUTURE_MIGRATION: Migration = Migration(&[
    MigrationStep::Sql("CREATE TABLE later (id {id}, kind TEXT); ALTER TABLE users ADD COLUMN later TEXT"),
    MigrationStep::Dialects {
        sqlite: "INSERT INTO later VALUES (1, 'Sqlite ' || typeof(1))",
        postgres: "INSERT INTO later VALUES (1, 'Postgres ' || pg_typeof(1))",
    },
    MigrationStep::Rust { name: "post news", run: |session| Box::pin(session.post_news("Migrated", "", Time(0))) },
]);

fn location(project: &Project) -> Location {
    Location::parse(Some(&project.database_url), Path::new("/")).unwrap()
}

fn format_of(project: &Project) -> usize {
    project.sql("SELECT format FROM migrations")
}

/// Upgrades the project as a future release with the additional migrations `later` would.
fn upgrade(project: &Project, later: &[Migration]) -> Result<(), String> {
    let upgrading =
        async { Upgrade::begin(&location(project), &[MIGRATIONS, later].concat()).await?.unwrap().finish().await };
    Runtime::new().unwrap().block_on(upgrading).map_err(|error| error.to_string())
}

fn an_upgrade_first_saves_a_copy_and_names_it(backend: Backend) {
    let project = load_fixture(1, backend);
    let users = project.column("SELECT email FROM users ORDER BY id");
    assert_mentions(&expect(&mut project.command("status"), 0).1, &["from format 1 to format", BACKUP_PATH]);
    assert!(!expect(&mut project.command("status"), 0).1.contains(BACKUP_PATH));

    let mut archive = tar::Archive::new(std::fs::File::open(project.path(BACKUP_PATH)).unwrap());
    let manifest: serde_json::Value =
        serde_json::from_reader(archive.entries().unwrap().next().unwrap().unwrap()).unwrap();
    assert_eq!(manifest["migrations"].as_array().unwrap().len(), 1);
    let restored = expect(&mut project.command(&format!("restore {BACKUP_PATH} --into earlier")), 0).1;
    assert_mentions(&restored, &["the copy that an upgrade saved"]);
    let url = format!("sqlite://{}", project.path("earlier/muster.db").display());
    assert_eq!(postgres::try_sql(&url, "SELECT email FROM users ORDER BY id").unwrap(), users);
}

#[test]
fn nothing_is_migrated_if_the_copy_cannot_be_saved() {
    let project = load_fixture(1, Backend::Sqlite);
    project.write(&format!("{BACKUP_PATH}/in-the-way"), "");
    assert_mentions(&project.refusal("status"), &["was not upgraded", BACKUP_PATH]);
    assert_eq!(format_of(&project), 1);
}

fn nothing_is_migrated_under_a_running_older_server(backend: Backend) {
    let project = load_fixture(1, backend);
    let runtime = Runtime::new().unwrap();
    let older = runtime.block_on(Database::open_with(&location(&project), &MIGRATIONS[..1])).unwrap();
    for command in ["status", "serve"] {
        assert_mentions(&project.refusal(command), &["another muster has it open", "stop every server"]);
    }
    assert_eq!((format_of(&project), project.path(BACKUP_PATH).exists()), (1, false));
    runtime.block_on(older.close());
    project.run("status");
    assert_eq!(format_of(&project), MIGRATIONS.len());
}

fn processes_that_start_together_migrate_once(backend: Backend) {
    let project = load_fixture(1, backend);
    let start = |_| project.command("app list").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let outputs = [(); 4].map(start).map(|child| child.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:?}");
    assert_eq!(
        outputs.iter().filter(|output| String::from_utf8_lossy(&output.stderr).contains(BACKUP_PATH)).count(),
        1
    );
}

/// A trigger stalls the migration at its last statement. On SQLite it first writes more than fits in memory, so that
/// the uncommitted changes are on disk.
fn a_migration_that_is_killed_half_way_changes_nothing(backend: Backend) {
    const SLEEPER: &str = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    let project = load_fixture(1, backend);
    project.sql(match backend {
        Backend::Sqlite => {
            "CREATE TABLE ballast (bytes BLOB);
            CREATE TRIGGER forbid AFTER INSERT ON migrations BEGIN
                INSERT INTO ballast VALUES (zeroblob(50000000));
                SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n);
            END"
        }
        Backend::Postgres => {
            "CREATE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); END';
            CREATE TRIGGER forbid AFTER INSERT ON migrations FOR EACH ROW EXECUTE FUNCTION forbid()"
        }
    });
    let mut migrating = project.command("status").stderr(Stdio::null()).spawn().unwrap();
    wait_until("the migration to stall", || match backend {
        Backend::Sqlite => project.path("project/muster.db-wal").metadata().is_ok_and(|log| log.len() > 10_000_000),
        Backend::Postgres => project.sql(&format!("SELECT 1 {SLEEPER}")) == 1,
    });
    migrating.kill().unwrap();
    migrating.wait().unwrap();
    if backend == Backend::Postgres {
        project.sql(&format!("SELECT pg_terminate_backend(pid, 60000) {SLEEPER}"));
    }
    assert_eq!(format_of(&project), 1);
    project.allow();
    assert_whole(&project, expected_state_of(1));
}

fn a_migration_runs_sql_for_each_database_and_steps_in_rust(backend: Backend) {
    let project = Project::init(backend, "");
    upgrade(&project, &[FUTURE_MIGRATION]).unwrap();
    assert_eq!(project.column("SELECT kind FROM later"), [format!("{backend:?} integer")]);
    assert_eq!(project.column("SELECT title FROM news"), ["Migrated"]);
}

fn a_failed_migration_changes_nothing(backend: Backend) {
    let project = load_fixture(1, backend);
    let failing = Migration(&[MigrationStep::Sql("DELETE FROM ledger; DROP TABLE missing")]);
    let error = upgrade(&project, &[FUTURE_MIGRATION, failing]).unwrap_err();
    assert_mentions(&error, &[&format!("to format {} failed", MIGRATIONS.len() + 2), "missing", "Nothing was changed"]);
    for query in ["SELECT id FROM later", "SELECT later FROM users"] {
        assert!(postgres::try_sql(&project.database_url, query).is_err());
    }
    assert_eq!(format_of(&project), 1);
    assert_whole(&project, expected_state_of(1));
}

#[test]
fn a_database_whose_tables_are_in_the_way_is_left_as_it_was() {
    let dir = TestDir::empty();
    let taken = empty(Backend::Postgres);
    taken.sql("CREATE TABLE ledger (own TEXT)");
    let refusal = dir.refusal(&format!("init project --database {}", taken.database_url));
    assert_mentions(&refusal, &["ledger", "an empty database"]);
    assert!(postgres::try_sql(&taken.database_url, "SELECT id FROM users").is_err());
}

/// A server that has lost its connections, as in a failover, cannot keep a newer release from upgrading.
fn a_newer_format_stops_the_server_and_is_refused(backend: Backend) {
    let format = MIGRATIONS.len();
    let project = Project::with_app(backend);
    assert_mentions(&project.run("--version"), &[&format!("(stored format {format})")]);
    let mut server = project.serve();
    assert_mentions(&upgrade(&project, &[FUTURE_MIGRATION]).unwrap_err(), &["another muster has it open"]);
    project.sql(&format!("INSERT INTO migrations (format, digest) VALUES ({}, 'later')", format + 1));
    let newer = format!("a newer muster has brought the database to format {}", format + 1);
    assert_eq!(server.await_exit().code(), Some(1));
    assert_mentions(&server.log(), &[&newer]);
    for command in ["serve", "status", "backup old.tar"] {
        assert_mentions(&project.refusal(command), &[&newer, "use the newer release"]);
    }
}

fn the_files_of_the_first_format_are_counted(backend: Backend) {
    let project = load_fixture(1, backend);
    let batches = project.list("batch list");
    assert!(
        ["input_bytes", "output_bytes"].iter().all(|key| batches.iter().any(|batch| batch[key].as_u64() > Some(0)))
    );
    crate::storage::assert_space_is_counted(&project);
}

fn an_interrupted_cancel_and_a_disagreement_of_the_first_format_are_migrated(backend: Backend) {
    const UNFINISHED: &str = "SELECT id FROM batches WHERE cancelled AND validated + failed + cancelled_tasks < tasks";
    let project = load_fixture(1, backend);
    project.sql("UPDATE batches SET cancelled = TRUE WHERE tasks = 4");
    assert_eq!(project.sql(UNFINISHED), 1);
    let done = "(SELECT id FROM jobs WHERE name = 'done')";
    project.sql(&format!("UPDATE jobs SET failures = 4 WHERE id = {done}"));
    project.sql(&format!("UPDATE instances SET state = 'never_checked' WHERE job_id = {done}"));
    let _server = project.serve_without_workers();
    assert_eq!(project.column(&format!("SELECT state FROM instances WHERE job_id = {done}")), ["disagreed"; 2]);
    wait_until("the cancel to be finished", || project.sql(UNFINISHED) == 0);
}
