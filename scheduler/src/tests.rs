//! Visits are served from a small project in memory, which hands out pages as the database would.

use crate::*;
use muster_config::{Config, Diagnostics};
use muster_protocol::files::{Download, Package, SignedFile};
use muster_protocol::names::instance_name;
use muster_protocol::reply::{Build, Reply};
use muster_protocol::request::{Capacity, Demand, HostProfile, Report, Request};
use muster_protocol::*;
use muster_validator::{Cost, InstanceState, Job, Limits, Progress, Validator};
use rand::SeedableRng;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const LINUX: &str = "x86_64-pc-linux-gnu";
const DAY: Duration = Duration::from_secs(86_400);
/// 6000 s on the hosts of these tests.
const COST: Cost = Cost { fpops_estimate: 6e12, memory: 1 << 30, disk: 1 << 30, time_allowed: DAY };
const PAGE: usize = 10;

struct Project {
    config: Config,
    catalog: Catalog,
    now: Time,
    jobs: BTreeMap<JobId, Job>,
    entries: Vec<Entry>,
    cursors: Vec<Cursor>,
    held_elsewhere: Vec<JobId>,
    pages_read: usize,
}

fn version(id: i64, number: u32, platform: &str) -> Version {
    let file = Download { name: "app".into(), size: 1, md5: String::new(), sha256: String::new() };
    let program = SignedFile { file, signature: String::new(), executable: true };
    let package = Package { program, extras: Vec::new(), wrapper: None };
    let build = Build { app: "app".into(), number: VersionNumber(number), platform: platform.into(), package };
    Version { id: VersionId(id), deprecated: false, build: build.into() }
}

fn user(id: i64) -> User {
    let text = || format!("user{id}");
    User {
        id: UserId(id),
        name: text(),
        email: text(),
        cross_project_id: text(),
        created_at: Time(0),
        credit: Default::default(),
    }
}

/// Host `id` belongs to user `id / 10`.
fn asking(id: i64, idle_devices: f64) -> Request {
    Request {
        host_id: Some(HostId(id)),
        host_cpid: format!("cpid{id}"),
        profile: HostProfile {
            name: "pc".into(),
            platforms: vec![LINUX.into()],
            cores: 4,
            flops: 1e9,
            ..Default::default()
        },
        capacity: Capacity { cores: 4, memory: 4 << 30, disk_free: 1 << 50, availability: 1.0, ..Default::default() },
        cpu: Demand { idle_devices, ..Demand::default() },
        ..Request::default()
    }
}

impl Project {
    fn new(options: &str) -> Project {
        let text = format!("<config><master_url>http://a.b/</master_url>{options}</config>");
        let config = Config::read(&text, &mut Diagnostics::new(String::new())).unwrap();
        let versions = vec![version(1, 100, LINUX)];
        let app = App { id: AppId(1), name: "app".into(), quorum: 2, validator: Validator::Bitwise, versions };
        Project {
            config,
            catalog: Catalog { apps: Arc::new([(app.id, app)].into()), queues: Arc::default() },
            now: Time(0),
            jobs: BTreeMap::new(),
            entries: Vec::new(),
            cursors: Vec::new(),
            held_elsewhere: Vec::new(),
            pages_read: 0,
        }
    }

    fn with_queue(mut self, count: usize, replicas: u32, cost: Cost) -> Project {
        let queues = Arc::make_mut(&mut self.catalog.queues);
        let queue = QueueId(queues.len() as i64 + 1);
        queues.push(Queue { id: queue, batch: BatchId(1), app: AppId(1), cost, needs_wrapper: false });
        for position in 1..=count as i64 {
            let id = JobId(self.jobs.len() as i64 + 1);
            let mut job = Job {
                id,
                name: format!("j{id}"),
                app: AppId(1),
                batch: BatchId(1),
                retry_queue: queue,
                cost,
                limits: Limits::with_retries(replicas, replicas),
                layout: Arc::default(),
                particulars: Arc::default(),
                progress: Progress { replicas, ..Progress::default() },
                instances: Vec::new(),
            };
            job.transition(self.now);
            self.jobs.insert(id, job);
            self.entries.push(Entry { queue, position, job: id });
        }
        self
    }

    fn job(&mut self, id: i64) -> &mut Job {
        self.jobs.get_mut(&JobId(id)).unwrap()
    }

    fn serve(&mut self, request: &Request) -> Reply {
        let id = request.host_id.unwrap();
        self.serve_caller(request, &Caller::new(request, user(id.0 / 10), id, self.now))
    }

    fn held_by(&self, host: HostId) -> Vec<Held> {
        let all = self.jobs.values().flat_map(|job| job.instances.iter().map(move |instance| (job, instance)));
        all.filter(|(_, it)| it.state == InstanceState::InProgress && it.assignment.unwrap().host == host)
            .map(|(job, instance)| Held {
                job_name: job.name.clone(),
                number: instance.number,
                job_has_answer: job.progress.canonical.is_some(),
                job_failures: job.progress.failures,
            })
            .collect()
    }

    fn serve_caller(&mut self, request: &Request, caller: &Caller) -> Reply {
        let setting = Setting { config: &self.config, catalog: &self.catalog, code_sign_key: "key", now: self.now };
        let held = self.held_by(caller.host.id);
        let needed = Visit::jobs_needed(request, &held, &self.config);
        let mut stock = Stock::default();
        stock.add_jobs(self.jobs.values().filter(|job| needed.contains(&job.name.as_str())).cloned().collect());
        stock.add_cursors(self.cursors.clone());
        let mut visit = Visit::begin(setting, request, caller, &held, &mut stock);
        while let Some(page) = visit.fill(&mut stock, &mut rand::rngs::StdRng::seed_from_u64(1)) {
            let waiting = self.entries.iter().filter(|entry| entry.queue == page.queue && entry.position > page.after);
            let entries: Vec<_> = waiting.take(PAGE).copied().collect();
            let free = entries.iter().filter(|entry| !self.held_elsewhere.contains(&entry.job));
            stock.add_jobs(free.map(|entry| self.jobs[&entry.job].clone()).collect());
            stock.add_page(page, &entries, entries.len() < PAGE);
            self.pages_read += 1;
        }
        self.jobs.extend(stock.jobs().map(|job| (job.id, job.clone())));
        self.entries.retain(|entry| !stock.spent_entries().contains(entry));
        self.cursors.extend(stock.moved_cursors());
        visit.finish().reply
    }

    /// The tasks sent, or else the first message.
    fn check(&mut self, request: &Request) -> String {
        summary(&self.serve(request))
    }
}

fn summary(reply: &Reply) -> String {
    let names: Vec<_> = reply.tasks.iter().map(|task| instance_name(&task.job_name, task.instance)).collect();
    reply.messages.first().filter(|_| names.is_empty()).map_or(names.join(" "), |message| message.text.clone())
}

#[test]
fn work_is_sent_until_both_seconds_and_idle_cores_are_met() {
    let mut project = Project::new("").with_queue(100, 1, COST);
    let mut sent = |seconds, idle_devices| {
        project.serve(&Request { cpu: Demand { seconds, idle_devices, delay: 0.0 }, ..asking(10, 0.0) }).tasks.len()
    };
    assert_eq!([sent(10_000.0, 4.0), sent(13_000.0, 1.0), sent(1.0, 0.0), sent(0.0, 0.0)], [4, 3, 1, 0]);
    assert_eq!(sent(1e6, 0.0), 40, "ten a core by default");
}

#[test]
fn replicas_go_to_different_users() {
    let mut project = Project::new("<one_result_per_user_per_wu/>").with_queue(2, 2, COST);
    assert_eq!(project.check(&asking(10, 4.0)), "j1_0 j2_0");
    assert!(project.check(&asking(11, 4.0)).contains("sent to your account before"));
    assert_eq!(project.check(&asking(20, 4.0)), "j1_1 j2_1");
    assert_eq!(project.check(&asking(30, 4.0)), "The project has no tasks waiting.");
}

#[test]
fn in_a_lab_replicas_go_to_different_hosts() {
    let mut project = Project::new("<one_result_per_host_per_wu/>").with_queue(1, 2, COST);
    assert_eq!([project.check(&asking(10, 4.0)), project.check(&asking(11, 4.0))], ["j1_0", "j1_1"]);
}

#[test]
fn a_users_own_siblings_are_not_read_again() {
    let mut project = Project::new("<one_result_per_user_per_wu/>").with_queue(2000, 2, COST);
    for _ in 0..400 {
        project.pages_read = 0;
        assert_eq!(project.serve(&asking(10, 4.0)).tasks.len(), 4);
        assert!(project.pages_read <= 3, "{} pages", project.pages_read);
    }
    assert_eq!(project.check(&asking(20, 1.0)), "j1_1");
}

#[test]
fn a_cursor_never_passes_a_job_that_another_server_held() {
    let mut project = Project::new("<one_result_per_user_per_wu/>").with_queue(40, 2, COST);
    project.held_elsewhere = vec![JobId(1)];
    assert_eq!(project.serve(&asking(10, 100.0)).tasks.len(), 39);
    assert_eq!(project.serve(&asking(10, 1.0)).next_call.as_secs(), 10);
    project.held_elsewhere.clear();
    assert_eq!(project.check(&asking(10, 4.0)), "j1_0");
}

#[test]
fn a_queue_that_does_not_fit_is_never_read_and_hides_nothing() {
    let mut project = Project::new("").with_queue(500, 1, Cost { memory: 8 << 30, ..COST }).with_queue(1, 1, COST);
    assert_eq!(project.check(&asking(10, 1.0)), "j501_0");
    assert_eq!(project.pages_read, 1);
    assert_eq!(
        project.check(&asking(10, 1.0)),
        "app needs 8.0 GiB of memory; this computer and its preferences allow 4.0 GiB."
    );
}

#[test]
fn tasks_use_up_the_disk() {
    let mut request = asking(10, 4.0);
    request.capacity.disk_free = 7 << 29;
    assert_eq!(Project::new("").with_queue(9, 1, COST).check(&request), "j1_0 j2_0");
}

#[test]
fn a_busy_host_gets_no_task_that_it_would_return_late() {
    let mut project = Project::new("").with_queue(9, 1, Cost { time_allowed: Duration::from_secs(600), ..COST });
    assert_eq!(project.check(&asking(10, 4.0)), "j1_0");
    let busy = Request { cpu: Demand { seconds: 1.0, idle_devices: 0.0, delay: 600.0 }, ..asking(10, 0.0) };
    assert!(
        project
            .check(&busy)
            .ends_with("due in 10.0 min; with the work it already has, this computer would need 110.0 min.")
    );
}

#[test]
fn the_newest_live_version_of_the_best_platform_is_sent() {
    let mut project = Project::new("").with_queue(9, 1, COST);
    let app = Arc::make_mut(&mut project.catalog.apps).get_mut(&AppId(1)).unwrap();
    app.versions.extend([version(2, 101, LINUX), Version { deprecated: true, ..version(3, 102, LINUX) }]);
    app.versions.push(version(4, 200, "i686"));
    let mut request = asking(10, 1.0);
    request.profile.platforms.push("i686".into());
    assert_eq!(project.serve(&request).tasks[0].build.number, VersionNumber(101));
    request.profile.platforms = vec!["windows_x86_64".into()];
    assert_eq!(project.check(&request), "app has no version for this computer's platform, windows_x86_64.");
}

#[test]
fn an_inflated_speed_draws_no_more_work_or_credit_than_a_fast_host() {
    let mut project = Project::new("").with_queue(100, 1, COST);
    let mut request = Request { cpu: Demand { seconds: 3000.0, ..Demand::default() }, ..asking(10, 0.0) };
    request.profile.flops = 1e15;
    assert_eq!(project.serve(&request).tasks.len(), 10);
    assert_eq!(project.job(1).instances[0].assignment.unwrap().flops_estimate, 1e10);
}

#[test]
fn a_lost_task_is_sent_again_and_nothing_new_with_it() {
    let mut project = Project::new("<resend_lost_results/>").with_queue(9, 1, COST);
    let first = project.serve(&asking(10, 2.0));
    let again = project.serve(&Request { held: Some(vec!["j1_0".into()]), ..asking(10, 2.0) });
    assert_eq!(summary(&again), "j2_0");
    assert_eq!((again.tasks[0].upload_token, again.tasks[0].deadline), (first.tasks[1].upload_token, Time(0) + DAY));
}

#[test]
fn a_lost_task_that_is_no_longer_needed_is_written_off() {
    let mut project = Project::new("<resend_lost_results/>").with_queue(2, 1, COST);
    project.serve(&asking(10, 1.0));
    project.job(1).cancel(Time(0));
    assert_eq!(project.check(&Request { held: Some(vec![]), ..asking(10, 1.0) }), "j2_0");
    assert_eq!(project.job(1).instances[0].state, InstanceState::NoReply);
}

#[test]
fn every_report_is_acknowledged_up_to_the_limit() {
    let mut project = Project::new("<report_max>3</report_max>").with_queue(1, 1, COST);
    project.serve(&asking(10, 1.0));
    let success = |name: &str| Report { name: name.into(), client_state: 5, ..Report::default() };
    let reports = ["j1_0", "j1_0", "unknown", "later"].map(success).to_vec();
    assert_eq!(project.serve(&Request { reports, ..asking(10, 0.0) }).acks, ["j1_0", "j1_0", "unknown"]);
    assert_eq!(project.job(1).instances[0].state, InstanceState::Unchecked);
}

#[test]
fn only_tasks_that_can_earn_nothing_are_aborted_once_started() {
    let mut project = Project::new("<send_result_abort/>").with_queue(4, 1, COST);
    project.serve(&asking(10, 4.0));
    project.job(2).cancel(Time(0));
    project.job(3).progress.canonical = Some(1);
    project.job(4).transition(Time(0) + 2 * DAY);
    let held = Some(["j1_0", "j2_0", "j3_0", "j4_0", "other_0"].map(String::from).to_vec());
    let aborts = project.serve(&Request { held, ..asking(10, 0.0) }).aborts;
    let aborts: Vec<_> = aborts.iter().map(|abort| (abort.name.as_str(), abort.even_if_started)).collect();
    assert_eq!(aborts, [("j2_0", true), ("j3_0", false), ("j4_0", false), ("other_0", true)]);
}

#[test]
fn a_host_with_another_signing_key_gets_no_work() {
    let mut project = Project::new("").with_queue(9, 1, COST);
    let with_key = |key: &str| Request { code_sign_key: Some(key.into()), ..asking(10, 1.0) };
    assert!(project.check(&with_key("other")).contains("code signing key"));
    assert_eq!(project.check(&with_key("\nkey\n")), "j1_0");
}

#[test]
fn a_request_that_comes_too_soon_is_told_how_long_to_wait() {
    let mut project = Project::new("<min_sendwork_interval>30</min_sendwork_interval>").with_queue(9, 1, COST);
    let request = asking(10, 1.0);
    let host = Caller::new(&request, user(1), HostId(10), Time(0)).host;
    project.now = Time::from_unix_seconds(10);
    let reply = project.serve_caller(&request, &Caller::known(&request, user(1), &host, project.now));
    assert_eq!(summary(&reply), "The last request is too recent; new tasks can be sent in 20 s.");
    assert_eq!(reply.request_delay.as_secs(), 31);
}

#[test]
fn a_host_is_known_by_id_then_by_its_own_id_then_by_its_hardware() {
    let original = Request { sequence: 5, ..asking(10, 0.0) };
    let known = [Caller::new(&original, user(1), HostId(10), Time(0)).host];
    let check = |id, change: fn(&mut Request)| {
        let mut request = original.clone();
        change(&mut request);
        let by_id = known.iter().find(|host| host.answers_to(&request, &user(id)));
        let host = by_id.or(Host::recognise(&request, &user(id), &known));
        host.map_or(Recognition::New, |host| Caller::known(&request, user(id), host, Time(0)).recognition)
    };
    assert_eq!(check(1, |_| {}), Recognition::ById);
    assert_eq!(check(2, |_| {}), Recognition::New);
    assert_eq!(check(1, |it| it.sequence = 4), Recognition::OutOfStep);
    assert_eq!(check(1, |it| (it.sequence, it.profile.name) = (4, "copy".into())), Recognition::New);
    assert_eq!(check(1, |it| (it.host_id, it.profile.name) = (None, "renamed".into())), Recognition::Rejoined);
    assert_eq!(check(1, |it| (it.host_id, it.host_cpid) = (None, "new".into())), Recognition::Rejoined);
    assert_eq!(
        check(1, |it| (it.host_id, it.host_cpid, it.shares_computer) = (None, "new".into(), true)),
        Recognition::New
    );
}

#[test]
fn rejoining_abandons_tasks_but_an_old_request_does_not() {
    for (host_id, state) in [(None, InstanceState::Abandoned), (Some(HostId(10)), InstanceState::InProgress)] {
        let mut project = Project::new("").with_queue(1, 1, COST);
        let original = Request { sequence: 5, ..asking(10, 1.0) };
        let host = Caller::new(&original, user(1), HostId(10), Time(0)).host;
        project.serve(&original);
        let request = Request { host_id, held: Some(vec![]), ..asking(10, 0.0) };
        project.serve_caller(&request, &Caller::known(&request, user(1), &host, Time(0)));
        assert_eq!(project.job(1).instances[0].state, state);
    }
}
