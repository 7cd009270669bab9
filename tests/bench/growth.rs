//! Measures request latency as the numbers of jobs, batches, hosts and instances grow.

use crate::peak_megabytes;
use crate::rows::row;
use crate::setup::{BACKENDS, BenchProject, FLEET_FLAGS, finish_one, multiply_hosts, multiply_instances, settle};
use crate::support::load::Load;
use crate::support::project::{Backend, Project};
use crate::throughput::number;

const LOAD_FLAGS: &str = "--connections 16 --rate 100 --duration 15 --no-drain";
const DEFAULT_SUBMIT_COMMAND: &str = "submit --app app -n 10000";

type Case = (&'static str, fn(&Project));

const CASES: [Case; 6] = [
    ("baseline of 10,000 jobs", |project| _ = project.run(DEFAULT_SUBMIT_COMMAND)),
    ("10 million jobs", |project| _ = project.run("submit --app app -n 10000000")),
    ("1,000 batches of 10 submitters", |project| submit_many_batches(project, "")),
    ("1,000 that fit no host, ahead of one", |project| {
        submit_many_batches(project, "--mem 100T");
        project.run(&format!("{DEFAULT_SUBMIT_COMMAND} --urgency 1"));
    }),
    ("a million hosts", |project| {
        finish_one(project);
        multiply_hosts(project, 1_000_000);
        project.run(DEFAULT_SUBMIT_COMMAND);
    }),
    ("5 million finished results", |project| {
        finish_one(project);
        multiply_instances(project, 5_000_000);
        project.run(DEFAULT_SUBMIT_COMMAND);
    }),
];

pub fn run() {
    for backend in BACKENDS {
        for (case, prepare) in CASES {
            row(&format!("{backend:?} {case}"), || measure(backend, prepare));
        }
    }
}

fn measure(backend: Backend, prepare: fn(&Project)) -> String {
    let project = BenchProject::new(backend);
    prepare(&project);
    settle(&project);
    let server = project.serve();
    crate::await_idle(server.id());
    let figures = Load::start(&project, &format!("{FLEET_FLAGS} {LOAD_FLAGS}")).await_figures();
    let [empty, p50, p99] = ["no_work_share", "p50_ms", "p99_ms"].map(|key| number(&figures, key));
    assert_eq!(empty, 0.0);
    format!("median {p50:.2} ms, 99th percentile {p99:.1} ms, {:.0} MB", peak_megabytes(server.id()).unwrap())
}

pub fn submit_many_batches(project: &Project, options: &str) {
    let action = |number| format!("[[action]]\nname = 'a{number}'\napp = 'app'\nresources = {{ tasks = 200 }}\n");
    project.write("workflow.toml", (0..100).map(action).collect::<String>());
    for submitter in 0..10 {
        project.run(&format!("submitter add s{submitter}"));
        project.run(&format!("submit --file workflow.toml --as s{submitter} {options}"));
    }
}
