//! Tests that a held app accepts results, but sends and processes nothing until it is released.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use serde_json::json;

on_both_databases!(a_held_app_accepts_results_and_loses_nothing);

fn a_held_app_accepts_results_and_loses_nothing(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.write_script("take.sh", "echo $1 >> ../taken");
    project.run("app set app --assimilator take.sh");
    project.run("submit --app app --quorum 1 --output out -n 5");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    for workers in [&["validate", "assimilate", "delete-files"][..], &[]] {
        host.answer("right");
        workers.iter().for_each(|worker| _ = project.run(worker));
    }
    ["validate", "assimilate"].iter().for_each(|worker| _ = project.run(worker));
    host.answer("right");
    project.run("validate");
    let running = host.take();

    project.run("app set app --hold 'its <script> is wrong' --init-script false");
    host.compute(&running, "right");
    assert!(!host.call(1).contains("<workunit>"));
    let run_workers =
        || ["validate", "assimilate", "delete-files", "purge --min-age-days 0"].map(|worker| project.run(worker));
    let state = || (project.states(), project.read("project/taken"), project.files("project/files/upload").len());
    run_workers();
    assert_eq!(state(), ("valid valid valid unchecked unsent".into(), "1\n2\n".into(), 3));
    assert_eq!(project.json("status")["held_apps"], json!([{"app": "app", "reason": "its <script> is wrong"}]));
    for command in ["status", "app list", "batch show 1", "explain --batch 1"] {
        assert_mentions(&project.run(command), &["its <script> is wrong"]);
    }
    project.run("audit");

    project.run("app set app --release --init-script true");
    host.answer("right");
    run_workers();
    assert_eq!(state(), (String::new(), "1\n2\n3\n4\n5\n".into(), 0));
    assert_eq!(project.json("status")["held_apps"], json!([]));
}
