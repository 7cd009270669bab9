//! Tests the JSON API, both through `--server` and with raw HTTP requests.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, TestDir, expect};
use crate::support::{assert_mentions, http};
use serde_json::{Value, json};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

on_both_databases!(a_remote_submitter_manages_only_their_own_batches, a_submission_whose_reply_is_lost_makes_one_batch);

struct RemoteUser {
    dir: TestDir,
    url: String,
    token: String,
}

impl RemoteUser {
    fn of(project: &Project, name: &str) -> RemoteUser {
        project.run(&format!("submitter add {name}"));
        let token = project.run(&format!("token create --submitter {name}")).trim().into();
        RemoteUser { dir: TestDir::empty(), url: project.url.clone(), token }
    }

    #[track_caller]
    fn expect(&self, line: &str, status: i32) -> String {
        let mut command = self.dir.command(&format!("--server {} {line}", self.url));
        let (printed, said) = expect(command.env("MUSTER_TOKEN", &self.token), status);
        if status == 0 { printed } else { said }
    }

    fn post(&self, route: &str, body: Value) -> (u16, String) {
        let headers = format!("Authorization: Bearer {}\r\nContent-Type: application/json\r\n", self.token);
        let response =
            http::try_send(&format!("{}api/v1/{route}", self.url), &headers, Some(body.to_string().as_bytes()))
                .unwrap();
        (response.status, response.text())
    }
}

fn a_remote_submitter_manages_only_their_own_batches(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve();
    let ada = RemoteUser::of(&project, "ada");
    let bob = RemoteUser::of(&project, "bob");
    let large = vec![7; 12 << 20];
    let stored = || project.files("project/files/download").len();
    ["own/a", "own/b", "shared"].iter().for_each(|name| ada.dir.write(name, &large));
    let before = stored();
    let submit = "submit --app app --quorum 1 --each in=own --input shared --output 'é 1#.txt'";
    assert_mentions(&ada.expect(&format!("{submit} --urgency 17"), 1), &["for operators"]);
    assert_eq!((stored(), ada.expect(submit, 0), stored()), (before, "1\n".into(), before + 1));

    let mut host = Host::of_user(&project.url, "user");
    (0..2).for_each(|_| host.answer(&large[..1 << 20]));
    ada.expect("batch wait 1", 0);
    for line in ["show 1", "wait 1", "cancel 1", "retire 1", "retry 1", "set 1 --urgency 0", "fetch 1 --to out"] {
        assert_mentions(&bob.expect(&format!("batch {line}"), 1), &["there is no batch 1"]);
    }
    assert_mentions(&bob.expect("submit --app app --batch 1", 1), &["there is no batch 1"]);
    assert_eq!((bob.expect("--json batch list", 0), bob.post("batches/1/collect", json!([0])).0), (String::new(), 404));
    let header = format!("Authorization: Bearer {}\r\n", bob.token);
    for route in ["tasks", "tasks/0/outputs/%C3%A9%201%23.txt"] {
        assert_eq!(
            http::try_send(&format!("{}api/v1/batches/1/{route}", project.url), &header, None).unwrap().status,
            404
        );
    }

    ada.expect("batch fetch 1 --to out", 0);
    assert_eq!(
        (ada.dir.read("out/1/é 1#.txt").len(), project.sql("SELECT 1 FROM jobs WHERE fetched_at IS NOT NULL")),
        (1 << 20, 2)
    );
    assert_mentions(&ada.dir.read("out/index.csv"), &["1,validated,own/b"]);
    for (line, said) in [
        ("batch show 1", "2 valid"),
        ("batch list", "ada"),
        ("shares", "bob"),
        ("batch set 1 --urgency 3", "urgency 3"),
        ("batch retry 1", "0 failed"),
        ("batch cancel 1", "0 unfinished"),
        ("batch retire 1", "Retired"),
    ] {
        assert_mentions(&ada.expect(line, 0), &[said]);
    }
    assert_mentions(&ada.expect("status", 1), &["only submit, batch, shares"]);
    project.run("submitter set ada --operator");
    let (status, answer) = ada.post("batches", json!({"submissions": [{"app": "app", "target_team": "a\0"}]}));
    assert!(status == 404 && answer.contains("there is no team"), "{status} {answer}");
    project.run("token revoke --submitter ada");
    assert_mentions(&ada.expect("batch list", 1), &["revoked"]);
    project.run("audit");
}

fn a_submission_whose_reply_is_lost_makes_one_batch(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve();
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let ada = RemoteUser::of(&project, "ada");
    let server = project.url.split('/').nth(2).unwrap().to_owned();
    let through_relay = RemoteUser {
        url: format!("http://{}/test/", relay.local_addr().unwrap()),
        token: ada.token.clone(),
        dir: TestDir::empty(),
    };
    std::thread::spawn(move || {
        for (is_first, near) in [true, false].into_iter().zip(relay.incoming()) {
            let mut near = near.unwrap();
            let mut far = TcpStream::connect(&server).unwrap();
            let mut from = near.try_clone().unwrap();
            let mut to = far.try_clone().unwrap();
            std::thread::spawn(move || io::copy(&mut from, &mut to));
            let mut start = [0];
            far.read_exact(&mut start).unwrap();
            let _ = if is_first {
                near.shutdown(std::net::Shutdown::Both)
            } else {
                near.write_all(&start).and_then(|()| io::copy(&mut far, &mut near).map(drop))
            };
        }
    });
    assert_eq!(through_relay.expect("submit --app app -n 3", 0), "1\n");

    let request = |tasks| json!({"key": "k", "submissions": [{"app": "app", "resources": {"tasks": tasks}}]});
    let answers = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| ada.post("batches", request("5000")))).map(|it| it.join().unwrap())
    });
    assert!(answers.iter().all(|answer| answer.0 == 200 && *answer == answers[0]), "{answers:?}");
    assert_mentions(&ada.post("batches", request("6")).1, &["another submission"]);
    assert_eq!((project.list("batch list").len(), project.sql("SELECT 1 FROM jobs")), (2, 5003));
}

#[test]
fn a_submission_that_cannot_be_parsed_gets_the_reason() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let ada = RemoteUser::of(&project, "ada");
    for (content_type, body, status, reason) in [
        ("text/plain", "{}", 415, "Content-Type"),
        ("application/json", "{} {}", 400, "trailing characters"),
        ("application/json", r#"{"submissions": [{"app": 1}]}"#, 422, "submissions[0].app"),
        ("application/json", &"x".repeat(64 << 20), 400, "expected value"),
        ("application/json", &"x".repeat((64 << 20) + 1), 413, "send it in parts"),
    ] {
        let headers = format!("Authorization: Bearer {}\r\nContent-Type: {content_type}\r\n", ada.token);
        let response = http::try_send(&format!("{}api/v1/batches", ada.url), &headers, Some(body.as_bytes())).unwrap();
        assert_eq!(response.status, status);
        assert_mentions(&response.text(), &[reason]);
    }
}

#[test]
fn every_documented_route_needs_a_token_and_bad_input_gets_a_message() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve();
    let document: Value =
        serde_json::from_str(&http::get(&format!("{}api/v1/openapi.json", project.url)).text()).unwrap();
    let paths = document["paths"].as_object().unwrap();
    let text = document.to_string();
    assert_eq!(paths.len(), 22);
    for (path, methods) in paths.iter().filter(|(_, methods)| methods.get("put").is_none()) {
        let url =
            format!("{}api/v1{}", project.url, path.replace("{id}", "1").replace("{task}", "0").replace("{name}", "x"));
        assert_eq!(
            if methods.get("post").is_some() { http::post(&url, b"{}") } else { http::get(&url) }.status,
            401,
            "{path}"
        );
    }
    for name in text.split("#/components/schemas/").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document["components"]["schemas"].get(name).is_some(), "{name} is not defined");
    }
    let ada = RemoteUser::of(&project, "ada");
    for (mut submission, said) in [
        (json!({"inputs": [{"name": "a", "sha256": "../../config.xml"}]}), "not a SHA-256"),
        (json!({"inputs": [{"name": "a", "sha256": "0".repeat(64)}]}), "upload it"),
        (json!({"output": ["a"]}), "unknown field"),
        (json!({"resources": {"cores": "2"}}), "no such resource key"),
        (json!({"deadline_seconds": u64::MAX}), "`deadline_seconds`"),
        (json!({"arguments": ["{a}"], "table": {"columns": ["a"], "rows": [[]]}}), "one cell for each column"),
        (json!({"arguments": ["\0"]}), "NUL"),
        (
            json!({"arguments": ["{a}".repeat(1000)], "table": {"columns": ["a"], "rows": [["x".repeat(9000)]]}}),
            "9000000 bytes",
        ),
        (json!({"outputs": vec!["a"; 1001]}), "at most 1000 outputs"),
        (json!({"broadcast": true}), "for operators"),
    ] {
        submission["app"] = "app".into();
        let (status, answer) = ada.post("batches", json!({"submissions": [submission]}));
        assert!(
            (400..500).contains(&status) && answer.starts_with("{\"error\":") && answer.contains(said),
            "{status} {answer}"
        );
    }
    assert_mentions(&ada.post("batches", json!({"submissions": vec![json!({}); 1001]})).1, &["at most 1000 items"]);
    assert_eq!(project.list("batch list").len(), 0);
}

#[test]
fn a_key_covers_the_inputs_and_a_damaged_input_is_replaced() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve();
    let ada = RemoteUser::of(&project, "ada");
    let submit = "submit --app app --input in";
    project.write("in", "first");
    assert_eq!([(); 2].map(|()| project.run(&format!("{submit} --key k"))), ["1\n"; 2]);
    project.write("in", "other");
    assert_mentions(&project.refusal(&format!("{submit} --key k")), &["another submission"]);

    let stored = project.files("project/files/download").into_iter().find(|it| std::fs::read(it).unwrap() == b"first");
    std::fs::write(stored.unwrap(), "worse").unwrap();
    ada.dir.write("in", "first");
    assert_eq!(ada.expect(submit, 0), "2\n");
    project.run("audit");
    project.run("batch set 2 --urgency 31");
    assert_mentions(&ada.expect("submit --app app --batch 2", 1), &["only an operator"]);
}

#[test]
fn each_kind_of_refusal_has_its_status() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app");
    let _server = project.serve();
    let ada = RemoteUser::of(&project, "ada");
    ada.expect("submit --app app", 0);
    ada.expect("batch cancel 2", 0);
    let document: Value =
        serde_json::from_str(&http::get(&format!("{}api/v1/openapi.json", project.url)).text()).unwrap();
    for (submission, status, said) in [
        (json!({"app": "app", "max_output": u64::MAX}), 400, "`max_output` and `disk` must be"),
        (json!({"app": "app", "resources": {"urgency": "17"}}), 403, "`urgency` 17 is for operators"),
        (json!({"app": "absent"}), 404, "there is no app"),
        (json!({"app": "app", "batch": 1}), 404, "there is no batch 1"),
        (json!({"app": "app", "batch": 2}), 409, "batch 2 is cancelled; leave out `batch`"),
    ] {
        let answer = ada.post("batches", json!({"submissions": [submission]}));
        assert!(answer.0 == status && answer.1.contains(said), "{answer:?}");
        assert!(document["paths"]["/batches"]["post"]["responses"].get(status.to_string()).is_some());
    }
}

#[test]
fn the_command_spells_fields_as_options_and_leaves_the_users_text_alone() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve();
    let ada = RemoteUser::of(&project, "ada");
    for (line, said) in [
        ("submit --app app --fpops 9 --fpops-bound 5", "--fpops-bound is below --fpops"),
        ("submit --app app --quorum 3 --replicas 2", "--quorum 3 is above --replicas 2"),
        ("submit --app app --optional '`disk`'", "`disk` is not an output; name it with --output too"),
    ] {
        assert_mentions(&project.refusal(line), &[said]);
        assert_mentions(&ada.expect(line, 1), &[said]);
    }
}
