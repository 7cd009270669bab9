//! Tests the arguments that validator, assimilator and generator scripts get, and the effects of their results.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};
use crate::support::{assert_mentions, wait_until};
use serde_json::{Value, json};

on_both_databases!(
    validator_scripts_get_boincs_arguments,
    an_assimilator_gets_each_job_once_with_all_its_details,
    a_generator_keeps_the_queue_filled,
    a_late_instance_validates_after_an_assimilator_has_moved_the_files,
);

/// A script that logs its name and arguments. An argument that is a file is replaced by its content.
const LOG_ARGUMENTS_SCRIPT: &str = r#"line=${0##*/}
for word; do [ -f "$word" ] && word=$(cat "$word"); line="$line $word"; done
echo "$line" >> ../calls"#;

fn validator_scripts_get_boincs_arguments(backend: Backend) {
    let project = Project::with_app(backend);
    project.write_script("project/bin/check", &format!("{LOG_ARGUMENTS_SCRIPT}\n[ \"$(cat \"$1\")\" != bad ]"));
    project.write_script("compare.sh", &format!("{LOG_ARGUMENTS_SCRIPT}\ncmp -s \"$1\" \"$3\""));
    let set = "app set app --init-script 'check files result_id bogus runtime' --compare-script ./compare.sh";
    assert_mentions(&expect(&mut project.command(set), 0).1, &["not given \"bogus\""]);
    project.run("submit --app app --replicas 3 --output one --output two");
    let _server = project.serve_without_workers();
    for (host, content) in Host::of_new_users::<3>(&project.url).iter_mut().zip(["a; $(x)", "bad", "a; $(x)"]) {
        host.seconds = "0";
        host.answer(content);
    }
    project.run("validate");
    let expected = "check a; $(x) a; $(x) 1 0.000000\ncheck bad bad 2 0.000000\ncheck a; $(x) a; $(x) 3 0.000000\n\
                    compare.sh a; $(x) a; $(x) a; $(x) a; $(x)\n";
    assert_eq!((project.read("project/calls").as_str(), project.states().as_str()), (expected, "valid rejected valid"));
    assert_eq!(project.files("project/tmp").len(), 0);
}

#[test]
fn a_script_may_ask_for_another_replica() {
    let project = Project::with_app(Backend::Sqlite);
    project.write_script("check.sh", "echo suspicious");
    project.run("app set app --quorum 1 --init-script check.sh");
    project.run("submit --app app");
    let _server = project.serve();
    for (host, states) in Host::of_new_users::<2>(&project.url).iter_mut().zip(["inconclusive unsent", "valid valid"]) {
        host.answer("");
        project.await_states(states);
    }
}

fn an_assimilator_gets_each_job_once_with_all_its_details(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    let keep = r#"cp "$MUSTER_JOB" "../job$2.json"; cat "${MUSTER_JOB%/*}/inputs/in.txt" >> ../inputs"#;
    project.write_script("project/bin/take", &format!("{LOG_ARGUMENTS_SCRIPT}\n{keep}"));
    project.write("in.txt", "+");
    project.run("app set app --quorum 1 --assimilator 'take wu_name wu_id batch_id result_id files2'");
    project.run("submit --app app -n 12 --input in.txt --output out -- 'two words' {}");
    let server = project.serve_without_workers();
    let [mut host] = Host::of_new_users(&project.url);
    for _ in 0..11 {
        let task = host.take();
        host.compute(&task, "42");
        host.reports[0].1 = host.reports[0].1.replace("<stderr_txt>", "<stderr_txt>said \"this\"");
    }
    host.call(0);
    project.run("validate");
    project.run("batch cancel 1");
    drop(server);

    let _server = project.serve();
    std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| project.run("assimilate"))));
    wait_until("all to be assimilated", || project.json("status")["workunits"]["assimilated"] == 12);
    let calls = project.read("project/calls");
    assert_eq!((calls.lines().count(), project.read("project/inputs").len()), (12, 12));
    assert_mentions(&calls, &["take app_1_3 4 1 4 42 out\n", "take --error 16 app_1_11 12 1\n"]);

    let job: Value = serde_json::from_str(&project.read("project/job4.json")).unwrap();
    let result = &job["results"][0];
    let found = json!([
        job["command_line"],
        job["arguments"],
        job["task"],
        job["inputs"][0]["name"],
        result["user"]["name"],
        result["host"]["id"]
    ]);
    assert_eq!(found, json!(["'two words' 3", ["two words", "3"], 3, "in.txt", "user0", 1]));
    assert_mentions(result["stderr"].as_str().unwrap(), &["said \"this\""]);
    wait_until("the outputs to be deleted", || project.files("project/files/upload").is_empty());
    project.run("audit");
}

fn a_late_instance_validates_after_an_assimilator_has_moved_the_files(backend: Backend) {
    let project = Project::with_app(backend);
    project.write_script("move.sh", r#"mv "$2" ../taken"#);
    project.run("app set app --quorum 1 --validator numeric --assimilator move.sh");
    project.run("submit --app app --replicas 2 --output out");
    let _server = project.serve();
    let [mut slow, mut prompt] = Host::of_new_users(&project.url);
    let task = slow.take();
    prompt.answer("1.0");
    project.run("batch wait 1");
    project.run("delete-files");
    slow.compute(&task, "1.00");
    slow.call(0);
    project.await_states("valid valid");
    assert_eq!(project.read("project/taken"), "1.0");
}

fn a_generator_keeps_the_queue_filled(backend: Backend) {
    let project = Project::with_app(backend);
    project.write_script(
        "more.sh",
        r#"echo "$MUSTER_WANTED" >> ../wanted; muster submit --app "$MUSTER_APP" -n "$1" --allow-infeasible"#,
    );
    project.run("app set app --generator './more.sh 2' --cushion 6");
    assert_eq!(project.json("generate --dry-run")["runs"], 1);
    assert!(!project.path("project/wanted").exists());
    let _servers = [project.serve(), project.serve_another()];
    let unsent = || project.json("status")["results"]["unsent"].clone();
    wait_until("the queue to be filled", || unsent() == 8);
    Host::of_user(&project.url, "user").call(3);
    wait_until("it to be filled again", || unsent() == 9);
    assert_eq!(
        (project.json("generate")["runs"].clone(), project.read("project/wanted")),
        (json!(0), "6\n2\n1\n".into())
    );
}
