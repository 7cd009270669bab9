//! Tests how outputs that differ or are empty are reported to the submitter.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};
use crate::support::{assert_mentions, eventually, wait_until};

on_both_databases!(
    differing_answers_are_reported_fetched_and_validated_again,
    empty_outputs_are_counted_and_shown_with_a_stderr
);

fn await_count(project: &Project, name: &str, count: u64) {
    wait_until(&format!("{count} instances to be {name}"), || project.json("status")["results"][name] == count);
}

fn differing_answers_are_reported_fetched_and_validated_again(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.write("in", "protein");
    project.run("submit --app app --input in --output out");
    let _server = project.serve();
    let answer = |number: usize| format!("docking\nenergy -7.000000{number}\n");
    let difference = r#"between hosts 1 and 2, in out at line 2: "energy -7.0000000" against "energy -7.0000001""#;
    let mut hosts = Host::of_new_users::<7>(&project.url);
    hosts[0].answer(answer(0));
    hosts[1].answer(answer(1));
    project.await_states("inconclusive inconclusive unsent");
    let shown = project.run("batch show 1");
    assert_mentions(&shown, &["2 disagreed", "2 answers disagree", difference, "fixed seed", "--validator numeric"]);
    assert!(!shown.contains("Attach"), "{shown}");
    assert_eq!(project.list("result list")[0]["cause"], "disagreement");

    for (number, host) in hosts.iter_mut().enumerate().skip(2) {
        host.answer(answer(number));
        await_count(&project, "disagreed", number as u64 + 1);
    }
    assert_mentions(&expect(&mut project.command("batch wait 1"), 1).1, &["7 answers disagree", difference]);
    assert_eq!(project.states(), ["disagreed"; 7].join(" "));
    let failure = &project.json("batch show 1")["failures"][0];
    assert_eq!((&failure["kind"], &failure["count"]), (&"disagreement".into(), &7.into()));
    let (shown, advice) = expect(&mut project.command("batch show 1"), 0);
    assert!(!(shown + &advice).contains("retry"));

    project.run("delete-files");
    let token = project.run("token create --submitter project");
    let mut remote = project.command(&format!("--server {} batch fetch 1 --to remote --partial", project.url));
    expect(remote.env("MUSTER_TOKEN", token.trim()), 0);
    assert_mentions(&expect(&mut project.command("batch fetch 1 --to got"), 1).1, &["got/differing"]);
    for folder in ["got", "remote"] {
        (0..7)
            .for_each(|number| assert_eq!(project.read(&format!("{folder}/differing/0/{number}/out")), answer(number)));
    }

    // A validator that is no more lenient leaves the task failed.
    project.run("app set app --validator numeric --rtol 1e-12");
    assert_mentions(&expect(&mut project.command("batch wait 1"), 1).1, &[r#""-7.0000000" against "-7.0000001""#]);
    project.run("app set app --rtol 1e-6");
    project.run("batch wait 1");
    assert_eq!(project.states(), ["valid"; 7].join(" "));
    project.run("batch fetch 1 --to got");
    assert_eq!(project.read("got/0/out"), answer(0));
    project.run("audit");
}

/// Lets each host take tasks and return `answer(index of the host)`. Returns how many tasks were answered.
fn answer_some(hosts: &mut [Host], answer: impl Fn(usize) -> String) -> usize {
    let mut answered = 0;
    for (number, host) in hosts.iter_mut().enumerate() {
        host.call(2);
        for task in host.held.clone() {
            host.compute(&task, answer(number));
            answered += 1;
        }
        host.call(0);
    }
    answered
}

#[test]
fn a_batch_whose_first_tasks_all_disagree_is_paused_until_the_validator_changes() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 60 --output out");
    let _server = project.serve_with("--without validate");
    let mut hosts = Host::of_new_users::<4>(&project.url);
    let mut answered = 0;
    while let more @ 1.. = answer_some(&mut hosts, |number| format!("1.000000{number}")) {
        answered += more;
        assert!(answered < 80, "the batch goes on");
        project.run("validate");
    }
    for report in [project.run("status"), expect(&mut project.command("batch wait 1"), 1).1] {
        assert_mentions(&report, &["paused for version 1.00", "all disagreed", "The first difference is"]);
        assert!(!report.contains("retry") && !report.contains("Attach"), "{report}");
    }

    project.run("app set app --validator numeric");
    project.run("validate");
    assert_eq!(project.json("status")["results"]["disagreed"], 0);
    hosts[0].take();
    project.run("audit");
}

#[test]
fn one_liar_cannot_pause_a_batch_by_disagreeing() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 30 --output out");
    let _server = project.serve_with("--without validate");
    let mut hosts = Host::of_new_users::<2>(&project.url);
    for _ in 0..12 {
        answer_some(&mut hosts, |number| number.to_string());
        project.run("validate");
    }
    let details = project.json("batch show 1");
    assert!(details["results"]["disagreed"].as_u64().unwrap() > 36, "{details}");
    assert_eq!(details["paused"], false);
    Host::of_user(&project.url, "third").take();
}

#[test]
fn whole_numbers_must_be_equal_unless_the_app_opts_out() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("app set app --validator numeric");
    project.run("submit --app app --output out");
    let _server = project.serve();
    let [mut one, mut other] = Host::of_new_users(&project.url);
    one.answer("primes: 50847534\n");
    other.answer("primes: 50847530\n");
    let states = eventually("a verdict", || Some(project.states()).filter(|states| !states.contains("unchecked")));
    assert_eq!(states, "inconclusive inconclusive unsent");
    project.run("app set app --exact-integers=false");
    project.await_states("valid valid not_needed");
}

fn empty_outputs_are_counted_and_shown_with_a_stderr(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 3 --quorum 1 --output out.txt");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "user");
    host.answer("full");
    host.answer("");
    let task = host.take();
    assert_eq!(host.upload(&task.outputs[0].upload(b"", 0)).0, 0);
    host.finish(&task, 0, "nosuchprog: not found");
    host.call(0);
    for line in ["batch wait 1", "batch show 1", "batch fetch 1 --to got"] {
        let (printed, said) = expect(&mut project.command(line), 0);
        assert_mentions(
            &(printed + &said),
            &["2 validated outputs are empty", "out.txt of task 2", "| nosuchprog: not found"],
        );
    }
    assert_eq!(project.json("batch show 1")["empty_outputs"]["count"], 2);
}
