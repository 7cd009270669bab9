//! Tests many concurrent hosts on two servers, and the query plans of all that hosts, commands and pages cause.

use crate::support::host::{Host, sign_up};
use crate::support::project::{Backend, Project, Server, expect};
use crate::support::visitor::Visitor;
use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

on_both_databases!(
    two_servers_never_send_an_instance_twice_or_two_replicas_to_one_user,
    no_statement_reads_the_whole_of_a_table_that_grows
);

/// Twelve hosts of six users work until the batch has ended. The last user fails or lies on every task.
fn work_until_batch_ends(project: &Project, batch: u32, servers: &[&Server], meanwhile: impl FnOnce()) {
    let keys: Vec<_> = (0..6).map(|user| sign_up(&project.url, &format!("user{user}"))).collect();
    let done = AtomicBool::new(false);
    let work = |number: usize| {
        let mut host = Host::with_key(&project.url, &keys[number % 6], &format!("pc{number}"));
        for server in servers.iter().cycle().skip(number).take_while(|_| !done.load(Ordering::Relaxed)) {
            host.url.clone_from(&server.url);
            assert!(!host.call(3).contains("project_is_down"));
            if host.held.is_empty() {
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            for task in host.held.clone() {
                match number {
                    5 => host.finish(&task, 1, "failed"),
                    11 => host.compute(&task, "wrong"),
                    _ => host.compute(&task, &task.job),
                }
            }
        }
    };
    std::thread::scope(|scope| {
        (0..12).for_each(|number| _ = scope.spawn(move || work(number)));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            meanwhile();
            project.run(&format!("batch wait {batch} --timeout 4m"));
        }));
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

fn two_servers_never_send_an_instance_twice_or_two_replicas_to_one_user(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 200 --output out");
    // The first instance of each job moves its sibling to another queue.
    project.run("app set app --homogeneous-redundancy coarse");
    let servers = [project.serve(), project.serve_another()];
    work_until_batch_ends(&project, 1, &servers.each_ref(), || {
        project.run("submit --app app -n 100 --output out --batch 1 --allow-infeasible");
        project.run("audit");
    });

    let mut pairs = HashSet::new();
    for result in project.list("result list").iter().filter(|result| !result["user"].is_null()) {
        assert!(pairs.insert((result["workunit"].as_i64(), result["user"].as_i64())), "{result}");
    }
    project.run("batch fetch 1 --to out");
    (0..300).for_each(|task| assert_eq!(project.read(&format!("out/{task}/out")), format!("app_1_{task}")));
    assert_eq!(project.json("status")["results"]["valid"], 600);
    project.run("audit");
    servers.iter().for_each(|server| assert!(!server.log().contains("ERROR")));
}

const COMMANDS_BEFORE_WORK: [&str; 11] = [
    "app set app --homogeneous-app-version",
    "submit --app app -n 20 --output out",
    "submit --app app --each in=batch:1/out --output out",
    "submit --app app --input in=batch:2/out --output out",
    "bank add physics",
    "submitter add grace --bank physics --max-cores 100 --max-storage 1G",
    "token create --submitter grace",
    "submit --app app --as grace --name spread --key once --input in=app.sh -N 2 -n 4 --allow-infeasible",
    "batch pause 4",
    "stage-file --copy app.sh",
    "batch show 2",
];
const COMMANDS_AFTER_WORK: [&str; 21] = [
    "user set user0@example.org --admin --team Crew",
    "submitter set project --account user0@example.org",
    "status",
    "batch list",
    "batch show 1",
    "batch fetch 3 --to fetched",
    "batch retry 3 --task 0",
    "batch resume 4",
    "batch show 4",
    "batch cancel 4",
    "batch retire 4",
    "result list",
    "result list --batch 1",
    "result list --host 1",
    "result credit app_1_0_0",
    "host list",
    "user list",
    "team list",
    "explain --host 1",
    "user delete user4@example.org",
    "submitter remove grace",
];
/// These tables and indexes may be read whole. They have a row for each thing that an admin or a submitter has set up,
/// or only for what is now due or open.
const SMALL: &str = "apps associations backup_holds banks counters migrations platforms project sqlite_schema submitters \
    tokens trickle_handlers versions batch_operations troubles batches_suspended batches_watched instances_held \
    instances_expiring jobs_to_assimilate jobs_to_validate queues_open submissions_unpublished";
/// The statements that go through all batches, to sum their running totals or to find the unfinished ones.
const OVER_ALL_BATCHES: [&str; 2] = ["sum(", "< tasks"];
/// The columns that come first in an index, but by themselves select a large part of its table.
const KIND_COLUMNS: [(&str, &str); 2] = [("holder_kind", "holder_id"), ("owner_kind", "owner_id")];

fn no_statement_reads_the_whole_of_a_table_that_grows(backend: Backend) {
    let project = Project::with_app(backend);
    let with_plans = |line: &str| {
        let mut command = project.command(line);
        command.env("MUSTER_LOG", "plans=debug");
        command
    };
    let run = |line: &str| expect(&mut with_plans(line), 0).1;
    let mut log = String::from_iter(COMMANDS_BEFORE_WORK.map(run));
    // The export is meant to read every account.
    let server = Server::start(with_plans("serve --without dump"), &project.url, &project.path(""));
    // The first host is the admin's, so that its pages can be opened.
    Host::of_user(&project.url, "user0").call(0);
    work_until_batch_ends(&project, 3, &[&server], || {});
    log.extend(COMMANDS_AFTER_WORK.map(run));
    let mut admin = Visitor::logged_in(&project.url, "user0");
    for (path, _) in muster_server::site_routes() {
        if !path.contains('.') && !path.ends_with("/output") && !["reset", "{address}"].contains(&path) {
            admin.page(&path.replace("{id}", "1").replace("{task}", "0").replace("{name}", "app_1_0_0"));
        }
    }
    for path in ["server_status.php?xml=1", "admin/batches/1?show=failed", "admin/hosts?by=errors"] {
        admin.page(path);
    }
    project.run("audit");
    log += &server.log();
    // This keeps the whole log out of the report of a failure.
    drop(server);

    let plans = log.lines().filter_map(|line| line.split_once("DEBUG ")?.1.split_once(" => "));
    let plans = BTreeSet::from_iter(plans);
    println!("{} statements were planned", plans.len());
    assert!(plans.iter().any(|(statement, _)| statement.contains("FROM queue_entries")) && plans.len() > 200);
    let faults = plans.iter().filter_map(|(statement, plan)| {
        Some(format!("{statement}\n{}\nbecause of: {}", plan.replace(" | ", "\n"), unbounded_step(statement, plan)?))
    });
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

/// Returns a step of either database's plan that reads all of a growing table, or all rows of one kind.
fn unbounded_step<'a>(statement: &str, plan: &'a str) -> Option<&'a str> {
    let steps = Vec::from_iter(plan.split(" | "));
    let is_subquery = |name: &str| {
        ["given", "CONSTANT"].contains(&name)
            || name.starts_with(|first: char| !first.is_alphabetic())
            || statement.contains(&format!(") AS {name}"))
    };
    let is_unbounded = |index: usize, step: &str| {
        let words = Vec::from_iter(step.split(' '));
        let condition = steps.get(index + 1).filter(|next| next.starts_with("Index Cond")).copied();
        let reads_all = match words[..] {
            ["SCAN", name, ..] => !is_subquery(name),
            _ => {
                step.contains("AUTOMATIC")
                    || step.contains("Seq Scan")
                    || (step.contains(" using ") && condition.is_none())
            }
        };
        let keys = if words[0] == "SEARCH" { step } else { condition.unwrap_or("") };
        let reads_kind = KIND_COLUMNS.iter().any(|(kind, id)| keys.contains(kind) && !keys.contains(id));
        let is_small = words.iter().any(|word| SMALL.split(' ').any(|name| name == *word));
        let is_summary = ["batches", "space_used"].iter().any(|table| words.contains(table))
            && OVER_ALL_BATCHES.iter().any(|text| statement.contains(text));
        let is_small_kind = ["holder_kind = 'version'", "holder_kind = 'batch'", "DESC, holder_id DESC LIMIT"]
            .iter()
            .any(|text| statement.contains(text));
        // PostgreSQL reads all of one kind with this condition only while the table has under a thousand rows or so.
        let is_small_yet = keys.contains("for_app <= 0");
        (reads_all && !is_small && !is_summary) || (reads_kind && !is_small_kind && !is_small_yet)
    };
    steps.iter().enumerate().find(|(index, step)| is_unbounded(*index, step)).map(|(_, step)| *step)
}
