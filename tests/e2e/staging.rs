//! Tests staged input files: how they are added to a project, and when they are deleted.

use crate::support::host::Host;
use crate::support::http::{first, get};
use crate::support::project::{Backend, Project};
use crate::support::xml::read_decompressed;
use crate::support::{assert_mentions, wait_until};

on_both_databases!(
    a_staged_name_cannot_be_reused_for_other_content,
    a_staged_file_is_deleted_after_its_last_task_unless_it_is_marked_no_delete,
    a_file_in_the_download_folder_is_staged_automatically,
);

const COPIED: &str = "<copy_file/>";

/// Runs the deleter, and returns the names that can still be downloaded.
fn remaining_after_deletion<'a>(project: &Project, names: &[&'a str]) -> Vec<&'a str> {
    project.run("delete-files");
    names.iter().copied().filter(|name| get(&format!("{}download/1f/{name}", project.url)).status == 200).collect()
}

fn finish_one(project: &Project, host: &mut Host) {
    host.answer("answer");
    ["validate", "assimilate"].iter().for_each(|worker| _ = project.run(worker));
}

fn a_staged_name_cannot_be_reused_for_other_content(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<download_url>http://127.0.0.1/old/dl</download_url>");
    ["in/a", "in/b c", "in/below/d", "copied"].iter().for_each(|name| project.write(name, name));
    assert_eq!(project.run("stage-file --verbose in"), "a: moved\nb c: moved\n");
    project.run("stage-file -copy copied");
    assert_eq!(project.run("stage-file --verbose copied"), "copied: already staged\n");
    assert!(project.path("copied").exists() && project.files("in") == [project.path("in/below/d")]);

    ["in/a", "in/new"].iter().for_each(|name| project.write(name, "other"));
    assert_mentions(&project.refusal("stage-file in"), &["nothing was staged", "a is staged with other content"]);
    assert_eq!(project.files("in").len(), 3);
    assert_mentions(&project.refusal("stage-file absent"), &["cannot stage absent"]);

    let _server = project.serve_without_workers();
    assert_eq!(remaining_after_deletion(&project, &["a", "new", "d"]), ["a"]);
    for folder in ["test/download/2e", "old/dl/2e", "old/dl"] {
        assert_eq!(get(&project.url.replace("test/", &format!("{folder}/b%20c"))).text(), "in/b c");
    }
}

fn a_staged_file_is_deleted_after_its_last_task_unless_it_is_marked_no_delete(backend: Backend) {
    let project = Project::with_app(backend);
    let names = ["shared", "one", "two", "lasting", "unused"];
    names.iter().for_each(|name| project.write(&format!("in/{name}"), name));
    project.run("stage-file --copy in");
    let inputs = [("<gzip/>", COPIED), ("", COPIED), ("<no_delete/><gzip/>", COPIED)];
    project.write_templates("app", &inputs, "", &[]);
    ["one", "two"].iter().for_each(|own| _ = project.run(&format!("create-work --appname app shared {own} lasting")));
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");

    let reply = host.call(1);
    project.write("packed.gz", get(first(&reply, "gzipped_url")).body);
    assert_eq!(read_decompressed(&project.path("packed.gz")), "shared");
    assert_eq!(project.path("packed.gz").metadata().unwrap().len().to_string(), first(&reply, "gzipped_nbytes"));
    host.compute(&host.held[0].clone(), "");
    host.call(0);
    ["validate", "assimilate"].iter().for_each(|worker| _ = project.run(worker));
    assert_eq!(remaining_after_deletion(&project, &names), ["shared", "two", "lasting", "unused"]);
    project.run("stage-file --release two");
    assert_eq!(
        remaining_after_deletion(&project, &names),
        ["shared", "two", "lasting", "unused"],
        "a task still needs it"
    );
    finish_one(&project, &mut host);
    assert_eq!(remaining_after_deletion(&project, &names), ["lasting", "unused"]);
    assert_mentions(&project.refusal("create-work --appname app unused two lasting"), &["two is not staged"]);

    assert_mentions(&project.refusal("stage-file --release unused two"), &["no file is staged as \"two\""]);
    project.run("stage-file --release lasting unused");
    assert!(remaining_after_deletion(&project, &names).is_empty());
    // A compressed copy is kept for an hour in any case, for the next task that wants it.
    project.sql("UPDATE named_downloads SET held_until = 1 WHERE held_until < 9000000000000000000");
    let _restarted = project.serve_another();
    wait_until("only the program and its wrapper to be left", || project.files("project/files/download").len() == 2);
    project.run("audit");
}

fn a_file_in_the_download_folder_is_staged_automatically(backend: Backend) {
    let project = Project::with_app(backend);
    project.write_templates("app", &[("", COPIED)], "", &[]);
    assert!(project.run("dir-hier-path input").ends_with("/project/download/30a/input\n"));
    project.configure("<uldl_dir_fanout>100</uldl_dir_fanout><download_dir>dl</download_dir>");
    assert!(project.run("dir-hier-path input").ends_with("/project/dl/2e/input\n"));
    ["2e/input", "2e/input.md5", "top"].iter().for_each(|name| project.write(&format!("project/dl/{name}"), "old"));
    ["input", "top", "input", "top"]
        .iter()
        .for_each(|name| _ = project.run(&format!("create-work --appname app {name}")));
    assert_eq!(project.files("project/dl"), [project.path("project/dl/top")]);

    for (path, name) in [("2e/input", "input"), ("top", "top")] {
        project.write(&format!("project/dl/{path}"), "new");
        assert_mentions(&project.refusal(&format!("create-work --appname app {name}")), &["with other content"]);
        assert_eq!(project.read(&format!("project/dl/{path}")), "new");
    }
    let _server = project.serve_without_workers();
    assert_eq!(get(&format!("{}download/2e/input", project.url)).text(), "old");
    project.run("audit");
}

#[test]
fn an_output_that_is_not_to_be_deleted_stays_until_its_batch_is_retired() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.run("app set app --assimilator true");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    for flag in ["<no_delete/>", ""] {
        project.write_templates("app", &[], "", &[(flag, "<open_name>out</open_name><copy_file/>")]);
        project.run("create-work --appname app");
        finish_one(&project, &mut host);
        project.run("delete-files");
        assert_eq!(project.files("project/files/upload").len(), 1);
    }
    project.run("batch retire 1 --force");
    project.run("delete-files");
    assert_eq!(project.files("project/files/upload").len(), 0);
}
