//! Tests batches that wait for other batches and take their outputs.

use crate::support::bucket::Bucket;
use crate::support::host::Host;
use crate::support::http::{self, all, first};
use crate::support::project::{Backend, Project, Server, expect};
use crate::support::{assert_mentions, wait_until};
use serde_json::json;
use std::collections::BTreeMap;
use std::io::Read;

on_both_databases!(outputs_pass_through_three_stages_and_follow_a_rerun);

const STUDY: &str = r#"
[default.action]
app = "app"
output = ["out"]

[[action]]
name = "summarise"
input = ["all=batch:compute/out"]
disk = "10M"

[[action]]
name = "compute"
each = "in=batch:prepare/out"
param = { seed = "1..2" }
arguments = ["{kelvin}", "{seed}", "{input}"]

[[action]]
name = "prepare"
param = { kelvin = "280,300" }
arguments = ["{kelvin}"]
"#;

/// A trusted project with one host. Its workers run only when the test says so.
struct Study {
    project: Project,
    host: Host,
    _server: Server,
}

/// What a host was sent for one task.
struct Sent {
    job: String,
    disk: f64,
    inputs: BTreeMap<String, Vec<u8>>,
}

impl Study {
    fn new(backend: Backend, flags: &str) -> Study {
        let project = Project::init(backend, &format!("--trusted {flags}"));
        project.configure("<max_inline_output>0</max_inline_output>");
        project.add_app("app", "true");
        let server = project.serve_without_workers();
        let key = project.json("user add me@example.org")["key"].as_str().unwrap().to_owned();
        Study { host: Host::with_key(&project.url, &key, "pc"), project, _server: server }
    }

    fn work(&self) {
        for worker in ["validate", "assimilate", "release-tasks"] {
            self.project.run(worker);
        }
    }

    /// Takes the next task, downloads its inputs and answers it.
    fn answer(&mut self, content: &str) -> Sent {
        let reply = self.host.call(1);
        let task = self.host.held.first().unwrap_or_else(|| panic!("no task came: {reply}")).clone();
        let workunit = first(&reply, "workunit");
        let download = |reference: &str| {
            let name = first(reference, "file_name");
            let file = all(&reply, "file_info").into_iter().find(|file| first(file, "name") == name).unwrap();
            (first(reference, "open_name").to_owned(), http::get(first(file, "url")).body)
        };
        let inputs = all(workunit, "file_ref").into_iter().map(download).collect();
        self.host.compute(&task, content);
        self.host.call(0);
        Sent { job: task.job, disk: first(workunit, "rsc_disk_bound").parse().unwrap(), inputs }
    }

    fn assert_nothing_to_send(&mut self) {
        let reply = self.host.call(1);
        assert!(self.host.held.is_empty(), "{reply}");
    }

    /// Returns the batch's counts of validated, waiting and held tasks.
    fn counts(&self, batch: u32) -> [u64; 3] {
        let details = self.project.json(&format!("batch show {batch}"));
        ["validated", "waiting", "held"].map(|key| details[key].as_u64().unwrap())
    }

    fn kept_outputs(&self, batch: u32) -> usize {
        self.project.run("delete-files");
        let of_batch = format!("SELECT id FROM jobs WHERE batch_id = {batch}");
        self.project.sql(&format!("SELECT 1 FROM outputs WHERE NOT deleted AND job_id IN ({of_batch})"))
    }
}

impl Sent {
    /// Returns the files of the task's only input, which must be a folder.
    fn folder(&self) -> BTreeMap<String, String> {
        let [archive] = Vec::from_iter(self.inputs.values())[..] else { panic!("{:?}", self.inputs.keys()) };
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).entries().unwrap() {
            let mut entry = entry.unwrap();
            let path = entry.path().unwrap().display().to_string();
            entry.read_to_string(files.entry(path).or_default()).unwrap();
        }
        files
    }
}

fn outputs_pass_through_three_stages_and_follow_a_rerun(backend: Backend) {
    let bucket = (backend == Backend::Postgres).then(Bucket::new);
    let storage = bucket.as_ref().map(|bucket| format!("--storage {}", bucket.url()));
    let mut study = Study::new(backend, &storage.unwrap_or_default());
    study.project.write("study.toml", STUDY);
    for _ in 0..2 {
        assert_eq!(study.project.run("submit --file study.toml --key once"), "3\n2\n1\n");
    }
    study.work();
    assert_eq!([2, 3].map(|batch| study.counts(batch)), [[0, 4, 0], [0, 1, 0]]);
    study.project.run("audit");

    // The first parent's children start while the second parent has not run.
    study.answer("cold");
    study.work();
    assert_eq!(study.counts(2), [0, 2, 0]);
    assert_eq!(study.answer("warm").job, "app_1_1");
    study.work();
    for (task, parent) in ["cold", "cold", "warm", "warm"].into_iter().enumerate() {
        let sent = study.answer(&format!("energy {task}"));
        assert_eq!((sent.job, &sent.inputs["in"][..]), (format!("app_2_{task}"), parent.as_bytes()));
    }
    study.assert_nothing_to_send();
    study.work();
    let summary = study.answer("mean");
    let folder = summary.folder();
    assert_eq!(Vec::from_iter(folder.keys()), ["0/out", "1/out", "2/out", "3/out", "index.csv"]);
    assert_eq!(folder["3/out"], "energy 3");
    let index = Vec::from_iter(folder["index.csv"].lines());
    assert_eq!([index[0], index[3]], ["task,state,input,arguments,kelvin,seed", "2,validated,,300 1 in,300,1"]);
    assert!(summary.disk > f64::from(10 << 20), "the bound must allow for the folder");
    study.work();
    study.project.run("batch wait 3");

    // All that came from a task's answer is dropped with it, before the command returns.
    study.project.run("batch retry 1 --task 1");
    assert_eq!([2, 3].map(|batch| study.counts(batch)), [[2, 2, 0], [0, 1, 0]]);
    study.answer("warmer");
    study.work();
    for _ in 0..2 {
        assert_eq!(study.answer("new energy").inputs["in"], b"warmer");
    }
    study.work();
    let folder = study.answer("new mean").folder();
    assert_eq!([&folder["1/out"], &folder["2/out"]], ["energy 1", "new energy"]);
    study.work();
    study.project.run("audit");
    for batch in 1..=3 {
        study.project.run(&format!("batch retire {batch} --force"));
    }
    study.project.run("delete-files");
    assert_eq!(study.project.sql("SELECT 1 FROM download_uses WHERE batch_id IS NOT NULL"), 0);
}

#[test]
fn a_failed_parent_holds_every_later_stage_until_it_is_retried() {
    let mut study = Study::new(Backend::Sqlite, "");
    study.project.run("submit --app app -n 2 --output out");
    study.project.run("submit --app app --each batch:1/out --output next");
    study.answer("fine");
    study.project.sql("UPDATE jobs SET max_errors = 0 WHERE batch_id = 1");
    let failing = study.host.take();
    study.host.finish(&failing, 1, "it went wrong");
    study.host.call(0);
    assert!(!study.project.run("batch show 2").contains("held"));
    study.work();
    let (_, warning) = expect(&mut study.project.command("submit --app app --each batch:2/next --output last"), 0);
    assert_mentions(&warning, &["will be held"]);
    study.project.run("submit --app app --after 3");
    study.work();
    assert_eq!([2, 3, 4].map(|batch| study.counts(batch)), [[0, 0, 1], [0, 1, 1], [0, 0, 1]]);
    assert_mentions(&study.project.refusal("batch wait 4"), &["batch 1, which batch 2 waits for,", "batch retry 1`"]);
    study.project.run("audit");

    study.project.run("batch retry 1");
    assert_eq!([2, 3, 4].map(|batch| study.counts(batch)), [[0, 1, 0], [0, 2, 0], [0, 1, 0]]);
    study.project.run("batch pause 1");
    assert_mentions(&study.project.run("batch show 4"), &["Batch 1, which this one waits for: The batch is paused"]);
    study.project.run("batch resume 1");

    assert_eq!(study.answer("mended").job, "app_1_1");
    study.project.run("submitter set project --max-storage 1B");
    study.work();
    assert_eq!(study.counts(2), [0, 1, 0]);
    assert_mentions(&study.project.run("batch show 2"), &["storage quota"]);
    study.project.run("submitter set project --max-storage 1G");
    study.work();
    assert_eq!(study.counts(2), [0, 0, 0]);

    study.project.run("batch cancel 3");
    study.work();
    assert_eq!([3, 4].map(|batch| study.counts(batch)), [[0, 0, 0], [0, 0, 1]]);
    assert_mentions(&study.project.run("batch show 4"), &["batch 3 was cancelled", "batch cancel 4`"]);
    assert_mentions(&study.project.refusal("submit --app app --after 3"), &["--after", "could never start"]);
    study.project.run("audit");
}

#[test]
fn outputs_stay_while_a_child_needs_them_and_a_lost_one_holds_its_child() {
    let mut study = Study::new(Backend::Sqlite, "");
    study.project.run("submit --app app -n 2 --output out");
    study.project.run("submit --app app");
    study.project.run("submit --app app --each in=batch:1/out --after 2 --output out");
    study.project.run("submit --app app --input all=batch:1/out --after 3 --output out");
    study.answer("kept");
    study.answer("lost");
    study.work();
    study.project.run("batch fetch 1 --to got --delete");
    assert_eq!(study.kept_outputs(1), 2);
    let uploads = study.project.files("project/files/upload");
    let lost = uploads.iter().find(|path| std::fs::read(path).unwrap() == b"lost").unwrap();
    std::fs::remove_file(lost).unwrap();

    study.answer("");
    study.work();
    assert_eq!([3, 4].map(|batch| study.counts(batch)), [[0, 0, 1], [0, 0, 1]]);
    assert_mentions(&study.project.run("batch show 4"), &["task 1 of batch 1", "lost or damaged"]);
    assert_eq!(study.answer("done").inputs["in"], b"kept");
    std::fs::write(lost, "lost").unwrap();
    study.project.run("batch retry 3");
    study.work();
    assert_eq!(study.answer("done").inputs["in"], b"lost");

    study.project.run("batch retire 1");
    assert_eq!(study.kept_outputs(1), 2);
    study.project.run("batch cancel 4");
    study.work();
    wait_until("the outputs to be deleted", || study.kept_outputs(1) == 0);
    study.project.run("audit");
}

#[test]
fn each_lost_output_is_named_in_turn_and_a_child_keeps_the_one_that_it_got() {
    let mut study = Study::new(Backend::Sqlite, "");
    study.project.run("submit --app app -n 2 --output out");
    study.answer("lost");
    study.answer("lost");
    study.work();
    study.project.files("project/files/upload").iter().for_each(|path| std::fs::remove_file(path).unwrap());
    study.project.run("submit --app app --output out");
    study.project.run("submit --app app --each in=batch:1/out --input all=batch:2/out --output out");
    study.answer("shared");
    study.work();
    for task in [1, 0] {
        assert_mentions(&study.project.run("batch show 3"), &[&format!("batch retry 1 --task {task}")]);
        study.project.run(&format!("batch retry 1 --task {task}"));
        study.answer("own");
        study.work();
        study.answer("first");
        study.work();
    }
    study.project.run("batch fetch 1 --to got --delete");
    assert_eq!(study.kept_outputs(1), 0);

    study.project.run("batch retry 2 --task 0");
    study.answer("shared anew");
    study.work();
    assert_eq!(study.counts(3), [0, 0, 0]);
    study.project.run("delete-files");
    assert_eq!(study.answer("second").inputs["in"], b"own");
    study.project.run("audit");
}

#[test]
fn a_stage_that_cannot_work_is_refused_and_makes_nothing() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submitter add ada");
    project.run("submit --app app --name first --param x=1,2 --output out -- {x}");
    project.run("submit --app app --after first");
    project.write("study.toml", STUDY.replace("batch:compute/out", "batch:compute/typo"));
    project.write("cycle.toml", STUDY.replace("name = \"prepare\"", "name = \"prepare\"\nafter = [\"summarise\"]"));
    for (line, words) in [
        ("submit --file study.toml", "in the action summarise: --input: the stage compute has no output \"typo\""),
        ("submit --file study.toml --action compute", "no batch named \"prepare\""),
        ("submit --file cycle.toml", "summarise waits for compute waits for prepare waits for summarise"),
        ("submit --app app --batch 1 --after 2", "cycle"),
        ("submit --app app --each in=batch:1", "NAME=batch:ID/OUTPUT"),
        ("submit --app app --each ../in=batch:1/out", "another name"),
        ("submit --app app --each in=batch:1/out --input in=batch:1/out", "rename one"),
        ("submit --app app --each a=batch:1/out --each b=batch:2/out", "from one batch"),
        ("submit --app app --each in=batch:1/out --param x=3 -- {x}", "from their parents"),
        ("submit --app app --each in=batch:1/out -n 5", "how many tasks"),
        ("try --app app --each in=batch:1/out", "in comes from another batch"),
    ] {
        assert_mentions(&project.refusal(line), &[words]);
    }
    let _server = project.serve_without_workers();
    let token = project.run("token create --submitter ada");
    let mut as_ada = project.command(&format!("--server {} submit --app app --each in=batch:1/out", project.url));
    assert_mentions(&expect(as_ada.env("MUSTER_TOKEN", token.trim()), 1).1, &["--each: there is no batch 1"]);
    let forecast = project.json("submit --app app --dry-run --each in=batch:first/out -- {x} {input}");
    assert_eq!([&forecast["tasks"], &forecast["example"]["arguments"]], [&json!(2), &json!(["1", "in"])]);
    assert_eq!(project.list("batch list").len(), 2);
}
