//! An app whose handlers cannot be trusted yet: how that is found out, and what waits until it is released.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use muster_server::import::trial::{Trial, try_scripts};
use serde_json::json;

on_both_databases!(a_held_app_takes_results_in_and_loses_nothing, scripts_are_tried_on_what_was_judged_before);

fn a_held_app_takes_results_in_and_loses_nothing(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.write_script("take.sh", "echo $1 >> ../taken");
    project.run("app set app --assimilator take.sh");
    project.run("submit --app app --quorum 1 --output out -n 5");
    let _server = project.serve_alone();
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
    let everything = || ["validate", "assimilate", "delete-files", "purge"].map(|worker| project.run(worker));
    let facts = || (project.states(), project.read("project/taken"), project.files("project/files/upload").len());
    everything();
    assert_eq!(facts(), ("valid valid valid unchecked unsent".into(), "1\n2\n".into(), 3));
    assert_eq!(project.json("status")["held_apps"], json!([{"app": "app", "reason": "its <script> is wrong"}]));
    for command in ["status", "app list", "batch show 1", "explain --batch 1"] {
        assert_mentions(&project.run(command), &["its <script> is wrong"]);
    }
    project.run("audit");

    project.run("app set app --release --init-script true");
    host.answer("right");
    everything();
    assert_eq!(facts(), (String::new(), "1\n2\n3\n4\n5\n".into(), 0));
    assert_eq!(project.json("status")["held_apps"], json!([]));
}

fn scripts_are_tried_on_what_was_judged_before(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    let trial = |script: &str, tokens: &str| {
        project.write_script("project/bin/same.sh", script);
        project.run(&format!("app set app --compare-script 'same.sh {tokens}'"));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let opened = muster_server::Project::open(&project.path("project")).await.unwrap();
            let trial = try_scripts(&opened, &opened.app("app").await.unwrap()).await.unwrap();
            opened.database.close().await;
            trial
        })
    };
    let honest = r#"cmp "$1" "$2" && rm "$1""#;
    assert_eq!(trial(honest, ""), Trial::NothingToTry);
    project.run("app set app --validator bitwise");
    project.run("submit --app app --quorum 2 --output out");
    let _server = project.serve_alone();
    for (mut host, answer) in Host::several::<3>(&project.url).into_iter().zip(["right", "wrong", "right"]) {
        host.answer(answer);
        project.run("validate");
    }
    assert_eq!(trial(honest, ""), Trial::Agreed { instances: 3 });
    assert_eq!(trial("true", ""), Trial::Disagreed("app_1_0_1 was invalid, but its scripts accept it".into()));

    // The old database is still there, and knows every result up to the move.
    let looks_up = r#"[ "$1" -le 3 ] || { echo "no such row" >&2; exit 1; }"#;
    for (script, words) in [(looks_up, "no such row"), ("mysql-client", "could not start a command")] {
        let Trial::Disagreed(reason) = trial(script, "result_id") else { panic!("{script} was trusted") };
        assert_mentions(&reason, &["app_1_0_0 was valid", "same.sh", words]);
    }

    ["assimilate", "delete-files"].iter().for_each(|worker| _ = project.run(worker));
    assert_eq!(trial(honest, ""), Trial::Agreed { instances: 1 });
    assert_eq!(project.states(), "valid invalid valid");
    project.run("audit --contents");
}
