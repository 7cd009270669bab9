//! Tests that an internal error is answered only with an id, under which the log has the cause.

use crate::support::assert_mentions;
use crate::support::host::{Host, sign_up};
use crate::support::http::{self, Response, first};
use crate::support::project::{Backend, Project, Server, expect};
use std::fs;

/// Starts a server with an absolute project path, as a system service would.
fn serve(project: &Project) -> Server {
    let line = format!("-C {} serve --without dump", project.path("project").display());
    Server::start(project.command(&line), &project.url, &project.path(""))
}

/// Asserts that the answer has a fault id but not the cause, and that a line of the log has both.
#[track_caller]
fn assert_only_an_id(project: &Project, server: &Server, answer: &str, cause: &str) {
    let after = answer.rsplit_once("fault ").unwrap_or_else(|| panic!("no id in: {answer}")).1;
    let id = &after[..16];
    assert!(!answer.contains(cause) && !answer.contains(project.path("").to_str().unwrap()), "{answer}");
    assert!(server.log().lines().any(|line| line.contains(id) && line.contains(cause)), "{id} {cause}");
}

fn call_api(project: &Project, token: &str, route: &str, body: Option<&str>) -> Response {
    let headers = format!("Authorization: Bearer {}\r\nContent-Type: application/json\r\n", token.trim());
    http::try_send(&format!("{}api/v1/{route}", project.url), &headers, body.map(str::as_bytes)).unwrap()
}

#[test]
fn a_broken_admin_file_is_a_server_error_and_a_refusal_keeps_its_message() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("project/templates/app_out", "<output_template><file_info><name>");
    let server = serve(&project);
    let key = sign_up(&project.url, "ada");
    project.run("submitter add ada --account ada@example.org");
    let token = project.run("token create --submitter ada");

    let failed = call_api(&project, &token, "batches", Some(r#"{"submissions": [{"app": "app"}]}"#));
    assert_eq!(failed.status, 500, "{}", failed.text());
    assert_only_an_id(&project, &server, &failed.text(), "templates/app_out");
    assert_mentions(&failed.text(), &[&format!("\"fault\":\"{}\"", failed.header("muster-fault"))]);
    let mut remotely = project.command(&format!("--server {} submit --app app", project.url));
    let said = expect(remotely.env("MUSTER_TOKEN", token.trim()), 1).1;
    assert_only_an_id(&project, &server, &said, "templates/app_out");

    let refused = call_api(&project, &token, "batches", Some(r#"{"submissions": [{"app": "absent"}]}"#));
    assert_eq!(refused.status, 404);
    assert_mentions(&refused.text(), &["there is no app"]);

    let request =
        format!("request=<get_templates><authenticator>{key}</authenticator><app_name>app</app_name></get_templates>");
    let get_templates = || http::post(&format!("{}submit_rpc_handler.php", project.url), request.as_bytes());
    let refused = get_templates();
    assert_eq!(refused.status, 200);
    assert_mentions(&refused.text(), &["has no template templates/app_in"]);
    project.write("project/templates/app_in", "<input_template><workunit>");
    let failed = get_templates();
    assert_eq!(failed.status, 500);
    assert_only_an_id(&project, &server, first(&failed.text(), "error_msg"), "templates/app_");
}

#[test]
fn every_route_gives_an_id_when_the_database_fails() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --output out");
    let token = project.run("token create --admin");
    let server = serve(&project);
    let mut host = Host::of_user(&project.url, "ann");
    let task = host.take();
    for table in ["submitters", "users", "credit", "jobs", "project"] {
        project.sql(&format!("ALTER TABLE {table} RENAME TO hidden_{table}"));
    }
    let cause = "no such table";
    let get = |route: &str| http::get(&format!("{}{route}", project.url));

    let statuses = [
        call_api(&project, &token, "batches", None),
        get("leaders"),
        get("show_user.php?userid=1&format=xml"),
        get("server_status.php?xml=1"),
        get("get_output.php?cmd=workunit_file&wu_name=a&file_num=0&auth_str=a"),
        get("metrics"),
        get("readyz"),
        http::post(&format!("{}submit_rpc_handler.php", project.url), b"request=<ping/>"),
    ];
    for response in statuses {
        assert_eq!(response.status, 503, "{}", response.text());
        assert_only_an_id(&project, &server, &response.text(), cause);
    }

    // A client backs off, and keeps its reports and files, only for these replies with status 200.
    let reply = host.call(1);
    assert_mentions(&reply, &["<project_is_down/>"]);
    assert_only_an_id(&project, &server, &reply, cause);
    let (status, message) = host.upload(&task.outputs[0].upload(b"answer", 0));
    assert_eq!(status, 1);
    assert_only_an_id(&project, &server, &message, cause);
    let reply = get("lookup_account.php?email_addr=ann@example.org").text();
    assert_eq!(first(&reply, "error_num"), "-183");
    assert_only_an_id(&project, &server, &reply, cause);
}

#[test]
fn a_file_that_cannot_be_read_is_a_5xx_with_an_id() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.run("submit --app app --quorum 1 --output out");
    let token = project.run("token create --admin");
    let server = serve(&project);
    Host::of_user(&project.url, "ann").answer("answer");
    project.await_states("valid");

    project.files("project/files/upload").iter().for_each(|path| fs::remove_file(path).unwrap());
    let output = call_api(&project, &token, "batches/1/tasks/0/outputs/out", None);
    assert_eq!(output.status, 503);
    assert_only_an_id(&project, &server, &output.text(), "upload/");

    fs::remove_file(project.path("project/files/muster-project")).unwrap();
    let download = http::get(&format!("{}download/absent", project.url));
    assert_eq!(download.status, 503);
    assert_only_an_id(&project, &server, &download.text(), "is it mounted");

    fs::create_dir_all(project.path("project/stats")).unwrap();
    std::os::unix::fs::symlink("user.gz", project.path("project/stats/user.gz")).unwrap();
    let export = http::get(&format!("{}stats/user.gz", project.url));
    assert_eq!(export.status, 503);
    assert_only_an_id(&project, &server, &export.text(), "symbolic links");
}
