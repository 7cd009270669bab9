//! Tests bundles and input folders, from submission to the stock client.

use crate::support::host::Host;
use crate::support::http::{self, first};
use crate::support::project::{Backend, Project, expect};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, wait_until};
use serde_json::json;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{fs, slice};

/// Task 0 spoils the file that it shares with the others, once three tasks run together. `$2` is a folder of the test's.
const SCRIPT: &str = r#"set -e
head -c 4 data/large; cat data/small alias data/version; echo changed > data/small
dirname "$(dirname "$(readlink data/large)")" > "$2/$1"
case $1 in 0|1|2) until [ -e "$2/0" -a -e "$2/1" -a -e "$2/2" ]; do sleep 0.1; done;; esac
if [ $1 = 0 ]; then chmod u+w data/large; printf evil 1<> data/large; fi
if [ -d in ]; then cat in/link; in/tool; echo more >> in/sub/file; rmdir in/empty; fi
echo new >> result"#;

#[test]
fn the_stock_client_shares_a_bundle_and_unpacks_input_folders() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.write_script("tree/bin/run", SCRIPT);
    project.write("tree/data/large", "good");
    fs::File::options().write(true).open(project.path("tree/data/large")).unwrap().set_len(65 << 20).unwrap();
    project.write("tree/data/small", " small");
    project.write("tree/data/version", " 1");
    project.write("tree/result", "old");
    symlink("data/small", project.path("tree/alias")).unwrap();
    project.write("folder/sub/file", " input");
    project.write_script("folder/tool", "printf ' tool'");
    symlink(project.path("folder/sub/file"), project.path("folder/link")).unwrap();
    ["folder/empty", "seen"].iter().for_each(|name| fs::create_dir(project.path(name)).unwrap());
    project.run("app add app");
    project.run("version add app --bundle tree --run bin/run");
    let _server = project.serve();
    let mut client = StockClient::start(&project.url);
    let seen = project.path("seen");
    let submit = |options: &str| {
        project.run(&format!("submit --app app --output result --stdout printed {options} -- {{}} {}", seen.display()))
    };
    submit("-n 3 --fpops 1e9");
    client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    let mut finish = |tasks: usize| {
        let is_done = || {
            let states = project.states();
            assert!(!states.contains("failed"), "{}", project.run("batch show 1"));
            states == vec!["valid"; tasks].join(" ")
        };
        StockClient::work_until(slice::from_mut(&mut client), "the tasks", is_done);
    };
    let copy_of = |task: u32| PathBuf::from(project.read(&format!("seen/{task}")).trim());
    finish(3);
    assert!(copy_of(0) == copy_of(1) && copy_of(0) == copy_of(2));
    submit("--batch 1 --input in=folder/");
    finish(4);
    project.write("tree/data/version", " 2");
    project.run("version add app --bundle tree --run bin/run");
    submit("--batch 1");
    finish(5);
    let store = copy_of(4).parent().unwrap().to_owned();
    let copies = fs::read_dir(&store).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!((copies.count(), copy_of(4).exists()), (1, true));
    project.run("batch fetch 1 --to got");
    let printed = [0, 1, 2, 3, 4].map(|task| project.read(&format!("got/{task}/printed")));
    assert_eq!(printed[..3], ["good small small 1"; 3]);
    assert_eq!(printed[3..], ["good small small 1 input tool", "good small small 2"]);
    assert_eq!(project.read("got/4/result"), "new\n");

    client.call("project_detach", &[("project_url", &project.url)]);
    wait_until("the client to remove the project's folder", || !store.parent().unwrap().exists());
}

#[test]
fn folders_are_submitted_alike_from_here_and_from_afar() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("runs/r10/a", vec![0; 3 << 20]);
    project.write("runs/r2/a", "two");
    project.write("runs/Thumbs.db", "");
    project.write("shared/b", "b");
    project.write("job.toml", "[[action]]\nname = 'a'\napp = 'app'\ninput = ['shared/']\neach = 'in=runs/*/'\n");
    let token = project.run("token create --submitter project");
    let _server = project.serve();
    let remote = |line: &str, status| {
        expect(project.command(&format!("--server {} {line}", project.url)).env("MUSTER_TOKEN", token.trim()), status)
    };
    let submit = "submit --app app --quorum 1 --input shared --each in=runs --key k";
    assert_eq!(remote(submit, 0).0, "1\n");
    project.write("shared/b", "b");
    assert_eq!(project.run(submit), "1\n");
    project.write("shared/c", "");
    assert_mentions(&project.refusal(submit), &["another submission"]);

    let reply = Host::of_user(&project.url, "ann").call(2);
    assert_mentions(first(&reply, "command_line"), &["--folders=shared,in,"]);
    let disk: u64 = first(&reply, "rsc_disk_bound").parse().unwrap();
    assert!(disk > 1_000_000_000 + (3 << 20), "{disk}");
    assert_mentions(
        &remote("submit --app app --quorum 1 --input runs --disk 2M", 1).1,
        &["--disk is below the 3.0 MiB"],
    );
    assert_eq!(project.json("submit --file job.toml --quorum 1")["tasks"], 2);

    // The upload is stored as a plain file first, and then passed off as a folder.
    project.run("submit --app app --quorum 1 --input shared/b");
    let sha256 = "3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d";
    let order = json!({"allow_infeasible": true, "submissions": [{"app": "app", "inputs": [{"name": "in", "sha256": sha256, "folder": true}]}]});
    let headers = format!("Authorization: Bearer {}\r\nContent-Type: application/json\r\n", token.trim());
    let url = format!("{}api/v1/batches", project.url);
    let response = http::try_send(&url, &headers, Some(order.to_string().as_bytes())).unwrap();
    assert_eq!(response.status, 400);
    assert_mentions(&response.text(), &["in the input folder in", "not a whole gzipped tar file"]);
}

#[test]
fn a_working_copy_is_sent_without_its_history_or_secrets() {
    let project = Project::with_app(Backend::Sqlite);
    project.write_script("code/run", "echo sent $(find . -name .git -o -name .env -o -name kept | sort) end >&2");
    ["code/.git/config", "code/.env", "code/kept"].iter().for_each(|name| project.write(name, ""));
    for line in ["version add app --bundle code --run run", "submit --app app --input code"] {
        assert_mentions(&project.refusal(line), &["code/.env seems to hold a password", "code/.musterignore"]);
    }
    project.write("code/.musterignore", ".env\n");
    project.run("version add app --bundle code --run run");
    let tried = expect(project.command("try app --input code").env("TMPDIR", project.path("")), 0).0;
    assert_mentions(&tried, &["sent ./code/kept ./kept end"]);
}

#[test]
fn a_folder_needs_the_current_wrapper_and_names_that_every_host_can_hold() {
    let project = Project::with_app(Backend::Sqlite);
    ["good/a", "case/a", "case/A", "device/nul.txt", "leaving/a"].iter().for_each(|name| project.write(name, ""));
    symlink("../good", project.path("leaving/link")).unwrap();
    for (input, message) in [
        ("case", "differ only in case"),
        ("device", "Windows reserves"),
        ("leaving", "leaving/link -> ../good leads out of the folder"),
        ("good/..", "NAME=good/.."),
        ("good --output good", "good/, with a slash"),
    ] {
        assert_mentions(&project.refusal(&format!("submit --app app --input {input}")), &[message]);
    }
    assert_eq!(project.run("submit --app app --input good"), "1\n");
    project.sql("UPDATE versions SET package = json_remove(package, '$.wrapper_revision')");
    assert_mentions(&project.refusal("submit --app app --input good"), &["good is a folder", "version add --wrap"]);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    host.call(1);
    assert!(host.held.is_empty());
    assert_mentions(&project.run("explain --host 1"), &["input folder"]);
    project.run("version add app app.sh --wrap");
    host.take();
}
