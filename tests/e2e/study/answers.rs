//! Tests the feed of finished tasks, what is known of each run, and fetching with `--follow` and `--merge`.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect, signal};
use crate::support::{assert_mentions, http, wait_until};
use muster_wrapper::usage::Usage;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::process::{Child, Stdio};

on_both_databases!(the_feed_gives_each_decision_once_with_its_run);

/// Returns one instance with `output`, and with `stderr` followed by the wrapper's line.
fn answer_measured(host: &mut Host, output: impl AsRef<[u8]>, stderr: &str, usage: Usage) {
    let task = host.take();
    assert_eq!(host.upload(&task.outputs[0].upload(output.as_ref(), 0)).0, 0);
    host.finish(&task, 0, &format!("{stderr}\n{usage}"));
    host.call(0);
}

fn column(page: &Value, key: &str) -> Value {
    page["tasks"].as_array().unwrap().iter().map(|task| task[key].clone()).collect()
}

fn the_feed_gives_each_decision_once_with_its_run(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.run("submit --app app --quorum 1 --param host=a,b,c,d --output out -- --at {host}");
    let _server = project.serve_without_workers();
    let token = project.run("token create --admin");
    project.run("submitter add bob");
    let bobs_token = project.run("token create --submitter bob");
    let request = |token: &str, route: &str| {
        let header = format!("Authorization: Bearer {}\r\n", token.trim());
        http::try_send(&format!("{}api/v1/batches/1/{route}", project.url), &header, None).unwrap()
    };
    let get = |route: &str| serde_json::from_slice::<Value>(&request(&token, route).body).unwrap();
    let mut host = Host::of_user(&project.url, "user");

    // Task 1 finishes before task 0. Its host claims to have run it for a day.
    let slow = host.take();
    let usage = Usage { elapsed_seconds: 86_400.0, cpu_seconds: 0.001, peak_memory: 80 << 20 };
    answer_measured(&mut host, "small", "converged\n\n\x1b[2Jbye", usage);
    project.run("validate");
    host.compute(&slow, vec![b'x'; 70_000]);
    host.reports[0].1 = host.reports[0]
        .1
        .replace("<state>", "<final_peak_working_set_size>4096.000000</final_peak_working_set_size><state>");
    host.call(0);
    project.run("validate");
    let page = get("finished?after=0&contents=true&stderr=true");
    assert_eq!(
        [&column(&page, "task"), &page["next"], &page["batch"]["validated"]],
        [&json!([1, 0]), &json!(2), &json!(2)]
    );
    assert_eq!(column(&page, "peak_memory"), json!([80 << 20, 4096]));
    assert_eq!(column(&page, "stderr"), json!(["converged\n\n\x1b[2Jbye\n", ""]));
    let [small, large] = [0, 1].map(|place| &page["tasks"][place]);
    assert_eq!([&small["outputs"][0]["content"], &large["outputs"][0]["content"]], [&json!("c21hbGw="), &Value::Null]);
    assert_eq!([&small["version"], &small["host"], &small["cpu_seconds"]], [&json!("1.00"), &json!(1), &json!(0.001)]);
    assert!(small["run_seconds"].as_f64().unwrap() < 3600.0, "a task cannot have run for longer than it was out");
    assert_eq!(get("finished?after=2")["tasks"], json!([]));
    assert_eq!(request(&token, "finished?after=3").status, 400);

    let stderr = request(&token, "tasks/1/stderr");
    assert_eq!(
        (stderr.text().as_str(), stderr.header("content-type")),
        ("converged\n\n\x1b[2Jbye\n", "text/plain; charset=utf-8")
    );
    assert_eq!(request(&token, "tasks/4/stderr").status, 404);
    for route in ["finished", "tasks/1", "tasks/1/stderr"] {
        assert_eq!(request(&bobs_token, route).status, 404);
    }
    assert_mentions(
        &project.run("batch task 1 1"),
        &["validated", "host=b", "1.00 for ", "80.0 MiB", "| converged", "|  [2Jbye"],
    );
    assert_mentions(
        &project.run("batch show 1"),
        &["Use of 2 validated tasks", "68.4 KiB", "--mem 100M --max-output 1M"],
    );

    project.run("batch fetch 1 --to out --partial --stderr");
    assert_mentions(
        &project.read("out/index.csv"),
        &[
            "arguments,host,version,platform,muster.host,run_seconds,",
            "\n1,validated,,'--at b,b,1.00,",
            ",0.001,83886080\n",
        ],
    );
    let exact: Value = serde_json::from_str(project.read("out/index.jsonl").lines().nth(1).unwrap()).unwrap();
    assert_eq!(
        [&exact["arguments"], &exact["cells"], &exact["host"]],
        [&json!(["--at", "b"]), &json!({"host": "b"}), &json!(1)]
    );
    assert_eq!(project.files("out/stderr"), [project.path("out/stderr/1.txt")]);

    // A task that runs again leaves the feed, and rejoins it at the end.
    project.run("batch retry 1 --task 1");
    assert_eq!(column(&get("finished"), "task"), json!([0]));
    let failing = host.take();
    host.finish(&failing, 3, "no such file");
    host.call(0);
    project.run("batch cancel 1");
    let page = get("finished?after=2&stderr=true");
    assert_eq!([&column(&page, "task"), &page["next"]], [&json!([1, 2, 3]), &json!(5)]);
    let failed = page["tasks"].as_array().unwrap().iter().find(|task| task["host"] == 1).unwrap();
    assert_eq!([&failed["state"], &failed["stderr"]], ["cancelled", "no such file\n"]);
    assert_mentions(failed["failure"].as_str().unwrap(), &["status 3"]);
    project.run("audit");
}

fn follow(project: &Project, options: &str) -> Child {
    let token = project.run("token create --submitter project");
    let mut command = project.command(&format!("--server {} batch fetch {options} --follow", project.url));
    let log = std::fs::File::create(project.path("follow.log")).unwrap();
    command.env("MUSTER_TOKEN", token).stdout(Stdio::null()).stderr(log).spawn().unwrap()
}

#[test]
fn following_outlasts_a_restart_and_keeps_the_rows_of_purged_tasks() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.configure("<keep_finished_days>0</keep_finished_days>");
    project.run("submit --app app --quorum 1 --param seed=7..9 --output e.txt -- {seed}");
    let mut server = project.serve();
    let mut host = Host::of_user(&project.url, "user");
    let await_in = |file: &str, text: &str| {
        wait_until(text, || std::fs::read_to_string(project.path(file)).is_ok_and(|content| content.contains(text)));
    };
    let options = "1 --to out --delete --merge e.txt";
    let mut fetch = follow(&project, options);
    await_in("out/index.csv", "2,unfinished");
    host.answer("-1.5\n");
    await_in("out/index.csv", "0,validated");
    signal(&fetch, Signal::TERM);
    assert_eq!(fetch.wait().unwrap().code(), Some(1));
    await_in("follow.log", "interrupted");

    let mut fetch = follow(&project, options);
    host.answer("-2.5\n");
    wait_until("both to be purged", || {
        project.run("purge");
        project.json("status")["purged"] == 2
    });
    server.kill();
    await_in("follow.log", "trying again");
    let _server = project.serve();
    host.answer("-3.5\n");
    assert!(fetch.wait().unwrap().success(), "{}", project.read("follow.log"));
    assert_eq!(project.read("out/merged.csv"), "task,seed,e\n0,7,-1.5\n1,8,-2.5\n2,9,-3.5\n");
    assert_eq!(project.read("out/index.csv").matches(",1.00,").count(), 3);

    // The first release left only an index.csv.
    std::fs::remove_file(project.path("out/index.jsonl")).unwrap();
    project.write(
        "out/index.csv",
        "task,state,input,arguments,seed\n0,validated,,'-s 7,7\n1,validated,,8,8\n2,validated,,9,9\n",
    );
    project.run("batch fetch 1 --to out --exact");
    assert_mentions(&project.read("out/index.csv"), &["\n0,validated,,-s 7,7,,,,,,\n"]);

    project.run("submit --app app --quorum 1 -n 2 --output e.txt");
    let mut fetch = follow(&project, "2 --to cancelled");
    await_in("cancelled/index.csv", "1,unfinished");
    project.run("batch pause 2");
    assert_eq!(fetch.wait().unwrap().code(), Some(1));
    assert_mentions(&project.read("follow.log"), &["batch 2 is paused", "no answer for 2 of 2 tasks"]);
    project.run("batch resume 2");
    let mut fetch = follow(&project, "2 --to cancelled");
    project.run("batch cancel 2");
    assert_eq!(fetch.wait().unwrap().code(), Some(1));
    assert_mentions(&project.read("cancelled/index.csv"), &["0,cancelled", "1,cancelled"]);
}

#[test]
fn merging_joins_unlike_tables_and_names_what_it_cannot_read() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    let mut run_batch = |outputs: &[&[u8]]| {
        project.run(&format!("submit --app app --quorum 1 --param t=1..{} --output out -- {{t}}", outputs.len()));
        outputs.iter().for_each(|output| host.answer(output));
        project.run("validate");
    };
    run_batch(&[
        b"\xef\xbb\xbft,e\r\n0,-1.5\r\n1,-2\r\n",
        b"e;t;note\n3;0;=cmd|x\n",
        b"t,e\n",
        b"t,e\n1\n",
        b"\xff\x00",
    ]);
    let merge = "batch fetch 1 --to a --merge out";
    assert_mentions(&project.refusal(merge), &["a/3/out:2: the number of cells is 1", "--partial"]);
    assert!(!project.path("a/merged.csv").exists());
    let (printed, warned) = expect(&mut project.command(&format!("{merge} --partial")), 0);
    assert_mentions(&printed, &["3 rows of 2 tasks merged in a/merged.csv"]);
    assert_mentions(&warned, &["a/4/out", "2 outputs could not", "headers differ", "no rows for task 2", "--exact"]);
    assert_eq!(project.read("a/merged.csv"), "task,t,output.t,e,note\n0,1,0,-1.5,\n0,1,1,-2,\n1,2,0,3,'=cmd|x\n");
    project.run(&format!("{merge} --partial --exact"));
    assert_mentions(&project.read("a/merged.csv"), &[",=cmd|x\n"]);
    assert_mentions(
        &project.refusal("batch fetch 1 --to a --merge uot"),
        &["no task has an output \"uot\"", "has \"out\""],
    );

    run_batch(&[b"1,5\n", b"-2,25"]);
    let merge = "batch fetch 2 --to b --merge out";
    assert_mentions(&project.refusal(merge), &["b/0/out", "decimal comma"]);
    project.run(&format!("{merge} --separator comma"));
    assert_eq!(project.read("b/merged.csv"), "task,t,out_1,out_2\n0,1,1,5\n1,2,-2,25\n");
    project.run(&format!("{merge} --separator none"));
    assert_eq!(project.read("b/merged.csv"), "task,t,out\n0,1,\"1,5\"\n1,2,\"-2,25\"\n");

    // The odd output is the one that is refused, even if it comes first.
    run_batch(&[b"2 3 5\n", b"7 11\n", b"13 17\n"]);
    assert_mentions(&project.refusal("batch fetch 3 --to c --merge out"), &["c/0/out", "3 here, but 2 in c/1/out"]);
    run_batch(&[b"diverged\n", b"e\n2\n"]);
    project.run("batch fetch 4 --to d --merge out --partial");
    assert_eq!(project.read("d/merged.csv"), "task,t,e\n1,2,2\n");
}
