//! Tests when inputs, outputs and orphaned files are deleted.

use crate::support::host::Host;
use crate::support::http::{first, get};
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, wait_until};
use serde_json::json;
use std::fs::{self, File};
use std::time::{Duration, SystemTime};

on_both_databases!(
    an_input_is_deleted_after_its_last_use,
    an_output_stays_until_it_is_collected,
    the_outputs_of_failed_and_late_instances_are_deleted_too,
    a_mirror_is_cleared_by_pattern,
    only_old_unreferenced_files_are_orphans,
);

fn stored_files(project: &Project, folder: &str) -> Vec<String> {
    let mut contents: Vec<_> = project.files(folder).iter().filter_map(|path| fs::read_to_string(path).ok()).collect();
    contents.sort();
    contents
}

fn finish(project: &Project, host: &mut Host, tasks: usize) {
    (0..tasks).for_each(|_| host.answer("answer"));
    ["validate", "assimilate"].iter().for_each(|worker| _ = project.run(worker));
}

fn an_input_is_deleted_after_its_last_use(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    [("shared", "shared"), ("own/a", "a"), ("own/b", "shared")]
        .iter()
        .for_each(|(name, content)| project.write(name, content));
    project.run("app set app --quorum 1 --assimilator true");
    project.run("submit --app app -n 2 --input shared --input copy=app.sh");
    project.run("submit --app app --each own --output out");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    let program = "#!/bin/sh\ntrue\n";
    for (tasks, left) in
        [(1, &[program, "a", "shared"][..]), (1, &[program, "a", "shared"]), (1, &[program, "shared"]), (1, &[program])]
    {
        finish(&project, &mut host, tasks);
        project.run("delete-files");
        assert_eq!(stored_files(&project, "project/files/download"), left);
        project.run("audit");
    }
    project.run("submit --app app --input shared --broadcast");
    let url = first(host.call(1).split("<name>input_").nth(1).unwrap(), "url").to_owned();
    host.held.clone().iter().for_each(|task| host.finish(task, 0, ""));
    host.call(0);
    finish(&project, &mut host, 0);
    project.run("delete-files");
    assert_eq!(get(&url).text(), "shared", "other hosts may still come for it");
    project.run("batch cancel 3");
    project.run("delete-files");
    assert_eq!(get(&url).status, 404);
}

fn an_output_stays_until_it_is_collected(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    (0..2).for_each(|_| _ = project.run("submit --app app --output out"));
    let _server = project.serve();
    Host::of_new_users::<2>(&project.url)
        .iter_mut()
        .for_each(|host| ["one", "two"].iter().for_each(|answer| host.answer(answer)));
    let outputs = || stored_files(&project, "project/files/upload");
    wait_until("the duplicates to go", || outputs() == ["one", "two"]);
    project.run("batch fetch 1 --to peek --keep");
    ["delete-files --keep-fetched-days 0", "purge --min-age-days 0"]
        .iter()
        .for_each(|worker| assert_eq!(project.json(worker)["workunits"], 0));

    project.run("batch fetch 1 --to out");
    assert_mentions(&project.refusal("batch fetch 2 --to out"), &["another batch", "batch 1 of app"]);
    project.run("delete-files --download-dir peek");
    project.run("delete-files --keep-fetched-days 1");
    project.run("batch fetch 1 --to again");
    assert_eq!(
        (project.json("delete-files --keep-fetched-days 0 --dry-run")["outputs"].clone(), outputs().len()),
        (json!(1), 2)
    );
    project.run("delete-files --keep-fetched-days 0");
    wait_until("the fetched one to go", || outputs() == ["two"]);
    project.run("batch fetch 1 --to out");
    assert_mentions(&project.refusal("batch fetch 1 --to elsewhere"), &["deleted it after it was fetched"]);
    project.run("audit");

    project.run("batch retire 2 --force");
    wait_until("the retired one to go", || outputs().is_empty());
}

fn the_outputs_of_failed_and_late_instances_are_deleted_too(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.run("app set app --quorum 1 --assimilator true");
    project.run("submit --app app --replicas 4 --output out --deadline 1h");
    let _server = project.serve_without_workers();
    let [mut silent, mut late, mut failing, mut good] = Host::of_new_users(&project.url);
    let tasks = [&mut silent, &mut late, &mut failing].map(|host| host.take());
    silent.compute(&tasks[0], "never reported");
    failing.compute(&tasks[2], "failed");
    failing.reports.clear();
    failing.finish(&tasks[2], 1, "");
    failing.call(0);
    finish(&project, &mut good, 1);
    project.run("delete-files");
    assert_eq!(stored_files(&project, "project/files/upload"), ["answer", "never reported"]);

    project.sql("UPDATE instances SET expires_at = 1 WHERE state = 'in_progress'");
    ["transition", "delete-files"].iter().for_each(|worker| _ = project.run(worker));
    late.compute(&tasks[1], "answer");
    assert_eq!(project.json("purge --min-age-days 0")["workunits"], 0, "a file would be left without its row");
    late.call(0);
    assert_eq!(project.list("result list")[1]["validate_state"], 5);
    assert_mentions(&project.run("result credit app_1_0_1"), &["too late", "deleted"]);
    project.run("delete-files");
    assert_eq!(
        (
            stored_files(&project, "project/files/upload").len(),
            project.json("purge --min-age-days 0")["workunits"].clone()
        ),
        (0, json!(1))
    );
    project.run("audit");
}

fn a_mirror_is_cleared_by_pattern(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    for name in ["north", "south"] {
        project.write(&format!("{name}.dat"), name);
        project.run(&format!("submit --app app --quorum 1 --input {name}.dat"));
    }
    crate::support::project::expect(
        std::process::Command::new("cp")
            .arg("-r")
            .arg(project.path("project/files/download"))
            .arg(project.path("mirror")),
        0,
    );
    project.write("mirror/notes/readme", "readme");
    let _server = project.serve_without_workers();
    finish(&project, &mut Host::of_user(&project.url, "user"), 2);
    project.run("delete-files --xml_doc_like '%<open_name>NOR_h.dat%' --download_dir mirror");
    assert_eq!(stored_files(&project, "mirror")[1..], ["readme", "south"]);
    assert_eq!(stored_files(&project, "project/files/download")[1..], ["north", "south"]);
    project.run("delete-files --output-files-only");
    assert_eq!(project.json("delete-files")["inputs"], 2);
    assert_mentions(&project.refusal("delete-files --download-dir absent"), &["not a folder"]);
}

fn only_old_unreferenced_files_are_orphans(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.run("submit --app app --output out");
    let _server = project.serve_without_workers();
    Host::of_user(&project.url, "user").answer("named");
    for (path, content) in [
        ("upload/0/1_0_0_ffff", "orphan"),
        ("upload/notes", "not ours"),
        (&format!("download/ab/{}", "ab".repeat(32)), "orphan"),
    ] {
        project.write(&format!("project/files/{path}"), content);
    }
    let old = SystemTime::now() - Duration::from_secs(2 * 86_400);
    project.files("project/files").iter().for_each(|path| File::open(path).unwrap().set_modified(old).unwrap());
    project.write("project/files/upload/0/1_1_0_eeee", "young");
    project.run("delete-files --orphans");
    assert_eq!(stored_files(&project, "project/files/upload"), ["named", "not ours", "young"]);
    assert_eq!(project.files("project/files/download").len(), 2);
    project.run("audit");
}

#[test]
fn separate_input_and_output_deleters_clear_a_task_and_skip_an_undeletable_file() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    ["a", "b", "c"].iter().for_each(|name| project.write(&format!("own/{name}"), name));
    project.run("app set app --quorum 1 --assimilator true");
    project.run("submit --app app --each own --output out");
    let _server = project.serve_without_workers();
    finish(&project, &mut Host::of_user(&project.url, "user"), 3);
    let inputs = || project.files("project/files/download").into_iter().filter(|it| it.metadata().unwrap().len() == 1);
    let stuck = inputs().min().unwrap();
    fs::remove_file(&stuck).and_then(|()| fs::create_dir(&stuck)).unwrap();
    assert_mentions(&project.refusal("delete-files --input-files-only"), &["cannot delete"]);
    assert_eq!(inputs().count(), 0);
    project.run("delete-files --output-files-only");
    assert_eq!(project.json("purge --min-age-days 0")["workunits"], 3);
}
