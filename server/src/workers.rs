//! The background steps of a job's life. Each is load, decide, store, and runs in `serve` or as one pass.

use crate::Project;
use crate::scheduling::distinct;
use muster_config::Config;
use muster_db::{Due, OutputKey, Result, Session, StoredOutput};
use muster_protocol::Time;
use muster_validator::credit::Grant;
use muster_validator::{EventKind, Evidence, Job, Memory, Validator};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

const JOBS_PER_STEP: usize = 256;
/// How soon work is noticed that no bell announced: a deadline, or another process's doing.
const POLL: Duration = Duration::from_millis(500);
/// A worker that has just had work lets more gather, so that it does not add a commit to every scheduler round.
const GATHERING: Duration = Duration::from_millis(150);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    Transition,
    Validate,
    Assimilate,
}

impl Worker {
    pub const ALL: [Worker; 3] = [Worker::Transition, Worker::Validate, Worker::Assimilate];

    /// Handles all that is due, and returns how many jobs that was.
    pub async fn pass(self, project: &Project) -> Result<usize> {
        let mut handled = 0;
        while let more @ 1.. = self.step(project).await?.len() {
            handled += more;
        }
        Ok(handled)
    }

    pub(crate) async fn keep_running(self, project: &Project, bells: &Bells, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let pause = match self.step(project).await {
                Ok(jobs) => {
                    bells.ring_for(jobs.iter());
                    // Several overdue instances may share a job, so a short step does not prove that none is left.
                    if jobs.len() == JOBS_PER_STEP || (self == Worker::Transition && !jobs.is_empty()) {
                        continue;
                    }
                    if !jobs.is_empty() {
                        stop.run_until_cancelled(tokio::time::sleep(GATHERING)).await;
                    }
                    POLL
                }
                Err(muster_db::Error::Conflict(_)) => continue,
                Err(why) => {
                    tracing::error!("{self} failed and will be tried again: {why}");
                    PAUSE_AFTER_FAILURE
                }
            };
            stop.run_until_cancelled(tokio::time::timeout(pause, bells.0[self as usize].notified())).await;
        }
    }

    /// One transaction.
    async fn step(self, project: &Project) -> Result<Vec<Job>> {
        let mut session = project.database.write().await?;
        let (config, now) = (project.config(), crate::now());
        let due = match self {
            Worker::Transition => Due::Transition,
            Worker::Validate => Due::Validation,
            Worker::Assimilate => Due::Assimilation,
        };
        let mut jobs = session.lock_due_jobs(due, now, JOBS_PER_STEP).await?;
        let mut grants = Vec::new();
        match self {
            Worker::Transition => jobs.iter_mut().for_each(|job| job.expire(&config, now)),
            Worker::Validate => grants = validate(&mut session, &mut jobs, &config, now).await?,
            // The outputs stay in the store for `batch fetch`.
            Worker::Assimilate => jobs.iter_mut().for_each(Job::mark_assimilated),
        }
        update_records(&mut session, &jobs, &config).await?;
        session.store_jobs(&jobs).await?;
        session.pay(&grants, now).await?;
        session.commit().await?;
        Ok(jobs)
    }
}

async fn validate(session: &mut Session, jobs: &mut [Job], config: &Config, now: Time) -> Result<Vec<Grant>> {
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    let validators = session.validators().await?;
    let outputs = session.outputs_of_loaded(jobs).await?;
    let mut grants = Vec::new();
    for job in jobs {
        let validator = validators.get(&job.app).copied().unwrap_or(Validator::Bitwise);
        let digests = Digests::of(job, validator, &outputs);
        grants.extend(job.validate(&digests, config, now));
    }
    Ok(grants)
}

/// Enters what happened to the jobs' instances in their hosts' records, and in their versions' statistics.
async fn update_records(session: &mut Session, jobs: &[Job], config: &Config) -> Result<()> {
    let events = || jobs.iter().flat_map(|job| &job.effects.events);
    let stored = session.lock_records_of(&distinct(events().map(|event| event.key.host))).await?;
    let mut changed = BTreeMap::new();
    for event in events() {
        let earlier = || stored.get(&event.key.host)?.iter().find(|(key, _)| *key == event.key).map(|it| it.1);
        let record = changed.entry(&event.key).or_insert_with(|| earlier().unwrap_or_default());
        record.note(event.kind, config.dispatch.daily_quota);
    }
    session.store_records(&changed.iter().map(|(key, record)| (*key, record)).collect::<Vec<_>>()).await?;

    let samples = events().filter_map(|event| match event.kind {
        EventKind::Valid { sample, .. } => event.key.version.zip(sample?.pfc),
        _ => None,
    });
    let samples: Vec<_> = samples.collect();
    let mut pfcs = session.lock_version_pfcs(&distinct(samples.iter().map(|sample| sample.0))).await?;
    for (version, pfc) in &mut pfcs {
        samples.iter().filter(|sample| sample.0 == *version).for_each(|sample| pfc.add(sample.1, Memory::VERSION));
    }
    session.store_version_pfcs(&pfcs).await
}

/// The SHA-256 of each output was taken as it arrived, so comparing reads no file.
struct Digests<'a> {
    validator: Validator,
    by_instance: HashMap<u32, Vec<&'a str>>,
}

impl<'a> Digests<'a> {
    fn of(job: &Job, validator: Validator, outputs: &'a HashMap<OutputKey, StoredOutput>) -> Digests<'a> {
        let all_of = |number| {
            let digest = |position| outputs.get(&(job.key(number), position))?.sha256.as_deref();
            Some((number, (0..job.layout.outputs.len() as u32).map(digest).collect::<Option<_>>()?))
        };
        Digests {
            validator,
            by_instance: job.instances.iter().filter_map(|instance| all_of(instance.number)).collect(),
        }
    }
}

impl Evidence for Digests<'_> {
    fn is_sound(&self, instance: u32) -> bool {
        self.by_instance.contains_key(&instance)
    }

    fn agree(&self, one: u32, other: u32) -> bool {
        self.validator == Validator::Trivial || self.by_instance.get(&one) == self.by_instance.get(&other)
    }
}

/// Wakes a worker as soon as this process has committed work for it.
#[derive(Default)]
pub(crate) struct Bells([Notify; Worker::ALL.len()]);

impl Bells {
    pub(crate) fn ring_for<'a>(&self, jobs: impl Iterator<Item = &'a Job>) {
        let (mut validate, mut assimilate) = (false, false);
        for job in jobs {
            validate |= job.progress.validate_at.is_some();
            assimilate |= job.progress.assimilate_at.is_some();
        }
        for (worker, _) in
            [(Worker::Validate, validate), (Worker::Assimilate, assimilate)].into_iter().filter(|it| it.1)
        {
            self.0[worker as usize].notify_one();
        }
    }
}

impl fmt::Display for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["transition", "validate", "assimilate"][*self as usize])
    }
}

impl FromStr for Worker {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Worker, String> {
        let names = Worker::ALL.map(|worker| worker.to_string());
        let found = names.iter().position(|known| known == name).map(|place| Worker::ALL[place]);
        found.ok_or_else(|| format!("there is no worker {name:?}; choose from {}", names.join(", ")))
    }
}
