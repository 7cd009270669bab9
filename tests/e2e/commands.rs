//! Tests the commands `init`, `app`, `version` and `audit`.

use crate::support::host::Host;
use crate::support::http::{all, first};
use crate::support::project::{Backend, Project, TestDir, expect};
use crate::support::{assert_mentions, free_port};
use std::fs;
use std::os::unix::fs::PermissionsExt;

on_both_databases!(
    init_over_a_project_changes_nothing,
    a_running_server_sends_the_newest_live_version,
    the_audit_names_each_breach,
    another_projects_database_is_refused,
);

fn init_over_a_project_changes_nothing(backend: Backend) {
    let project = Project::with_app(backend);
    let files =
        || ["project/config.xml", "project/keys/secret", "project/keys/code_sign_private"].map(|it| project.read(it));
    let before = files();
    assert_mentions(&project.refusal("init project"), &["already", "nothing was changed"]);
    assert_mentions(&project.refusal(&format!("init new/other --database {}", project.database_url)), &["already"]);
    assert!(files() == before && !project.path("new").exists());
    assert_eq!(project.list("app list").len(), 1);
    assert_eq!(project.path("project/keys/secret").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_refused_init_leaves_nothing_behind() {
    let dir = TestDir::empty();
    let unreachable = format!("--database postgres://u:hunter2@127.0.0.1:{}/db", free_port());
    for (flags, messages) in [
        ("--url http://localhost:8080/", &["refuse", "use http://127.0.0.1:8080/"][..]),
        ("--url http://0.0.0.0:8080/", &["own address"]),
        ("--url example.org", &["not a web address"]),
        ("--database mysql://u:hunter2@h/db", &["postgres://"]),
        (&unreachable, &["PostgreSQL at 127.0.0.1", "refused"]),
        ("--storage ftp://h/files", &["folder"]),
    ] {
        let refusal = dir.refusal(&format!("init project {flags}"));
        assert_mentions(&refusal, messages);
        assert!(!refusal.contains("hunter2") && !dir.path("project").exists(), "{flags}");
    }
    assert_mentions(&dir.refusal("status"), &["not a muster project", "muster init"]);
}

#[test]
fn files_can_be_stored_outside_the_project() {
    let project = Project::init(Backend::Sqlite, "--storage big/disk");
    project.add_app("app", "true");
    assert!(project.path("big/disk/download").is_dir() && !project.path("project/files").exists());
}

#[test]
fn a_bad_app_or_version_is_refused_with_the_reason() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("windows.sh", "#!/bin/sh\r\ntrue\r\n");
    project.write("data.txt", "no program");
    for (line, messages) in [
        ("app add app", &["already", "app set"][..]),
        ("app add a<b", &["letters"]),
        ("version add app app.sh --wrap --version 1.00", &["exists", "--version 1.01"]),
        ("version add app absent --wrap", &["absent", "No such file"]),
        ("version add app windows.sh --wrap", &["Windows line ends"]),
        ("version add app data.txt app.sh --wrap", &["#!/bin/sh"]),
        ("version add app app.sh --platform lunix", &["x86_64-pc-linux-gnu"]),
        ("version add app app.sh --wrap --platform windows_x86_64", &["Windows does not run #! scripts"]),
        ("version add app app.sh --wrap --plan-class cdua", &["cdua", "cuda"]),
        ("version deprecate app 2.00", &["no such version"]),
    ] {
        assert_mentions(&project.refusal(line), messages);
    }
    assert_eq!(project.list("version list").len(), 1);
    assert_mentions(&expect(&mut project.command("version add app app.sh"), 0).1, &["warning", "--wrap"]);
}

fn a_running_server_sends_the_newest_live_version(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    assert_mentions(&host.call(1), &["no tasks waiting"]);
    project.run("submit --app app -n 9 --allow-infeasible");
    assert_eq!(project.json("version add app app.sh --wrap")["version"], "1.01");
    assert_eq!(all(&host.call(1), "version_num"), ["101", "101"]);
    project.run("version deprecate app 1.01");
    assert_eq!(first(&host.call(1), "version_num"), "100");
    project.run("version deprecate app 1.00");
    assert_mentions(&host.call(1), &["none of the waiting tasks is for this computer"]);
}

fn the_audit_names_each_breach(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.write("in", "input");
    project.run("submit --app app -n 4 --quorum 1 --input in --output out");
    let server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    (0..2).for_each(|_| host.answer("x"));
    crate::support::wait_until("assimilation", || project.json("status")["workunits"]["assimilated"] == 2);
    drop(server);

    let report = || String::from_utf8(project.command("audit").output().unwrap().stdout).unwrap();
    project.run("audit");
    for (damage, breaches) in [
        (
            "UPDATE credit SET total = total + 0.001 WHERE holder_kind = 'user'",
            &["a user's credit differs from the ledger: 1, such as user 1"][..],
        ),
        (
            "DELETE FROM ledger WHERE job_id = 1",
            &["a host's credit differs", "credit is not in the ledger: 1, such as app_1_0_0"],
        ),
        (
            "UPDATE instances SET state = 'unchecked' WHERE job_id = 2",
            &["matches no valid", "has credit but", "canonical instance is not valid", "late success", "the outcomes"],
        ),
        ("UPDATE jobs SET has_errors = TRUE WHERE id = 3", &["marks for errors and disagreement"]),
        ("UPDATE activity SET amount = 7 WHERE measure IN ('users', 'hosts')", &["project's totals is wrong: 2"]),
        ("DELETE FROM queue_entries", &["is not in any open queue: 2"]),
        (
            "UPDATE instances SET state = 'valid' WHERE job_id = 3",
            &["stalled", "has no host", "no canonical one", "differ from its instances"],
        ),
        ("UPDATE instances SET host_id = 1 WHERE job_id = 4", &["an unsent instance has a host"]),
        (
            "UPDATE jobs SET failures = 2 WHERE id IN (1, 4)",
            &["both an answer and a failure", "has ended has an unsent", "assimilation", "differ from its jobs"],
        ),
        (
            "INSERT INTO teams (id, name, founder_id, members, created_at) VALUES (1, 'Crew', 1, 1, 0)",
            &["count of members"],
        ),
        ("DELETE FROM jobs WHERE id = 4", &["belongs to no job"]),
    ] {
        let before = report();
        assert!(breaches.iter().all(|breach| !before.contains(breach)), "{before}");
        project.sql(damage);
        assert_mentions(&report(), breaches);
    }
    for folder in ["upload", "download"] {
        fs::remove_dir_all(project.path("project/files").join(folder)).unwrap();
    }
    let files = ["a validated output is missing", "version's file is missing", "task's input is missing"];
    assert_mentions(&expect(&mut project.command("audit"), 1).0, &files);
    assert_mentions(&project.refusal("batch fetch 1 --to out"), &["out/0/out was not written"]);
}

fn another_projects_database_is_refused(backend: Backend) {
    let project = Project::init(backend, "");
    let other = Project::init(Backend::Sqlite, "");
    project.write("project/keys/secret", other.read("project/keys/secret"));
    assert_mentions(&project.refusal("serve"), &["keys", "not those of the project"]);
}

#[test]
fn a_worker_command_succeeds_when_its_reader_has_left() {
    let project = Project::with_app(Backend::Sqlite);
    for line in ["validate --dry-run", "dump"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        expect(project.command(line).stdout(writer), 0);
    }
}
