//! Tests a project's own `<daemons>` and `<tasks>`, and BOINC's trigger files.

use crate::support::host::Host;
use crate::support::http::get;
use crate::support::project::{Backend, Project, Server};
use crate::support::{assert_mentions, postgres, wait_until};
use serde_json::json;
use std::fs;
use std::process::Command;

on_both_databases!(a_daemon_that_dies_is_reported_and_restarted, a_restart_does_not_run_a_periodic_task_early);

/// A script that logs the process ids of the server, itself and a child, and then waits for that child.
const LONG_RUNNING_SCRIPT: &str = r#"sleep 600 & echo $PPID $$ $! >> "../starts$1"; wait"#;

/// Replaces the daemons and periodic tasks in `config.xml`.
fn configure_daemons(project: &Project, daemons: &[&str], tasks: &[&str]) {
    let entries = |name, all: &[&str]| all.iter().map(|it| format!("<{name}>{it}</{name}>")).collect::<String>();
    let config = project.read("project/config.xml");
    let daemons = entries("daemon", daemons);
    let tasks = entries("task", tasks);
    let options = config.split_once("</config>").unwrap().0;
    project.write(
        "project/config.xml",
        format!("{options}</config><daemons>{daemons}</daemons><tasks>{tasks}</tasks></boinc>"),
    );
}

fn lines(project: &Project, file: &str) -> Vec<String> {
    fs::read_to_string(project.path("project").join(file)).unwrap_or_default().lines().map(String::from).collect()
}

#[track_caller]
fn await_lines(project: &Project, file: &str, count: usize) -> Vec<String> {
    wait_until(&format!("{count} lines in {file}"), || lines(project, file).len() >= count);
    lines(project, file)
}

/// Returns whether the script and child in a line that [`LONG_RUNNING_SCRIPT`] logged have both ended.
fn has_ended(start: &str) -> bool {
    start
        .split(' ')
        .skip(1)
        .all(|id| fs::read_to_string(format!("/proc/{id}/stat")).map_or(true, |it| it.contains(") Z")))
}

#[test]
fn check_lists_each_as_built_in_run_or_dropped() {
    let project = Project::init(Backend::Sqlite, "");
    let tasks = ["<cmd>run_in_ops ./notify.php</cmd><period>1 day</period>", "<cmd>report</cmd><period>90</period>"];
    configure_daemons(
        &project,
        &["<cmd>feeder -d 3</cmd>", "<cmd>more.sh</cmd>", "<cmd>own_validator --app a</cmd>"],
        &tasks,
    );
    ["project/bin/more.sh", "project/bin/report"].iter().for_each(|file| project.write_script(file, "true"));
    let report = project.json("check");
    let statuses: Vec<_> =
        report["daemons"].as_array().unwrap().iter().map(|it| it["status"].as_str().unwrap()).collect();
    assert_eq!((statuses, &report["findings"]), (vec!["built_in", "run", "dropped", "dropped", "run"], &json!([])));
    assert_mentions(
        &project.run("check"),
        &["daemon  built in  feeder -d 3", "task    run       report: every", "forums"],
    );
}

#[test]
fn check_warns_of_programs_that_are_missing_or_use_the_old_database() {
    let project = Project::init(Backend::Sqlite, "");
    project.write_script("project/bin/more.py", "from Boinc import database");
    configure_daemons(&project, &["<cmd>nice more.py</cmd>", "<cmd>absent</cmd>", "<cmd>far</cmd><disabled/>"], &[]);
    assert_mentions(&project.run("check"), &["more.py has", "absent is to be run, but is missing", "2 warnings"]);
}

#[test]
fn a_daemon_behind_another_program_has_time_to_finish() {
    let project = Project::init(Backend::Sqlite, "");
    let tidies = "trap 'trap : HUP; sleep 1; echo >> ../tidied; exit' HUP; echo >> ../started; sleep 600 & wait";
    project.write_script("project/bin/tidies", tidies);
    configure_daemons(&project, &["<cmd>tidies | cat</cmd><use_shell/>", "<cmd>timeout 600 tidies</cmd>"], &[]);
    // Under `nohup` the server ignores SIGHUP, which its daemons must not inherit.
    let mut nohup = Command::new("nohup");
    nohup.args([env!("CARGO_BIN_EXE_muster"), "serve", "-C"]).arg(project.path("project")).env_remove("MUSTER_SERVER");
    let mut server = Server::start(nohup, &project.url, &project.path(""));
    await_lines(&project, "started", 2);
    assert!(server.terminate().success());
    assert_eq!(lines(&project, "tidied").len(), 2);

    let mut server = project.serve();
    await_lines(&project, "started", 4);
    server.kill();
    await_lines(&project, "tidied", 4);
}

#[test]
fn a_daemon_ends_with_a_server_that_is_killed_just_as_it_starts() {
    let project = Project::init(Backend::Sqlite, "");
    project.write_script("project/bin/kills", "echo $PPID $$ >> ../starts; kill -9 $PPID; sleep 600");
    let _server = project.serve();
    configure_daemons(&project, &["<cmd>kills</cmd>"], &[]);
    let starts = await_lines(&project, "starts", 1);
    wait_until("the daemon to end", || has_ended(&starts[0]));
}

#[test]
fn validator_and_assimilator_scripts_end_with_a_killed_server() {
    for option in ["--init-script", "--assimilator"] {
        let project = Project::with_app(Backend::Sqlite);
        project.write_script("project/bin/stays", r#"sleep 600 & echo $PPID $$ $! >> ../starts; wait"#);
        project.run(&format!("app set app --quorum 1 {option} stays --script-timeout 600"));
        project.run("submit --app app");
        let mut server = project.serve();
        Host::of_user(&project.url, "ann").answer("");
        let starts = await_lines(&project, "starts", 1);
        server.kill();
        wait_until("the script and its child to end", || has_ended(&starts[0]));
    }
}

#[test]
fn a_script_ends_before_its_lease_does_when_the_database_is_unreachable() {
    let project = Project::with_app(Backend::Postgres);
    project.write_script("project/bin/stays", r#"sleep 600 & echo $PPID $$ $! >> ../starts; wait"#);
    project.run("app set app --quorum 1 --assimilator stays --script-timeout 600");
    project.run("submit --app app");
    let _server = project.serve();
    Host::of_user(&project.url, "ann").answer("");
    let starts = await_lines(&project, "starts", 1);
    postgres::set_reachable(&project.database_url, false);
    wait_until("the script and its child to end", || has_ended(&starts[0]));
    postgres::set_reachable(&project.database_url, true);
    await_lines(&project, "starts", 2);
}

#[test]
fn one_of_two_servers_runs_the_daemons_and_the_other_takes_over() {
    let project = Project::init(Backend::Postgres, "");
    project.write_script("project/bin/stays", &format!("trap '' HUP; {LONG_RUNNING_SCRIPT}"));
    configure_daemons(
        &project,
        &["<cmd>stays</cmd>"],
        &["<cmd>sh -c 'echo ran'</cmd><period>1 day</period><output>daily</output>"],
    );
    let mut first = project.serve();
    await_lines(&project, "starts", 1);
    await_lines(&project, "log/daily", 1);
    let mut second = project.serve_another();

    first.kill();
    let starts = await_lines(&project, "starts", 2);
    assert!(has_ended(&starts[0]) && !has_ended(&starts[1]), "{starts:?}");
    let third = project.serve();
    assert!(second.terminate().success());
    let starts = await_lines(&project, "starts", 3);
    assert!(has_ended(&starts[1]));
    let servers: Vec<u32> = starts.iter().map(|it| it.split(' ').next().unwrap().parse().unwrap()).collect();
    assert_eq!((servers, lines(&project, "log/daily").len()), (vec![first.id(), second.id(), third.id()], 1));
}

#[test]
fn a_server_that_cannot_renew_its_lease_ends_its_daemons() {
    let project = Project::init(Backend::Sqlite, "");
    project.write_script("project/bin/stays", LONG_RUNNING_SCRIPT);
    configure_daemons(&project, &["<cmd>stays</cmd>"], &[]);
    let server = project.serve();
    let starts = await_lines(&project, "starts", 1);
    project.forbid("UPDATE", "daemon_leases");
    server.await_log("this server's lease is lost");
    wait_until("the daemon to end", || has_ended(&starts[0]));
    project.allow();
    await_lines(&project, "starts", 2);
}

fn a_daemon_that_dies_is_reported_and_restarted(backend: Backend) {
    let project = Project::init(backend, "");
    project.write_script("project/bin/helper", r#"echo "$1" in ${PWD#$BOINC_PROJECT_DIR}"#);
    project.write_script("project/bin/dies", r#"helper "$1" >&2; exit 7"#);
    configure_daemons(&project, &["<cmd>dies 'two words'</cmd>", "<cmd>missing</cmd>"], &[]);
    let _server = project.serve();
    assert_eq!(await_lines(&project, "log/dies.log", 2)[1], "two words in /tmp");
    assert_mentions(
        &project.run("status"),
        &["dies exited with status 7; see log/dies.log (two words in /tmp)", "missing cannot be started"],
    );
    configure_daemons(&project, &[], &[]);
    wait_until("the troubles to go", || project.json("status")["troubles"] == json!([]));
}

fn a_restart_does_not_run_a_periodic_task_early(backend: Backend) {
    let project = Project::init(backend, "");
    project.write_script("project/bin/daily", "echo ran; test -e ../mended");
    let often = "<cmd>echo a | tr a b >> ../often</cmd><use_shell/><period>1 second</period>";
    configure_daemons(&project, &[], &["<cmd>daily</cmd><period>24 hours</period>", often]);
    let mut server = project.serve();
    server.await_log("daily exited with status 1");
    assert!(server.terminate().success());

    let before = lines(&project, "often").len();
    let _server = project.serve();
    assert_eq!(await_lines(&project, "often", before + 2).last().unwrap(), "b");
    assert_eq!(lines(&project, "log/daily.out").len(), 1);
    project.write("project/mended", "");
    project.run("retry");
    await_lines(&project, "log/daily.out", 2);
}

#[test]
fn changes_to_the_list_touch_only_the_daemons_that_they_concern() {
    let project = Project::init(Backend::Sqlite, "");
    project.write_script("project/bin/stays", LONG_RUNNING_SCRIPT);
    let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let here = format!("<cmd>stays -here</cmd><host>{machine}</host>");
    let others =
        ["<cmd>stays -not</cmd><host>elsewhere</host>", "<cmd>stays -not</cmd><disabled/>", "<cmd>feeder</cmd>"];
    configure_daemons(&project, &[&["<cmd>stays -old</cmd>", &here][..], &others].concat(), &[]);
    let _server = project.serve();
    let [old, kept] = ["starts-old", "starts-here"].map(|file| await_lines(&project, file, 1));
    assert_mentions(&project.run("check"), &["no server runs on its host elsewhere"]);

    configure_daemons(&project, &[&here, "<cmd>stays -new</cmd>", "<cmd>stays -new</cmd>"], &[]);
    await_lines(&project, "starts-new", 2);
    wait_until("the old daemon to end", || has_ended(&old[0]));
    assert!(!has_ended(&kept[0]) && lines(&project, "starts-not").is_empty());
    assert_eq!(project.json("status")["troubles"], json!([]));
}

#[test]
fn trigger_files_stop_their_part_until_they_are_removed() {
    let project = Project::with_app(Backend::Sqlite);
    project.write_script("project/bin/stays", LONG_RUNNING_SCRIPT);
    let always = "<cmd>echo always</cmd><period>1 s</period><always_run>1</always_run><output>always</output>";
    configure_daemons(&project, &["<cmd>stays</cmd>"], &[always, "<cmd>echo usual</cmd><period>1 s</period>"]);
    project.run("submit --app app --quorum 1 --output out");
    let _server = project.serve();
    let starts = await_lines(&project, "starts", 1);
    let mut host = Host::of_user(&project.url, "user");
    let task = host.take();
    let two_periods = || await_lines(&project, "log/always", lines(&project, "log/always").len() + 3);

    let files = ["project/stop_sched", "project/stop_upload", "project/stop_daemons"];
    files.iter().for_each(|file| project.write(file, "<stop/>"));
    assert_mentions(&project.run("check"), &["stop_sched", "stop_upload", "stop_daemons"]);
    assert_mentions(&host.call(1), &["<project_is_down", "maintenance"]);
    assert_mentions(&get(&format!("{}status", project.url)).text(), &["down for maintenance"]);
    let (status, message) = host.upload(&task.outputs[0].upload(b"right", 0));
    assert!(status == 1 && message.contains("maintenance"), "{status} {message}");
    wait_until("the daemon to end", || has_ended(&starts[0]));
    two_periods();

    files[..2].iter().for_each(|file| fs::remove_file(project.path(file)).unwrap());
    let usual = lines(&project, "log/echo.out");
    host.compute(&task, "right");
    host.call(0);
    two_periods();
    assert_eq!((project.states().as_str(), lines(&project, "log/echo.out")), ("unchecked", usual.clone()));

    fs::remove_file(project.path(files[2])).unwrap();
    project.await_states("valid");
    await_lines(&project, "starts", 2);
    await_lines(&project, "log/echo.out", usual.len() + 1);
}
