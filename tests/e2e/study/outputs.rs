//! Tests outputs that are folders or patterns, that lie in subfolders, or that are inputs too.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, TestDir, expect};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, packed_output};
use serde_json::Value;
use std::{fs, slice};

const PROGRAM: &str = "mkdir -p results/sub results/empty logs; echo $1 > results/sub/seed; echo $$ > results/log
    echo new > new.dat; echo changed >> state.dat; echo counted >> count; echo added > data/added; echo printed";

/// Lists a folder's files as `path=content`.
fn contents(dir: &TestDir, folder: &str) -> String {
    let mut files = dir.files(folder);
    files.sort();
    let describe = |path: &std::path::PathBuf| {
        let name = path.strip_prefix(dir.path(folder)).unwrap().display();
        format!("{name}={}", fs::read_to_string(path).unwrap().trim().replace('\n', ","))
    };
    Vec::from_iter(files.iter().map(describe)).join(" ")
}

#[test]
fn the_stock_client_returns_folders_patterns_and_changed_inputs() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.add_app("app", &PROGRAM.replace("$$", "log"));
    ["in.dat", "state.dat", "count", "data/given"].iter().for_each(|name| project.write(name, "given\n"));
    project.write(
        "job.toml",
        "[[action]]\nname = 'a'\napp = 'app'\ninput = ['in.dat', 'state.dat', 'count', 'data']\narguments = ['7']\n\
         output = ['results/', 'results/log', '*.dat', '*.csv', 'count', 'data/']\noptional = ['*.csv']\n\
         stdout = 'logs/out'\nfpops = 1e9\n",
    );
    let token = project.run("token create --submitter project");
    let _server = project.serve();
    let mut client = StockClient::start(&project.url);
    let remote = |line: &str| {
        expect(project.command(&format!("--server {} {line}", project.url)).env("MUSTER_TOKEN", token.trim()), 0)
    };
    remote("submit --file job.toml");
    remote("submit --app app --input data --output results --fpops 1e9");
    client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    StockClient::work_until(slice::from_mut(&mut client), "the tasks", || project.states().starts_with("valid failed"));
    remote("batch fetch 1 --to got");
    assert_eq!(
        contents(&project, "got/0"),
        "count=given,counted data/added=added data/given=given logs/out=printed new.dat=new results/log=log \
         results/sub/seed=7 state.dat=given,changed"
    );
    assert!(project.path("got/0/results/empty").is_dir());
    assert_mentions(&project.run("batch show 2"), &["cannot return results: it is a folder; name the output results/"]);
}

#[test]
fn answers_are_compared_file_by_file_and_a_difference_names_its_file() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --output out/");
    let _server = project.serve_without_workers();
    let [mut ann, mut ben] = Host::of_new_users(&project.url);
    ann.answer(packed_output(&[("a", "same"), ("sub/b", "energy\n1.0\n")]));
    ben.answer(packed_output(&[("./sub/b", "energy\n1.0000001\n"), ("./a", "same")]));
    project.run("validate");
    assert_mentions(&project.run("batch show 1"), &[r#"in out/sub/b at line 2: "1.0" against "1.0000001""#]);
    project.run("batch fetch 1 --to got --partial");
    assert_eq!(
        contents(&project, "got/differing/0"),
        "0/out/a=same 0/out/sub/b=energy,1.0 1/out/a=same 1/out/sub/b=energy,1.0000001"
    );
    project.run("app set app --validator numeric");
    project.run("validate");
    assert!(project.states().starts_with("valid valid"), "{}", project.states());

    project.write_script("project/bin/has_a", r#"test -f "$1/a.dat""#);
    project.write_script("project/bin/same", r#"diff -r "$1" "$2""#);
    project.write_script("project/bin/keep", r#"mv "$2" ../kept"#);
    project.add_app("scripted", "true");
    project.run("app set scripted --init-script has_a --compare-script same --assimilator keep");
    project.run("submit --app scripted --output '*.dat'");
    ann.answer(packed_output(&[("a.dat", "1"), ("b.dat", "2")]));
    ben.answer(packed_output(&[("b.dat", "2"), ("a.dat", "1")]));
    project.run("validate");
    project.run("assimilate");
    assert_eq!(contents(&project, "project/kept"), "a.dat=1 b.dat=2");
}

#[test]
fn a_flawed_archive_is_never_valid_even_if_nothing_is_compared() {
    let project = Project::with_app(Backend::Sqlite);
    project.write_script("project/bin/note", "echo ran >> ../scripts");
    project.run("app set app --quorum 1 --init-script note");
    project.run("submit --app app --output '*.dat' --no-validate '*.dat' --max-output 1K");
    let _server = project.serve_without_workers();
    let answers = [
        packed_output(&[("../a.dat", "outside")]),
        packed_output(&[("a.dat", &"0".repeat(1025))]),
        packed_output(&[("a.dat", ""), (".profile", "")]),
        packed_output(&[("a.dat", &"0".repeat(1024))]),
    ];
    for (host, answer) in Host::of_new_users::<4>(&project.url).iter_mut().zip(answers) {
        host.answer(answer);
        project.run("validate");
    }
    assert_eq!(project.states(), "rejected rejected rejected valid");
    assert_eq!(project.read("project/scripts"), "ran\n");
}

#[test]
fn a_repeated_fetch_keeps_the_users_files_and_sets_aside_a_withdrawn_answer() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --quorum 1 --output out/ --optional out/");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    let fetch =
        |options: &str, status| expect(&mut project.command(&format!("batch fetch 1 --to got {options}")), status).1;
    let mut answer = |files: Option<&[(&str, &str)]>| {
        let task = host.take();
        match files {
            Some(files) => host.compute(&task, packed_output(files)),
            None => host.finish(&task, 0, ""),
        }
        host.call(0);
        project.run("validate");
    };
    answer(Some(&[("a", "1"), ("b", "2"), ("d/c", "3")]));
    assert_eq!(fetch("", 0), "");
    project.write("got/0/out/a", "edited");
    project.write("got/0/out/mine", "mine");
    fs::remove_file(project.path("got/0/out/b")).unwrap();
    assert_mentions(&fetch("", 0), &["is kept as got/0/out/a.~1~"]);
    assert_eq!(contents(&project, "got/0/out"), "a=1 a.~1~=edited b=2 d/c=3 mine=mine");

    project.run("batch retry 1 --task 0");
    answer(Some(&[("a", "1"), ("d", "4")]));
    assert_mentions(&fetch("", 0), &["b.~1~, and likewise 2 more files of out/"]);
    assert_eq!(contents(&project, "got/0/out"), "a=1 a.~1~=edited b.~1~=2 d=4 d.~1~/c.~1~=3 mine=mine");

    project.run("batch retry 1 --task 0");
    answer(None);
    fetch("", 0);
    assert!(!project.path("got/0/out/d").exists() && project.path("got/0/out/mine").exists());

    project.run("batch retry 1 --task 0");
    answer(Some(&[("e", "5")]));
    fetch("--delete", 0);
    project.run("assimilate");
    project.run("delete-files");
    assert_eq!(fetch("", 0), "");
    project.write("got/0/out/e", "edited");
    assert_mentions(&fetch("", 1), &["the project deleted it"]);
    assert_eq!(project.read("got/0/out/e"), "edited");
}

#[test]
fn a_local_run_unpacks_compares_and_adopts_folders() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("app", &format!("mkdir -p data; {PROGRAM}"));
    let tried = |options: &str, status| {
        let mut command = project.command(&format!("try app --json {options}"));
        serde_json::from_str::<Value>(&expect(command.env("TMPDIR", project.path("")), status).0).unwrap()
    };
    let report = tried("--output results/ --output '*.dat' --twice -- 7", 1);
    assert_mentions(report["agreement"]["difference"].as_str().unwrap(), &["in results/log at line 1"]);
    let kept = &report["runs"][0]["outputs"][0]["file"];
    assert_eq!(kept["files"], 2);
    assert_eq!(project.read(&format!("{}/sub/seed", kept["path"].as_str().unwrap())), "7\n");
    assert_eq!(report["runs"][0]["other_files"].as_array().unwrap().len(), 2, "{report:#}");

    assert_mentions(
        &tried("--output results/ --max-output 3B", 1).to_string(),
        &["above its limit", "--max-output 1M"],
    );
    assert_mentions(&tried("--output results", 1)["failures"].to_string(), &["name the output results/"]);
    assert_mentions(&tried("", 0)["commands"].to_string(), &["--output data/ --output results/ --output count"]);
}

#[test]
fn outputs_that_could_not_work_are_refused() {
    let project = Project::with_app(Backend::Sqlite);
    ["in", "data/a"].iter().for_each(|name| project.write(name, ""));
    for (options, message) in [
        ("--output ./out/", "leave out the ./"),
        ("--output out --output out/", "a file and a folder"),
        ("--output '*' --output '*'", "twice"),
        ("--stdout '*.log'", "--stdout is one file"),
        ("--input in --stdout in", "would empty the input"),
        ("--input in --output IN", "two files"),
        ("--input in --output in/", "a file and a folder"),
        ("--input data --output data", "write --output data/"),
    ] {
        assert_mentions(&project.refusal(&format!("submit --app app {options}")), &[message]);
    }
    assert_eq!(project.run("submit --app app --each in=data --output in --output '*.a' --output '*.A'"), "1\n");
    project.sql("UPDATE versions SET package = json_remove(package, '$.wrapper_revision')");
    assert_mentions(&project.refusal("submit --app app --output out/"), &["output out/", "version add --wrap"]);
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    host.call(1);
    assert!(host.held.is_empty());
}
