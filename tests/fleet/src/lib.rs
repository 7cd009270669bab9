//! Load generator and invariant checker for BOINC-compatible project servers. See README.md.

mod counters;
mod hardware;
mod host;
mod http;
mod options;
mod output;
mod reply;
mod worker;
mod xml;

use counters::Counters;
use hardware::Hardware;
use host::Host;
use http::{Client, Url};
pub use options::FleetOptions;
use std::fs;
use std::time::Instant;
use worker::{SharedState, Worker};

pub struct LoadReport {
    /// The run's figures, as one line of JSON.
    pub json: String,
    pub violations: u64,
}

/// Runs the load. `announce` is called with the name of each phase as it begins.
pub fn run(options: FleetOptions, announce: impl Fn(&str)) -> Result<LoadReport, String> {
    let scheduler = options.scheduler.clone().map_or_else(|| find_scheduler(&options), Ok)?;
    let keys = load_or_create_accounts(&options)?;
    let open =
        |path: &String| fs::File::options().create(true).append(true).open(path).map_err(|e| format!("{path}: {e}"));
    let ledger = options.ledger.as_ref().map(open).transpose()?;
    let shared = SharedState::new(options, scheduler, ledger);
    let options = &shared.options;
    let new_host =
        |i: usize| Host::new(i, &keys[i % keys.len()], Hardware::new(options.seed, i, options.jobs, options.hold));
    let mut workers: Vec<_> = (0..options.connections)
        .map(|first| {
            Worker::new(&shared, first, (first..options.hosts).step_by(options.connections).map(new_host).collect())
        })
        .collect();

    announce("register");
    let mut whole = run_phase(&mut workers, Worker::register);
    let start = Instant::now();
    let cpu_before = cpu_seconds();
    announce("measure");
    let measured = run_phase(&mut workers, Worker::measure);
    let secs = start.elapsed().as_secs_f64();
    let cpu_secs = cpu_seconds() - cpu_before;
    if let Some(path) = &options.save_request {
        fs::write(path, &workers[0].request).map_err(|e| format!("{path}: {e}"))?;
    }
    whole.add(&measured);
    announce("drain");
    whole.add(&run_phase(&mut workers, Worker::drain));

    let unreported = workers.iter().flat_map(|worker| &worker.hosts).map(|host| host.instances.len()).sum();
    if whole.latencies.is_empty() {
        return Err("the server did not serve a single RPC".into());
    }
    Ok(LoadReport {
        json: counters::json(measured, &whole, secs, cpu_secs, unreported),
        violations: whole.violation_count(),
    })
}

/// Runs `step` on all workers at once and collects their counters.
fn run_phase<'a>(workers: &mut [Worker<'a>], step: fn(&mut Worker<'a>, Instant)) -> Counters {
    let start = Instant::now();
    std::thread::scope(|scope| {
        for worker in workers.iter_mut() {
            scope.spawn(move || step(worker, start));
        }
    });
    let mut sum = Counters::default();
    for worker in workers {
        sum.add(&std::mem::take(&mut worker.counters));
    }
    sum
}

fn get(options: &FleetOptions, url: &Url, what: &str) -> Result<String, String> {
    let mut client = Client::new(false, options.timeout, None);
    let body = client.send(url, &[]).map_err(|e| format!("{what}: {e}"))?;
    Ok(String::from_utf8_lossy(body).into_owned())
}

fn find_scheduler(options: &FleetOptions) -> Result<Url, String> {
    let page = get(options, &options.master, "master page")?;
    let from_link = || page.split_once("<link rel=\"boinc_scheduler\" href=\"")?.1.split('"').next();
    Url::parse(
        xml::descendant(&page, "scheduler").or_else(from_link).ok_or("the master page names no scheduler")?.trim(),
    )
}

/// Returns the account keys. Creating an account again with the same password returns its key, so runs can be repeated.
fn load_or_create_accounts(options: &FleetOptions) -> Result<Vec<String>, String> {
    if let Some(path) = &options.authenticators {
        let text = fs::read_to_string(path).map_err(|e| format!("{path}: {e}"))?;
        let keys: Vec<_> = text.split_whitespace().map(String::from).collect();
        return if keys.is_empty() { Err(format!("{path} holds no keys")) } else { Ok(keys) };
    }
    let create = |user| {
        let name = format!("fleet-{}-{user}", options.seed);
        let hash = md5::compute(format!("fleet-password{name}@example.org"));
        let query = format!("create_account.php?email_addr={name}%40example.org&passwd_hash={hash:x}&user_name={name}");
        let page = get(options, &options.master.join(&query), "create_account.php")?;
        let key = xml::descendant(&page, "authenticator").map(String::from);
        key.ok_or_else(|| format!("create_account.php answered: {}", page.trim()))
    };
    (0..options.users.min(options.hosts)).map(create).collect()
}

/// User plus system time of this process; zero on systems other than Linux.
fn cpu_seconds() -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap_or("").split_whitespace();
    fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_PER_SECOND
}
