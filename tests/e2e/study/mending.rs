//! Tests retries with new limits, pauses, and what a submitter can find out through `--server`.

use crate::support::host::{Host, Task};
use crate::support::http::first;
use crate::support::project::{Backend, Project, expect};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, wait_until};
use serde_json::json;

on_both_databases!(new_limits_reach_every_server_and_spare_the_tasks_in_progress, a_pause_keeps_the_urgency);

pub(super) fn trusted_project(backend: Backend) -> Project {
    let project = Project::init(backend, "--trusted");
    project.add_app("app", "true");
    project
}

pub(super) fn own_host(project: &Project, name: &str) -> Host {
    let user = project.json(&format!("user add {name}@example.org"));
    Host::with_key(&project.url, user["key"].as_str().unwrap(), name)
}

/// Returns what a command prints through `--server`, on both streams.
pub(super) fn remotely(project: &Project, token: &str, line: &str, status: i32) -> String {
    let mut command = project.command(&format!("--server {} {line}", project.url));
    let (printed, said) = expect(command.env("MUSTER_TOKEN", token.trim()), status);
    printed + &said
}

/// Returns the arguments of each `batch retry` command in the text.
fn advised_retries(text: &str) -> Vec<&str> {
    text.split(" batch retry ").skip(1).filter_map(|rest| rest.split(['`', '\n']).next()).collect()
}

/// Reports an abort in the form of the stock client.
fn abort(host: &mut Host, task: &Task, status: i32, message: &str) {
    host.finish(task, status, "");
    let (_, report) = host.reports.last_mut().unwrap();
    let figures = "<final_peak_disk_usage>31457280</final_peak_disk_usage><stderr_out>";
    *report = report
        .replace("<stderr_txt>", &format!("<message>\n{message}</message>\n<stderr_txt>"))
        .replace("<stderr_out>", figures);
}

fn new_limits_reach_every_server_and_spare_the_tasks_in_progress(backend: Backend) {
    let project = trusted_project(backend);
    project.write("in", "x".repeat(5000));
    project
        .run("submit --app app -n 6 --group 1 --input in --output out --max-output 10B --disk 20M -t 5m --name fold");
    let _server = project.serve();
    let other_server = project.serve_another();
    let mut host = own_host(&project, "ann");
    host.answer("early");
    let [held, disk, memory, time] = [(); 4].map(|()| host.take());
    abort(&mut host, &disk, 196, "Disk usage limit exceeded");
    abort(&mut host, &memory, 198, "working set size > client RAM limit: 2048.00MB > 1536.00MB");
    abort(&mut host, &time, 197, "exceeded elapsed time limit 300.00 (1200.00G/4.00G)");
    host.call(0);
    // The other server now has the old limits in its cache.
    let mut elsewhere = Host::with_key(&other_server.url, &host.key, "uploader");
    assert_eq!(elsewhere.query_uploaded_bytes(&held.outputs[0]), 0);

    let (shown, advice) = expect(&mut project.command("batch show fold"), 0);
    let figures = [
        "too much disk; it reached 30.0 MiB, and --disk was 20.0 MiB.",
        "it reached 2.0 GiB, and the host allows 1.5 GiB.",
        "--time-limit was 5.0 min.",
    ];
    assert_mentions(&shown, &figures);
    let options = "1 --time-limit 20m --mem 3G --disk 60M";
    assert_eq!(advised_retries(&advice), [options]);
    assert!(advised_retries(&shown).iter().all(|advised| *advised == options) && !shown.contains("Limits that suit"));

    for (flags, reason) in [
        ("-c 64", "cores: 64 requested"),
        ("--disk 1K", "--disk is below"),
        ("--mem 1G --mem-per-cpu 1G", "--mem and --mem-per-cpu"),
        ("-t soon", "--time-limit"),
        ("--fpops-bound 1e15", "can only raise"),
        ("--scale 2_nodes", "one --scale"),
        ("-t 1h --task 9", "no task 9"),
    ] {
        assert_mentions(&project.refusal(&format!("batch retry 1 {flags}")), &[reason]);
    }
    assert_eq!(project.sql("SELECT 1 FROM submissions WHERE traits LIKE '%earlier_limits%'"), 0);

    assert_eq!(project.json(&format!("batch retry {options} --max-output 20B -c 2"))["limits_changed"], true);
    assert!(project.json("batch show 1")["retry_with"].is_null());
    let reply = host.call(1);
    let sent = ["rsc_disk_bound", "rsc_memory_bound", "max_nbytes", "avg_ncpus"]
        .map(|tag| first(&reply, tag).parse::<f64>().unwrap());
    assert_eq!(sent, [60.0 * 1048576.0, 3072.0 * 1048576.0, 20.0, 2.0]);
    let resent = host.held.last().unwrap().clone();
    assert_ne!(elsewhere.upload(&resent.outputs[0].upload(&[b'x'; 21], 0)).0, 0);
    elsewhere.compute(&resent, "more than ten bytes");
    host.finish(&resent, 0, "");

    // A lower limit does not apply to a task that was sent before it.
    project.run("batch retry 1 --max-output 4B");
    host.compute(&held, "ten bytes!");
    (0..3).for_each(|_| host.answer("last"));
    project.run("batch wait 1");
    project.run("batch fetch fold --to got");
    assert_eq!([project.read("got/0/out"), project.read("got/1/out")], ["early", "ten bytes!"]);
    project.run("audit");
}

fn a_pause_keeps_the_urgency(backend: Backend) {
    let project = trusted_project(backend);
    project.run("submitter add ada");
    project.run("submitter add bob");
    let [ada, bob] = ["ada", "bob"].map(|name| project.run(&format!("token create --submitter {name}")));
    let _server = project.serve();
    let mut host = own_host(&project, "ann");
    remotely(&project, &ada, "submit --app app -n 3 --urgency 7 --name 'a&b #1'", 0);
    remotely(&project, &ada, "submit --app app --name second", 0);
    remotely(&project, &bob, "submit --app app -c 64 --allow-infeasible --name second", 0);
    let task = host.take();

    assert_mentions(&remotely(&project, &ada, "batch pause 1 3", 1), &["there is no batch 3"]);
    assert_eq!(project.json("batch show 1")["paused"], false);
    remotely(&project, &ada, "batch pause 'a&b #1' second", 0);
    host.compute(&task, "");
    host.call(1);
    assert!(host.held.is_empty());
    for (line, status) in [("batch show 1", 0), ("batch wait 1", 1), ("explain --batch 1", 0)] {
        let text = remotely(&project, &ada, line, status);
        assert_mentions(&text, &["of app, paused:", "muster batch resume 1"]);
        assert!(!text.contains("--urgency"), "{text}");
    }
    assert_mentions(&remotely(&project, &ada, "batch retry 1 -t 1h", 0), &["stays paused"]);
    wait_until("the second batch to end", || project.json("batch show 2")["status"] == "done");
    let ids = |filter: &str| {
        Vec::from_iter(project.list(&format!("batch list {filter}")).iter().map(|batch| batch["id"].as_i64().unwrap()))
    };
    assert_eq!(
        ["--state paused", "--name second --since 1h", "--submitter bob --app app"].map(ids),
        [vec![1], vec![2, 3], vec![3]]
    );
    assert!(ids("--since 2999-01-01").is_empty() && ids("--app other").is_empty());
    assert_mentions(&project.refusal("batch show second"), &["several submitters"]);

    remotely(&project, &ada, "batch resume 1", 0);
    remotely(&project, &ada, "batch set 1 --name first", 0);
    let batch = project.json("batch show first");
    assert_eq!([&batch["status"], &batch["urgency"]], [&json!("running"), &json!(7)]);
    assert_eq!(host.take().job, "app_1_0");

    let explained = remotely(&project, &bob, "explain --batch second", 0);
    assert_mentions(&explained, &["0 of 1 active host can run them", "1 host: "]);
    assert_mentions(&project.run("explain --batch 3"), &["such as host 1"]);
    assert!(!explained.contains("host 1") && !explained.contains("user 1"), "{explained}");
    assert_mentions(&remotely(&project, &bob, "explain --batch 1", 1), &["there is no batch 1"]);
    assert_mentions(&remotely(&project, &bob, "app list", 0), &["app ", "1.00", "linux"]);
}

#[test]
fn the_advised_retry_mends_an_output_that_a_stock_client_found_too_large() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("app", "head -c 3000000 /dev/zero > out");
    project.run("submit --app app --quorum 1 --output out --max-output 1K");
    let _server = project.serve();
    let mut clients = [StockClient::start(&project.url)];
    clients[0].sign_up_and_attach("ann");
    StockClient::work_until(&mut clients, "a failure", || project.json("batch show 1")["results"]["error"] == 1);

    let (shown, advice) = expect(&mut project.command("batch show 1"), 0);
    assert_mentions(&shown, &["the output out was too large; it reached 2.9 MiB, and --max-output was 1.0 KiB."]);
    assert_eq!(advised_retries(&(shown + &advice)), ["1 --max-output 6M"; 2]);
    project.run("batch retry 1 --max-output 6M");
    StockClient::work_until(&mut clients, "the batch to end", || project.json("batch show 1")["state"] == "done");
}
