//! Tests submitting many tasks with one command: tables, scale comparisons, and job files.

use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, without_runs};
use serde_json::json;

#[test]
fn a_table_fills_the_arguments_and_comes_back_in_a_safe_index() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("runs.csv", "\u{feff}name;kelvin\r\n\"a; b\";1,5\r\n;\r\n=cmd|x;-2\r\n");
    let submit = "submit --app app --quorum 1 --stdout out --table runs.csv";
    assert_mentions(&project.refusal(&format!("{submit} -- {{name}}")), &["runs.csv:2: ", "--commas"]);
    assert_mentions(&project.refusal(&format!("{submit} --commas decimal -- {{Kelvn}}")), &["did you mean {kelvin}"]);
    assert_mentions(&project.refusal(&format!("{submit} --commas decimal -n 2 -- {{name}}")), &["--ntasks", "--table"]);
    project.run(&format!("{submit} --commas decimal -- t={{kelvin}} {{name}}"));
    project.run("batch fetch 1 --to out --partial");
    assert_eq!(
        without_runs(&project.read("out/index.csv")),
        "task,state,input,arguments,name,kelvin\n0,unfinished,,t=1.5 'a; b',a; b,1.5\n1,unfinished,,t=-2 '=cmd|x','=cmd|x,-2\n"
    );
}

#[test]
fn a_scale_comparison_is_one_batch_whose_tasks_keep_to_their_class() {
    let project = Project::with_app(Backend::Sqlite);
    let submit = "submit --app app --quorum 1 --scale 2_cores,4_cores,1_2_node";
    assert_mentions(&project.refusal(submit), &["there is none"]);
    assert_eq!(project.json(&format!("{submit} --dry-run"))["plan"], json!([]));
    let _server = project.serve_without_workers();
    let mut hosts = Host::of_new_users::<2>(&project.url);
    (hosts[0].cores, hosts[1].cores) = (2, 8);
    hosts.iter_mut().for_each(|host| _ = host.call(0));
    assert_mentions(
        &project.run(&format!("{submit} --dry-run")),
        &["the same as 4_cores", "skipped; cores: 4 requested, but the hosts that otherwise fit have at most 2"],
    );
    assert_eq!(project.json(&format!("{submit} -- {{scale}}")), json!({"batch": 1, "tasks": 4}));
    hosts[1].call(99);
    assert_eq!(hosts[1].held.iter().map(|it| &it.job).collect::<Vec<_>>(), ["app_1_2", "app_1_3"]);
    project.run("batch fetch 1 --to out --partial");
    assert_mentions(
        &project.read("out/index.csv"),
        &["arguments,scale,host_class", "\"4_cores,1_2_node\"", "with 8 cores"],
    );
}

#[test]
fn a_job_file_means_what_the_flags_mean() {
    let project = Project::with_app(Backend::Sqlite);
    let file = "[default.action.resources]\nmemory_per_cpu = '2G'\nmemory_per_gpu_mb = 16_384\n\
        [[action]]\nname = 'relax'\napp = 'app'\ninput = ['data']\narguments = ['--seed', '{}']\n\
        resources = { tasks = 5, cores_per_task = 4, time_limit = '2h' }\n\
        [[action]]\nname = 'fold'\napp = 'app'\nresources.gpus_per_task = 2\n";
    project.write("jobs/workflow.toml", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    project.write("jobs/data", "content");
    let request = |options: &str| project.json(&format!("submit --dry-run {options}"))["request"].clone();
    for (from_file, flags) in [
        ("relax", "-n 5 -c 4 -t 2h --mem-per-cpu 2G"),
        ("relax -c 2 --mem 1G", "-n 5 -c 2 -t 2h --mem 1G"),
        ("fold", "-g 2 --mem-per-gpu 16G"),
    ] {
        assert_eq!(
            request(&format!("--file jobs/workflow.toml --action {from_file}")),
            request(&format!("--app app {flags}"))
        );
    }
    for (wrong, right, messages) in [
        ("core_per_task", "cores_per_task", ["bad.toml:9", "did you mean cores_per_task"]),
        ("inptu", "input", ["bad.toml:7", "did you mean input"]),
        ("2048", "'2G'", ["bad.toml:2", "unit"]),
        ("gpus_per_task = 2\nresources.scale = '1_gpu'", "gpus_per_task = 2", ["the action fold", "--scale"]),
    ] {
        project.write("jobs/bad.toml", file.replace(right, wrong));
        assert_mentions(&project.refusal("submit --file jobs/bad.toml"), &messages);
    }
    let made = json!([{"batch": 1, "tasks": 5, "name": "relax"}, {"batch": 2, "tasks": 1, "name": "fold"}]);
    assert_eq!(project.json("submit --file jobs/workflow.toml")["actions"], made);
    project.run("audit");
}
