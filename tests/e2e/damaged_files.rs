//! Tests that a lost or damaged program, input or output is reported, wastes no host's time, and can be replaced.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};
use crate::support::{assert_mentions, http, wait_until};
use muster_project::files::Hasher;
use muster_protocol::files::download_route;
use std::fs;
use std::path::PathBuf;

on_both_databases!(
    a_damaged_input_or_program_is_named_and_a_good_copy_replaces_it,
    tasks_wait_for_a_missing_input_and_the_others_are_sent,
    a_hosts_failed_download_makes_the_server_detect_the_damage,
);

fn route_of(content: &str) -> String {
    let mut hasher = Hasher::default();
    hasher.update(content.as_bytes());
    download_route(&hasher.into_sha256())
}

fn stored(project: &Project, content: &str) -> PathBuf {
    project.path("project/files").join(route_of(content))
}

fn flip_a_bit(path: PathBuf) {
    let mut bytes = fs::read(&path).unwrap();
    bytes[0] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn status_of(project: &Project) -> String {
    let (stdout, stderr) = expect(&mut project.command("status"), 0);
    stdout + &stderr
}

fn a_damaged_input_or_program_is_named_and_a_good_copy_replaces_it(backend: Backend) {
    let project = Project::with_app(backend);
    project.write("in.txt", "input");
    project.run("submit --app app --input in.txt --output out");
    let program = project.read("app.sh");
    for (content, name, repair) in [
        ("input", "in.txt of app_1_0", "submit --app app --input in.txt --output out"),
        ("input", "in.txt of app_1_0", "repair in.txt"),
        (&program, "app.sh of app", "version add app app.sh --wrap"),
    ] {
        flip_a_bit(stored(&project, content));
        assert_mentions(&expect(&mut project.command("audit --contents"), 1).0, &["damaged", name]);
        let (report, warnings) = expect(&mut project.command("--json backup backup.tar"), 0);
        assert_mentions(&warnings, &["1 damaged file", &route_of(content)]);
        assert_mentions(&report, &["\"damaged_files\":1"]);
        project.run(repair);
        assert_eq!(fs::read_to_string(stored(&project, content)).unwrap(), content);
        project.run("audit --contents");
    }
}

#[test]
fn repair_leaves_the_good_copy_and_refuses_another_file() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("in.txt", "input");
    project.write("other.txt", "other");
    project.run("submit --app app --input in.txt --output out");
    fs::remove_file(stored(&project, "input")).unwrap();
    assert_mentions(&project.refusal("repair other.txt"), &["no task or version uses", "other.txt"]);
    assert_eq!([(); 2].map(|()| project.json("repair in.txt")["replaced"].clone()), [true, false]);
    assert_eq!(project.read("in.txt"), "input");
}

#[test]
fn a_remote_submission_replaces_a_damaged_input() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("in.txt", "input");
    project.run("submit --app app --input in.txt --output out");
    flip_a_bit(stored(&project, "input"));
    project.run("submitter add ann");
    let token = project.run("token create --submitter ann");
    let _server = project.serve();
    let mut remote = project.command(&format!("--server {} submit --app app --input in.txt --output out", project.url));
    expect(remote.env("MUSTER_TOKEN", token.trim()), 0);
    project.run("audit --contents");
}

#[test]
fn a_backup_names_a_damaged_output() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.run("submit --app app --quorum 1 --output out");
    let _server = project.serve();
    Host::of_user(&project.url, "ann").answer("answer");
    project.await_states("valid");
    assert_eq!(project.json("backup backup.tar")["damaged_files"], 0);
    flip_a_bit(project.files("project/files/upload").remove(0));
    assert_mentions(&expect(&mut project.command("backup backup.tar"), 0).1, &["1 damaged file", "upload/0/1_0_0"]);
    assert_mentions(&project.refusal("audit --contents"), &["batch retry BATCH --task N"]);
}

fn tasks_wait_for_a_missing_input_and_the_others_are_sent(backend: Backend) {
    let project = Project::init(backend, "--trusted");
    project.add_app("app", "true");
    for name in ["shared", "each/a", "each/b", "each/c"] {
        project.write(name, name);
    }
    project.run("submit --app app --input shared --output out");
    project.run("submit --app app --each in.txt=each --output out");
    for name in ["shared", "each/b"] {
        fs::remove_file(stored(&project, name)).unwrap();
    }
    project.run("user add ann@example.org");
    let _server = project.serve();
    let mut host = Host::with_key(&project.url, project.run("user key ann@example.org").trim(), "ann");
    let jobs_of = |host: &Host| Vec::from_iter(host.held.iter().map(|task| task.job.clone()));
    host.call(8);
    assert_eq!(jobs_of(&host), ["app_2_0", "app_2_2"]);
    assert_mentions(&status_of(&project), &["2 stored files that are missing or damaged", "repair"]);
    assert_mentions(&project.run("batch show 1"), &["file shared", "missing or damaged"]);
    assert_mentions(&project.run("batch show 2"), &["file in.txt", "missing or damaged"]);
    assert_eq!(http::get(&format!("{}{}", project.url, route_of("shared"))).status, 503);

    project.run("repair shared each/b");
    wait_until("the repair to be noticed", || !status_of(&project).contains("missing or damaged"));
    host.call(8);
    assert_eq!(jobs_of(&host), ["app_2_0", "app_2_2", "app_1_0", "app_2_1"]);
}

fn a_hosts_failed_download_makes_the_server_detect_the_damage(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 3 --output out");
    let program = project.read("app.sh");
    flip_a_bit(stored(&project, &program));
    let _server = project.serve();
    let [mut first, mut second] = Host::of_new_users(&project.url);
    let task = first.take();
    first.finish(&task, -186, "signature verification failed");
    first.call(0);
    wait_until("status to name the file", || status_of(&project).contains(&route_of(&program)));
    assert_mentions(&second.call(1), &["app.sh, which is missing or damaged on the server"]);
    assert!(second.held.is_empty());

    fs::write(stored(&project, &program), &program).unwrap();
    wait_until("the repair to be noticed", || !status_of(&project).contains("missing or damaged"));
    second.take();
    assert_eq!(http::get(&format!("{}{}", project.url, route_of(&program))).text(), program);
    // In a small project, the host that found the damage may be the only one left to run that task.
    wait_until("the first host to get its task again", || {
        first.call(3);
        first.held.iter().any(|held| held.job == task.job)
    });
}
