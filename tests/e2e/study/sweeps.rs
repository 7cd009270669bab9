//! Tests sweeps: parameters, tables and lists of files in combination, and the placeholders that go with them.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::http::{self, all, first};
use crate::support::project::{Backend, Project, expect};
use muster_wrapper::group::Manifest;
use serde_json::{Value, json};

on_both_databases!(tasks_are_numbered_from_the_first_task);

fn call_api(project: &Project, token: &str, route: &str, body: Option<Value>) -> (u16, Value) {
    let headers = format!("Authorization: Bearer {token}\r\nContent-Type: application/json\r\n");
    let body = body.map(|body| body.to_string().into_bytes());
    let response = http::try_send(&format!("{}api/v1/{route}", project.url), &headers, body.as_deref()).unwrap();
    (response.status, serde_json::from_str(&response.text()).unwrap())
}

fn new_token(project: &Project) -> String {
    project.run("submitter add ada");
    project.run("token create --submitter ada").trim().into()
}

/// Returns these columns of a batch's index, with one line for each task.
fn index(project: &Project, batch: u32, columns: &[&str]) -> Vec<String> {
    project.run(&format!("batch fetch {batch} --to out{batch} --partial"));
    let mut reader = csv::Reader::from_path(project.path(&format!("out{batch}/index.csv"))).unwrap();
    let header = reader.headers().unwrap().clone();
    let positions = Vec::from_iter(columns.iter().map(|name| header.iter().position(|found| found == *name).unwrap()));
    let line = |row: csv::StringRecord| Vec::from_iter(positions.iter().map(|&position| &row[position])).join("|");
    reader.into_records().map(Result::unwrap).map(line).collect()
}

#[test]
fn every_way_of_submitting_makes_the_same_combinations_in_the_same_order() {
    let project = Project::with_app(Backend::Sqlite);
    for name in ["runs/pdb/x.pdb", "runs/pdb/y.pdb", "a/1.txt", "a/2.txt", "b/m.tar.gz", "b/n.tar.gz"] {
        project.write(name, format!("content of {name}"));
    }
    project.write("runs/t.csv", "name,heat\nx,1\ny,2\nx,3\n");
    project.write(
        "job.toml",
        "[default.action]\nparam = { z = [9] }\n[[action]]\nname = 'all'\napp = 'app'\nstdout = 'out'\n\
         table = 'runs/t.csv'\ninput = 'data/in.pdb=pdb/{name}.pdb'\neach = ['a=a', 'b']\nresources.quorum = 1\n\
         param = { z = ['1,5', 1.10], seed = '1..5' }\n\
         arguments = ['{heat}', '{input}', '{input.stem}', '{input2.stem}', '{input3.name}', '{z}', '{seed}']\n",
    );
    let submit = "submit --app app --quorum 1 --stdout out --table runs/t.csv --input data/in.pdb=pdb/{name}.pdb \
        --each a=a --each b --param 'z=\"1,5\",1.10' --param seed=09..08 \
        -- {heat} {input} {input.stem} {input2.stem} {input3.name} {z} {seed}";
    let token = new_token(&project);
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    host.call(0);
    let mut remote = project.command(&format!("--server {} {submit}", project.url));
    assert_eq!(expect(remote.env("MUSTER_TOKEN", &token), 0).0, "1\n");
    assert_eq!(expect(&mut project.command(submit), 0), ("2\n".into(), String::new()));

    let inputs_sent = |reply: &str| {
        let job = first(reply, "workunit");
        Vec::from_iter(all(job, "file_ref").into_iter().map(|file| {
            let mut described = all(reply, "file_info").into_iter();
            let info = described.find(|info| first(info, "name") == first(file, "file_name")).unwrap();
            format!("{}: {}", first(file, "open_name"), http::get(first(info, "url")).text())
        }))
    };
    project.run("batch cancel 2");
    host.call(1);
    host.call(1);
    assert_eq!(
        inputs_sent(&host.call(1)),
        ["a: content of a/1.txt", "m.tar.gz: content of b/m.tar.gz", "data/in.pdb: content of runs/pdb/x.pdb"]
    );

    project.run("submit --file job.toml --param seed=09..08");
    let mut expected = Vec::new();
    for (name, heat) in [("x", 1), ("y", 2), ("x", 3)] {
        for a in [1, 2] {
            for b in ["m", "n"] {
                for z in ["1,5", "1.10"] {
                    let files = format!("a/{a}.txt|b/{b}.tar.gz|runs/pdb/{name}.pdb");
                    let arguments = format!("{heat} a {a} {b}.tar {name}.pdb {z}");
                    expected.extend(["09", "08"].map(|seed| format!("{files}|{heat}|{z}|{seed}|{arguments} {seed}")));
                }
            }
        }
    }
    for batch in 1..=3 {
        let lines = index(&project, batch, &["input", "input2", "input3", "heat", "z", "seed", "arguments"]);
        assert_eq!(Vec::from_iter(lines.iter().map(|line| line.replace('\'', ""))), expected);
    }
    assert_eq!(
        call_api(&project, &token, "batches/1/tasks", None).1["tasks"][21]["cells"],
        json!({"name": "y", "heat": "2", "z": "1,5", "seed": "08", "input2": "b/n.tar.gz", "input3": "runs/pdb/y.pdb"})
    );
    project.run("audit");
}

#[test]
fn a_wrong_sweep_is_refused_with_its_cause_and_makes_nothing() {
    let project = Project::with_app(Backend::Sqlite);
    ["d/a", "d/b", "e/B"].iter().for_each(|name| project.write(name, name));
    project.write("t.csv", "file,input,gap\nd/a,1,d/a\nd/none,2,\n");
    project.write("job.toml", "[[action]]\nname = 'a'\napp = 'app'\n[action.param]\na = 1\nb = '1..x'\n");
    let long = "x".repeat(16_000);
    for (options, words) in [
        ("--param a=1..100000 --param b=1..1001", &["100000 × 1001 tasks", "at most 100000000"][..]),
        ("--param a=1 --param a=2", &["--param \"a\"", "once"]),
        ("--param a=1 -n 2", &["--ntasks", "--param"]),
        ("--param kelvin=1 -- {kelvn}", &["did you mean {kelvin}"]),
        ("--param a=1 --input x=d/{a}", &["--table", "--each"]),
        (&format!("--param a=s,{long},t --param b=s,{long},t -- {{a}} {{b}}"), &["a client allows only 30000"]),
        ("--each d --each e", &["would be called \"B\""]),
        ("--each x=d --each x/y=e", &["a file and a folder"]),
        ("--each d --table t.csv -- {file}", &["{input} stands for the file of --each"]),
        ("--table t.csv --input x={file}", &["row 2", "d/none", "cannot be read"]),
        ("--table t.csv --input x={gap}", &["row 2", "no value for {gap}"]),
        ("--table t.csv --input x={fil}", &["--input x={fil}", "did you mean {file}"]),
        ("--first-task 1000001", &["--first-task must be from 0"]),
        ("--file job.toml", &["job.toml:6: b: 1..x is not a range"]),
    ] {
        assert_mentions(&project.refusal(&format!("submit --app app {options}")), words);
    }
    let token = new_token(&project);
    let _server = project.serve_without_workers();
    let file = json!({"name": "a", "sha256": "0".repeat(64)});
    let table = json!({"columns": ["a"], "rows": [["1"], ["2"]]});
    for (mut submission, said) in [
        (json!({"params": [{"name": "a", "range": "1..1e29"}]}), "at most 100000000"),
        (json!({"params": [{"name": "a", "range": "1..2", "values": ["1"]}]}), "either values or a range"),
        (json!({"params": [{"name": "a", "values": []}]}), "no values"),
        (json!({"each": [file], "more_each": [[]]}), "empty list"),
        (json!({"table": table, "row_inputs": [[file]]}), "one file for each row"),
        (json!({"table": {"columns": ["a"], "rows": [["1"], []]}}), "one cell for each column"),
        (json!({"table": table, "row_inputs": [[{"name": "a", "path": "t.csv"}]]}), "unknown field"),
    ] {
        submission["app"] = "app".into();
        let (status, answer) = call_api(&project, &token, "batches", Some(json!({"submissions": [submission]})));
        assert!((400..500).contains(&status), "{answer}");
        assert_mentions(answer["error"].as_str().unwrap(), &[said]);
    }
    assert_eq!(project.list("batch list").len(), 0);
}

#[test]
fn cores_are_filled_in_for_the_host_that_gets_the_task() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let submit = "submit --app app --quorum 1 --scale 1_2_node --param 'x=\"{cores}\",\"{cores}\"'";
    project.run(&format!("{submit} -- -j{{cores}}x{{cores}} {{{{cores}}}} {{x}}"));
    for (mut host, cores) in Host::of_new_users::<2>(&project.url).into_iter().zip([4, 24]) {
        host.cores = cores;
        let half = cores / 2;
        let expected = format!("--arguments=-j{half}x{half},%7Bcores%7D,%7Bcores%7D,");
        assert_mentions(first(&host.call(1), "command_line"), &[&expected]);
    }

    project.run("submit --app app --quorum 1 -n 2 -c 3 --group 2 --output out -- {cores} {}");
    let reply = Host { cores: 8, ..Host::of_user(&project.url, "grouped") }.call(1);
    let file = all(&reply, "file_info").into_iter().find(|file| first(file, "url").contains("/groups/")).unwrap();
    let download = http::get(first(file, "url")).body;
    assert_eq!(first(file, "nbytes"), download.len().to_string());
    let mut archive = tar::Archive::new(&download[..]);
    let manifest = std::io::read_to_string(archive.entries().unwrap().next().unwrap().unwrap()).unwrap();
    assert_eq!(Manifest::parse(&manifest).unwrap().tasks[1].arguments, ["3", "1"]);
}

#[test]
fn try_runs_any_task_of_a_sweep() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("app", "echo \"$@\" $(cat in/name)");
    ["a", "b"].iter().for_each(|name| project.write(&format!("{name}/name"), name));
    project.write("t.csv", "folder\na\nb\n");
    let line = "try app --table t.csv --input in={folder} --param x=0..1..0.5 --first-task 1 --stdout out";
    let report = project.json(&format!("{line} --task 5 -- {{}} {{x}} {{cores}}"));
    assert_eq!(report["runs"][0]["outputs"][0]["file"]["start"].as_str().unwrap().trim(), "5 0.5 1 b");
    assert_mentions(&project.refusal(&format!("{line} --task 0")), &["6 tasks, counted from 1"]);
}

fn tasks_are_numbered_from_the_first_task(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 2 --first-task 1 -- {}");
    assert_mentions(&project.refusal("submit --app app --batch 1 --first-task 1"), &["--first-task", "--batch"]);
    project.run("submit --app app --batch 1 -- {}");
    assert_eq!(index(&project, 1, &["task", "arguments"]), ["1|1", "2|2", "3|3"]);
    project.run("batch cancel 1");
    assert_eq!(index(&project, 1, &["state"]), ["cancelled"; 3]);
    project.run("audit");
}

#[test]
fn a_dry_run_shows_the_limits_and_marks_the_defaults() {
    let project = Project::with_app(Backend::Sqlite);
    let dry_run = |options| project.run(&format!("submit --app app --dry-run -v {options}"));
    assert_mentions(
        &dry_run(""),
        &["--deadline = 7.0 days, by default", "--max-output = 100.0 MiB, by default", "--disk = "],
    );
    assert_mentions(&dry_run("-t 5d --max-output 1G"), &["--deadline = 10.0 days, twice --time-limit", "= 1.0 GiB\n"]);
}
