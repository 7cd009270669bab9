//! The time from `submit` until `batch wait` returns, with default settings and stock clients that are left alone.

use crate::support::project::{Backend, Project};
use crate::support::stock_client::StockClient;
use std::thread;
use std::time::{Duration, Instant};

const TRIES: u32 = 5;
const IDLE_TIME: Duration = Duration::from_secs(300);
/// Each try idles this much longer than the last, so that the tries meet different phases of the clients' timers.
const STAGGER: Duration = Duration::from_millis(3200);

struct Case {
    name: &'static str,
    init_flags: &'static str,
    clients: usize,
    tasks: u32,
    task_seconds: u32,
    target_seconds: u32,
}

const CASES: [Case; 3] = [
    Case {
        name: "trusted, 1 task",
        init_flags: "--trusted",
        clients: 1,
        tasks: 1,
        task_seconds: 1,
        target_seconds: 20,
    },
    Case { name: "public, 1 task", init_flags: "", clients: 2, tasks: 1, task_seconds: 1, target_seconds: 60 },
    Case {
        name: "trusted, 16 tasks",
        init_flags: "--trusted",
        clients: 4,
        tasks: 16,
        task_seconds: 30,
        target_seconds: 156,
    },
];

/// Runs all the tries side by side, each in a project of its own. The tasks sleep, so the tries do not slow each other.
pub fn run() {
    thread::scope(|scope| {
        let start_tries = |case| {
            let start = |number| {
                let project = make_project(case);
                scope.spawn(move || measure(&project, case, IDLE_TIME + number * STAGGER))
            };
            (case, Vec::from_iter((0..TRIES).map(start)))
        };
        let running = CASES.each_ref().map(start_tries);
        println!("case               clients  slowest s  target s  every try");
        for (Case { name, clients, target_seconds, .. }, tries) in running {
            let seconds = Vec::from_iter(tries.into_iter().map(|thread| thread.join().unwrap()));
            let slowest = seconds.iter().copied().fold(0.0, f64::max);
            println!("{name:17}  {clients:7}  {slowest:9.1}  {target_seconds:8}  {seconds:.1?}");
        }
    });
}

fn make_project(case: &Case) -> Project {
    let project = Project::init(Backend::Sqlite, case.init_flags);
    project.add_app("nap", &format!("sleep {}; echo done", case.task_seconds));
    project
}

fn measure(project: &Project, case: &Case, idle_time: Duration) -> f64 {
    let _server = project.serve();
    let attach = |number| {
        let mut client = StockClient::start(&project.url);
        client.set_cores(1);
        client.attach(project.json(&format!("user add user{number}@example.org"))["key"].as_str().unwrap());
        client
    };
    let _clients = Vec::from_iter((0..case.clients).map(attach));
    thread::sleep(idle_time);
    let started = Instant::now();
    project.run(&format!("submit --app nap --stdout out -n {}", case.tasks));
    project.run("batch wait 1");
    started.elapsed().as_secs_f64()
}
