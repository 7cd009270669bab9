//! Snapshots of what other programs and later releases read: JSON, the OpenAPI document, metrics and stored data.
//!
//! These tests use only the binary and SQL, so renaming a type or a field cannot change what they expect. A snapshot
//! that changes means a changed format. If that is intended, run the tests with `INSTA_UPDATE=always`.

mod script;
mod shape;

use crate::support::boinc_project::{BoincInstance, BoincProject, STOCK_DAEMONS};
use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};
use crate::support::{http, xml};
use crate::upgrades::populated_project;
use serde_json::Value;
use shape::{describe, is_enumerated};
use std::collections::BTreeSet;
use std::process::Command;

/// Compares each text with the file of that name in `expected/`, and reports all that differ.
fn assert_snapshots(snapshots: &[(&str, String)]) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("expected");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let _bound = settings.bind_to_scope();
    let differs = |name: &str, text: &str| std::panic::catch_unwind(|| insta::assert_snapshot!(name, text)).is_err();
    let changed = Vec::from_iter(snapshots.iter().filter(|(name, text)| differs(name, text)).map(|(name, _)| name));
    assert!(changed.is_empty(), "these formats have changed: {changed:?}");
}

/// One test takes all these snapshots, because populating the project takes most of the time.
#[test]
fn a_populated_project_keeps_its_json_metrics_and_stored_forms() {
    let project = populated_project();
    let _server = project.serve_without_workers();
    add_fully_described_host(&project);
    assert_snapshots(&[
        ("commands", script::run(&project, "commands.txt")),
        ("api", script::run(&project, "api.txt")),
        ("metrics", metrics(&project)),
        ("columns", columns(&project)),
        ("files", files(&project)),
        ("rare", script::run(&project, "rare.txt")),
    ]);
}

#[test]
fn digests_and_the_wrappers_command_line_stay_the_same() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    project.run("submit --app app --allow-infeasible --stdout 'out,1' -- --seed {} 'two words' 'é,%' ''");
    let command_line = http::first(&host.call(1), "command_line").to_owned();
    assert_snapshots(&[("wrapper", command_line), ("digests", script::run(&project, "digests.txt"))]);
}

#[test]
fn the_openapi_document_keeps_its_paths_and_schemas() {
    let project = Project::init(Backend::Sqlite, "");
    let _server = project.serve_without_workers();
    let text = http::get(&format!("{}api/v1/openapi.json", project.url)).text().replace(&project.url, "/");
    let mut document: Value = serde_json::from_str(&text).unwrap();
    document["info"]["version"].take();
    remove_wording_and_errors(&mut document);
    assert_snapshots(&[("openapi", format!("{document:#}"))]);
}

#[test]
fn an_import_keeps_its_report_and_journal() {
    let old = BoincProject::new(&[STOCK_DAEMONS, &["own_validator --app sum"]].concat());
    old.add_workunit("done", &[BoincInstance::valid("ada", "42"), BoincInstance::valid("bob", "42")]);
    let (project, command) = old.destination(Backend::Sqlite);
    let report = describe("report", &[project.json(&command)]);
    let status = describe("status", &[project.json("status")]);
    let journal = describe("journal", &stored_values(&project, "project", "import_journal"));
    assert_snapshots(&[("import", report + &status + &journal)]);
}

/// Adds a host whose request has every optional part, and saves that request as `request.xml`.
fn add_fully_described_host(project: &Project) {
    let mut host = Host::of_user(&project.url, "dee");
    host.extra = script::read("host.xml");
    host.call(0);
    project.write("request.xml", host.request(1));
}

fn remove_wording_and_errors(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            // A property that is named `summary` or `description` is an object, and stays.
            let is_wording = |key: &str, field: &Value| matches!(key, "description" | "summary") && field.is_string();
            let is_error = |key: &str| key.parse::<u16>().is_ok_and(|status| status >= 400);
            fields.retain(|key, field| !is_wording(key, field) && !is_error(key));
            fields.values_mut().for_each(remove_wording_and_errors);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_wording_and_errors),
        _ => {}
    }
}

/// Lists the type of each metric, and the label names of each series.
fn metrics(project: &Project) -> String {
    http::post(&format!("{}scheduler", project.url), b"an unreadable request");
    let authorization = format!("Authorization: Bearer {}\r\n", project.run("token create --admin").trim());
    let page = http::try_send(&format!("{}metrics", project.url), &authorization, None).unwrap().text();
    let without_values = |line: &str| match line.strip_prefix("# TYPE ") {
        Some(name_and_type) => format!("{name_and_type}\n"),
        None => line.rsplit_once(' ').unwrap().0.split('"').step_by(2).chain(["\n"]).collect(),
    };
    let lines: BTreeSet<String> = page.lines().filter(|line| !line.starts_with("# HELP")).map(without_values).collect();
    lines.into_iter().collect()
}

/// Describes every column that holds JSON or an enumerated word.
fn columns(project: &Project) -> String {
    let query = "SELECT tables.name || '.' || columns.name FROM sqlite_schema AS tables, \
        pragma_table_info(tables.name) AS columns WHERE tables.type = 'table' ORDER BY 1";
    let mut text = String::new();
    for name in project.column(query) {
        let (table, column) = name.split_once('.').unwrap();
        let values = stored_values(project, table, column);
        if values.iter().any(|value| !value.is_string() || is_enumerated(column)) {
            text += &format!("{table}.{}\n", describe(column, &values));
        }
    }
    text
}

/// Returns a column's texts. Those that are JSON are parsed, except numbers, which a digest can resemble.
fn stored_values(project: &Project, table: &str, column: &str) -> Vec<Value> {
    let parse = |text: String| {
        serde_json::from_str(&text).ok().filter(|value: &Value| !value.is_number()).unwrap_or(Value::String(text))
    };
    let query = format!(r#"SELECT "{column}" FROM {table} WHERE typeof("{column}") = 'text'"#);
    project.column(&query).into_iter().map(parse).collect()
}

/// Describes the files that `commands.txt` wrote.
fn files(project: &Project) -> String {
    expect(Command::new("tar").args(["-xf", "backup.tar", "muster-backup.json"]).current_dir(project.path("")), 0);
    let mut text = String::new();
    for name in ["muster-backup.json", "project/.stats.stamp"] {
        text += &describe(name, &[serde_json::from_str(&project.read(name)).unwrap()]);
    }
    for name in ["fetched/index.csv", "fetched-remotely/index.csv"] {
        let index = project.read(name);
        let (header, rows) = index.split_once('\n').unwrap();
        text += &format!("{name}:\n{header}\n{}", crate::support::without_runs(rows));
    }
    let rows = project.read("fetched/index.jsonl");
    text +=
        &describe("fetched/index.jsonl", &Vec::from_iter(rows.lines().map(|row| serde_json::from_str(row).unwrap())));
    let mut records = BTreeSet::new();
    for path in project.files("project/archives") {
        let kind = path.file_name().unwrap().to_str().unwrap().rsplit_once('_').unwrap().0;
        if kind.ends_with("archive") {
            records.extend(xml::records(&path).iter().map(|record| format!("{kind}: {}\n", record.names())));
        }
    }
    text.extend(records);
    text
}
