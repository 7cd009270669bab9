//! Tests which value wins among options, templates, defaults and the environment.

use super::arguments;
use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::http::first;
use crate::support::project::{Backend, Project, expect};
use serde_json::json;

const NUMBERS: &str = "<rsc_fpops_est>5e9</rsc_fpops_est><rsc_fpops_bound>1e13</rsc_fpops_bound>
    <delay_bound>3600</delay_bound><rsc_disk_bound>7e6</rsc_disk_bound><rsc_bandwidth_bound>1e9</rsc_bandwidth_bound>";

fn project() -> Project {
    let project = Project::with_app(Backend::Sqlite);
    project.write_templates("app", &[], NUMBERS, &[("", "<open_name>out</open_name><copy_file/>")]);
    project
}

fn stored(project: &Project, value: &str) -> Vec<f64> {
    let column = project.column(&format!("SELECT CAST(coalesce({value}, -1) AS TEXT) FROM submissions ORDER BY id"));
    column.iter().map(|text| text.parse().unwrap()).collect()
}

#[test]
fn an_option_overrides_the_template_even_at_its_default_value() {
    let project = project();
    project.run("submit --app app");
    let options = "--deadline 7d --fpops 3.6e12 --max-output 100M --bandwidth 1B --optional out -t 10h";
    project.run(&format!("submit --app app {options}"));
    let action = "name = 'a'\napp = 'app'\ndeadline = '7d'\nfpops = 3.6e12\nmax_output = '100M'\nbandwidth = '1B'";
    project.write("job.toml", format!("[[action]]\n{action}"));
    project.run("submit --file job.toml");
    let _server = project.serve_without_workers();
    project.run("submitter add ada");
    let token = project.run("token create --submitter ada");
    for options in [options, ""] {
        let mut remote = project.command(&format!("--server {} submit --app app {options}", project.url));
        expect(remote.env("MUSTER_TOKEN", token.trim()), 0);
    }

    let mixed = |template: f64, given: f64| [template, given, given, given, template];
    let max_output = f64::from(100 << 20);
    assert_eq!(stored(&project, "seconds_allowed"), mixed(3600.0, 604_800.0));
    assert_eq!(stored(&project, "fpops_estimate"), mixed(5e9, 3.6e12));
    assert_eq!(stored(&project, "traits ->> 'bandwidth'"), mixed(1e9, 1.0));
    assert_eq!(stored(&project, "layout ->> '$.outputs[0].max_size'"), mixed(1e6, max_output));
    assert_eq!(stored(&project, "disk"), mixed(7e6, 6e6 + max_output));
    assert_eq!(stored(&project, "layout ->> '$.outputs[0].optional'"), [0.0, 1.0, 0.0, 1.0, 0.0]);
    assert_eq!(stored(&project, "fpops_bound"), [1e13, -1.0, 1e13, -1.0, 1e13], "a time limit replaces the bound");
}

#[test]
fn create_work_names_each_flag_that_the_template_overrides() {
    let project = project();
    let flags = "--rsc_fpops_est 1e12 --delay_bound 3600 --rsc_memory_bound 1e6";
    let (_, warnings) = expect(&mut project.command(&format!("create-work --appname app {flags}")), 0);
    assert_mentions(&warnings, &["--rsc_fpops_est 1000000000000 is not used", "5000000000"]);
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
}

#[test]
fn the_memory_that_was_given_overrides_the_projects_default() {
    let project = Project::with_app(Backend::Sqlite);
    project.write_templates("app", &[], "", &[]);
    project.configure("<memory_per_cpu>1G</memory_per_cpu>");
    project.run("create-work --appname app --rsc_memory_bound 5e8");
    project.run("create-work --appname app --batch 2");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    assert_eq!([(); 2].map(|()| first(&host.call(1), "rsc_memory_bound").to_owned()), ["500000000", "1073741824"]);
}

#[test]
fn each_layer_of_a_job_file_can_undo_the_one_below() {
    let project = Project::with_app(Backend::Sqlite);
    project.write("t.csv", "a;b\n1,5;x\n");
    let defaults = "[default.action]\ninput = ['t.csv']\nsticky = true\narguments = ['-v']\n";
    let bare = "[[action]]\nname = 'bare'\ninput = []\nsticky = false\narguments = []\n";
    let table = "[[action]]\nname = 'table'\ntable = 't.csv'\ncommas = 'text'\narguments = ['{a}']\n";
    project.write("job.toml", [defaults, bare, table].concat());
    let example = project.json("submit --app app --dry-run --file job.toml --action bare")["example"].take();
    assert_eq!(example, json!({"arguments": [], "inputs": [], "outputs": []}));
    assert_eq!(arguments(&project, "--file job.toml --action table --commas decimal"), json!(["1.5"]));
}

#[test]
fn a_project_on_the_command_line_overrides_a_server_in_the_environment() {
    let [local, remote] = [(); 2].map(|()| Project::with_app(Backend::Sqlite));
    let _server = remote.serve_without_workers();
    remote.run("submitter add ada");
    let token = remote.run("token create --submitter ada");
    let run = |line: &str, server: &str, status| {
        expect(local.command(line).envs([("MUSTER_SERVER", server), ("MUSTER_TOKEN", token.trim())]), status).1
    };
    run("submit --app app --quorum 1", &remote.url, 0);
    run("-C project submit --app app --quorum 1 -n 2", &remote.url, 0);
    run("batch cancel 1 -C project", &remote.url, 0);
    run("-C project app list", "not an address", 0);
    assert_eq!([local.states(), remote.states()], ["not_needed not_needed", "unsent"]);
    assert_mentions(&run(&format!("-C project --server {} batch list", remote.url), "", 1), &["leave out one"]);
}
