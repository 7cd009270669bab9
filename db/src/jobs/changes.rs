//! Stores changes to jobs, which it finds by comparing each job with the state in which it was loaded.

use super::batch_counts::BatchCounts;
use super::feed::{decision_changed, number_jobs};
use super::outcome_counts::Setbacks;
use super::queues::{QueueChanges, with_lane};
use super::task_times::timed_micros;
use super::trials::Observations;
use crate::driver::RowSet;
use crate::session::loaded::LoadedJob;
use crate::session::pending_counts::InstanceEvents;
use crate::submitters::shares::Charges;
use crate::{Result, Session};
use muster_config::Config;
use muster_protocol::{BatchId, InstanceKey, JobId, Time};
use muster_scheduler::WorkingSet;
use muster_validator::{Instance, Job, JobProgress, Wait};
use std::collections::BTreeMap;

#[derive(Default)]
struct Changes<'a> {
    progress_changes: Vec<&'a Job>,
    /// Jobs that were decided or reopened. They are written last, with their numbers in the feed.
    decision_changes: Vec<&'a Job>,
    retention_changes: Vec<&'a Job>,
    releasing_inputs: Vec<&'a Job>,
    new_instances: Vec<InstanceKey>,
    assignments: Vec<ChangedInstance<'a>>,
    outcomes: Vec<ChangedInstance<'a>>,
    charges: Charges,
    batch_counts: BTreeMap<BatchId, BatchCounts>,
    events: InstanceEvents,
    observations: Observations,
}

impl Session {
    /// Stores the changes to the jobs, which must have been locked in this session.
    pub async fn store_jobs(&mut self, jobs: &[Job], config: &Config, now: Time) -> Result<()> {
        let mut queues = QueueChanges::default();
        let changes = self.find_changes(jobs.iter(), &mut queues, now);
        // Where submitters have limits, a round holds the associations while it waits for queues and batches.
        if !changes.charges.is_empty() && self.has_share_limits().await? {
            self.lock_usage(&changes.charges).await?;
        }
        self.store(changes, queues, config, now).await
    }

    /// Stores a round's changes to jobs and queues.
    pub async fn store_working_set(&mut self, working_set: &WorkingSet, config: &Config, now: Time) -> Result<()> {
        self.store_spreads(&working_set.spreads).await?;
        let mut queues = QueueChanges::from(working_set);
        let changes = self.find_changes(working_set.jobs(), &mut queues, now);
        self.store(changes, queues, config, now).await
    }

    fn find_changes<'a>(
        &mut self,
        jobs: impl Iterator<Item = &'a Job>,
        queues: &mut QueueChanges<'a>,
        now: Time,
    ) -> Changes<'a> {
        let mut changes = Changes::default();
        for job in jobs {
            let Some(LoadedJob { progress, retention, instances }) = self.loaded.jobs.remove(&job.id) else { continue };
            changes.compare(job, progress, &instances);
            self.pending_counts.accounts.count(job, &instances, now);
            if job.retention != retention && !decision_changed(progress, job.progress) {
                changes.retention_changes.push(job);
            }
            if job.retention.inputs_released && !retention.inputs_released {
                changes.releasing_inputs.push(job);
            }
            if job.effects.needs_queue_entry && job.has_unsent() {
                queues.joining.push(job);
            }
        }
        changes
    }

    async fn store(
        &mut self,
        changes: Changes<'_>,
        queues: QueueChanges<'_>,
        config: &Config,
        now: Time,
    ) -> Result<()> {
        self.update("jobs", progress_set(&changes.progress_changes, |job| job)).await?;
        let retained = RowSet::of(&changes.retention_changes).key("id", |job| job.id);
        self.update("jobs", with_retention(retained, |job| job)).await?;
        self.release_inputs(&changes.releasing_inputs).await?;
        if !changes.new_instances.is_empty() {
            let first_id = self.reserve("instances", changes.new_instances.len() as u64).await?;
            self.add_instances(first_id, changes.new_instances).await?;
        }
        self.update("instances", assignment_set(&changes.assignments)).await?;
        self.update("instances", outcome_set(&changes.outcomes)).await?;
        let catalog_changed = self.store_queue_changes(queues).await?;
        // All transactions share the rows from here on, and hold them for only one round trip before the commit.
        let reopened = changes.batch_counts.iter().filter(|(_, counts)| counts.reopens());
        self.watch_batches(&Vec::from_iter(reopened.map(|(&batch, _)| batch))).await?;
        let counts = Vec::from_iter(changes.batch_counts);
        let (batches, usage) =
            tokio::try_join!(biased; self.add_to_batch_counts(counts), self.lock_usage(&changes.charges))?;
        let numbered = number_jobs(&changes.decision_changes, &batches)?;
        let decisions = progress_set(&numbered, |(job, _)| job).column("finish_number", |(_, number)| *number);
        self.update("jobs", with_retention(decisions, |(job, _)| job)).await?;
        let pauses_changed = self.store_observations(&batches, &changes.observations, !config.is_public()).await?;
        let times_changed = self.publish_task_times(&batches).await?;
        self.charge(usage, &changes.charges, &config.sharing).await?;
        self.count_instance_events(changes.events, now);
        if catalog_changed || pauses_changed || times_changed {
            self.bump_queues_revision().await?;
        }
        Ok(())
    }
}

impl<'a> Changes<'a> {
    fn compare(&mut self, job: &'a Job, progress: JobProgress, instances: &[Instance]) {
        if decision_changed(progress, job.progress) {
            self.decision_changes.push(job);
            self.batch_counts.entry(job.batch).or_default().finished += i64::from(job.progress.is_decided());
        } else if job.progress != progress || setbacks_of(job) != Setbacks::of_job(progress, instances) {
            self.progress_changes.push(job);
        }
        let before = BatchCounts::of_job(progress, instances);
        let after = BatchCounts::of_job(job.progress, &job.instances);
        if before != after {
            self.batch_counts.entry(job.batch).or_default().add_change(before, after);
        }
        // Instances are only ever added at the end.
        for (index, instance) in job.instances.iter().enumerate() {
            let earlier = instances.get(index);
            if earlier.is_none() {
                self.new_instances.push(job.key(instance.number));
            }
            let unsent = Instance::unsent(instance.number);
            let earlier = earlier.unwrap_or(&unsent);
            self.events.record(earlier, instance);
            if let Some(observation) = job.observe(earlier, instance) {
                self.observations.entry(job.batch).or_default().push(observation);
                // Force an update of the batch's counts, because that statement locks the batch and reads its trial.
                self.batch_counts.entry(job.batch).or_default();
            }
            if let Some(micros) = timed_micros(job, earlier, instance) {
                let counts = self.batch_counts.entry(job.batch).or_default();
                counts.timed_tasks += 1;
                counts.timed_micros += micros;
            }
            let is_assigned = instance.assignment != earlier.assignment;
            let has_outcome = (instance.returned, instance.credit) != (earlier.returned, earlier.credit);
            if is_assigned {
                self.assignments.push((job.id, instance));
            }
            // Both updates write the state, so a change of state needs only one of them.
            if has_outcome || (!is_assigned && instance.state != earlier.state) {
                self.outcomes.push((job.id, instance));
            }
            let before = job.charge(earlier);
            let after = job.charge(instance);
            if before != after {
                self.charges.entry(job.attributes.association()).or_default().push((before, after));
            }
        }
    }
}

fn progress_set<'a, T>(items: &'a [T], job_of: fn(&T) -> &Job) -> RowSet<'a, T> {
    let progress = move |item: &T| job_of(item).progress;
    with_lane(RowSet::of(items).key("id", |item| job_of(item).id), move |item| progress(item).lane)
        .column("quorum", |item| progress(item).quorum)
        .column("replicas", |item| progress(item).replicas)
        .column("first_instance", |item| progress(item).first_instance)
        .column("canonical", |item| progress(item).canonical)
        .column("failures", |item| progress(item).failures.0)
        .column("validate_at", |item| progress(item).validate_at)
        .column("assimilate_at", |item| progress(item).assimilate_at)
        .column("assimilated", |item| progress(item).assimilated)
        .column("waits", |item| progress(item).wait.map(Wait::name))
        .column("has_errors", |item| setbacks_of(job_of(item)).has_errors)
        .column("has_disagreement", |item| setbacks_of(job_of(item)).has_disagreement)
}

fn setbacks_of(job: &Job) -> Setbacks {
    Setbacks::of_job(job.progress, &job.instances)
}

fn with_retention<'a, T>(set: RowSet<'a, T>, job_of: fn(&T) -> &Job) -> RowSet<'a, T> {
    let retention = move |item: &T| job_of(item).retention;
    set.column("fetched_at", |item| retention(item).fetched_at)
        .column("outputs_released", |item| retention(item).outputs_released)
        .column("inputs_released", |item| retention(item).inputs_released)
        .column("cleared_at", |item| retention(item).cleared_at)
        .column("delete_at", |item| retention(item).delete_at)
}

type ChangedInstance<'a> = (JobId, &'a Instance);

fn state_set<'a>(instances: &'a [ChangedInstance<'a>]) -> RowSet<'a, ChangedInstance<'a>> {
    RowSet::of(instances)
        .key("job_id", |(job, _)| *job)
        .key("number", |(_, instance)| instance.number)
        .column("state", |(_, instance)| instance.state.name())
}

fn assignment_set<'a>(instances: &'a [ChangedInstance<'a>]) -> RowSet<'a, ChangedInstance<'a>> {
    let assignment_of = |(_, instance): &ChangedInstance<'a>| instance.assignment.as_ref();
    state_set(instances)
        .column("host_id", |change| assignment_of(change).map(|assignment| assignment.host))
        .column("user_id", |change| assignment_of(change).map(|assignment| assignment.user))
        .column("version_id", |change| assignment_of(change).and_then(|assignment| assignment.version))
        .column("resource", |change| assignment_of(change).map(|assignment| &assignment.resource))
        .column("cores", |change| assignment_of(change).map(|assignment| assignment.cores))
        .column("devices", |change| assignment_of(change).map(|assignment| assignment.devices))
        .column("speedup", |change| assignment_of(change).map(|assignment| assignment.speedup))
        .column("memory", |change| assignment_of(change).map(|assignment| assignment.memory))
        .column("expected_seconds", |change| assignment_of(change).map(|assignment| assignment.expected_seconds))
        .column("upload_token", |change| assignment_of(change).map(|assignment| assignment.upload_token))
        .column("sent_at", |change| assignment_of(change).map(|assignment| assignment.sent_at))
        .column("expires_at", |change| assignment_of(change).map(|assignment| assignment.expires_at))
        .column("flops_estimate", |change| assignment_of(change).map(|assignment| assignment.flops_estimate))
        .column("claimed_flops", |change| assignment_of(change).map(|assignment| assignment.claimed_flops))
        .column("core_cap", |change| assignment_of(change).map(|assignment| assignment.core_cap))
        .column("group_place", |(_, instance)| instance.membership().map(|membership| membership.place))
        .column("group_size", |(_, instance)| instance.membership().map(|membership| membership.size))
        .column("group_disk", |(_, instance)| instance.membership().map(|membership| membership.disk))
        .column("group_time_limit", |(_, instance)| instance.membership()?.time_limit)
}

fn outcome_set<'a>(instances: &'a [ChangedInstance<'a>]) -> RowSet<'a, ChangedInstance<'a>> {
    state_set(instances)
        .column("returned_at", |(_, instance)| instance.returned.map(|returned| returned.at))
        .column("client_state", |(_, instance)| instance.returned.map(|returned| returned.client_state))
        .column("exit_status", |(_, instance)| instance.returned.map(|returned| returned.exit_status))
        .column("elapsed_seconds", |(_, instance)| instance.returned.map(|returned| returned.elapsed_seconds))
        .column("cpu_seconds", |(_, instance)| instance.returned.map(|returned| returned.cpu_seconds))
        .column("measured_seconds", |(_, instance)| Some(instance.returned?.measured?.elapsed_seconds))
        .column("measured_cpu_seconds", |(_, instance)| Some(instance.returned?.measured?.cpu_seconds))
        .column("peak_memory", |(_, instance)| instance.returned?.peak_memory)
        .column("credit", |(_, instance)| instance.credit)
}
