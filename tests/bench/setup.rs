//! The project and the fleet that docs/performance.md describes.

use crate::support::postgres;
use crate::support::project::{Backend, Project};

pub const BACKENDS: [Backend; 2] = [Backend::Sqlite, Backend::Postgres];
pub const FLEET_FLAGS: &str = "--hosts 1000 --users 200 --jobs 4";
/// The fleet finishes tasks at once, so its hosts would soon use up any daily quota.
const OPTIONS: &str = "<daily_result_quota>1000000</daily_result_quota>";
const POSTGRES_SETTINGS: &str = "-c shared_buffers=2GB -c max_wal_size=4GB";

/// A benchmark project with a PostgreSQL server of its own, so that no measurement inherits another's vacuuming.
pub struct BenchProject {
    project: Project,
    _postgres: Option<postgres::Server>,
}

impl BenchProject {
    pub fn new(backend: Backend) -> BenchProject {
        let postgres = (backend == Backend::Postgres).then(|| postgres::Server::start(POSTGRES_SETTINGS));
        let project =
            postgres.as_ref().map_or_else(|| Project::init(backend, ""), |it| Project::on(it.new_database(), ""));
        project.configure(OPTIONS);
        project.write("app.sh", "#!/bin/sh\n: > boinc_finish_called\n");
        project.run("app add app");
        for class in ["", "--plan-class cuda", "--plan-class opencl_amd", "--plan-class opencl_intel_gpu"] {
            project.run(&format!("version add app app.sh {class}"));
        }
        BenchProject { project, _postgres: postgres }
    }
}

impl std::ops::Deref for BenchProject {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

/// Adds copies of a table's rows, numbered from 1. `changed` gives the columns that differ, in terms of that number `n`.
pub fn duplicate_rows(project: &Project, copies: u64, rows: &str, changed: &[(&str, &str)]) {
    let table = rows.split(' ').next().unwrap();
    let columns = project.column(&match project.database_url.starts_with("postgres") {
        true => format!("SELECT column_name FROM information_schema.columns WHERE table_name = '{table}' AND table_schema = 'public'"),
        false => format!("SELECT name FROM pragma_table_info('{table}')"),
    });
    let value = |column: &String| {
        changed.iter().find(|(name, _)| name == column).map_or(column.clone(), |&(_, value)| value.into())
    };
    project.sql(&format!(
        "WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {copies}),
            originals AS MATERIALIZED (SELECT * FROM {rows})
        INSERT INTO {table} ({}) SELECT {} FROM series CROSS JOIN originals",
        columns.join(", "),
        columns.iter().map(value).collect::<Vec<_>>().join(", ")
    ));
}

/// Grows a project from two hosts to `hosts`, each with a user of its own.
pub fn multiply_hosts(project: &Project, hosts: u64) {
    let copies = hosts - 2;
    duplicate_rows(
        project,
        copies,
        "users WHERE id = 2",
        &[("id", "2 + n"), ("email", "email || n"), ("name", "name || n")],
    );
    duplicate_rows(
        project,
        copies,
        "hosts WHERE id = 2",
        &[("id", "2 + n"), ("user_id", "2 + n"), ("cpid", "cpid || n")],
    );
    for table in ["host_profiles", "records"] {
        duplicate_rows(project, copies, &format!("{table} WHERE host_id = 2"), &[("host_id", "2 + n")]);
    }
    let of_both = "credit WHERE holder_id = 2 AND for_app = 0";
    duplicate_rows(project, copies, of_both, &[("holder_id", "2 + n"), ("total", "n"), ("opening", "n")]);
    project.sql(&format!("UPDATE counters SET value = {hosts} WHERE name IN ('users', 'hosts')"));
    project.sql(&format!(
        "UPDATE activity SET amount = {hosts} WHERE span = 0 AND measure IN ('users', 'hosts') AND subject = ''"
    ));
    settle(project);
}

/// Copies a project's only job, which has two instances, until there are `results` instances.
pub fn multiply_instances(project: &Project, results: u64) {
    let jobs = results / 2;
    let copies = results / 2 - 1;
    let numbered = [("id", "1 + n"), ("task", "n"), ("name", "'app_1_' || n"), ("finish_number", "1 + n")];
    duplicate_rows(project, copies, "jobs", &numbered);
    duplicate_rows(project, copies, "instances", &[("job_id", "1 + n"), ("id", "id + 2 * n")]);
    ["instance_logs", "ledger"].iter().for_each(|table| duplicate_rows(project, copies, table, &[("job_id", "1 + n")]));
    project.sql(&format!("UPDATE counters SET value = {results} WHERE name IN ('jobs', 'instances')"));
    project.sql(&format!(
        "UPDATE batches SET tasks = {jobs}, validated = {jobs}, assimilated = {jobs}, last_finished = {jobs},
        valid_instances = {results}"
    ));
    settle(project);
}

/// Runs the vacuum and checkpoint that PostgreSQL would have run by itself had the rows arrived gradually.
pub fn settle(project: &Project) {
    if project.database_url.starts_with("postgres") {
        ["VACUUM", "CHECKPOINT"].iter().for_each(|statement| _ = project.sql(statement));
    }
}

/// Submits one job, which two hosts answer.
pub fn answer_one(project: &Project, options: &str, answers: [&[u8]; 2]) {
    project.run(&format!("submit --app app {options}"));
    let _server = project.serve_without_workers();
    for (host, answer) in crate::support::host::Host::of_new_users::<2>(&project.url).iter_mut().zip(answers) {
        let task = host.take();
        host.compute(&task, answer);
        host.reports[0].1 =
            host.reports[0].1.replace("<stderr_txt>", &format!("<stderr_txt>{}", "A line of a log.\n".repeat(5)));
        host.call(0);
    }
}

pub fn finish_one(project: &Project) {
    answer_one(project, "", [b"", b""]);
    ["validate", "assimilate"].iter().for_each(|worker| _ = project.run(worker));
}
