//! Injects faults in a seeded order under load, and then checks that nothing acknowledged was lost.

use super::bucket::Bucket;
use super::cluster::Cluster;
use super::full_disk::FillableDisk;
use super::host::Host;
use super::http::{self, all, first};
use super::load::Load;
use super::project::{Backend, Project};
use super::{postgres, wait_until};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Each restart moves new outputs from the database to the file store, or back.
const INLINE_LIMITS: [&str; 2] =
    ["<max_inline_output>0</max_inline_output>", "<max_inline_output>2K</max_inline_output>"];

pub struct FaultRun {
    pub seed: u64,
    pub jobs: u32,
    pub load_flags: &'static str,
    pub kills: usize,
    /// How many times each kind of outage occurs.
    pub outages: usize,
}

#[derive(Clone, Copy, Debug)]
enum Outage {
    PostgresRestarts,
    PostgresIsKilled,
    StoreIsUnreachable,
    DiskIsFull,
}

impl FaultRun {
    /// Tests one server on SQLite, which is killed and whose disk fills up. Returns the load's figures.
    pub fn on_one_machine(&self) -> Value {
        let project = self.prepare(Project::with_app(Backend::Sqlite));
        let disk = FillableDisk::under(&project);
        let mut inline_limits = INLINE_LIMITS.into_iter().cycle();
        let mut server = Some(disk.serve());
        self.run(&project, &[Outage::DiskIsFull], |outage, probe| {
            if outage.is_some() {
                disk.fill();
                wait_until("a host to be told to come back", || is_told_to_retry(probe));
                return disk.clear();
            }
            server = None;
            project.configure(inline_limits.next().unwrap());
            server = Some(disk.serve());
        })
    }

    /// Tests three servers on PostgreSQL and a bucket, all of which fail in turn.
    pub fn on_a_cluster(&self) -> Value {
        let mut postgres = postgres::Server::start("");
        let mut bucket = Bucket::new();
        let project = Project::on(postgres.new_database(), &format!("--storage {}", bucket.url()));
        project.add_app("app", "true");
        let mut inline_limits = INLINE_LIMITS.into_iter().cycle();
        project.configure(inline_limits.next().unwrap());
        let project = self.prepare(project);
        let mut victims = (0..3).cycle();
        let mut cluster = Cluster::start(&project, 3);
        let program = bucket.objects("download")[0].to_str().unwrap().split_once("/our/project/").unwrap().1.to_owned();
        let download = || http::get(&format!("{}{program}", project.url)).status;
        let outages = [Outage::PostgresRestarts, Outage::PostgresIsKilled, Outage::StoreIsUnreachable];
        self.run(&project, &outages, |outage, probe| match outage {
            None => {
                let victim = victims.next().unwrap();
                cluster.servers[victim].kill();
                await_progress(&project);
                project.configure(inline_limits.next().unwrap());
                cluster.servers[victim] = cluster.serve(&project, victim);
            }
            Some(Outage::StoreIsUnreachable) => {
                bucket.stop();
                assert_eq!(download(), 503);
                bucket.start();
            }
            Some(outage) => {
                postgres.stop(if matches!(outage, Outage::PostgresIsKilled) { "KILL" } else { "INT" });
                assert!(is_told_to_retry(probe));
                assert_eq!(download(), 200);
                postgres.start_again();
            }
        })
    }

    fn prepare(&self, project: Project) -> Project {
        project.configure("<daily_result_quota>1000000</daily_result_quota>");
        project.run(&format!("submit --app app -n {} --output out", self.jobs));
        project
    }

    /// Runs the faults under load. `inject` causes an outage and ends it or, given `None`, kills and restarts a server.
    fn run(&self, project: &Project, outages: &[Outage], mut inject: impl FnMut(Option<Outage>, &mut Host)) -> Value {
        let mut faults: Vec<_> = outages.repeat(self.outages).into_iter().map(Some).collect();
        faults.extend(vec![None; self.kills]);
        let mut rng = StdRng::seed_from_u64(self.seed);
        faults.shuffle(&mut rng);
        let [mut probe, rogue] = Host::of_new_users(&project.url);
        let is_over = AtomicBool::new(false);
        let ledger = project.path("ledger");
        let flags =
            format!("{} --upload --tolerate-outage --duration 3600 --ledger {}", self.load_flags, ledger.display());
        let load = Load::start(project, &flags);
        load.await_phase("measure");
        let figures = std::thread::scope(|scope| {
            let _end = SetOnDrop(&is_over);
            scope.spawn(|| send_duplicate_requests(project, rogue, &is_over));
            for fault in faults {
                std::thread::sleep(Duration::from_millis(rng.random_range(0..200)));
                inject(fault, &mut probe);
                await_progress(project);
            }
            load.finish()
        });
        assert_nothing_lost(project);
        figures
    }
}

/// Sets a flag when dropped, which ends the other threads of a scope even if this thread panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn is_told_to_retry(host: &mut Host) -> bool {
    let reply = host.call(0);
    reply.contains("<project_is_down/>") && first(&reply, "request_delay") == "60"
}

/// Waits until further instances are acknowledged, which shows that uploads work too.
fn await_progress(project: &Project) {
    let before = project.path("ledger").metadata().unwrap().len();
    wait_until("the hosts to be served again", || {
        let mut ledger = std::fs::File::open(project.path("ledger")).unwrap();
        std::io::Seek::seek(&mut ledger, std::io::SeekFrom::Start(before)).unwrap();
        std::io::read_to_string(ledger).unwrap().matches("\tack\t").count() >= 20
    });
}

/// Plays a host that sends every request twice at once, and sometimes replays an old one. It logs its instances in the
/// format of the load's ledger.
fn send_duplicate_requests(project: &Project, mut host: Host, is_over: &AtomicBool) {
    let mut ledger = std::fs::File::create(project.path("rogue")).unwrap();
    let mut old = host.clone();
    let mut call = |hosts: &mut [Host]| {
        let replies: Vec<_> = std::thread::scope(|scope| {
            let calls: Vec<_> = hosts.iter_mut().map(|host| scope.spawn(|| (host.try_call(2), host.id))).collect();
            calls.into_iter().map(|call| call.join().unwrap()).collect()
        });
        for (reply, id) in replies.iter().filter_map(|(reply, id)| Some((reply.as_ref().ok()?, id))) {
            all(reply, "result")
                .iter()
                .for_each(|result| writeln!(ledger, "0\tjob\t{id}\t{}", first(result, "name")).unwrap());
        }
    };
    for turn in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let mut twins = [host.clone(), host];
        call(&mut twins);
        [host, _] = twins;
        // A failure needs no upload and earns no credit, so only the load's instances are checked for those.
        host.held.clone().iter().for_each(|task| host.finish(task, 1, ""));
        if turn % 5 == 4 {
            call(&mut [std::mem::replace(&mut old, host.clone())]);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn assert_nothing_lost(project: &Project) {
    let due = "SELECT 1 FROM jobs WHERE validate_at IS NOT NULL OR assimilate_at IS NOT NULL";
    wait_until("all that came back to be judged", || project.sql(due) == 0);
    let results = project.list("result list");
    let results: HashMap<_, _> = results.iter().map(|it| (it["name"].as_str().unwrap(), it)).collect();
    let of_load = project.read("ledger");
    let of_rogue = project.read("rogue");
    assert!(!of_rogue.is_empty() && results.values().any(|it| it["state"] == "valid"));
    for line in of_load.lines().chain(of_rogue.lines()) {
        let [_, kind, host, name, ..] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let result = results[name];
        assert_eq!(result["host"].to_string(), host, "{line}\n{result}");
        // A success whose upload was lost would be recorded as a failure.
        assert!(kind == "job" || result["outcome"] == 1, "{line}\n{result}");
    }
    let total = |items: &mut dyn Iterator<Item = &Value>, key| items.map(|it| it[key].as_f64().unwrap()).sum::<f64>();
    let paid = total(&mut project.list("user list").iter(), "total_credit");
    let granted = total(&mut results.into_values(), "granted_credit");
    assert!((paid / granted - 1.0).abs() < 1e-6, "{paid} was paid for {granted}");
    project.run("audit --contents");
}
