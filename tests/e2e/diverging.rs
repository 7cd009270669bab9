//! Tests the default validator on fleets whose honest answers differ between platforms and devices.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project, Server};
use std::collections::BTreeMap;

on_both_databases!(
    two_volunteers_agree_despite_rounding_and_are_told_when_they_cannot,
    each_platform_checks_its_own_answers_and_a_lone_host_is_not_blamed,
    a_task_stops_waiting_for_a_partner_that_has_left,
    a_gpu_version_and_an_anonymous_platform_may_differ,
    a_cheat_on_a_rare_platform_earns_nothing_and_is_limited,
);

const LINUX: &str = "x86_64-pc-linux-gnu";
const WINDOWS: &str = "windows_x86_64";
const MACOS: &str = "arm64-apple-darwin";
const ANONYMOUS: &str = "anonymous";

/// A project whose app has the default validator, and its volunteers. The validator runs only when a test says so.
struct Fleet {
    _server: Server,
    project: Project,
    /// Each host, with what it answers to every task.
    hosts: Vec<(Host, Vec<u8>)>,
}

impl Fleet {
    fn new(backend: Backend, platforms: &[&str]) -> Fleet {
        let project = Project::init(backend, "");
        project.write("program", "No test runs this.");
        project.run("app add app");
        let fleet = Fleet { _server: project.serve_without_workers(), project, hosts: Vec::new() };
        platforms.iter().for_each(|platform| fleet.add_version(platform));
        fleet
    }

    fn add_version(&self, platform: &str) {
        self.project.run(&format!("version add app program --platform {platform}"));
    }

    /// Adds a volunteer with one host, and returns its index.
    fn join(&mut self, platform: &str, answer: impl AsRef<[u8]>) -> usize {
        let mut host = Host::of_user(&self.project.url, &format!("user{}", self.hosts.len()));
        host.extra = format!("<platform_name>{platform}</platform_name>");
        if platform == ANONYMOUS {
            host.extra += &format!(
                "<app_versions><app_version><app_name>app</app_name><version_num>1</version_num>\
                 <platform>{LINUX}</platform></app_version></app_versions>"
            );
        }
        host.call(0);
        self.hosts.push((host, answer.as_ref().into()));
        self.hosts.len() - 1
    }

    fn submit(&self, tasks: u32) {
        self.project.run(&format!("submit --app app -n {tasks} --output out --allow-infeasible"));
    }

    /// Lets a host ask for up to `tasks` and answer them. Returns how many it got.
    fn work(&mut self, index: usize, tasks: u32) -> usize {
        let (host, answer) = &mut self.hosts[index];
        host.call(tasks);
        let held = host.held.clone();
        held.iter().for_each(|task| host.compute(task, &answer));
        host.call(0);
        held.len()
    }

    /// Lets the hosts work in this order, and validates after each round, until none of them gets a task.
    fn work_off(&mut self, order: &[usize], tasks: u32) {
        while order.iter().map(|&index| self.work(index, tasks)).sum::<usize>() > 0 {
            self.project.run("validate");
        }
    }

    /// Counts a host's instances by state.
    fn states_of(&self, index: usize) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        let find = format!("SELECT state FROM instances WHERE host_id = {}", self.hosts[index].0.id);
        self.project.column(&find).into_iter().for_each(|state| *counts.entry(state).or_default() += 1);
        counts
    }

    fn count(&self, index: usize, state: &str) -> usize {
        self.states_of(index).get(state).copied().unwrap_or(0)
    }

    /// Asserts that the batch is complete, and that no result was held against a host or an account.
    #[track_caller]
    fn assert_done_without_blame(&self, batch: u32) {
        let details = self.project.json(&format!("batch show {batch}"));
        assert_eq!(
            (&details["validated"], &details["results"]["invalid"]),
            (&details["tasks"], &0.into()),
            "{details}"
        );
        assert_eq!(self.project.sql("SELECT host_id FROM host_errors"), 0);
        assert_eq!(self.project.sql("SELECT user_id FROM account_records WHERE invalid + strikes > 0"), 0);
        self.project.run("audit");
    }
}

fn two_volunteers_agree_despite_rounding_and_are_told_when_they_cannot(backend: Backend) {
    let mut fleet = Fleet::new(backend, &[LINUX]);
    fleet.project.configure("<max_inline_output>0</max_inline_output>");
    let linux = fleet.join(LINUX, "n 12\nx 0.8414709848078965 1e-05 nan\n");
    fleet.submit(3);
    assert_eq!(fleet.work(linux, 3), 3);
    fleet.add_version(WINDOWS);
    let windows = fleet.join(WINDOWS, "n 12\r\nx 0.8414709848078966 1e-005 -nan(ind)\r\n");
    fleet.work_off(&[windows, linux], 3);
    fleet.assert_done_without_blame(1);
    assert_eq!([linux, windows].map(|host| fleet.count(host, "valid")), [3, 3]);

    fleet.hosts[linux].1 = "n 12\npi 3.14159\n".into();
    fleet.hosts[windows].1 = "n 12\r\npi 3.14160\r\n".into();
    fleet.submit(2);
    fleet.work_off(&[linux, windows], 2);
    let advice = [&format!("from {WINDOWS} and {LINUX} differ"), "Attach such a computer", "--validator numeric"];
    assert_mentions(&fleet.project.run("status"), &advice);
    let shown = fleet.project.run("batch show 2");
    assert_mentions(&shown, &advice);
    assert_mentions(&shown, &[r#"line 2: "3.14159" against "3.14160""#]);

    let second_linux = fleet.join(LINUX, "n 12\npi 3.14159\n");
    fleet.work_off(&[second_linux], 2);
    fleet.assert_done_without_blame(2);
    assert_eq!(fleet.count(windows, "unverified"), 2);
    fleet.project.run("batch fetch 2 --to got --partial");
    assert_eq!(fleet.project.read("got/0/out"), "n 12\npi 3.14159\n");
}

fn each_platform_checks_its_own_answers_and_a_lone_host_is_not_blamed(backend: Backend) {
    let mut fleet = Fleet::new(backend, &[LINUX, WINDOWS, MACOS]);
    let windows = [0; 5].map(|_| fleet.join(WINDOWS, "rand 41\r\n"));
    let linux = [0; 2].map(|_| fleet.join(LINUX, "rand 1804289383\n"));
    let macos = fleet.join(MACOS, "rand 16807\n");
    let order = [macos, windows[0], linux[0], windows[1], windows[2], linux[1], windows[3], windows[4]];
    fleet.submit(40);
    fleet.work_off(&order, 2);
    fleet.assert_done_without_blame(1);
    assert_mentions(&fleet.project.run("batch show 1"), &["unverified", "depend on where it runs", MACOS]);

    // The app has shown that its platforms differ, so each task now takes two instances.
    fleet.submit(16);
    fleet.work_off(&order, 2);
    fleet.assert_done_without_blame(2);
    let results = &fleet.project.json("batch show 2")["results"];
    assert!(results["valid"] == 32 && results["unverified"].as_u64().unwrap_or(0) <= 4, "{results}");
    assert!(linux.iter().all(|&host| fleet.count(host, "valid") > 0));
    assert_eq!(Vec::from_iter(fleet.states_of(macos).into_keys()), ["unverified"]);

    fleet.submit(8);
    fleet.work(macos, 4);
    assert_mentions(&fleet.hosts[macos].0.call(1), &["no other active computer could confirm"]);
    let second_macos = fleet.join(MACOS, "rand 16807\n");
    fleet.work_off(&[macos, second_macos], 4);
    assert_eq!(fleet.count(macos, "valid"), 8);
}

fn a_task_stops_waiting_for_a_partner_that_has_left(backend: Backend) {
    let mut fleet = Fleet::new(backend, &[LINUX, WINDOWS]);
    let windows = [0; 2].map(|_| fleet.join(WINDOWS, "1"));
    let linux = [0; 2].map(|_| fleet.join(LINUX, "2"));
    fleet.submit(4);
    fleet.work_off(&[linux[0], windows[0], windows[1]], 4);
    fleet.submit(2);
    assert_eq!(fleet.work(linux[0], 2), 2);
    assert_mentions(&fleet.hosts[windows[0]].0.call(1), &["they wait up to"]);
    assert_mentions(&fleet.project.run("explain --batch 2"), &[&format!("a second computer of {LINUX}")]);

    let left = fleet.hosts[linux[1]].0.id;
    fleet.project.sql(&format!("UPDATE hosts SET contacted_at = contacted_at - 90000000 WHERE id = {left}"));
    fleet.work_off(&windows, 2);
    fleet.assert_done_without_blame(2);
}

fn a_gpu_version_and_an_anonymous_platform_may_differ(backend: Backend) {
    let mut fleet = Fleet::new(backend, &[LINUX, &format!("{LINUX} --plan-class cuda")]);
    let cpus = [0; 2].map(|_| fleet.join(LINUX, [0.1, 0.1, 0.0].map(f64::to_le_bytes).concat()));
    let gpu = fleet.join(LINUX, [f64::from(0.1f32), 0.1, 0.0].map(f64::to_le_bytes).concat());
    fleet.hosts[gpu].0.extra = "<cpu_req_secs>0</cpu_req_secs><cpu_req_instances>0</cpu_req_instances>\
        <coprocs><coproc_cuda><count>1</count><req_instances>1</req_instances><peak_flops>1e12</peak_flops>\
        <major>8</major><cudaVersion>12000</cudaVersion><drvVersion>55054</drvVersion><have_cuda>1</have_cuda>\
        <totalGlobalMem>8e9</totalGlobalMem><available_ram>8e9</available_ram></coproc_cuda></coprocs>"
        .into();
    let anonymous = fleet.join(ANONYMOUS, [0.1f64.next_up(), 0.1, 0.0].map(f64::to_le_bytes).concat());
    for (batch, first) in [(1, gpu), (2, anonymous)] {
        fleet.submit(1);
        assert_eq!(fleet.work(first, 1), 1);
        fleet.work_off(&cpus, 1);
        fleet.assert_done_without_blame(batch);
        assert_eq!(fleet.count(first, "unverified"), 1);
    }
}

fn a_cheat_on_a_rare_platform_earns_nothing_and_is_limited(backend: Backend) {
    let mut fleet = Fleet::new(backend, &[WINDOWS, MACOS]);
    let honest = [0; 2].map(|_| fleet.join(WINDOWS, "1.0\r\n"));
    let cheat = fleet.join(MACOS, "garbage");
    fleet.submit(24);
    fleet.work_off(&[cheat, honest[0], honest[1]], 2);
    let taken = fleet.count(cheat, "unverified");
    assert!(taken <= 10 && fleet.states_of(cheat).len() == 1, "{:?}", fleet.states_of(cheat));
    assert_eq!(fleet.project.list("user list")[cheat]["total_credit"], 0.0);

    // An honest volunteer on that platform exposes the cheat, as those on Windows expose a slightly wrong answer.
    let honest_macos = fleet.join(MACOS, "1.0\n");
    let careless = fleet.join(WINDOWS, "1.00001\r\n");
    fleet.submit(2);
    assert_eq!([cheat, careless].map(|host| fleet.work(host, 1)), [1, 1]);
    fleet.work_off(&[honest[0], honest_macos, honest[1]], 2);
    assert_eq!([cheat, careless].map(|host| fleet.count(host, "invalid")), [1, 1]);
    assert_eq!([honest[0], honest[1], honest_macos].map(|host| fleet.count(host, "invalid")), [0; 3]);
    assert_eq!(fleet.project.json("batch show 2")["validated"], 2);
    fleet.project.run("audit");
}

#[test]
fn differences_between_platforms_do_not_pause_a_batch() {
    let mut fleet = Fleet::new(Backend::Sqlite, &[LINUX, WINDOWS]);
    let hosts = [0, 1, 2, 3, 4, 5].map(|number| fleet.join([LINUX, WINDOWS][number % 2], (number % 2).to_string()));
    fleet.submit(24);
    assert_eq!(hosts.map(|host| fleet.work(host, 8)), [8; 6]);
    fleet.project.run("validate");
    assert_eq!(fleet.project.json("batch show 1")["results"]["disagreed"], 48);
    fleet.work_off(&hosts, 8);
    fleet.assert_done_without_blame(1);
}

#[test]
fn one_kind_of_version_and_an_admins_choice_keep_the_exact_comparison() {
    let mut fleet = Fleet::new(Backend::Sqlite, &[LINUX]);
    let hosts = ["1\r\n", "1\n", "1\n"].map(|answer| fleet.join(LINUX, answer));
    for (number, (option, state)) in [
        ("--exact=false", "invalid"),
        ("--validator bitwise", "invalid"),
        ("--exact=false --homogeneous-redundancy coarse", "invalid"),
        ("--homogeneous-redundancy project --homogeneous-app-version", "invalid"),
        ("--homogeneous-app-version=false", "valid"),
    ]
    .into_iter()
    .enumerate()
    {
        if number == 1 {
            fleet.add_version(WINDOWS);
        }
        fleet.project.run(&format!("app set app {option}"));
        let before = fleet.count(hosts[0], state);
        fleet.submit(1);
        fleet.work_off(&hosts, 1);
        assert_eq!(fleet.count(hosts[0], state), before + 1, "{option}");
    }
}
