//! Adds jobs that have their own names, often one at a time, as BOINC's tools create them.
//!
//! Similar jobs of a batch share a submission, and therefore a queue, however many calls created them.

use super::inserts::NewJob;
use crate::driver::{Json, RowSet, params};
use crate::files::downloads::{DOWNLOADS_COUNTER, DownloadHolder, DownloadUse};
use crate::{Result, Session};
use muster_config::Config;
use muster_protocol::boinc_properties::ExactCost;
use muster_protocol::files::{JobPayload, Layout};
use muster_protocol::{AppId, AssociationId, BatchId, JobId, SubmissionId, Time, md5_hex};
use muster_scheduler::resources::DEFAULT_URGENCY;
use muster_validator::{Cost, Effects, Instance, InstanceLimits, Job, JobAttributes, JobProgress, RetentionState};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct NamedJob {
    pub name: String,
    pub app: AppId,
    pub batch: BatchId,
    pub quorum: u32,
    pub replicas: u32,
    pub limits: InstanceLimits,
    pub cost: Cost,
    pub attributes: Arc<JobAttributes>,
    /// Jobs with different layouts cannot share a queue, so inputs belong in `payload` unless they affect which
    /// hosts are chosen.
    pub layout: Arc<Layout>,
    pub payload: JobPayload,
}

/// Why jobs were not added.
#[derive(Debug, PartialEq, Eq)]
pub enum AddJobsError {
    NameTaken(String),
    /// The physical name of an input that is not staged.
    InputMissing(String),
    Cancelled(BatchId),
}

impl Session {
    /// Returns the app's batch that BOINC's tools call `number`. Creates the batch if no such batch accepts more jobs.
    pub async fn numbered_batch(
        &mut self,
        app: AppId,
        number: i64,
        association: AssociationId,
        now: Time,
    ) -> Result<BatchId> {
        self.lock_counter("batches").await?;
        for test in ["boinc_number = $2", "id = $2 AND boinc_number IS NULL"] {
            let find = format!("SELECT id FROM batches WHERE app_id = $1 AND {test} AND NOT cancelled AND NOT retired");
            if let Some(row) = self.query_one(&find, params![app, number]).await? {
                return row.get("id");
            }
        }
        self.add_batch(app, association, DEFAULT_URGENCY, None, Some(number), now).await
    }

    pub async fn job_names_among(&mut self, names: &[&str]) -> Result<Vec<String>> {
        let find = "SELECT name FROM given CROSS JOIN jobs WHERE name = given.wanted";
        let rows = self.query_set(find, RowSet::of(names).column("wanted", |name| *name)).await?;
        rows.iter().map(|row| row.get("name")).collect()
    }

    /// Adds and queues all the jobs, and returns their ids. On any other outcome the session must be dropped.
    pub async fn add_named_jobs(
        &mut self,
        new: &[NamedJob],
        config: &Config,
        now: Time,
    ) -> Result<std::result::Result<Vec<JobId>, AddJobsError>> {
        self.lock_counter("submissions").await?;
        let first = self.reserve("jobs", new.len() as u64).await?;
        if let Some(reason) = self.check_new_jobs(new).await? {
            return Ok(Err(reason));
        }
        let numbered: Vec<_> = (first..).map(JobId).zip(new).collect();
        let mut jobs = self.insert_named_jobs(&numbered, now).await?;
        for batch in BTreeSet::from_iter(new.iter().map(|job| job.batch)) {
            if self.batch(batch).await?.is_none_or(|batch| batch.cancelled) {
                return Ok(Err(AddJobsError::Cancelled(batch)));
            }
        }
        for job in &mut jobs {
            job.instances = (0..job.progress.replicas).map(Instance::unsent).collect();
            job.effects.needs_queue_entry = true;
        }
        self.store_jobs(&jobs, config, now).await?;
        Ok(Ok(jobs.iter().map(|job| job.id).collect()))
    }

    async fn check_new_jobs(&mut self, new: &[NamedJob]) -> Result<Option<AddJobsError>> {
        let names = Vec::from_iter(new.iter().map(|job| job.name.as_str()));
        let mut seen = HashSet::new();
        let twice = names.iter().find(|name| !seen.insert(**name)).map(|name| name.to_string());
        if let Some(name) = self.job_names_among(&names).await?.pop().or(twice) {
            return Ok(Some(AddJobsError::NameTaken(name)));
        }
        let inputs = new.iter().flat_map(|job| job.layout.inputs.iter().chain(&job.payload.inputs));
        let staged = inputs
            .filter(|input| input.is_stored())
            .filter_map(|input| Some((&*input.physical.as_ref()?.name, &input.sha256)));
        let staged = BTreeSet::from_iter(staged);
        // A deleter holds this lock while it marks a file for deletion and removes its name.
        self.lock_counter(DOWNLOADS_COUNTER).await?;
        let known = self.named_downloads(&Vec::from_iter(staged.iter().map(|&(name, _)| name))).await?;
        let gone =
            staged.into_iter().find(|(name, sha256)| known.get(*name).is_none_or(|file| file.sha256 != **sha256));
        Ok(gone.map(|(name, _)| AddJobsError::InputMissing(name.into())))
    }

    /// Inserts the jobs and returns them as if loaded, with no instances yet.
    pub(crate) async fn insert_named_jobs(&mut self, new: &[(JobId, &NamedJob)], now: Time) -> Result<Vec<Job>> {
        let mut similar = BTreeMap::<_, Vec<_>>::new();
        let mut jobs = Vec::new();
        for &(id, job) in new {
            similar.entry((job.batch, job.similarity_key())).or_default().push((id, job));
        }
        for ((_, similarity_key), members) in similar {
            let submission = self.join_submission(&similarity_key, &members, now).await?;
            jobs.extend(members.into_iter().map(|(id, job)| job.to_job(id, submission, now)));
        }
        jobs.sort_unstable_by_key(|job| (job.batch, job.id));
        let mut rows = Vec::new();
        for members in jobs.chunk_by(|one, other| one.batch == other.batch) {
            let count =
                "UPDATE batches SET next_task = next_task + $2, tasks = tasks + $2, published = TRUE WHERE id = $1
                RETURNING next_task - $2 AS first, association_id";
            let row = self.query_row(count, params![members[0].batch, members.len()]).await?;
            self.watch_batches(&[members[0].batch]).await?;
            rows.extend(members.iter().zip(row.get::<u64>("first")?..).map(|(job, task)| row_of(job, task)));
            self.add_to_share_tree(row.get("association_id")?).await?;
        }
        self.add_jobs(&rows).await?;
        jobs.iter().for_each(|job| self.loaded.remember(job));
        jobs.sort_unstable_by_key(|job| job.id);
        Ok(jobs)
    }

    async fn join_submission(
        &mut self,
        similarity_key: &str,
        jobs: &[(JobId, &NamedJob)],
        now: Time,
    ) -> Result<SubmissionId> {
        let (first_job, example) = jobs[0];
        let join = "UPDATE submissions SET jobs = jobs + $3, input_holders = input_holders + $3, touched_at = $4
            WHERE batch_id = $1 AND likeness = $2 RETURNING id";
        let id = match self.query_one(join, params![example.batch, similarity_key, jobs.len(), now]).await? {
            Some(row) => row.get("id")?,
            None => {
                let id = SubmissionId(self.reserve("submissions", 1).await?);
                let insert =
                    "INSERT INTO submissions (id, batch_id, state, likeness, first_job_id, jobs, input_holders,
                        created_at, touched_at, traits, layout, fpops_estimate, memory, disk, seconds_allowed)
                    VALUES ($1, $2, 'published', $3, $4, $5, $5, $6, $6, $7, $8, $9, $10, $11, $12)";
                let mut values = params![id, example.batch, similarity_key, first_job, jobs.len(), now];
                let Cost { fpops_estimate, memory, disk, time_allowed, .. } = example.shared_cost();
                values.extend(params![Json(&*example.attributes), Json(&*example.layout)]);
                values.extend(params![fpops_estimate, memory, disk, time_allowed]);
                self.execute(insert, values).await?;
                id
            }
        };
        let holder = DownloadHolder::Submission(id);
        let uses = example.layout.inputs.iter().map(|file| DownloadUse { holder, batch: Some(example.batch), file });
        self.use_inputs(uses.collect()).await?;
        Ok(id)
    }
}

impl NamedJob {
    /// Returns the rounded cost that the scheduler tests hosts against. Generators often estimate each job separately,
    /// and without rounding each job would need its own queue.
    fn shared_cost(&self) -> Cost {
        let Cost { fpops_estimate, disk, .. } = self.cost;
        let fpops_estimate = rounded_up(fpops_estimate);
        let disk = rounded_up(disk as f64) as u64;
        Cost { fpops_estimate, disk, fpops_bound: None, credit: None, ..self.cost }
    }

    fn similarity_key(&self) -> String {
        let Cost { fpops_estimate, memory, disk, time_allowed, .. } = self.shared_cost();
        md5_hex(Json(&(fpops_estimate, memory, disk, time_allowed.as_secs(), &self.attributes, &self.layout)).to_text())
    }

    fn to_job(&self, id: JobId, submission: SubmissionId, now: Time) -> Job {
        let Cost { fpops_estimate, fpops_bound, disk, credit, .. } = self.cost;
        let payload = JobPayload {
            cost: Some(ExactCost { fpops_estimate, fpops_bound, disk, credit }),
            created_at: self.payload.created_at.or(Some(now)),
            ..self.payload.clone()
        };
        Job {
            id,
            name: self.name.clone(),
            app: self.app,
            batch: self.batch,
            submission,
            cost: self.cost,
            limits: self.limits,
            attributes: self.attributes.clone(),
            layout: self.layout.clone(),
            payload: payload.into(),
            progress: JobProgress { quorum: self.quorum, replicas: self.replicas, ..JobProgress::default() },
            retention: RetentionState::default(),
            instances: Vec::new(),
            effects: Effects::default(),
        }
    }
}

fn row_of(job: &Job, task: u64) -> NewJob<'_> {
    NewJob {
        id: job.id,
        name: job.name.clone(),
        app: job.app,
        batch: job.batch,
        task,
        submission: job.submission,
        quorum: job.progress.quorum,
        replicas: job.progress.replicas,
        limits: job.limits,
        wait: None,
        payload: &job.payload,
    }
}

/// Rounds up to one of eight steps between consecutive powers of two.
fn rounded_up(amount: f64) -> f64 {
    let step = (amount.max(8.0).log2().floor() - 3.0).exp2();
    (amount / step).ceil() * step
}
