//! Tests that projects and backups of every stored format open with all their data.

mod keeping;
mod migrating;
mod populating;
mod receipts;

use crate::support::host::{Host, Task};
use crate::support::project::{Backend, Project, expect};
use crate::support::visitor::Visitor;
use crate::support::{assert_mentions, free_port, http, postgres, wait_until};
use muster_db::MIGRATIONS;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

on_both_databases!(a_project_of_every_format_opens_whole, a_backup_of_every_format_restores_whole);

/// What a project reported, and the credentials and tasks that it had issued, when its fixture was saved.
#[derive(Serialize, Deserialize)]
struct ExpectedState {
    /// The JSON lines that each command printed, without the values that change over time.
    listings: BTreeMap<String, Vec<Value>>,
    /// The files that `batch fetch` writes, by batch.
    fetched: BTreeMap<String, BTreeMap<String, String>>,
    token: String,
    hosts: Vec<BusyHost>,
}

#[derive(Serialize, Deserialize)]
struct BusyHost {
    key: String,
    name: String,
    id: i64,
    sequence: i64,
    /// The task that the host holds. The job's other instance has returned the output `late`.
    task: Task,
}

/// Returns a project that has a row in every table. No server is running.
pub fn populated_project() -> Project {
    populating::populate().0
}

fn folder_of(format: usize) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/data/formats/{format}"))
}

fn unzipped(format: usize, name: &str) -> Vec<u8> {
    let path = folder_of(format).join(name);
    let file = File::open(&path).unwrap_or_else(|error| panic!("{}: {error}; see the README above it", path.display()));
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(file).read_to_end(&mut bytes).unwrap();
    bytes
}

fn expected_state_of(format: usize) -> ExpectedState {
    serde_json::from_reader(File::open(folder_of(format).join("known.json")).unwrap()).unwrap()
}

fn empty(backend: Backend) -> Project {
    let url = format!("http://127.0.0.1:{}/test/", free_port());
    Project::uninitialized(url, (backend == Backend::Postgres).then(postgres::new_database))
}

/// Loads the project that was saved in `format`, and gives it a new URL.
fn load_fixture(format: usize, backend: Backend) -> Project {
    let project = empty(backend);
    expect(Command::new("cp").arg("-R").arg(folder_of(format).join("project")).arg(project.path("project")), 0);
    match backend {
        Backend::Sqlite => project.write("project/muster.db", unzipped(format, "muster.db.gz")),
        Backend::Postgres => {
            project.sql(str::from_utf8(&unzipped(format, "postgres.sql.gz")).unwrap());
            project.configure(&format!("<database_url>{}</database_url>", project.database_url));
        }
    }
    set_new_url(&project, format);
    project
}

fn set_new_url(project: &Project, format: usize) {
    let url = &project.url;
    let config = project.read("project/config.xml");
    let old = http::first(&config, "master_url").trim_end_matches("sums/");
    project.write("project/config.xml", config.replace(&format!("{old}sums/"), url).replace(old, url));
    // Format 1 stores no master URL, and is left for the test to upgrade.
    if format > 1 {
        project.run(&format!("set-url {url} --forget"));
    }
}

fn fetch(project: &Project, batch: &str) -> BTreeMap<String, String> {
    let folder = format!("fetched-{batch}");
    project.run(&format!("batch fetch {batch} --keep --to {folder}"));
    let name = |path: &PathBuf| path.strip_prefix(project.path(&folder)).unwrap().display().to_string();
    let files = project.files(&folder).into_iter().filter(|path| !name(path).starts_with('.'));
    files.map(|path| (name(&path), std::fs::read_to_string(path).unwrap())).collect()
}

/// Returns whether `now` has everything in `then`. A later release may add keys.
fn is_superset(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, value)| now.get(key).is_some_and(|now| is_superset(now, value)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| is_superset(now, then))
        }
        (Value::Number(now), Value::Number(then)) => {
            let now = now.as_f64().unwrap();
            let then = then.as_f64().unwrap();
            (now - then).abs() <= 1e-12 * then.abs()
        }
        _ => now == then,
    }
}

/// Asserts that the project reports the same data as before, accepts its old credentials and tasks, and still works.
fn assert_whole(project: &Project, expected: ExpectedState) {
    project.run("audit --contents");
    for (command, then) in expected.listings {
        let now = Value::from(project.list(&command));
        let then = Value::from(then);
        assert!(is_superset(&now, &then), "`{command}` gave\n{then}\nand gives\n{now}");
    }
    for (batch, files) in &expected.fetched {
        let mut fetched = fetch(project, batch);
        // Format 1's index had no exact form, and did not say how the tasks ran.
        if !files.contains_key("index.jsonl") {
            fetched.remove("index.jsonl");
            fetched.entry("index.csv".into()).and_modify(|index| *index = crate::support::without_runs(index));
        }
        assert_eq!(&fetched, files);
    }

    // The fixture's tasks may be years old by now, so their files may be due for deletion.
    let server = project.serve_with("--without delete-files,purge");
    for user in ["ada", "bob", "ann"] {
        assert_mentions(&Visitor::logged_in(&project.url, user).page("home"), &[user]);
    }
    assert_mentions(&Visitor::new(&project.url).page("news"), &["Première"]);
    let mut remotely = project.command(&format!("--server {} batch list", project.url));
    assert_mentions(&expect(remotely.env("MUSTER_TOKEN", &expected.token), 0).0, &["fold", "grace"]);
    for BusyHost { key, name, id, sequence, task } in expected.hosts {
        let mut host = Host { id, sequence, ..Host::with_key(&project.url, &key, &name) };
        host.compute(&task, "late");
        host.call(0);
        assert_eq!((host.id, host.reports.len()), (id, 0));
        wait_until("its task to be paid", || {
            project.json(&format!("result credit {}", task.name))["granted_credit"] != 0.0
        });
    }
    let mut newcomer = Host::of_user(&project.url, "newcomer");
    let reply = newcomer.call(1);
    let downloads = Vec::from_iter(http::all(&reply, "url").into_iter().filter(|url| url.contains("/download/")));
    assert!(!newcomer.held.is_empty() && downloads.len() >= 2, "{reply}");
    downloads.iter().for_each(|url| assert_eq!(http::get(url).status, 200));
    project.run("submit --app fold --allow-infeasible --output out");
    project.run("audit --contents");
    assert!(!server.log().contains("ERROR"));
}

fn a_project_of_every_format_opens_whole(backend: Backend) {
    for format in 1..=MIGRATIONS.len() {
        let project = load_fixture(format, backend);
        let count_statistics =
            || project.sql("ANALYZE; SELECT 1 FROM pg_stats WHERE schemaname = 'public' AND tablename <> 'migrations'");
        if backend == Backend::Postgres {
            assert_eq!(count_statistics() > 0, format == 1);
        }
        assert_whole(&project, expected_state_of(format));
        if backend == Backend::Postgres {
            assert_eq!(count_statistics(), 0);
        }
    }
}

fn a_backup_of_every_format_restores_whole(backend: Backend) {
    for format in 1..=MIGRATIONS.len() {
        let project = empty(backend);
        project.write("backup.tar", unzipped(format, "backup.tar.gz"));
        let database =
            if backend == Backend::Postgres { format!("--database {}", project.database_url) } else { "".into() };
        project.run(&format!("restore backup.tar {database}"));
        set_new_url(&project, format);
        assert_whole(&project, expected_state_of(format));
    }
}

/// Checks that the code that will create the next format's fixture still works.
#[test]
fn a_new_project_can_serve_as_the_fixture_of_this_format() {
    let (project, expected) = populating::populate();
    if std::env::var_os("MUSTER_KEEP_FORMAT").is_some() {
        keeping::write_fixture(&project, &expected, &folder_of(MIGRATIONS.len()));
    }
    assert_whole(&project, expected);
}

#[test]
fn accounts_that_format_1_never_asked_stay_listed_only_in_an_imported_project() {
    for is_imported in [true, false] {
        let project = load_fixture(1, Backend::Sqlite);
        if !is_imported {
            project.sql("UPDATE project SET import_journal = NULL");
            project.configure("<export_needs_consent>0</export_needs_consent>");
        }
        project.sql(r#"UPDATE users SET settings = '{"export_consent": true}' WHERE name = 'bob'"#);
        // The export that the old release left is replaced without waiting for its period.
        project.write("project/stats/tables.xml", "old");
        let _server = project.serve_with("--without delete-files,purge");
        wait_until("a new export", || project.read("project/stats/tables.xml") != "old");
        let names = crate::support::xml::column(&project.path("project/stats/user.gz"), "name");
        assert_eq!((names.contains(&"ada".into()), names.contains(&"bob".into())), (is_imported, true));
        let host = expected_state_of(1).hosts.into_iter().find(|host| host.name != "bob").unwrap();
        let reply = Host::with_key(&project.url, &host.key, "another").call(0);
        assert_eq!(reply.contains("To be listed"), !is_imported);
    }
}
