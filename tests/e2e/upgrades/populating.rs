//! Creates a small project with every kind of stored data, by importing a BOINC project and then running it.

use super::{BusyHost, ExpectedState, fetch};
use crate::support::boinc_project::{BoincInstance, BoincProject, STOCK_DAEMONS, task};
use crate::support::executables::EXE;
use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use crate::support::visitor::Visitor;
use crate::support::wait_until;
use serde_json::Value;

const LISTINGS: [&str; 14] = [
    "app list",
    "version list",
    "user list",
    "user key ada@example.org",
    "user key ann@example.org",
    "host list",
    "team list",
    "batch list",
    "result list",
    "result credit done_0",
    "trickle list",
    "trickle handlers",
    "submitter list",
    "shares",
];
/// The values of these keys decay over time, contain the project's URL, or are wording that a release may change.
const VOLATILE_KEYS: [&str; 6] = ["expavg_credit", "usage", "fair_share", "attach", "steps", "handler"];
/// These tables have rows only while an operation is in progress.
const TRANSIENT_TABLES: [&str; 7] = [
    "backup_holds",
    "daemon_leases",
    "damaged_downloads",
    "group_results",
    "loose_downloads",
    "queue_cursors",
    "stage_reviews",
];
/// Tasks that are in progress must stay so for as long as the fixture is used.
const FAR_DEADLINE: &str = "UPDATE instances SET expires_at = 9000000000000 WHERE state = 'in_progress'";
const FOLD: &str = "submit --app fold --allow-infeasible --as grace --input in --output out";

pub(super) fn populate() -> (Project, ExpectedState) {
    let (project, ada) = imported_project();
    set_up(&project);
    let token = project.run("token create --submitter grace").trim().to_owned();
    let mut server = project.serve_with("--without purge,delete-files");
    let (ann, batches) = do_work(&project);
    use_the_site(&project);
    wait_until("the stage's reviews", || {
        project.sql("SELECT 1 FROM stages WHERE feed_position < 2 UNION SELECT 1 FROM stage_reviews") == 0
    });
    crate::support::wait_until("a census", || project.sql("SELECT 1 FROM project WHERE census IS NOT NULL") == 1);
    server.terminate();
    project.sql(FAR_DEADLINE);

    let tables = project.column("SELECT name FROM sqlite_schema WHERE type = 'table'");
    let is_empty = |table: &&String| project.sql(&format!("SELECT 1 FROM {table}")) == 0;
    let empty =
        Vec::from_iter(tables.iter().filter(is_empty).filter(|table| !TRANSIENT_TABLES.contains(&table.as_str())));
    assert!(empty.is_empty(), "give these tables a row: {empty:?}");
    let expected = ExpectedState {
        listings: LISTINGS
            .map(|command| (command.into(), project.list(command).into_iter().map(without_volatile_keys).collect()))
            .into(),
        fetched: batches.into_iter().map(|batch| (batch.clone(), fetch(&project, &batch))).collect(),
        token,
        hosts: [ada, ann]
            .map(|Host { key, name, id, sequence, mut held, .. }| BusyHost {
                key,
                name,
                id,
                sequence,
                task: held.remove(0),
            })
            .into(),
    };
    (project, expected)
}

fn without_volatile_keys(value: Value) -> Value {
    let Value::Object(pairs) = value else { return value };
    pairs
        .into_iter()
        .filter(|(key, _)| !VOLATILE_KEYS.contains(&key.as_str()))
        .map(|(key, value)| (key, without_volatile_keys(value)))
        .collect()
}

fn imported_project() -> (Project, Host) {
    let old = BoincProject::new(STOCK_DAEMONS);
    old.add_workunit("done", &[BoincInstance::valid("ada", "42"), BoincInstance::valid("bob", "42")]);
    old.add_workunit("running", &[BoincInstance::returned("bob", "late"), BoincInstance::held_by("ada")]);
    let (project, _) = old.import(Backend::Sqlite);
    project.write("project/keys/code_sign_private", old.signing_key.to_text().unwrap());
    (project, Host { held: vec![task("running", 1)], ..old.host("ada") })
}

fn set_up(project: &Project) {
    let config = project.read("project/config.xml");
    let task = "<tasks><task><cmd>true</cmd><period>1 day</period></task></tasks></boinc>";
    project.write("project/config.xml", config.replace("</boinc>", task));
    project.configure("<enable_assignment_multi/>");
    project.write("fold", "#!/bin/sh\necho 0 > boinc_finish_called\n");
    project.write("in", "an input");
    project.write("fold.exe", EXE.bytes());
    project.write("wrapper.exe", [EXE.bytes(), b"append_cmdline_args".into()].concat());
    project.write("runs.csv", "heat,name\n1.5,é\n2,b\n");
    project.write("preferences.xml", "<project_preferences><resource_share>7</resource_share></project_preferences>");
    project.write_templates(
        "fold",
        &[("<no_delete/>", "<open_name>in</open_name>")],
        "",
        &[("", "<open_name>out</open_name>")],
    );
    for command in [
        "app add fold --validator numeric --rtol 1e-3 --homogeneous-app-version",
        "app add stuck --quorum 1 --assimilator false --credit fixed",
        "version add fold fold table=in --platform x86_64-pc-linux-gnu",
        "version add fold fold --platform aarch64-unknown-linux-gnu",
        "version add fold fold.exe --platform windows_x86_64 --plan-class cuda --wrapper wrapper.exe --beta",
        "version add stuck fold",
        "app add flaky --validator numeric --exact-integers=false --credit runtime",
        "version add flaky fold",
        "app add packs",
        "user set ada@example.org --export-consent=false",
        "bank add physics --shares 3",
        "submitter add grace --bank physics --max-cores 100 --max-storage 1G --account bob@example.org",
        "user set bob@example.org --project-prefs preferences.xml --venue work --team Folders",
        "user delete eve@example.org",
        "bank add former",
        "submitter add former --bank former",
        "submitter remove former",
        "bank remove former",
        "token create --admin --label metrics",
        "invitation create",
        "trickle handle step --echo",
        "stage-file --copy in",
    ] {
        project.run(command);
    }
}

/// Returns a host that holds a task, and the batches that have outputs.
fn do_work(project: &Project) -> (Host, Vec<String>) {
    let submit = |line: &str| project.run(line).trim().to_owned();
    let [mut ann, mut ben, mut cy] = ["ann", "ben", "cy"].map(|user| Host::of_user(&project.url, user));
    cy.call(1);
    run_a_group(project, &mut cy);
    let rerun = dispute_and_pause(project, [&mut ann, &mut ben, &mut cy]);

    let table = submit(&format!("{FOLD} --table runs.csv --name heat --key once -- {{heat}} {{name}}"));
    for answer in ["1.5", "an answer that is too long to be kept in the database"] {
        [&mut ann, &mut ben].into_iter().for_each(|host| host.answer(answer));
    }
    // The app has no version, because the wrapper would make the stored project many times larger.
    let packed = submit("submit --app packs --allow-infeasible --output results/ --output '*.dat'");
    project.run(&format!("batch cancel {packed}"));
    submit("submit --app stuck --allow-infeasible --output out --credit 3");
    let failing = ben.take();
    ben.finish(&failing, 1, "it went wrong\nwrapper: it used 0.001 s, 0.001 s of CPU and 4096 bytes of memory");
    ben.call(0);
    cy.answer("kept");
    wait_until("the assimilator to fail", || project.sql("SELECT 1 FROM troubles") > 0);
    let cancelled = submit(&format!("{FOLD} --param seed=1..1 --first-task 1 -- {{seed}} {{cores}}"));
    project.run(&format!("batch retry {cancelled} -t 1h --max-output 1G --allow-infeasible"));
    project.run(&format!("batch pause {cancelled}"));
    project.run(&format!("batch cancel {cancelled}"));

    let late = submit(FOLD);
    let from_table = format!("--each own=batch:{table}/out --input all=batch:{table}/out");
    submit(&format!("submit --app short --allow-infeasible --as grace {from_table} --after {late} --output out"));
    ben.answer("late");
    let held = ann.take().name;
    ann.extra = format!("<msg_from_host><result_name>{held}</result_name><variety>step</variety>half</msg_from_host>");
    ann.call(0);
    ann.extra.clear();

    submit(&format!("{FOLD} -N 2 -n 4"));
    cy.take();
    submit(&format!("{FOLD} --exclusive --urgency 31"));
    cy.call(1);
    project.run("create-work --appname fold --wu_name by_template --batch 7 in");
    project.run(&format!("batch wait {table}"));
    (ann, vec![table, rerun])
}

fn run_a_group(project: &Project, host: &mut Host) {
    project.add_app("short", "true");
    project.run("submit --app short --allow-infeasible --quorum 1 -n 3 --group 3 -t 1m");
    host.answer("0.05 0.05 1000 0 succeeded\n".repeat(3));
}

/// Creates a task that was disputed, validated and run again, and also a paused batch. Returns the task's batch.
fn dispute_and_pause(project: &Project, mut hosts: [&mut Host; 3]) -> String {
    let batch = project.run("submit --app flaky --allow-infeasible --input in --output out").trim().to_owned();
    hosts[0].answer("1");
    hosts[1].answer("2");
    wait_until("a third instance", || project.json(&format!("batch show {batch}"))["results"]["unsent"] == 1);
    hosts[2].answer("1");
    project.run(&format!("batch wait {batch}"));
    project.run(&format!("batch retry {batch} --task 0"));
    hosts[..2].iter_mut().for_each(|host| host.answer("3"));
    project.run(&format!("batch wait {batch}"));

    project.run("submit --app flaky --allow-infeasible -n 20");
    for host in &mut hosts {
        host.call(12);
        host.held.clone().iter().for_each(|task| host.finish(task, 1, "it always fails"));
        host.call(0);
    }
    assert_eq!(project.sql("SELECT 1 FROM batches WHERE paused"), 1);
    batch
}

fn use_the_site(project: &Project) {
    project.run("user set ann@example.org --admin");
    let news = [("title", "Première"), ("text", "We have moved.")];
    assert_eq!(Visitor::logged_in(&project.url, "ann").submit("admin/news", "post", &news).status, 303);
    assert_eq!(Visitor::logged_in(&project.url, "bob").submit("portal/settings", "mail", &[]).status, 303);
    wait_until("the periodic task", || project.sql("SELECT 1 FROM periodic_runs") > 0);
}
