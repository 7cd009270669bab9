//! Tests `explain`, the advice that `batch wait` gives, and `plan-class eval`.

use crate::scheduling::gpu;
use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project, TestDir, expect};
use serde_json::{Value, json};
use std::path::Path;

on_both_databases!(
    a_host_or_request_is_explained_queue_by_queue_and_nothing_changes,
    a_waiting_batch_says_what_it_waits_for
);

fn a_host_or_request_is_explained_queue_by_queue_and_nothing_changes(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("version add app app.sh --wrap --plan-class cuda");
    project.run("version add app app.sh --wrap --plan-class opencl_amd");
    project.run("submit --app app --mem 64G");
    project.run("submit --app app -n 2");
    let server = project.serve();
    let mut host = Host { extra: gpu(false), ..Host::of_user(&project.url, "ann") };
    host.call(0);
    drop(server);

    let explanation = project.json("explain --host 1");
    let classes: Vec<_> = explanation["tasks"].as_array().unwrap().iter().map(|task| &task["plan_class"]).collect();
    assert_eq!(classes, ["cuda", ""]);
    let lines = [
        "Host 1 would be sent 2 tasks",
        "Batch 1 of app, new tasks: refused: needs 64.0 GiB of memory",
        "can run with 1.00 cuda",
        "1.00 opencl_amd",
        "AMD GPU",
        "GFLOPS from 0 samples",
    ];
    assert_mentions(&project.run("explain --host 1"), &lines);

    project.write("own.xml", host.request(1));
    project.write(
        "foreign.xml",
        host.request(1).replace(&host.key, "0").replace("<hostid>", "<code_sign_key>x</code_sign_key><hostid>"),
    );
    assert_mentions(
        &project.run("explain --request own.xml"),
        &["Host 1 would be sent 1 task", "no work was requested"],
    );
    assert_mentions(
        &project.run("explain --request foreign.xml"),
        &["A new host with this request would be sent 1 task"],
    );
    assert_mentions(&project.refusal("explain --request app.sh"), &["not a scheduler request"]);
    assert_mentions(&project.refusal("explain --host 2"), &["no host 2"]);
    assert_eq!((project.states(), project.list("host list").len()), (["unsent"; 6].join(" "), 1));

    // The scheduler passes over a replaced version, but the explanation still lists it.
    project.run("version add app app.sh --wrap --plan-class cuda");
    let queue = &project.json("explain --host 1")["queues"][1];
    let usable = Vec::from_iter(queue["versions"].as_array().unwrap().iter().map(|version| &version["usable"]));
    assert_eq!(usable, [true, false, false, true]);
    assert_mentions(&queue["version"].to_string(), &["1.01 cuda"]);
}

fn a_waiting_batch_says_what_it_waits_for(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app");
    project.run("submit --app app --disk 5T");
    let reason =
        |batch: u32| project.json(&format!("explain --batch {batch}"))["reasons"][0].as_str().unwrap().to_owned();
    assert_mentions(&project.refusal("batch wait 1 --timeout 4s"), &["Nothing answers at", "No computer is active"]);
    let _server = project.serve();

    let mut ann = Host::of_user(&project.url, "ann");
    ann.answer("");
    assert_mentions(&reason(1), &["Quorum 2 needs 2 users, and 1 is active"]);
    assert_mentions(
        &project.run("explain --host 1"),
        &["Batch 1 of app, new tasks: refused: has already sent you each"],
    );
    assert_mentions(&reason(2), &["No active host can run", "host 1: app needs 5.0 TiB of disk"]);
    let mut bob = Host::of_user(&project.url, "bob");
    bob.call(0);
    assert_mentions(&reason(1), &["waits for hosts to ask"]);
    let task = bob.take();
    assert_mentions(&reason(1), &["1 instance in progress"]);
    bob.finish(&task, 1, "");
    bob.call(0);
    assert_mentions(
        &reason(1),
        &["Every user that can run the batch has already had 1 task of it", "Attach another volunteer"],
    );
    assert_mentions(
        &project.run("explain --batch 2"),
        &["0 of 2 active hosts", "2 hosts, such as host 1: needs 5.0 TiB"],
    );
    project.run("submit --app app --app-version 1.00");
    project.run("version deprecate app 1.00");
    assert_mentions(&(reason(2) + &reason(3)), &["no version in use", "muster version release app 1.00"]);
}

#[test]
fn classes_are_evaluated_without_a_project_and_agree_with_the_vectors() {
    let dir = TestDir::empty();
    let vectors = Path::new(env!("CARGO_MANIFEST_DIR")).join("../plan_classes/vectors");
    let preferences = "<project_specific><flavour>mint</flavour><gpu_share>0.5</gpu_share></project_specific>";
    dir.write("prefs.xml", format!("<project_preferences>{preferences}</project_preferences>"));
    let mut compared = 0;
    for (file, spec) in [("expected.jsonl", Some("plan_class_spec.xml")), ("expected-builtin.jsonl", None)] {
        let text = std::fs::read_to_string(vectors.join(file)).unwrap();
        let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for of_host in lines.chunk_by(|one, other| one["host"] == other["host"]) {
            let context = "--p50 4e9 --p95 6e9 --job-id 5000 --batch-id 40 --user-id 42 --project-prefs prefs.xml";
            let mut eval = dir.command(&format!("--json plan-class eval {context} --request"));
            eval.arg(vectors.join(format!("hosts/{}.xml", of_host[0]["host"].as_str().unwrap())));
            eval.args(spec.map(|spec| format!("--spec={}", vectors.join(spec).display())));
            eval.args(of_host.iter().flat_map(|line| ["--class", line["plan_class"].as_str().unwrap()]));
            for (expected, printed) in of_host.iter().zip(expect(&mut eval, 0).0.lines()) {
                let mut found: Value = serde_json::from_str(printed).unwrap();
                found["host"] = expected["host"].clone();
                assert_eq!(found["reason"].is_string(), expected["eligible"] == json!(false));
                for (key, value) in expected.as_object().unwrap().iter().filter(|(key, _)| *key != "departs_from_boinc")
                {
                    let is_near =
                        value.as_f64().zip(found[key].as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * a.abs());
                    assert!(is_near || found[key] == *value, "{key}: {expected} but {found}");
                }
                compared += 1;
            }
        }
    }
    assert_eq!(compared, 3250);
}
