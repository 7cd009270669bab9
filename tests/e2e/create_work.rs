//! Tests creating jobs from BOINC's templates, with `create-work` and `submit`.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::http::{all, first, get};
use crate::support::project::{Backend, Project, expect};
use std::fs::File;
use std::process::Command;

on_both_databases!(
    a_template_overrides_the_flags_and_flags_override_the_defaults,
    either_all_lines_of_stdin_become_tasks_or_none_does,
    tasks_go_to_their_targets,
    generators_work_side_by_side_and_go_on_after_a_purge,
    a_task_is_restricted_to_its_version_and_class,
    submit_uses_the_templates_of_its_app,
);

const IN: (&str, &str) = ("", "<open_name>in</open_name><copy_file/>");
const OUT: (&str, &str) = ("", "<open_name>out</open_name><copy_file/>");

/// Creates a project whose app takes one input, with the files `a` and `b` staged.
fn project(backend: Backend, job: &str) -> Project {
    let project = Project::init(backend, "");
    project.write_script("program", "true");
    project.run("app add app");
    project.run("version add app program");
    project.write_templates("app", &[IN], job, &[OUT]);
    ["a", "b"].iter().for_each(|name| project.write(name, name));
    project.run("stage-file a b");
    project
}

fn create_work_from_stdin(project: &Project, flags: &str, lines: impl AsRef<[u8]>, status: i32) -> String {
    project.write("lines", lines);
    let mut command = project.command(&format!("create-work --appname app --stdin {flags}"));
    let (stdout, stderr) = expect(command.stdin(File::open(project.path("lines")).unwrap()), status);
    assert_eq!(stdout, "");
    stderr
}

fn names(project: &Project) -> Vec<String> {
    project.column("SELECT name FROM jobs ORDER BY id")
}

fn a_template_overrides_the_flags_and_flags_override_the_defaults(backend: Backend) {
    let project = project(backend, "<rsc_fpops_est>5e9</rsc_fpops_est><min_quorum>2</min_quorum>");
    let flags = "-appname app --rsc_fpops_est 1 -rsc_disk_bound 1234567 --min-quorum 1 --batch 7";
    let printed = project.run(&format!("create-work {flags} --sub_appname 'Fold it' --command_line '--x \"y z\"' a"));
    assert_eq!(printed, format!("workunit name: {}\n", names(&project)[0]));
    assert_eq!(project.states(), "unsent unsent", "a quorum needs as many instances");

    let _server = project.serve_without_workers();
    let reply = Host::of_user(&project.url, "ann").call(1);
    let job = first(&reply, "workunit");
    let numbers = ["rsc_fpops_est", "rsc_fpops_bound", "rsc_memory_bound", "rsc_disk_bound"];
    let [estimate, bound, memory, disk] = numbers.map(|name| first(job, name).parse::<f64>().unwrap());
    assert_eq!([estimate, bound, memory, disk], [5e9, 8.64e13, 5e8, 1_234_567.0]);
    let texts = ["command_line", "sub_appname", "file_name", "open_name"].map(|name| first(job, name));
    assert_eq!(texts.map(|text| text.replace("&quot;", "\"")), ["--x \"y z\"", "Fold it", "a", "in"]);
    assert!(!reply.contains("report_immediately"));

    let batch = |number| {
        project.json(&format!("create-work --appname app --batch {number} b"))["workunits"][0]["batch"].clone()
    };
    assert_eq!([batch(7), batch(8), batch(7)], [1, 2, 1]);
    project.run("audit");
}

fn either_all_lines_of_stdin_become_tasks_or_none_does(backend: Backend) {
    let project = project(backend, "");
    project.write("project/templates/none", "<workunit/>");
    let lines = "\u{feff}a --command_line '-s 1'\r\n--wu_name urgent --priority 9 b\n--wu_template templates/none\n \n";
    assert_eq!(create_work_from_stdin(&project, "--wu_name run --command_line -v", lines, 0), "");
    assert_eq!(names(&project), ["run_0", "urgent", "run_2"]);

    for (bad, expected) in [
        (&b"missing"[..], "is not staged"),
        (b"a b", "takes 1 input files, not 2"),
        (b"a --wu_name urgent", "\"urgent\" already"),
        (b"a --wu_name more_0", "two tasks are called"),
        (b"a --priorty 1", "did you mean --priority?"),
        (b"a --priority", "lacks a value"),
        (b"a --command_line 'open", "never closed"),
        (b"a --result_template absent", "no output template absent"),
        (b"a\rb", "carriage return"),
        (b"a\0", "not UTF-8 text"),
        (&[b'a'; 70_000], "longer than"),
    ] {
        let refusal = create_work_from_stdin(&project, "--wu_name more", [b"a\n", bad].concat(), 1);
        assert_mentions(&refusal, &["no task was made: line 2", expected]);
    }
    let warnings = create_work_from_stdin(&project, "--wu_name more --continue_on_error", "missing\na\n--what\n", 0);
    assert_mentions(&warnings, &["line 1 was left out", "line 3 was left out"]);
    create_work_from_stdin(&project, "--wu_name blank --wu_template templates/none --priority -1", "\n", 0);
    assert_eq!(names(&project)[3..], ["more_1", "blank_0"]);

    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    assert_eq!(host.take().job, "urgent");
    assert_eq!(first(&host.call(1), "command_line"), "-v -s 1");
    project.run("audit");
}

#[test]
fn a_task_that_could_not_run_is_refused() {
    let project = project(Backend::Sqlite, "");
    project.write("project/templates/worded", "<workunit><command_line>x</command_line></workunit>");
    for (flags, expected) in [
        ("a --min_quorum 3 --target_nresults 2", "no job could finish"),
        ("a --result_template templates/absent", "no output template templates/absent"),
        ("a --result_template templates/app_in", "the file has no <result>"),
        ("a --max_error_results 5", "above max_total_results"),
        ("a --rsc_fpops_est 0", "rsc_fpops_est cannot be 0"),
        ("a --rsc_disk_bound nan", "rsc_disk_bound cannot be NaN"),
        ("a --min_quorum two", "write a whole number"),
        ("a --no_such_flag", "unexpected argument"),
        ("a --wu_name 'a<b'", "cannot name a job"),
        ("a --command_line '</command_line>'", "cannot hold '<'"),
        ("a --wu_id 1", "tasks never change"),
        ("a --target_host 1", "there is no host 1"),
        ("--wu_template templates/worded --command_line y", "leave out one"),
        ("../config.xml", "is a path"),
        ("--remote_file http://127.0.0.1/a 1 abc", "is not an MD5"),
        ("", "takes 1 input files, not 0"),
    ] {
        assert_mentions(&project.refusal(&format!("create-work --appname app {flags}")), &[expected]);
    }
    assert_eq!(project.states(), "");
}

fn tasks_go_to_their_targets(backend: Backend) {
    let project = project(backend, "");
    project.configure("<enable_assignment/><enable_assignment_multi/>");
    let _server = project.serve_without_workers();
    let [mut one, mut other] = Host::of_new_users(&project.url);
    [&mut one, &mut other].into_iter().for_each(|host| _ = host.call(0));
    assert_mentions(&project.refusal("create-work --appname app --target_user 99 a"), &["no user 99"]);
    project.run(&format!("create-work --appname app --wu_name aimed --target_host {} a", other.id));
    assert!(!one.call(1).contains("<result>"));
    assert_eq!(other.take().job, "aimed");

    project.run("create-work --appname app --broadcast --command_line -all b");
    for host in [&mut one, &mut other] {
        let reply = host.call(1);
        assert_eq!(["command_line", "file_name"].map(|name| first(first(&reply, "workunit"), name)), ["-all", "b"]);
    }
    project.run("audit");
}

fn generators_work_side_by_side_and_go_on_after_a_purge(backend: Backend) {
    let project = project(backend, "");
    project.write_templates("app", &[("<physical_name>a</physical_name><sticky/><gzip/>", IN.1)], "", &[]);
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    for _ in 0..2 {
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| project.run("create-work --appname app"))));
        (0..3).for_each(|_| host.answer(""));
        ["validate", "assimilate", "delete-files"].iter().for_each(|worker| _ = project.run(worker));
        assert_eq!(project.json("purge --min-age-days 0")["workunits"], 3);
    }
    assert_eq!((project.list("batch list").len(), project.sql("SELECT id FROM submissions")), (1, 1));
    project.run("audit");
}

fn a_task_is_restricted_to_its_version_and_class(backend: Backend) {
    let project = project(backend, "");
    project.configure("<homogeneous_redundancy>2</homogeneous_redundancy>");
    project.run("create-work --appname app --wu_name elsewhere --priority 2 --hr_class 9999 a");
    project.run("create-work --appname app --wu_name later --priority 1 --app_version_num 200 a");
    project.run("create-work --appname app --wu_name now --keywords '3 4' a");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    let reply = host.call(1);
    assert_eq!(["wu_name", "job_keyword_ids"].map(|name| first(&reply, name)), ["now", "3, 4"]);
    project.run("version add app program --version 2.00");
    assert_eq!(host.take().job, "later");
    assert!(!host.call(1).contains("<result>"));
    project.run("audit");
}

#[test]
fn a_template_can_name_the_servers_that_hold_an_input() {
    let project = project(Backend::Sqlite, "");
    let info = "<url>http://a.example/x/</url><url>http://b.example/</url><gzip/><gzipped_nbytes>3</gzipped_nbytes>
        <nbytes>9</nbytes><md5_cksum>0123456789ABCDEF0123456789ABCDEF</md5_cksum>";
    project.write_templates("app", &[(info, IN.1)], "", &[]);
    project.run("create-work --appname app far");
    let _server = project.serve_without_workers();
    let reply = Host::of_user(&project.url, "ann").call(1);
    let file = all(&reply, "file_info")[1];
    assert_eq!(all(file, "url"), ["http://a.example/x/far", "http://b.example/far"]);
    assert_eq!(all(file, "gzipped_url"), ["http://a.example/x/far.gz", "http://b.example/far.gz"]);
    let properties = ["nbytes", "gzipped_nbytes", "md5_cksum"].map(|name| first(file, name));
    assert_eq!(properties, ["9", "3", "0123456789abcdef0123456789abcdef"]);
    project.run("audit");
}

fn submit_uses_the_templates_of_its_app(backend: Backend) {
    let project = project(backend, "");
    assert_mentions(&project.refusal("submit --app app"), &["muster create-work"]);
    let job = "<command_line>-n 5</command_line><rsc_disk_bound>7e6</rsc_disk_bound><min_quorum>1</min_quorum>";
    project.write_templates("app", &[("<physical_name>a</physical_name>", IN.1)], job, &[OUT]);
    project.run("submit --app app");
    project.run("submit --app app --quorum 1 --output own");
    assert_eq!(project.states(), "unsent unsent");

    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    let reply = host.call(1);
    assert_eq!(all(&reply, "open_name"), ["in", "out"]);
    assert_eq!(["command_line", "rsc_disk_bound"].map(|name| first(&reply, name)), ["-n 5", "7000000"]);
    assert_eq!(get(first(all(&reply, "file_info")[1], "url")).text(), "a");
    assert_eq!(all(&host.call(1), "open_name"), ["own"]);

    project.run("create-work --appname app --wu_name app_4_0");
    assert_mentions(&project.refusal("submit --app app"), &["has the name app_4_0; submit again"]);
    project.run("submit --app app");
    project.run("audit");
}

#[test]
fn the_tools_work_on_their_own_project_from_anywhere() {
    let project = project(Backend::Sqlite, "");
    std::os::unix::fs::symlink(project.path("project/bin/create_work"), project.path("linked")).unwrap();
    let create = |name| {
        let mut tool = Command::new(project.path("linked"));
        tool.current_dir("/").envs([("MUSTER_PROJECT", "other"), ("MUSTER_SERVER", "http://127.0.0.1:1/")]);
        expect(tool.args(["--appname", "app", "--wu_name", name, "a"]), 0);
    };
    create("before");
    let moved = project.read("project/bin/create_work").replace("muster='", "muster='/moved");
    project.write("project/bin/create_work", moved);
    project.write("project/bin/stage_file", "the admin's own");
    let _server = project.serve_without_workers();
    create("after");
    assert_eq!(names(&project), ["before", "after"]);
    assert_eq!(project.read("project/bin/stage_file"), "the admin's own");
}
