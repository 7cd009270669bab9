//! Tests resource requests: what they mean, when they are refused, and which hosts get their tasks.

use crate::support::assert_mentions;
use crate::support::executables::EXE;
use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};
use serde_json::{Value, json};

on_both_databases!(
    tasks_are_spread_and_retries_are_not,
    a_busy_host_is_reserved_for_an_exclusive_task,
    a_slow_task_at_the_tail_gets_a_spare,
    failed_tasks_run_again_with_their_inputs,
);

fn trusted_project(backend: Backend) -> Project {
    let project = Project::init(backend, "--trusted");
    project.add_app("app", "true");
    project
}

fn hosts<const N: usize>(project: &Project, cores: [u32; N]) -> [Host; N] {
    let key = project.json("user add lab@example.org")["key"].as_str().unwrap().to_owned();
    std::array::from_fn(|number| {
        let mut host = Host { cores: cores[number], ..Host::with_key(&project.url, &key, &format!("pc{number}")) };
        host.call(0);
        host
    })
}

fn held_after_asking(host: &mut Host) -> usize {
    host.call(16);
    host.held.len()
}

#[test]
fn every_recorded_resource_request_resolves_as_expected() {
    let project = Project::with_app(Backend::Sqlite);
    let cases: Vec<Value> =
        include_str!("../data/requests.jsonl").lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(cases.len(), 85);
    let strings = |list: &Value| {
        list.as_array().into_iter().flatten().map(|it| it.as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let disagrees = |case: &&Value| {
        let output =
            project.command("submit --app app --dry-run --json").args(strings(&case["args"])).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr).to_lowercase();
        let object = serde_json::from_slice(&output.stdout).unwrap_or(json!({}));
        match case["expect"].as_object() {
            Some(expected) => {
                !output.status.success()
                    || expected.iter().any(|(key, value)| object["request"].get(key) != Some(value))
            }
            None => {
                output.status.success()
                    || strings(&case["error_mentions"]).iter().any(|word| !said.contains(&word.to_lowercase()))
            }
        }
    };
    assert_eq!(cases.iter().filter(disagrees).map(Value::to_string).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(project.list("batch list").len(), 0);
}

#[test]
fn what_no_host_can_run_is_refused_with_the_nearest_that_exists() {
    let project = trusted_project(Backend::Sqlite);
    project.run("version add app app.sh --wrap --plan-class cuda");
    let _server = project.serve_without_workers();
    let [mut small, _] = hosts(&project, [8, 32]);
    small.extra = "<coprocs><coproc_cuda><count>1</count><peak_flops>1e12</peak_flops><major>8</major><cudaVersion>12000</cudaVersion>\
        <drvVersion>55054</drvVersion><totalGlobalMem>8e9</totalGlobalMem><available_ram>8e9</available_ram></coproc_cuda></coprocs>".into();
    small.call(0);
    for (options, expected) in [
        ("-c 64", json!(["cores", 32])),
        ("-c 16 -g 1", json!(["cores", 8])),
        ("-g 2", json!(["gpus", 1])),
        ("--gpu-type amd", json!(["gpu_type", null])),
        ("-N 3", json!(["hosts", 2])),
        ("--mem 1T", json!(["memory", 16e9 as u64])),
    ] {
        let (printed, said) = expect(&mut project.command(&format!("submit --app app --dry-run --json {options}")), 1);
        let found = &serde_json::from_str::<Value>(&printed).unwrap()["feasibility"];
        assert_eq!(json!([found["constraint"], found["nearest"]]), expected, "{options}");
        assert_mentions(&said, &["--allow-infeasible"]);
    }
    assert_mentions(
        &project.refusal("submit --app app -c 64"),
        &["cores: 64 requested, but the hosts that otherwise fit have at most 32"],
    );
    assert_eq!(project.run("submit --app app -c 64 --allow-infeasible"), "1\n");
    assert_mentions(&project.run("batch show 1"), &["binding constraint is cores"]);
    assert_eq!(expect(&mut project.command("submit --app app -N 2"), 0), ("2\n".into(), String::new()));
    assert_mentions(&expect(&mut project.command("submit --app app -N 2 -v"), 0).1, &["tasks = 2, from --nodes"]);
    let cost = |options| project.json(&format!("submit --app app --dry-run {options}"))["estimate"].clone();
    assert_eq!(cost("-N 2"), json!({"core_hours": 64.0, "gpu_hours": 0.0, "hours_per_task": 1.0, "assumed": true}));
    project.configure("<one_result_per_user_per_wu>1</one_result_per_user_per_wu>");
    assert_mentions(
        &project.refusal("submit --app app --quorum 2"),
        &["users: 2 needed, but only 1 can run", "--quorum 1"],
    );
}

#[test]
fn a_dry_run_gives_the_cost_whatever_the_memory() {
    let project = trusted_project(Backend::Sqlite);
    let cost = |options| project.run(&format!("submit --app app --dry-run {options}"));
    ["-n 100 -c 4 -t 2h", "-n 100 -c 4 -t 2h --mem 512G"]
        .into_iter()
        .for_each(|options| assert_mentions(&cost(options), &["800 core-hours and 0 GPU-hours"]));
    assert_mentions(&cost("-n 10 -g 2 -t 30m --quorum 2"), &["10 core-hours and 20 GPU-hours", "unchecked"]);
}

fn tasks_are_spread_and_retries_are_not(backend: Backend) {
    let project = trusted_project(backend);
    let _server = project.serve_without_workers();
    let mut hosts = hosts(&project, [16; 3]);
    project.run("submit --app app -N 3 -n 7");
    assert_eq!(hosts.each_mut().map(held_after_asking), [3, 2, 2]);
    let task = hosts[2].held[0].clone();
    hosts[2].finish(&task, 1, "");
    hosts[2].call(0);
    assert_eq!((held_after_asking(&mut hosts[0]), project.sql("SELECT 1 FROM spreads")), (4, 0));
    project.run("audit");
}

fn a_busy_host_is_reserved_for_an_exclusive_task(backend: Backend) {
    let project = trusted_project(backend);
    let _server = project.serve_without_workers();
    let [mut first, mut second] = hosts(&project, [16; 2]);
    project.run("submit --app app -n 100 --urgency 10");
    let [task, _] = [&mut first, &mut second].map(Host::take);
    project.run("submit --app app -N 1");
    assert_mentions(&first.call(1), &["next in line"]);
    let for_gpu = "<coprocs><coproc_cuda><count>1</count><req_secs>99</req_secs></coproc_cuda></coprocs>";
    first.extra = for_gpu.into();
    assert_mentions(&first.call(0), &["next in line"]);
    first.extra.clear();
    assert_mentions(&second.take().job, &["app_1_"]);
    first.finish(&task, 0, "");
    assert_mentions(&first.call(16), &["app_2_0", "<avg_ncpus>16"]);
    assert_mentions(&first.call(16), &["needs the whole computer"]);
    let whole = first.held.clone();
    assert_eq!((whole.len(), project.sql("SELECT 1 FROM reservations")), (1, 0));
    first.finish(&whole[0], 0, "");
    assert_mentions(&first.take().job, &["app_1_"]);
}

#[test]
fn no_more_hosts_are_reserved_than_the_submitter_may_use() {
    let project = trusted_project(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let mut hosts = hosts(&project, [4; 4]);
    project.run("submit --app app -n 100 --urgency 1");
    hosts.iter_mut().for_each(|host| _ = host.take());
    project.run("submitter add ada --max-cores 9");
    project.run("submit --app app --as ada -n 50 --exclusive");
    assert_eq!(hosts.map(|mut host| host.call(1).contains("next in line")), [true, true, false, false]);
}

#[test]
fn a_task_that_may_just_be_long_gets_one_spare_until_its_time_limit() {
    let project = trusted_project(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let [mut slow, mut other] = hosts(&project, [16; 2]);
    project.run("submit --app app -n 2 -t 10h");
    slow.take();
    other.answer("");
    project.run("validate");
    let after = |hours: u32| {
        project.sql(&format!("UPDATE instances SET sent_at = sent_at - {hours} * 3600000 WHERE state = 'in_progress'"));
        project.run("transition");
        project.states()
    };
    assert_eq!(after(1), "in_progress unsent valid");
    other.take();
    assert_eq!([after(9), after(2)], ["in_progress in_progress valid", "in_progress in_progress unsent valid"]);
}

fn a_slow_task_at_the_tail_gets_a_spare(backend: Backend) {
    let project = trusted_project(backend);
    let _server = project.serve_without_workers();
    let [mut off, mut on] = hosts(&project, [16; 2]);
    project.run("submit --app app -n 2 --output out");
    let task = off.take();
    on.answer("1");
    ["validate", "transition"].iter().for_each(|worker| _ = project.run(worker));
    assert_eq!(project.states(), "in_progress valid");
    project.sql("UPDATE instances SET sent_at = sent_at - 3600000 WHERE state = 'in_progress'");
    assert!((3600.0..4000.0).contains(&project.json("batch show 1")["seconds_left"].as_f64().unwrap()));
    (0..2).for_each(|_| _ = project.run("transition"));
    assert_eq!(project.states(), "in_progress unsent valid");
    on.answer("0");
    ["validate", "assimilate", "batch wait 1"].iter().for_each(|line| _ = project.run(line));
    off.compute(&task, "0");
    off.call(0);
    ["validate", "audit"].iter().for_each(|line| _ = project.run(line));
    assert_eq!(project.states(), "valid valid valid");
}

fn failed_tasks_run_again_with_their_inputs(backend: Backend) {
    let project = trusted_project(backend);
    let _server = project.serve_without_workers();
    let mut hosts = hosts(&project, [16; 4]);
    project.write("data", "content");
    project.run("submit --app app --input data --output out");
    for host in &mut hosts {
        let task = host.take();
        host.finish(&task, 7, "no licence");
        host.call(0);
    }
    ["assimilate", "delete-files"].iter().for_each(|line| _ = project.run(line));
    assert_mentions(&project.run("batch show 1"), &["failed: 0 of 1", "4 attempts failed", "no licence"]);
    assert_eq!(project.json("batch retry 1")["retried"], 1);
    project.run("audit");
    hosts[0].answer("1");
    ["validate", "assimilate", "batch wait 1", "batch fetch 1 --to out", "audit"]
        .iter()
        .for_each(|line| _ = project.run(line));
    assert_eq!((project.read("out/0/out"), project.json("batch retry 1")["retried"].clone()), ("1".into(), json!(0)));
}

#[test]
fn another_platform_takes_boincs_wrapper_with_a_job_file() {
    let project = trusted_project(Backend::Sqlite);
    let _server = project.serve_without_workers();
    project.write("fold.exe", EXE.bytes());
    let add = "version add app fold.exe --wrap --platform windows_x86_64";
    assert_mentions(&project.refusal(&format!("{add} --wrapper fold.exe")), &["is not BOINC's wrapper"]);
    project.write("wrapper.exe", [EXE.bytes(), b"append_cmdline_args --passthrough_child".into()].concat());
    assert_eq!(project.json(&format!("{add} --wrapper wrapper.exe"))["files"], json!(["fold.exe", "job.xml"]));
    project.run("submit --app app -c 2 --stdout log -- --seed {}");
    let [mut host] = hosts(&project, [4]);
    host.extra = "<platform_name>windows_x86_64</platform_name>".into();
    assert_mentions(
        &host.call(1),
        &["--nthreads 2 --passthrough_child --seed 0", "job.xml", "boinc_stdout.txt", ".exe</file_name>"],
    );
    let stored = project.files("project/files/download").into_iter().filter_map(|it| std::fs::read_to_string(it).ok());
    assert_mentions(&stored.collect::<String>(), &["<application>fold.exe</application>"]);
}

#[test]
fn the_guide_defines_every_term() {
    let glossary = include_str!("../../docs/glossary.md").to_lowercase();
    let terms = "app,batch,task,instance,replica,quorum,job file,action,dry run,time limit,deadline,request,grant,host,node,\
        active host,host class,core,usable cores,gpu request,cores per gpu,exclusive,spread,reservation,scale,sweep,duplicate,\
        memory bound,plan class,feasibility,binding constraint,submitter,volunteer,bank,association,shares,usage,core-hour,\
        gpu-hour,half-life,fair share,weighted walk,priority,factor,weight,urgency,age,limit,dispatcher,credit";
    assert_eq!(
        terms.split(',').filter(|term| !glossary.contains(&format!("\n| {term} | "))).collect::<Vec<_>>(),
        [""; 0]
    );
}
