//! Tests `submit --key`, which makes a submission safe to repeat.

use crate::support::project::{Backend, Project, expect};
use crate::support::{assert_mentions, wait_until};

on_both_databases!(a_receipt_expires);

#[test]
fn a_key_matches_its_request_however_the_paths_are_spelled() {
    let project = Project::with_app(Backend::Sqlite);
    for name in ["in", "data/1", "data/2"] {
        project.write(name, name);
        project.write(&format!("copy/{name}"), name);
    }
    let _server = project.serve_without_workers();
    project.run("submitter add ada");
    let token = project.run("token create --submitter ada");
    let submit = |from: &str| format!("submit --app app --key k --input {from}in --each {from}data");
    for from in ["", "./", "data/../", "copy/", &project.path("").display().to_string()] {
        assert_eq!(project.run(&format!("{} --as ada", submit(from))), "1\n");
        let mut remote = project.command(&format!("--server {} {}", project.url, submit(from)));
        assert_eq!(expect(remote.env("MUSTER_TOKEN", token.trim()), 0).0, "1\n");
    }
    project.write("data/2", "changed");
    assert_mentions(&project.refusal(&format!("{} --as ada", submit(""))), &["another submission", "batch 1"]);
}

fn a_receipt_expires(backend: Backend) {
    let project = Project::with_app(backend);
    let submit = |key| project.run(&format!("submit --app app --key {key}"));
    assert_eq!(["a", "b", "a"].map(submit), ["1\n", "2\n", "1\n"]);
    assert_eq!(project.sql("SELECT 1 FROM receipts WHERE expires_at - created_at = 7776000000"), 2, "90 days");
    project.sql("UPDATE receipts SET expires_at = created_at");
    assert_eq!(["a", "a"].map(submit), ["3\n", "3\n"]);
    let _server = project.serve_without_workers();
    wait_until("the expired receipt to go", || project.column("SELECT submission_key FROM receipts") == ["a"]);
}
