//! Tests the order, names and modes of a submission's input files.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::http::{all, first};
use crate::support::project::{Backend, Project, expect};

fn sources(project: &Project, batch: u32) -> Vec<String> {
    let of_batch = format!("submission_id IN (SELECT id FROM submissions WHERE batch_id = {batch})");
    project.column(&format!("SELECT particulars ->> 'source' FROM jobs WHERE {of_batch} ORDER BY task"))
}

#[test]
fn the_files_of_each_are_in_natural_order() {
    let project = Project::with_app(Backend::Sqlite);
    let paths = [0, 1, 2, 10, 100].map(|number| format!("s1/T={number}/o.txt"));
    paths.iter().for_each(|path| project.write(path, path));
    project.run("submit --app app --each in.txt='s1/*/o.txt'");
    assert_eq!(sources(&project, 1), paths);
    project.run("submit --app app --each 'data/in.txt=s1/T=*/o.txt'");
    project.run("submit --app app --each 's1/T=*/o.txt'");
    assert_eq!([sources(&project, 2), sources(&project, 3)], [paths.clone(), paths]);
}

#[test]
fn each_skips_and_names_what_editors_and_file_managers_leave() {
    let project = Project::with_app(Backend::Sqlite);
    let leftovers = ["Thumbs.db", "a.txt~", "desktop.ini", "~$a.txt", "#a.txt#", "a.txt.bak", ".DS_Store"];
    leftovers.iter().chain(&["a.txt"]).for_each(|name| project.write(&format!("data/{name}"), name));
    assert_mentions(&expect(&mut project.command("submit --app app --each data"), 0).1, &leftovers);
    project.run("submit --app app --each 'data/*.bak'");
    assert_eq!([sources(&project, 1), sources(&project, 2)], [["data/a.txt"], ["data/a.txt.bak"]]);
}

#[test]
fn an_input_may_lie_in_a_folder() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("file", "x");
    for (options, message) in [
        ("--input data/in.txt=absent", "the input absent cannot be read"),
        ("--input ../in.txt=file", "cannot name"),
        ("--input /in.txt=file", "cannot name"),
        ("--input data/in.txt=file --output Data", "a file and a folder"),
        ("--input file/in.txt=file --each file", "a file and a folder"),
    ] {
        assert_mentions(&project.refusal(&format!("submit --app app {options}")), &[message]);
    }
    project.run("submit --app app --input data/in.txt=file");
    let _server = project.serve_without_workers();
    assert!(all(&Host::of_user(&project.url, "ann").call(1), "open_name").contains(&"data/in.txt"));
}

#[test]
fn an_executable_input_stays_so_beside_a_plain_one_of_the_same_content() {
    let project = Project::with_app(Backend::Sqlite);
    project.write_script("helper", "true");
    let _server = project.serve_without_workers();
    project.run("submitter add ada");
    let token = project.run("token create --submitter ada");
    for server_flag in [String::new(), format!("--server {}", project.url)] {
        let submit = format!("{server_flag} submit --app app --quorum 1 --sticky --input helper --input helper.text");
        expect(project.command(&submit).env("MUSTER_TOKEN", token.trim()), 0);
    }
    for mut host in Host::of_new_users::<2>(&project.url) {
        let reply = host.call(1);
        let flags = Vec::from_iter(all(first(&reply, "workunit"), "file_name").into_iter().map(|name| {
            let file = all(&reply, "file_info").into_iter().find(|file| first(file, "name") == name).unwrap();
            (file.contains("<executable"), file.contains("<sticky"))
        }));
        assert_eq!(flags, [(true, true), (false, true)]);
    }
}

#[test]
fn a_name_that_a_client_cannot_store_is_refused_by_every_command() {
    let project = Project::with_app(Backend::Sqlite);
    let long = "n".repeat(210);
    for name in ["in", "aux.dat", &long] {
        project.write(name, "x");
    }
    project.write_templates("app", &[], "", &[]);
    project.write_templates("dotted", &[], "", &[("", "<open_name>out.</open_name>")]);
    project.run("app add aux.v2");
    for (command, message) in [
        (format!("create-work --appname app --wu_name {long}"), "leave room for 172"),
        (format!("stage-file --copy {long}"), "leave room for 204"),
        (format!("dir-hier-path {long}"), "leave room for 204"),
        ("create-work --appname app --wu_name con.1".into(), "Windows"),
        ("create-work --appname app --result_template templates/dotted_out".into(), "Windows"),
        ("stage-file --copy aux.dat".into(), "Windows"),
        ("submit --app app --input aux.dat".into(), "Windows"),
        ("submit --app app --input prn/x=in".into(), "Windows"),
        ("submit --app app --output result.".into(), "Windows"),
        ("submit --app aux.v2".into(), "Windows"),
        ("version add app app.sh aux.dat --wrap".into(), "Windows"),
    ] {
        assert_mentions(&project.refusal(&command), &[message]);
    }
    project.run(&format!("create-work --appname app --wu_name {}", &long[..172]));

    let folder = format!("project/apps/app/2.00/{}", muster_protocol::platforms::native().unwrap());
    project.write(&format!("{folder}/{long}"), "boinc_finish_called");
    let (printed, said) = expect(&mut project.command("version sync"), 1);
    assert_mentions(&(printed + &said), &["leave room for 204"]);
}
