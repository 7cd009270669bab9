//! Gives a stage's jobs their parents' outputs, and finds the outputs that must be kept until then.

use super::records::{Gate, Stage};
use crate::driver::{Json, Row, RowSet, params};
use crate::files::downloads::{DownloadHolder, DownloadUse};
use crate::files::outputs::{read_key, read_output, with_outputs};
use crate::{OutputKey, Result, Session, StoredOutput};
use muster_protocol::files::{Download, Layout};
use muster_protocol::{BatchId, JobId};
use muster_validator::Job;
use std::collections::{BTreeMap, HashMap, HashSet};

impl Session {
    /// Returns the ids of a batch's jobs by task number, omitting purged ones.
    pub async fn jobs_by_task(&mut self, batch: BatchId, tasks: &[u64]) -> Result<HashMap<u64, JobId>> {
        let ids = self.jobs_of_tasks(batch, tasks).await?;
        Ok(self.task_numbers(&ids).await?.into_iter().map(|(id, task)| (task, id)).collect())
    }

    /// Stores the payloads of locked jobs, whose own inputs have changed.
    pub async fn store_own_inputs(&mut self, jobs: &[&Job]) -> Result<()> {
        let set = RowSet::of(jobs).key("id", |job| job.id).column("particulars", |job| Json(&*job.payload));
        self.update("jobs", set).await?;
        let with_earlier_inputs = jobs.iter().filter(|job| !job.instances.is_empty());
        self.stop_using_downloads(&Vec::from_iter(with_earlier_inputs.map(|job| DownloadHolder::Job(job.id)))).await?;
        let uses = jobs.iter().flat_map(|job| {
            let holder = DownloadHolder::Job(job.id);
            job.payload.inputs.iter().map(move |file| DownloadUse { holder, batch: Some(job.batch), file })
        });
        self.use_inputs(uses.collect()).await
    }

    /// Puts the folders in place of the shared inputs that have their names, and adds their size to the disk bound.
    pub async fn store_gathered_folders(&mut self, stage: &Stage, folders: &[Download]) -> Result<()> {
        let find =
            self.dialect().lock("SELECT layout FROM submissions WHERE id = $1 AND input_holders > 0", "submissions");
        let Some(row) = self.query_one(&find, params![stage.id]).await? else { return Ok(()) };
        let mut layout: Layout = row.json("layout")?;
        let mut growth = 0;
        for input in &mut layout.inputs {
            if let Some(folder) = folders.iter().find(|folder| folder.name == input.name) {
                growth += folder.unpacked_size().saturating_sub(input.unpacked_size());
                input.clone_from(folder);
            }
        }
        self.execute("UPDATE submissions SET layout = $2 WHERE id = $1", params![stage.id, Json(&layout)]).await?;
        let holder = DownloadHolder::Submission(stage.id);
        self.stop_using_downloads(&[holder]).await?;
        let uses = layout.inputs.iter().map(|file| DownloadUse { holder, batch: Some(stage.batch), file });
        self.use_inputs(uses.collect()).await?;
        self.add_to_disk_bound(stage, growth).await?;
        self.bump_limits_revision().await
    }

    /// Raises the disk bound of a locked stage, if a job is about to get more bytes from its parent than any before.
    /// Returns whether it did, and the caller must then end with [`Session::bump_limits_revision`].
    pub async fn allow_for_passed_bytes(&mut self, stage: &Stage, bytes: u64) -> Result<bool> {
        let find = "SELECT passed_bytes FROM stages WHERE id = $1";
        let allowed: u64 = self.query_row(find, params![stage.id]).await?.get("passed_bytes")?;
        if bytes <= allowed {
            return Ok(false);
        }
        self.execute("UPDATE stages SET passed_bytes = $2 WHERE id = $1", params![stage.id, bytes]).await?;
        self.add_to_disk_bound(stage, bytes - allowed).await.map(|()| true)
    }

    async fn add_to_disk_bound(&mut self, stage: &Stage, bytes: u64) -> Result<()> {
        self.execute("UPDATE submissions SET disk = disk + $2 WHERE id = $1", params![stage.id, bytes]).await
    }

    /// Returns the outputs of locked jobs, and those of the jobs whose answers a stage has yet to take. This takes one
    /// statement unless one of their batches is the parent of a stage.
    pub async fn outputs_for_deleter(
        &mut self,
        jobs: &[Job],
    ) -> Result<(HashMap<OutputKey, StoredOutput>, HashSet<JobId>)> {
        let find = "SELECT job_id, number, position, md5, sha256, chunks, deleted, content, jobs.batch_id, task,
                (SELECT min(stage_id) FROM stage_parents WHERE parent_id = jobs.batch_id) AS stage_id
            FROM given CROSS JOIN jobs CROSS JOIN outputs WHERE jobs.id = given.id AND job_id = given.id";
        let mut outputs = HashMap::new();
        let mut parents = BTreeMap::<BatchId, BTreeMap<JobId, u64>>::new();
        for row in self.query_set(find, RowSet::of_ids(&with_outputs(jobs))).await? {
            outputs.insert(read_key(&row)?, read_output(&row)?);
            if row.optional::<i64>("stage_id")?.is_some() {
                parents.entry(row.get("batch_id")?).or_default().insert(row.get("job_id")?, row.get("task")?);
            }
        }
        let mut awaited = HashSet::new();
        for (batch, tasks) in parents {
            for stage in self.stages_after(batch).await?.into_iter().filter(|stage| stage.is_active) {
                awaited.extend(self.awaited_by(&stage, batch, &tasks).await?);
            }
        }
        Ok((outputs, awaited))
    }

    async fn awaited_by(&mut self, stage: &Stage, batch: BatchId, tasks: &BTreeMap<JobId, u64>) -> Result<Vec<JobId>> {
        let is_each_parent = stage.plan.each.as_ref().is_some_and(|each| each.batch == batch);
        if (stage.plan.gathers(batch) && stage.gate != Gate::Open) || (is_each_parent && !stage.is_published) {
            return Ok(tasks.keys().copied().collect());
        }
        let with_children = tasks.iter().filter_map(|(&job, &task)| Some((job, stage.children_of(task)?)));
        let with_children = Vec::from_iter(with_children.filter(|_| is_each_parent));
        let find = "SELECT parent FROM given WHERE EXISTS (SELECT 1 FROM jobs
            WHERE waits IS NOT NULL AND jobs.id >= given.first_child AND jobs.id < given.end_child)";
        let set = RowSet::of(&with_children)
            .column("parent", |(job, _)| *job)
            .column("first_child", |(_, children)| children.start)
            .column("end_child", |(_, children)| children.end);
        self.query_set(find, set).await?.iter().map(|row: &Row| row.get("parent")).collect()
    }
}
