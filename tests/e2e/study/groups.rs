//! Tests that short tasks travel in groups, and that each keeps its own outputs, state and retry.

use crate::support::host::{Host, Task};
use crate::support::http::{self, all, first};
use crate::support::project::{Backend, Project};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, wait_until};
use muster_wrapper::group::Manifest;
use std::io::Read;
use std::slice;

on_both_databases!(a_groups_upload_becomes_its_members_outputs_whatever_interrupts_it);

#[test]
fn a_stock_client_runs_a_group_in_which_one_task_fails_alone() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    let fixed = project.path("fixed");
    let check = format!("[ $1 != 2 ] || [ -e {} ] || {{ echo bad seed >&2; exit 3; }}", fixed.display());
    project.add_app("join", &format!("{check}\n[ ! -e out ] && cat shared in > out"));
    project.write("shared", "shared ");
    (0..5).for_each(|task| project.write(&format!("in{task}"), task.to_string()));
    project.run("submit --app join --each in=in* --input shared --output out --group 5 -- {}");
    let _server = project.serve();
    let mut client = StockClient::start(&project.url);
    client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    let mut work_until = |validated: u64| {
        let is_done = || project.sql(&format!("SELECT 1 FROM batches WHERE validated = {validated}")) == 1;
        StockClient::work_until(slice::from_mut(&mut client), "the tasks to be validated", is_done);
    };
    work_until(4);
    assert_mentions(&project.run("batch show 1"), &["groups of up to 5", "exited with status 3", "bad seed"]);

    project.write("fixed", "");
    project.run("batch retry 1");
    work_until(5);
    project.run("batch fetch 1 --to results");
    for task in 0..5 {
        assert_eq!(project.read(&format!("results/{task}/out")), format!("shared {task}"));
    }
    assert_eq!(client.log().matches("Starting task").count(), 2);
    project.run("audit --contents");
}

/// Returns a member's part of a group's upload, for a task that wrote its one output.
fn success(output: &str) -> String {
    format!("0.05 0.05 1000 0 succeeded {}\n{output}", output.len())
}

/// Asks for one result, and returns it with the URL of its download and the entries of that tar file.
fn take_group(host: &mut Host) -> (Task, String, Vec<String>) {
    let reply = host.call(1);
    let file = all(&reply, "file_info").into_iter().find(|file| first(file, "url").contains("/groups/")).unwrap();
    let download = http::get(first(file, "url")).body;
    assert_eq!(first(file, "nbytes"), download.len().to_string());
    let mut archive = tar::Archive::new(&download[..]);
    let read = |entry: std::io::Result<tar::Entry<'_, _>>| {
        let mut text = String::new();
        entry.unwrap().read_to_string(&mut text).unwrap();
        text
    };
    let entries = archive.entries().unwrap().map(read).collect();
    let rest = http::try_send(first(file, "url"), "Range: bytes=1537-\r\n", None).unwrap();
    assert_eq!((rest.status, &rest.body[..]), (206, &download[1537..]));
    (host.held.last().unwrap().clone(), first(file, "url").into(), entries)
}

fn a_groups_upload_becomes_its_members_outputs_whatever_interrupts_it(backend: Backend) {
    let project = Project::init(backend, "");
    project.add_app("app", "true");
    (0..3).for_each(|task| project.write(&format!("in{task}"), format!("input {task}")));
    project.run("submit --app app --each in=in* --output out --max-output 4K --group 3 -t 10s -- {}");
    let mut server = project.serve();
    let [mut ann, mut ben] = Host::of_new_users(&project.url);
    let (group, url, entries) = take_group(&mut ann);
    let manifest = Manifest::parse(&entries[0]).unwrap();
    assert_eq!((&manifest.tasks[2].arguments[..], manifest.tasks[2].time_limit), (&["2".to_owned()][..], Some(10.0)));
    assert_eq!(entries[1..], ["input 0", "input 1", "input 2"]);

    // The upload is stored but its split fails, and then the server is killed, twice.
    let large = "x".repeat(3000);
    let results = [success("a"), success(&large), success("c")].concat();
    let upload = group.outputs[0].upload(results.as_bytes(), 0);
    project.forbid("INSERT", "group_results");
    assert_eq!(ann.upload(&upload).0, 1);
    let download = http::get(&url).body;
    server.kill();
    project.allow();
    // A stage raises its disk bound like this while its groups are out.
    project.sql("UPDATE submissions SET disk = disk + 1");
    server = project.serve();
    assert!(http::get(&url).body == download);
    assert_eq!(ann.query_uploaded_bytes(&group.outputs[0]), results.len());
    assert_eq!(ann.upload(&upload).0, 0);
    server.kill();
    let _server = project.serve();
    ann.finish(&group, 0, "");
    let mut unanswered = ann.clone();
    ann.call(0);
    unanswered.sequence = ann.sequence;
    unanswered.call(0);
    assert_eq!(http::get(&url).status, 404);

    // The second member's output breaks its limit, so the last two count as not run. The same host may run them again.
    let (group, ..) = take_group(&mut ben);
    ben.compute(&group, [success("a"), success(&"x".repeat(5000)), success("c")].concat());
    let (group, _, entries) = take_group(&mut ben);
    assert_eq!(entries[1..], ["input 1", "input 2"]);
    ben.compute(&group, [success(&large), success("c")].concat());
    ben.call(0);

    project.run("batch wait 1");
    project.run("batch fetch 1 --to results");
    assert_eq!([0, 1, 2].map(|task| project.read(&format!("results/{task}/out"))), ["a", large.as_str(), "c"]);
    assert_eq!(project.sql("SELECT 1 FROM group_results UNION ALL SELECT 1 FROM host_errors"), 0);
    assert_eq!(project.sql("SELECT 1 FROM instances WHERE credit > 0 AND credit < 0.001"), 6);
    project.run("audit --contents");
}

#[test]
fn measured_times_start_the_grouping_of_a_batch() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("app", "true");
    project.configure("<max_wus_new_account>30</max_wus_new_account>");
    project.run("submit --app app -n 2000 --quorum 1");
    let _server = project.serve();
    let mut host = Host { cores: 4, ..Host::of_user(&project.url, "ann") };
    host.call(4);
    assert!(project.json("batch show 1").get("group_note").is_none());
    // A time is believed only up to that since the task was sent.
    project.sql("UPDATE instances SET sent_at = sent_at - 1000");
    for task in host.held.clone() {
        host.finish(&task, 0, "wrapper: it used 0.250000 s, 0.250000 s of CPU and 1000 bytes of memory");
    }
    host.call(4);
    assert_mentions(&project.run("batch show 1"), &["about 250 ms", "groups of about 180"]);
    assert_eq!((host.held.len(), project.sql("SELECT 1 FROM instances WHERE state = 'in_progress'")), (4, 4 * 180));
    // The jobs of a failed group are grouped again at once, although the batch has no open queue.
    for _ in 0..12 {
        host.call(4);
    }
    assert_eq!(project.sql("SELECT 1 FROM queues WHERE open"), 0);
    host.finish(&host.held[0].clone(), 1, "");
    host.call(1);
    assert_eq!(project.sql("SELECT 1 FROM instances WHERE number = 1 AND group_place IS NOT NULL"), 32);
    wait_until("the first tasks to be validated", || project.sql("SELECT 1 FROM batches WHERE validated = 4") == 1);
    project.run("audit");
}

#[test]
fn a_size_that_cannot_be_kept_is_refused() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("app", "true");
    project.run("app add plain");
    project.run("version add plain app.sh");
    project.write("jobs.toml", "[[action]]\nname = \"a\"\napp = \"plain\"\ngroup = 4\n");
    project.write("empty.toml", "[[action]]\nname = \"a\"\napp = \"app\"\ngroup = 0\n");
    for (options, reason) in [
        ("--file empty.toml", "from 1 to 1000"),
        ("--app app --group 4 -N 2", "--group cannot go with tasks that"),
        ("--file jobs.toml", "version add --wrap"),
    ] {
        assert_mentions(&project.refusal(&format!("submit {options}")), &[reason]);
    }
    assert_eq!(project.sql("SELECT 1 FROM batches"), 0);
}
