//! Measures the commands and routes whose cost could grow as a product of two sizes. Each row is named for its size.

use crate::memory::{Usage, measure};
use crate::peak_megabytes;
use crate::rows::row;
use crate::setup::{BACKENDS, BenchProject, duplicate_rows};
use crate::support::host::{Host, sign_up};
use crate::support::project::{Backend, Project, Server};
use crate::support::visitor::Visitor;
use std::cell::LazyCell;
use std::time::Instant;

const MAX_MEGABYTES: f64 = 100.0;
const SUBMIT_FILE: &str = "submit --file workflow.toml --allow-infeasible";
const SUBMIT_TABLE: &str = "submit --app app --quorum 1 --table table.csv";

/// Fails if any row takes over `MAX_MEGABYTES`.
pub fn run() {
    let mut too_large = Vec::new();
    for backend in BACKENDS {
        let mut add_row = |name: &str, measure: &dyn Fn() -> Usage| {
            let name = format!("{backend:?} {name}");
            too_large.extend(row(&name, measure).filter(|usage| usage.megabytes > MAX_MEGABYTES).map(|_| name));
        };
        many_versions(backend, &mut add_row);
        large_batch(backend, &mut add_row);
        large_table(backend, &mut add_row);
    }
    assert!(too_large.is_empty(), "over {MAX_MEGABYTES} MB: {too_large:?}");
}

type AddRow<'a> = &'a mut dyn FnMut(&str, &dyn Fn() -> Usage);

/// An app has 1,000 versions and 1,000 batches. Their requirements all differ, and no host meets them.
fn many_versions(backend: Backend, add_row: AddRow<'_>) {
    let submitted = LazyCell::new(|| {
        let project = BenchProject::new(backend);
        duplicate_rows(&project, 996, "versions WHERE id = 1", &[("id", "4 + n"), ("number", "number + n")]);
        let server = project.serve_without_workers();
        Host::of_new_users::<20>(&project.url).iter_mut().for_each(|host| _ = host.call(0));
        drop(server);
        let action = |number| format!("[[action]]\nname = 'a{number}'\napp = 'app'\nresources.memory = '{number}G'\n");
        project.write("workflow.toml", (100..1100).map(action).collect::<String>());
        let usage = command(&project, SUBMIT_FILE);
        (project, usage)
    });
    add_row("versions submit", &|| submitted.1);
    for (name, line) in [
        ("dry-run", &*format!("{SUBMIT_FILE} --dry-run")),
        ("explain host", "explain --host 1"),
        ("explain host json", "--json explain --host 1"),
        ("explain batch", "explain --batch 1"),
        ("status", "status"),
    ] {
        add_row(&format!("versions {name}"), &|| command(&submitted.0, line));
    }
    add_row("versions page", &|| {
        let server = submitted.0.serve();
        let mut admin = Visitor::admin(&submitted.0);
        request(&server, || _ = admin.page("admin/hosts/1"))
    });
    add_row("versions 100 requests", &|| {
        let server = submitted.0.serve();
        let mut host = Host::of_user(&server.url, "caller");
        request(&server, || (0..100).for_each(|_| _ = host.call(1)))
    });
}

/// A batch has 500,000 tasks, none of which has failed.
fn large_batch(backend: Backend, add_row: AddRow<'_>) {
    let project = LazyCell::new(|| {
        let project = BenchProject::new(backend);
        project.run("submit --app app -n 500000 --output out");
        project
    });
    let cancelled = LazyCell::new(|| command(&project, "batch cancel 1"));
    add_row("batch retry", &|| command(&project, "batch retry 1"));
    add_row("batch cancel", &|| *cancelled);
    add_row("batch retire", &|| {
        LazyCell::force(&cancelled);
        command(&project, "batch retire 1")
    });
}

/// A file of 20 MB has nearly 10 million cells. Each row of the benchmark has a project of its own.
fn large_table(backend: Backend, add_row: AddRow<'_>) {
    for columns in [10, 1000] {
        let header = Vec::from_iter((0..columns).map(|column| format!("c{column}"))).join(",");
        let table = header + "\n" + &(vec!["1"; columns].join(",") + "\n").repeat(10_000_000 / columns - 1);
        let new_project = || {
            let project = BenchProject::new(backend);
            project.write("table.csv", &table);
            project
        };
        let remotely = LazyCell::new(|| {
            let project = new_project();
            project.run("submitter add ada");
            let server = project.serve();
            let mut submit = project.command(&format!("--server {} {SUBMIT_TABLE} -- {{c0}}", server.url));
            submit.env("MUSTER_TOKEN", project.run("token create --submitter ada").trim());
            let client = measure(&project, submit).0;
            (client, Usage { megabytes: peak_megabytes(server.id()).unwrap(), ..client })
        });
        let name = |way: &str| format!("table {columns} columns {way}");
        add_row(&name("dry-run"), &|| command(&new_project(), &format!("{SUBMIT_TABLE} --dry-run -- {{c0}}")));
        add_row(&name("submit"), &|| command(&new_project(), &format!("{SUBMIT_TABLE} -- {{c0}}")));
        add_row(&name("remote client"), &|| remotely.0);
        add_row(&name("remote server"), &|| remotely.1);
        add_row(&name("portal"), &|| {
            let project = new_project();
            let server = project.serve();
            sign_up(&server.url, "ada");
            project.run("submitter add ada --account ada@example.org");
            let mut ada = Visitor::logged_in(&server.url, "ada");
            let fields = [("app", "app"), ("quorum", "1"), ("arguments", "{c0}")];
            let usage = request(&server, || _ = ada.upload("portal/new", &fields, &[("table", "table.csv", &table)]));
            assert_eq!(project.list("batch list").len(), 1);
            usage
        });
    }
}

fn command(project: &Project, line: &str) -> Usage {
    measure(project, project.command(line)).0
}

/// Returns the time that `send` takes, and the server's peak memory since it started.
fn request(server: &Server, send: impl FnOnce()) -> Usage {
    let started = Instant::now();
    send();
    Usage { seconds: started.elapsed().as_secs_f64(), megabytes: peak_megabytes(server.id()).unwrap() }
}
