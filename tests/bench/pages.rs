//! How long each page and each command that reports takes on a large project, and what viewing pages costs the
//! scheduler. Set `BENCH_HOSTS` to try a smaller project.

use crate::growth::submit_many_batches;
use crate::setup::{
    BACKENDS, BenchProject, FLEET_FLAGS, duplicate_rows, finish_one, multiply_hosts, multiply_instances, settle,
};
use crate::support::load::Load;
use crate::support::project::Project;
use crate::support::visitor::Visitor;
use crate::support::wait_until;
use crate::throughput::number;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

const DEFAULT_HOSTS: u64 = 1_000_000;
const RESULTS_PER_HOST: u64 = 5;
const VIEWS_PER_PAGE: usize = 9;
const LOAD_FLAGS: &str = "--connections 16 --rate 100 --duration 10 --no-drain";
const CONCURRENT_VISITORS: usize = 16;
/// Further URLs to measure, in addition to each page without parameters.
const EXTRA_ROUTES: [&str; 15] = [
    "admin?period=month",
    "home?period=year",
    "leaders?by=total&after=500000_500000_500000",
    "leaders/computers?by=total&after=500000_500000_500000",
    "teams?name=nowhere",
    "teams/1?after=900000",
    "admin/batches/1?after=2000000",
    "admin/batches/1?show=failed",
    "admin/hosts?by=errors",
    "admin/hosts?by=latest",
    "admin/users?after=900000",
    "server_status.php?xml=1",
    "show_user.php?userid=1&format=xml",
    "team_lookup.php?team_name=nowhere&format=xml",
    "team_email_list.php?teamid=1&xml=1",
];

/// Batch 1 has nearly all results, and batch 2 is one of the open ones.
const COMMANDS: [&str; 6] =
    ["status", "status --app app", "batch show 1", "batch show 2", "batch list", "result credit app_1_0_0"];

pub fn run() {
    for backend in BACKENDS {
        let project = BenchProject::new(backend);
        populate(&project);
        let server = project.serve();
        crate::await_idle(server.id());
        wait_until("the first census", || project.sql("SELECT 1 FROM project WHERE census IS NOT NULL") == 1);
        let mut admin = Visitor::logged_in(&project.url, "user0");
        let paths = muster_server::site_routes().into_iter().map(|(path, _)| path).filter(|it| !it.contains('.'));
        let page_paths = paths.filter(|it| !["reset", "{address}"].contains(it) && !it.ends_with("/output"));
        let mut routes: Vec<_> = page_paths
            .map(|path| path.replace("{id}", "1").replace("{task}", "0").replace("{name}", "app_1_0_0"))
            .collect();
        routes.extend(EXTRA_ROUTES.map(String::from));
        println!("{backend:?}\n  median ms  first ms  page or command");
        for route in &routes {
            time_views(&format!("/{route}"), || _ = admin.page(route));
        }
        for command in COMMANDS {
            time_views(&format!("muster {command}"), || _ = project.run(command));
        }
        routes.retain(|route| !route.contains(".php"));
        measure_scheduler_during(&project, "nobody", 0, &|_| _ = admin.clone().page(""));
        measure_scheduler_during(&project, "viewers of every page", CONCURRENT_VISITORS, &|turn| {
            _ = admin.clone().page(&routes[turn % routes.len()])
        });
        let log_in =
            |turn: usize| _ = Visitor::new(&project.url).log_in(&format!("user1@example.org{}", turn + 1), "guess");
        measure_scheduler_during(&project, "guessers of passwords", CONCURRENT_VISITORS, &log_in);
    }
}

/// Prints the median time of `view`, and that of its first call.
fn time_views(label: &str, mut view: impl FnMut()) {
    let mut times = [(); VIEWS_PER_PAGE].map(|()| {
        let started = Instant::now();
        view();
        started.elapsed().as_secs_f64() * 1e3
    });
    let first = times[0];
    times.sort_by(f64::total_cmp);
    println!("  {:9.1}  {first:8.1}  {label}", times[VIEWS_PER_PAGE / 2]);
}

/// Builds a large project. User 1 is an admin with 1,000 hosts and half of all instances, and their team has a tenth of
/// all users.
fn populate(project: &Project) {
    finish_one(project);
    project.run("user set user0@example.org --admin --team Crew");
    project.run("submitter set project --account user0@example.org");
    let hosts = std::env::var("BENCH_HOSTS").map_or(DEFAULT_HOSTS, |hosts| hosts.parse().unwrap());
    multiply_hosts(project, hosts);
    multiply_instances(project, RESULTS_PER_HOST * hosts);
    duplicate_rows(project, 9999, "teams", &[("id", "1 + n"), ("name", "name || n")]);
    let earned = [("holder_id", "1 + n"), ("total", "n"), ("opening", "n"), ("standing", "n")];
    duplicate_rows(project, 9999, "credit WHERE holder_kind = 'team'", &earned);
    duplicate_rows(project, 399, "activity WHERE span > 0", &[("start", "start - n * span")]);
    duplicate_rows(project, 399, "daily_credit", &[("start", "start - n * CAST(86400000 AS BIGINT)")]);
    project.sql("UPDATE users SET team_id = 1 WHERE id % 10 = 0");
    project.sql("UPDATE hosts SET user_id = 1 WHERE id % 1000 = 0");
    project.sql("INSERT INTO host_errors SELECT id, id % 97, id FROM hosts WHERE id % 10 = 1");
    submit_many_batches(project, "--allow-infeasible");
    settle(project);
}

/// Measures scheduler latency while `people` threads call `act` in a loop. Each call gets a unique number.
fn measure_scheduler_during(project: &Project, who: &str, people: usize, act: &(dyn Fn(usize) + Sync)) {
    let load = Load::start(project, &format!("{FLEET_FLAGS} {LOAD_FLAGS}"));
    let stop = AtomicBool::new(false);
    let started = Instant::now();
    std::thread::scope(|scope| {
        let stop = &stop;
        let make_visitor = |person| {
            move || (person..).step_by(people).take_while(|_| !stop.load(Relaxed)).inspect(|&turn| act(turn)).count()
        };
        let threads: Vec<_> = (0..people).map(|person| scope.spawn(make_visitor(person))).collect();
        let figures = load.await_figures();
        stop.store(true, Relaxed);
        let rate =
            threads.into_iter().map(|it| it.join().unwrap()).sum::<usize>() as f64 / started.elapsed().as_secs_f64();
        let [p50, p99] = ["p50_ms", "p99_ms"].map(|key| number(&figures, key));
        println!("  scheduler beside {who} ({rate:.0} a second): median {p50:.1} ms, 99th percentile {p99:.1} ms");
    });
}
