//! Stores what was decided about jobs, by comparing them with how they were loaded.

use crate::queues::{QueueChanges, with_lane};
use crate::seam::Set;
use crate::{Result, Session};
use muster_protocol::{BatchId, HostId, InstanceKey, JobId};
use muster_scheduler::Stock;
use muster_validator::{Instance, Job, Keeping, Progress};
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub(crate) struct AsLoaded {
    jobs: HashMap<JobId, (Progress, Keeping, Vec<Instance>)>,
    pub(crate) profile_digests: HashMap<HostId, String>,
}

impl AsLoaded {
    pub(crate) fn remember(&mut self, job: &Job) {
        self.jobs.insert(job.id, (job.progress, job.keeping, job.instances.clone()));
    }
}

#[derive(Default)]
struct Changes<'a> {
    jobs: Vec<&'a Job>,
    keepings: Vec<&'a Job>,
    releasing_inputs: Vec<&'a Job>,
    new_instances: Vec<InstanceKey>,
    instances: Vec<(JobId, &'a Instance)>,
    /// How many more jobs of each batch are validated, failed and assimilated.
    tallies: BTreeMap<BatchId, [i64; 3]>,
}

impl Session {
    /// The jobs must have been locked in this session.
    pub async fn store_jobs(&mut self, jobs: &[Job]) -> Result<()> {
        self.store(jobs.iter().collect(), QueueChanges::default()).await
    }

    /// Stores a round's jobs, and what it learned of the queues.
    pub async fn store_stock(&mut self, stock: &Stock) -> Result<()> {
        self.store(stock.jobs().collect(), QueueChanges::from(stock)).await
    }

    pub async fn store_logs(&mut self, logs: &[&(InstanceKey, String)]) -> Result<()> {
        let set = Set::of(logs)
            .column("job_id", |(key, _)| key.job)
            .column("number", |(key, _)| key.number)
            .column("stderr", |(_, stderr)| stderr);
        self.insert("instance_logs", set).await
    }

    async fn store<'a>(&mut self, jobs: Vec<&'a Job>, mut queues: QueueChanges<'a>) -> Result<()> {
        let mut changes = Changes::default();
        for job in jobs {
            let Some((progress, keeping, instances)) = self.as_loaded.jobs.remove(&job.id) else { continue };
            changes.compare(job, progress, &instances);
            changes.keepings.extend((job.keeping != keeping).then_some(job));
            changes.releasing_inputs.extend((job.keeping.inputs_released && !keeping.inputs_released).then_some(job));
            if job.effects.needs_entry && job.has_unsent() {
                queues.joining.push(job);
            }
        }
        self.update("jobs", 1, progress_set(&changes.jobs)).await?;
        self.update("jobs", 1, keeping_set(&changes.keepings)).await?;
        self.release_inputs(&changes.releasing_inputs).await?;
        if !changes.new_instances.is_empty() {
            let first_id = self.reserve("instances", changes.new_instances.len() as u64).await?;
            self.add_instances(first_id, changes.new_instances).await?;
        }
        self.update("instances", 2, instance_set(&changes.instances)).await?;
        let catalog_changed = self.store_queue_changes(queues).await?;
        self.add_to_tallies(changes.tallies.into_iter().collect()).await?;
        if catalog_changed {
            self.announce_queues().await?;
        }
        Ok(())
    }

    pub(crate) async fn add_instances(&mut self, first_id: i64, keys: Vec<InstanceKey>) -> Result<()> {
        let numbered: Vec<_> = keys.into_iter().zip(first_id..).collect();
        let set = Set::of(&numbered)
            .column("job_id", |(key, _)| key.job)
            .column("number", |(key, _)| key.number)
            .column("id", |(_, id)| *id);
        self.insert("instances", set).await
    }

    async fn add_to_tallies(&mut self, tallies: Vec<(BatchId, [i64; 3])>) -> Result<()> {
        let add = "UPDATE batches SET validated = validated + more_validated, failed = failed + more_failed,
            assimilated = assimilated + more_assimilated FROM given WHERE batches.id = given.id";
        let set = Set::of(&tallies)
            .column("id", |(batch, _)| *batch)
            .column("more_validated", |(_, more)| more[0])
            .column("more_failed", |(_, more)| more[1])
            .column("more_assimilated", |(_, more)| more[2]);
        self.query_set(add, set).await.map(drop)
    }
}

impl<'a> Changes<'a> {
    fn compare(&mut self, job: &'a Job, progress: Progress, instances: &[Instance]) {
        if job.progress != progress {
            self.jobs.push(job);
        }
        let marks = |it: Progress| [it.canonical.is_some(), it.failures.any(), it.assimilated].map(i64::from);
        let (before, after) = (marks(progress), marks(job.progress));
        if before != after {
            let tally = self.tallies.entry(job.batch).or_default();
            *tally = std::array::from_fn(|kind| tally[kind] + after[kind] - before[kind]);
        }
        // Instances are only ever added at the end.
        for (place, instance) in job.instances.iter().enumerate() {
            let earlier = instances.get(place);
            if earlier.is_none() {
                self.new_instances.push(job.key(instance.number));
            }
            if instance != earlier.unwrap_or(&Instance::unsent(instance.number)) {
                self.instances.push((job.id, instance));
            }
        }
    }
}

fn progress_set<'a>(jobs: &'a [&'a Job]) -> Set<'a, &'a Job> {
    with_lane(Set::of(jobs).column("id", |job| job.id), |job| job.progress.lane)
        .column("quorum", |job| job.progress.quorum)
        .column("replicas", |job| job.progress.replicas)
        .column("canonical", |job| job.progress.canonical)
        .column("failures", |job| job.progress.failures.0)
        .column("validate_at", |job| job.progress.validate_at)
        .column("assimilate_at", |job| job.progress.assimilate_at)
        .column("assimilated", |job| job.progress.assimilated)
}

fn keeping_set<'a>(jobs: &'a [&'a Job]) -> Set<'a, &'a Job> {
    Set::of(jobs)
        .column("id", |job| job.id)
        .column("fetched_at", |job| job.keeping.fetched_at)
        .column("outputs_released", |job| job.keeping.outputs_released)
        .column("inputs_released", |job| job.keeping.inputs_released)
        .column("cleared_at", |job| job.keeping.cleared_at)
        .column("delete_at", |job| job.keeping.delete_at)
}

fn instance_set<'a>(instances: &'a [(JobId, &'a Instance)]) -> Set<'a, (JobId, &'a Instance)> {
    Set::of(instances)
        .column("job_id", |(job, _)| *job)
        .column("number", |(_, it)| it.number)
        .column("state", |(_, it)| it.state.name())
        .column("host_id", |(_, it)| it.assignment.as_ref().map(|sent| sent.host))
        .column("user_id", |(_, it)| it.assignment.as_ref().map(|sent| sent.user))
        .column("version_id", |(_, it)| it.assignment.as_ref().and_then(|sent| sent.version))
        .column("resource", |(_, it)| it.assignment.as_ref().map(|sent| &sent.resource))
        .column("cores", |(_, it)| it.assignment.as_ref().map(|sent| sent.cores))
        .column("upload_token", |(_, it)| it.assignment.as_ref().map(|sent| sent.upload_token))
        .column("sent_at", |(_, it)| it.assignment.as_ref().map(|sent| sent.sent_at))
        .column("expires_at", |(_, it)| it.assignment.as_ref().map(|sent| sent.expires_at))
        .column("flops_estimate", |(_, it)| it.assignment.as_ref().map(|sent| sent.flops_estimate))
        .column("claimed_flops", |(_, it)| it.assignment.as_ref().map(|sent| sent.claimed_flops))
        .column("core_cap", |(_, it)| it.assignment.as_ref().map(|sent| sent.core_cap))
        .column("returned_at", |(_, it)| it.returned.map(|back| back.at))
        .column("client_state", |(_, it)| it.returned.map(|back| back.client_state))
        .column("exit_status", |(_, it)| it.returned.map(|back| back.exit_status))
        .column("elapsed_seconds", |(_, it)| it.returned.map(|back| back.elapsed_seconds))
        .column("cpu_seconds", |(_, it)| it.returned.map(|back| back.cpu_seconds))
        .column("credit", |(_, it)| it.credit)
}
