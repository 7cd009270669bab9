//! Tests many concurrent hosts on two servers, and the query plans of the statements that they cause.

use crate::support::host::{Host, sign_up};
use crate::support::project::{Backend, Project, Server};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

on_both_databases!(
    two_servers_never_send_an_instance_twice_or_two_replicas_to_one_user,
    no_writer_scans_a_table_that_grows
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

fn no_writer_scans_a_table_that_grows(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("app set app --homogeneous-app-version");
    project.run("submit --app app -n 20 --output out");
    project.run("submit --app app --each in=batch:1/out --output out");
    project.run("submit --app app --input in=batch:2/out --output out");
    let mut serve = project.command("serve");
    serve.env("MUSTER_LOG", "plans=debug");
    let server = Server::start(serve, &project.url, &project.path(""));
    work_until_batch_ends(&project, 3, &[&server], || {});
    project.run("audit");

    let log = server.log();
    let plans: Vec<_> = log.lines().filter_map(|line| line.split_once(" => ")).collect();
    assert!(plans.iter().any(|(statement, _)| statement.contains("FROM queue_entries")) && plans.len() > 30);
    // Scans of these names are harmless: they have a row for each app or version, or only for what is now due or open.
    let small = [
        "apps",
        "versions",
        "backup_holds",
        "counters",
        "platforms",
        "queues_open",
        "batches_suspended",
        "associations_capped",
        "given",
        "CONSTANT",
        "VALUES",
        "subquery",
        "unnest",
    ];
    let mut scanning = Vec::new();
    for (statement, plan) in plans {
        let steps: Vec<_> = plan.split(" | ").collect();
        for (index, step) in steps.iter().enumerate() {
            let keyed = steps.get(index + 1).is_some_and(|next| next.contains("Index Cond"));
            let scans = step.contains("SCAN") || step.contains("AUTOMATIC") || (step.contains("Scan") && !keyed);
            // A join that filters on an id reads all of one side for each row of the other. The exception is
            // the join of one batch with its space, which finds both sides by the same given id.
            let joins_blindly = step.contains("Join Filter") && step.contains("id") && !step.contains("space_used");
            let scans = joins_blindly || (scans && !small.iter().any(|it| step.contains(it)));
            scanning.extend(scans.then(|| format!("{statement}\n{}", steps.join("\n"))));
        }
    }
    assert!(scanning.is_empty(), "{}", scanning.join("\n\n"));
}
