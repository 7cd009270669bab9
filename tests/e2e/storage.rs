//! Tests the accounting of batches' space, submitters' storage quotas, and the disk reserve.

use crate::support::host::{Host, Output};
use crate::support::project::{Backend, Project, expect};
use crate::support::{assert_mentions, http, wait_until};
use serde_json::{Value, json};
use std::io::{Read, Write};

on_both_databases!(
    space_is_counted_as_files_come_and_go,
    inputs_past_a_submitters_quota_are_refused,
    tasks_wait_while_their_outputs_are_past_the_quota,
);

const HUGE_DISK_RESERVE: &str = "<disk_reserve>1000T</disk_reserve>";

/// Asserts that the totals in `status` equal the sizes of the stored inputs and of the recorded outputs.
pub fn assert_space_is_counted(project: &Project) {
    let used = project.column("SELECT DISTINCT sha256 FROM download_uses");
    let files = project.files("project/files/download").into_iter();
    let files = files.filter(|path| used.iter().any(|sha256| path.ends_with(sha256)));
    let input_bytes: u64 = files.map(|path| path.metadata().unwrap().len()).sum();
    let chunks = project.column("SELECT chunks FROM outputs WHERE NOT deleted");
    let chunks = chunks.iter().flat_map(|chunks| serde_json::from_str::<Vec<Value>>(chunks).unwrap());
    let output_bytes: u64 = chunks.map(|chunk| chunk["size"].as_u64().unwrap()).sum();
    assert_eq!(project.json("status")["space"], json!({"input_bytes": input_bytes, "output_bytes": output_bytes}));
}

fn space_by_batch(project: &Project) -> Value {
    project.list("batch list").iter().map(|batch| json!([batch["input_bytes"], batch["output_bytes"]])).collect()
}

fn add_ada(project: &Project) -> String {
    project.run("submitter add ada");
    project.run("token create --submitter ada").trim().into()
}

/// Runs a command through `--server`, and returns its stderr.
#[track_caller]
fn run_remotely(project: &Project, token: &str, line: &str, status: i32) -> String {
    expect(project.command(&format!("--server {} {line}", project.url)).env("MUSTER_TOKEN", token), status).1
}

/// Uploads an input through the API, and returns the whole response.
fn put(project: &Project, token: &str, content: &[u8]) -> String {
    let mut hasher = muster_project::files::Hasher::default();
    hasher.update(content);
    let head = format!(
        "PUT /test/api/v1/files/{} HTTP/1.1\r\nHost: test\r\nConnection: close\r\nAuthorization: Bearer {token}\r\n\
         Content-Length: {}\r\n\r\n",
        hasher.into_sha256(),
        content.len()
    );
    let mut stream = std::net::TcpStream::connect(project.url.split('/').nth(2).unwrap()).unwrap();
    stream.write_all(&[head.as_bytes(), content].concat()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn size_query(host: &Host, output: &Output) -> (i32, String) {
    let query =
        format!("<data_server_request>\n<get_file_size>{}</get_file_size>\n</data_server_request>\n", output.name);
    host.upload(query.as_bytes())
}

fn space_is_counted_as_files_come_and_go(backend: Backend) {
    let project = Project::with_app(backend);
    project.write("shared", [1; 1000]);
    project.write("own/a", [2; 200]);
    project.write("own/b", [2; 200]);
    project.run("submit --app app --quorum 1 --input shared --each own --output out");
    project.run("submit --app app --quorum 1 --input shared --output out");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    host.answer([3; 30]);
    host.answer([4; 5000]);
    let unfinished = host.take().outputs[0].upload(&[5; 9000], 0);
    assert_eq!(host.upload(&unfinished[..unfinished.len() - 2000]).0, 1);
    assert_eq!(space_by_batch(&project), json!([[1200, 5030], [0, 7000]]));
    assert_mentions(&project.run("batch list"), &["SPACE", "6.1 KiB"]);
    assert_mentions(&project.run("status --app app"), &["1.2 KiB of inputs, 11.7 KiB of outputs"]);
    assert_eq!(host.upload(&unfinished).0, 0);
    assert_space_is_counted(&project);

    for line in ["validate", "assimilate", "batch retire 1 --force", "delete-files"] {
        project.run(line);
    }
    assert_eq!(space_by_batch(&project), json!([[0, 0], [1000, 9000]]));
    assert_space_is_counted(&project);
}

fn inputs_past_a_submitters_quota_are_refused(backend: Backend) {
    let project = Project::with_app(backend);
    let token = add_ada(&project);
    let quotas = || Value::from_iter(project.list("submitter list").iter().map(|it| it["quota_bytes"].clone()));
    let disk = rustix::fs::statvfs(project.path("project")).unwrap();
    assert_eq!(quotas(), json!([null, disk.f_blocks * disk.f_frsize / 4]));
    project.configure("<max_submitter_storage>10K</max_submitter_storage>");
    project.write("first", [1; 6 << 10]);
    project.write("second", [2; 6 << 10]);
    let _server = project.serve_without_workers();
    run_remotely(&project, &token, "submit --app app --input first", 0);
    assert_mentions(&run_remotely(&project, &token, "batch list", 0), &["ada stores 6.0 KiB", "quota of 10.0 KiB"]);

    let refusal = ["ada would store at least 12.0 KiB", "quota of 10.0 KiB", "--max-storage"];
    assert_mentions(&run_remotely(&project, &token, "submit --app app --input second", 1), &refusal);
    assert_mentions(&put(&project, &token, &[2; 6 << 10]), &["HTTP/1.1 409", "quota of 10.0 KiB"]);
    assert_mentions(&project.refusal("submit --app app --as ada --input second"), &refusal);
    project.run("delete-files");

    // Uploads that no batch uses count too, until they are deleted.
    assert_mentions(&put(&project, &token, &[3; 3 << 10]), &["HTTP/1.1 200"]);
    assert_mentions(&put(&project, &token, &[4; 3 << 10]), &["HTTP/1.1 409"]);
    project.sql("UPDATE input_charges SET expires_at = 1 WHERE expires_at IS NOT NULL");
    let _second_server = project.serve_another();
    wait_until("the upload to be deleted", || project.list("submitter list")[1]["used_bytes"] == 6 << 10);

    project.run("submitter set ada --max-storage 12K");
    run_remotely(&project, &token, "submit --app app --input second", 0);
    for (setting, quota) in [("none", json!(null)), ("default", json!(10 << 10))] {
        project.run(&format!("submitter set ada --max-storage {setting}"));
        assert_eq!(quotas()[1], quota);
    }
}

fn tasks_wait_while_their_outputs_are_past_the_quota(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submitter add ada --max-storage 10K");
    project.run("submit --app app --as ada --quorum 1 -n 3 --output out");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "user");
    host.answer([1; 11 << 10]);
    wait_until("the hold", || project.run("batch show 1").contains("storage quota"));
    assert_eq!(http::all(&host.call(1), "result").len(), 0);
    assert_mentions(&expect(&mut project.command("status"), 0).1, &["ada stores 11.0 KiB", "their tasks wait"]);
    assert_mentions(&project.refusal("submit --app app --as ada --quorum 1"), &["storage quota"]);

    project.await_states("valid unsent unsent");
    project.run("batch fetch 1 --to out --as ada --partial --delete");
    wait_until("a task to be sent", || host.call(1).contains("<result>"));
}

#[test]
fn inputs_are_refused_while_the_reserve_is_still_free() {
    let project = Project::with_app(Backend::Sqlite);
    let token = add_ada(&project);
    project.write_templates("app", &[], "", &[]);
    project.write("in", "an input");
    project.write("new.sh", "#!/bin/sh\necho new\n");
    project.configure(HUGE_DISK_RESERVE);
    let _server = project.serve_without_workers();
    let stored = project.files("project/files");
    let refusal = ["is too full", "<disk_reserve>"];
    for line in [
        "submit --app app --input in",
        "submit --app app",
        "stage-file in",
        "create-work --appname app",
        "version add app new.sh --wrap",
    ] {
        assert_mentions(&project.refusal(line), &refusal);
    }
    assert_mentions(&run_remotely(&project, &token, "submit --app app --input in", 1), &refusal);
    assert_mentions(&put(&project, &token, b"an input"), &["HTTP/1.1 507", "is too full"]);
    assert_eq!((project.files("project/files"), project.list("batch list").len()), (stored, 0));
    assert_mentions(&expect(&mut project.command("status"), 0).1, &["is full", "new inputs are refused"]);
}

#[test]
fn an_upload_waits_while_only_the_reserve_is_free() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --quorum 1 --output out --max-output 100M");
    project.configure(HUGE_DISK_RESERVE);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "user");
    let task = host.take();
    let output = task.outputs[0].clone();
    let wait = (1, "the server's disk is full".to_owned());
    assert_eq!(size_query(&host, &output), wait);
    assert_eq!(host.upload(&output.upload(b"small", 0)), wait);
    assert_eq!(host.upload(&output.upload(&[1; 9000], 0)), wait);

    project.write("project/config.xml", project.read("project/config.xml").replace(HUGE_DISK_RESERVE, ""));
    wait_until("there to be room", || size_query(&host, &output).0 == 0);
    host.compute(&task, [1; 9000]);
    host.call(0);
    project.await_states("valid");
}

#[test]
fn the_size_query_refuses_an_output_that_is_known_not_to_fit() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --quorum 1 --output out --max-output 1000T --disk 1G");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    let output = host.take().outputs.remove(0);
    assert_eq!(size_query(&host, &output).0, 0, "a generous limit alone must not keep a small output out");
    assert_eq!(host.upload(output.upload_head(900 << 40, &"0".repeat(32), 0).as_bytes()).0, 1);
    assert_eq!(size_query(&host, &output), (1, "the server's disk is full".to_owned()));
}

#[test]
fn long_arguments_count_against_the_quota_when_they_are_submitted() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submitter add bob --max-storage 1M");
    let long = "x".repeat(20_000);
    assert_mentions(&project.refusal(&format!("submit --as bob --app app -n 100 -- {long}")), &["storage quota of 1"]);
    assert_eq!(project.sql("SELECT 1 FROM jobs"), 0);
    project.run(&format!("submit --as bob --app app -n 10 -- {long}"));
}
