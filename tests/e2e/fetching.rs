//! Tests that fetching and retiring a batch delete nothing that the submitter still needs.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, Server, expect};
use crate::support::{assert_mentions, eventually, wait_until};
use std::process::{Command, Stdio};

on_both_databases!(
    fetched_outputs_stay_until_the_admin_sets_a_period,
    retiring_is_refused_until_the_submitter_has_fetched,
);

/// Submits batch 1 with `tasks` tasks that share one input. The first `answered` tasks are validated and assimilated.
fn serve_answered_batch(project: &Project, options: &str, tasks: usize, answered: usize) -> Server {
    project.write("in", "the input");
    project.run(&format!("submit --app app --quorum 1 -n {tasks} --input in --output out {options}"));
    let server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    (0..answered).for_each(|_| host.answer("answer"));
    project.run("validate");
    project.run("assimilate");
    server
}

fn stored_outputs(project: &Project) -> usize {
    project.files("project/files/upload").len()
}

fn has_input(project: &Project) -> bool {
    project.files("project/files/download").iter().any(|path| std::fs::read(path).is_ok_and(|it| it == b"the input"))
}

fn fetched_outputs_stay_until_the_admin_sets_a_period(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    drop(serve_answered_batch(&project, "", 2, 2));
    project.run("batch fetch 1 --to out");
    // Pretend that the outputs were fetched long ago, when fetched outputs were kept for a week.
    project.sql("UPDATE jobs SET fetched_at = 1, delete_at = 604800001");
    project.run("delete-files");
    assert_eq!((stored_outputs(&project), has_input(&project)), (2, true));

    let _server = project.serve();
    project.configure("<keep_fetched_days>30</keep_fetched_days>");
    wait_until("the files to go", || stored_outputs(&project) == 0 && !has_input(&project));
    assert_eq!(project.json("purge")["workunits"], 0, "the command too waits for <keep_finished_days>");
    wait_until("both to be purged", || {
        project.run("purge --min-age-days 0");
        project.json("status")["purged"] == 2
    });
    project.run("batch fetch 1 --to out");
    assert_mentions(&project.refusal("batch fetch 1 --to elsewhere"), &["no answer for 2 of 2 tasks"]);
}

#[test]
fn the_period_in_the_first_releases_starter_file_deletes_nothing() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    let comment = "<!-- after their files are gone. Outputs that nobody has collected are never deleted. -->";
    project.configure(&format!("{comment}\n        <keep_fetched_days>7</keep_fetched_days>"));
    let _server = serve_answered_batch(&project, "", 1, 1);
    project.run("batch fetch 1 --to out");
    project.sql("UPDATE jobs SET fetched_at = 1, delete_at = 604800001");
    project.run("delete-files");
    assert_eq!(stored_outputs(&project), 1);
    assert_mentions(&expect(&mut project.command("status"), 0).1, &["<keep_fetched_days>", "is ignored"]);

    project.write("project/config.xml", project.read("project/config.xml").replace(comment, ""));
    project.run("delete-files");
    assert_eq!(stored_outputs(&project), 0);
}

fn retiring_is_refused_until_the_submitter_has_fetched(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.configure("<keep_fetched_days>0</keep_fetched_days>");
    project.run("submitter add ada");
    let token = project.run("token create --submitter ada");
    let _server = serve_answered_batch(&project, "--as ada", 3, 2);
    let as_ada = |line: &str, status| {
        expect(project.command(&format!("--server {} {line}", project.url)).env("MUSTER_TOKEN", &token), status).1
    };
    assert_mentions(&as_ada("batch retire 1", 1), &["2 validated tasks", "--force"]);
    assert_eq!(project.json("batch show 1")["state"], "running");

    project.run("batch fetch 1 --to admins --partial");
    assert_mentions(&project.refusal("batch fetch 1 --to admins --delete"), &["belongs to ada"]);
    project.run("delete-files");
    assert_eq!(stored_outputs(&project), 2);
    assert_mentions(&project.refusal("batch retire 1"), &["2 validated tasks", "ada"]);

    as_ada("batch fetch 1 --to adas --partial", 0);
    as_ada("batch retire 1", 0);
}

#[test]
fn a_fetch_deletes_on_request_and_a_retirement_by_force() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.run("submitter add ada");
    let _server = serve_answered_batch(&project, "--as ada", 2, 1);
    project.run("batch fetch 1 --to out --as ada --partial --delete");
    Host::of_user(&project.url, "other").answer("second");
    ["validate", "assimilate", "delete-files"].iter().for_each(|worker| _ = project.run(worker));
    assert_eq!(
        (project.read("out/0/out").as_str(), stored_outputs(&project), has_input(&project)),
        ("answer", 1, true)
    );

    assert_mentions(&project.refusal("batch retire 1"), &["1 validated task"]);
    project.run("batch retire 1 --force");
    project.run("delete-files");
    assert_eq!((stored_outputs(&project), has_input(&project)), (0, false));
}

#[test]
fn the_inputs_of_failed_and_cancelled_tasks_stay_until_their_batch_is_retired() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    let _server = serve_answered_batch(&project, "", 1, 0);
    for mut host in Host::of_new_users::<4>(&project.url) {
        let task = host.take();
        host.finish(&task, 1, "it went wrong");
        host.call(0);
    }
    let has_input_after_deleting = || {
        project.run("assimilate");
        project.run("delete-files");
        has_input(&project)
    };
    assert!(has_input_after_deleting());
    assert_eq!(project.json("batch retry 1")["retried"], 1);
    project.run("batch cancel 1");
    assert!(has_input_after_deleting());
    project.run("batch retire 1");
    assert!(!has_input_after_deleting());
}

#[test]
fn a_fetch_succeeds_only_if_every_task_has_an_answer() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    let _server = serve_answered_batch(&project, "", 3, 1);
    assert_mentions(&project.refusal("batch fetch 1 --to out"), &["no answer for 2 of 3 tasks", "--partial"]);
    assert_eq!(project.read("out/0/out"), "answer");
    project.run("batch cancel 1");
    project.refusal("batch fetch 1 --to out");
    project.run("batch fetch 1 --to out --partial");
}

#[test]
fn a_second_fetch_keeps_what_was_edited() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    let _server = serve_answered_batch(&project, "", 1, 1);
    project.run("batch fetch 1 --to out");
    project.write("out/index.csv", "with my own column");
    for (edit, kept) in [("first edit", "out/0/out.~1~"), ("second edit", "out/0/out.~2~")] {
        project.write("out/0/out", edit);
        assert_mentions(&expect(&mut project.command("batch fetch 1 --to out"), 0).1, &[kept]);
        assert_eq!([project.read("out/0/out"), project.read(kept)], ["answer", edit]);
    }
    assert_eq!(project.read("out/index.csv.~1~"), "with my own column");
    assert!(!project.path("out/index.csv.~2~").exists());
}

#[test]
fn the_next_fetch_removes_the_temporary_files_of_a_killed_fetch() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    let _server = serve_answered_batch(&project, "", 1, 1);
    // The fetch blocks on reading this pipe, while its index is still a temporary file.
    std::fs::create_dir_all(project.path("out/0")).unwrap();
    expect(Command::new("mkfifo").arg(project.path("out/0/out")), 0);
    let mut fetch = project.command("batch fetch 1 --to out").stdout(Stdio::null()).spawn().unwrap();
    let writable = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK;
    let _pipe = eventually("the fetch to read the pipe", || {
        rustix::fs::open(project.path("out/0/out"), writable, rustix::fs::Mode::empty()).ok()
    });
    fetch.kill().and_then(|()| fetch.wait()).unwrap();
    let temporary = || {
        Vec::from_iter(
            project
                .files("out")
                .into_iter()
                .filter(|it| it.to_string_lossy().rsplit('/').next().unwrap().contains(".tmp")),
        )
    };
    assert_eq!(temporary().len(), 2);

    std::fs::remove_file(project.path("out/0/out")).unwrap();
    let own = ["out/.tmpAb3dEf", "out/notes.tmp"];
    own.iter().for_each(|name| project.write(name, "mine"));
    project.run("batch fetch 1 --to out");
    assert_eq!(temporary(), own.map(|name| project.path(name)));
}
