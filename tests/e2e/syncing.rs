//! Tests `version sync`, which adds apps and versions from BOINC's folder layout.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::http::{all, first, get};
use crate::support::project::{Backend, Project, expect};
use crate::support::stock_client::StockClient;
use muster_protocol::platforms::native;
use serde_json::{Value, json};
use std::fs;

on_both_databases!(valid_versions_are_added_once_and_the_rest_are_explained);

const PROGRAM: &str = "#!/bin/sh\n: API_VERSION_%s API_VERSION_7.16.5\n: > boinc_finish_called\n";

fn list_app(project: &Project, more: &str) {
    project.write("project/project.xml", format!("<boinc>\n<app><name>fold</name>{more}</app>\n</boinc>\n"));
}

/// Returns the path of a file in a version for this machine's platform. `file` may start with a plan class.
fn path(version: &str, file: &str) -> String {
    let slash = if file.starts_with("__") { "" } else { "/" };
    format!("project/apps/fold/{version}/{}{slash}{file}", native().unwrap())
}

#[test]
fn a_stock_client_runs_a_synced_version_that_was_signed_elsewhere() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    list_app(&project, "<user_friendly_name>Folding</user_friendly_name>");
    // A link in BOINC's format is a file that names the real one.
    let program = "#!/bin/sh\nreal() { sed 's/<[^>]*>//g' \"$1\"; }
        { cat table; cat \"$(real lib)\"; \"$(real helper_1)\"; } > out; : > boinc_finish_called\n";
    project.write(&path("1.5", "fold_1.05"), program);
    project.write(&path("1.5", "table_v2"), "rows ".repeat(1000));
    project.write(&path("1.5", "lib/data_v1"), "linked ");
    project.write_script(&path("1.5", "helper_1"), "printf unlisted");
    fs::remove_file(project.path(&path("1.5", "helper_1.text"))).unwrap();
    project.write(
        &path("1.5", "version.xml"),
        "<version>
            <file><physical_name>table_v2</physical_name><logical_name>table</logical_name><copy_file/><gzip/></file>
            <file><physical_name>fold_1.05</physical_name><main_program>1</main_program><gzip/></file>
            <file><physical_name>lib/data_v1</physical_name><logical_name>lib</logical_name></file>
            <dont_throttle/>
        </version>",
    );
    fs::rename(project.path("project/keys/code_sign_private"), project.path("key")).unwrap();
    let refusal = project.refusal("version sync");
    let sign = refusal.split('`').nth(1).unwrap().replace("muster sign --key code_sign_private", "sign --key key");
    project.run(&sign);
    project.run("version sync");
    project.run("submit --app fold --output out");
    let _server = project.serve();

    let mut client = [StockClient::start(&project.url)];
    client[0].attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    StockClient::work_until(&mut client, "the batch to end", || project.json("batch show 1")["state"] != "running");
    assert_eq!(project.states(), "valid", "{}", client[0].log());
    project.run("batch fetch 1 --to out");
    assert_eq!(project.read("out/0/out"), "rows ".repeat(1000) + "linked unlisted");
    assert_mentions(&client[0].call("get_state", &[]), &["Folding", "<dont_throttle/>", "<version_num>105<"]);

    // The backup includes the version's compressed copies too.
    ["backup copy.tar", "restore copy.tar --into copy", "-C copy audit"].iter().for_each(|line| _ = project.run(line));
    assert_eq!(project.files("copy/files/download").len(), 6);
}

fn valid_versions_are_added_once_and_the_rest_are_explained(backend: Backend) {
    let project = Project::init(backend, "");
    assert_mentions(&project.refusal("version sync"), &["neither", "project.xml"]);
    let platform = "<platform><name>riscv64</name><user_friendly_name>RISC-V</user_friendly_name></platform>";
    list_app(&project, &format!("</app>{platform}<app><name>idle</name>"));
    let file = |name, more| format!("<file><physical_name>{name}</physical_name>{more}</file>");
    let version = |inside| format!("<version>{inside}</version>");
    let mirror = "<url>http://127.0.0.1:9/x</url>";
    for (name, content) in [
        (path("1.00", "fold_1"), PROGRAM.into()),
        (path("1.00", ".hidden"), String::new()),
        (path("1.00", "__mt/fold_1"), PROGRAM.into()),
        (path("1.00", "__mt/version.xml"), version(file("fold_1", "<main_program/>") + &file("x", mirror) + "<beta/>")),
        (path("1.00", "__mt/x"), "mirrored".into()),
        ("project/apps/fold/2/riscv64/fold_risc".into(), PROGRAM.into()),
        ("project/apps/fold/old/riscv64/fold_risc".into(), PROGRAM.into()),
        ("project/apps/fold/1.00/windows_x86-64/fold.exe".into(), PROGRAM.into()),
        ("project/apps/flod/1.00/riscv64/fold_risc".into(), PROGRAM.into()),
        (path("1.01", "fold_1"), format!("{PROGRAM}# edited")),
        (path("1.02", "a"), PROGRAM.into()),
        (path("1.02", "b"), PROGRAM.into()),
        (path("1.03", "fold_3"), PROGRAM.into()),
        (path("1.03", "version.xml"), version(file("fold-3", "<main_progam/>"))),
        (path("1.04", "__nonesuch/fold_1"), PROGRAM.into()),
    ] {
        project.write(&name, content);
    }
    project.write(&path("1.05", "fold_1"), PROGRAM);
    std::os::unix::fs::symlink("gone", project.path(&path("1.05", "table"))).unwrap();
    let sync = |flags: &str, status| {
        let (object, said) = expect(&mut project.command(&format!("--json version sync {flags}")), status);
        (serde_json::from_str::<Value>(&object).unwrap(), said)
    };
    let (preview, said) = sync("--dry-run", 1);
    assert_eq!((project.list("app list").len(), project.files("project/files/download").len()), (0, 0));
    let explained = [
        "no app \"flod\"; did you mean fold?",
        "fold/old is skipped",
        "did you mean windows_x86_64?",
        "fold/2 is version 0.02",
        "another file called fold_1",
        "mark one with <main_program/>",
        "version.xml:1: there is no file fold-3 beside it; did you mean fold_3?",
        "did you mean <main_program>?",
        "nonesuch",
        "table is neither a plain file nor a link to one",
    ];
    assert_mentions(&said, &explained);
    assert_eq!(preview["versions"][2]["files"], json!(["fold_1", "x"]));
    let (done, said_then) = sync("", 1);
    assert_eq!((&done["apps"], &said_then), (&preview["apps"], &said));
    assert_eq!(done["platforms"], json!([{"name": "riscv64", "new": true}]));
    let summary = |version: &Value| format!("{} {} {}", version["version_num"], version["plan_class"], version["beta"]);
    let versions: Vec<_> = project.list("version list").iter().map(summary).collect();
    assert_eq!(versions, ["2 \"\" false", "100 \"\" false", "100 \"mt\" true"]);
    assert_eq!(project.sql("SELECT id FROM versions WHERE package LIKE '%\"http://127.0.0.1:9/x\"%'"), 1);

    project.run("submit --app fold");
    let _server = project.serve_without_workers();
    let reply = Host::of_user(&project.url, "ann").call(1);
    let file = all(&reply, "file_info")[0];
    assert_eq!((first(file, "name"), first(&reply, "api_version")), ("fold_1", "7.16.5"));
    assert_eq!(get(first(file, "url")).text(), PROGRAM);

    for folder in ["flod", "fold/1.01", "fold/1.02", "fold/1.03", "fold/1.04", "fold/1.05"] {
        fs::remove_dir_all(project.path(&format!("project/apps/{folder}"))).unwrap();
    }
    project.write(&path("1.00", "fold_1"), PROGRAM.to_uppercase());
    list_app(&project, "<min_version>101</min_version>");
    let (again, said) = sync("", 0);
    assert_eq!((&again["versions"], &again["known_versions"]), (&json!([]), &json!(3)));
    assert_eq!(again["apps"], json!([{"name": "fold", "new": false}]));
    assert_mentions(&said, &["fold_1 is not the file that hosts get"]);
    assert_eq!((sync("", 0).0["apps"].clone(), project.list("app list").len()), (json!([]), 2));
    let checked = project.json(&format!("check project/project.xml {}", path("1.00", "__mt/version.xml")));
    assert_eq!((&checked["files"][0]["kind"], &checked["files"][1]["kind"]), (&json!("project"), &json!("version")));
}
