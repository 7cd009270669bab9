//! Checks the database against itself, and the file store against the database.

use super::batches::{FetchedOutput, JOBS_PER_PAGE, read_job_records};
use crate::Project;
use crate::error::Result;
use muster_db::{InvariantViolation, JobRecord, StoredOutput};
use muster_protocol::files::{Download, download_route};
use muster_protocol::{BatchId, JobId};
use muster_validator::Job;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

const DOWNLOADS_PER_PAGE: usize = 1000;
const BATCHES_PER_PAGE: usize = 100;

/// Returns the inconsistencies found. With `contents`, every program, input and output is also read and compared with
/// its digest.
pub async fn audit(project: &Project, contents: bool) -> Result<Vec<InvariantViolation>> {
    let mut session = project.database.snapshot().await?;
    let violations = session.audit().await?;
    let apps = session.apps().await?;
    drop(session);
    let damaged = if contents { damaged_downloads(project).await? } else { BTreeMap::new() };
    let mut files = FileAudit { project, verify_contents: contents, violations, damaged };
    for (app, version) in apps.values().flat_map(|app| app.versions.iter().map(move |version| (app, version))) {
        for signed in version.package.files().filter(|signed| signed.file.is_stored()) {
            let is_intact = files.has_download(&signed.file).await?;
            let owner = format!("{} {}", app.name, version.number);
            files.expect_intact(is_intact, "an app version's file", &signed.file.name, &owner);
        }
    }
    let mut after = BatchId(0);
    loop {
        let batches = project.database.read().await?.batches(None, after, BATCHES_PER_PAGE).await?;
        let Some(last) = batches.last() else { break };
        after = last.id;
        for batch in batches {
            files.check_batch(batch.id).await?;
        }
    }
    for (sha256, is_reported) in std::mem::take(&mut files.damaged) {
        let kind = "a staged file or a finished task's input";
        files.expect_intact(is_reported, kind, &download_route(&sha256), "the file store");
    }
    Ok(files.violations)
}

/// Returns the digests of the downloads in use that are missing or damaged, each mapped to `false` (not reported yet).
/// Reads each download once, however many jobs and versions share it.
async fn damaged_downloads(project: &Project) -> Result<BTreeMap<String, bool>> {
    let mut damaged = BTreeMap::new();
    let mut after = String::new();
    loop {
        let digests = project.database.read().await?.used_downloads(&after, DOWNLOADS_PER_PAGE).await?;
        let Some(last) = digests.last() else { return Ok(damaged) };
        after.clone_from(last);
        for sha256 in digests {
            // A running server may have deleted the file since it was listed.
            if !project.files.has_intact_download(&sha256).await?
                && project.database.read().await?.unused_downloads(std::slice::from_ref(&sha256)).await?.is_empty()
            {
                damaged.insert(sha256, false);
            }
        }
    }
}

fn is_undecided(record: &JobRecord) -> bool {
    record.canonical.is_none() && !record.failures.any()
}

struct FileAudit<'a> {
    project: &'a Project,
    verify_contents: bool,
    violations: Vec<InvariantViolation>,
    /// The digests of missing and damaged downloads, and whether each has been reported under its owner's name.
    damaged: BTreeMap<String, bool>,
}

impl FileAudit<'_> {
    async fn check_batch(&mut self, batch: BatchId) -> Result<()> {
        let mut from = 0;
        let mut checked_layout = Arc::default();
        loop {
            let records = read_job_records(self.project, batch, from, JOBS_PER_PAGE).await?;
            let Some((last, _)) = records.last() else { return Ok(()) };
            from = last.task + 1;
            let undecided =
                Vec::from_iter(records.iter().map(|(record, _)| record).filter(|record| is_undecided(record)));
            self.check_waiting_outputs(&undecided).await?;
            for record in undecided {
                // Jobs that share their inputs are consecutive, so shared inputs are checked once.
                if !Arc::ptr_eq(&checked_layout, &record.layout) {
                    self.check_inputs(record, &record.layout.inputs).await?;
                    checked_layout = record.layout.clone();
                }
                self.check_inputs(record, &record.payload.inputs).await?;
            }
            for (record, outputs) in &records {
                if !record.cleared {
                    self.check_validated_outputs(record, outputs).await?;
                }
            }
        }
    }

    async fn check_waiting_outputs(&mut self, undecided: &[&JobRecord]) -> Result<()> {
        let names: HashMap<_, _> = undecided.iter().map(|record| (record.job, &record.name)).collect();
        let mut session = self.project.database.snapshot().await?;
        let mut outputs = session.outputs_of(&Vec::from_iter(names.keys().copied())).await?;
        let jobs = session.lock_jobs(&crate::distinct(outputs.keys().map(|(instance, _)| instance.job))).await?;
        drop(session);
        // Outputs from before a job was rerun await no verdict, and their loss may be why it was rerun.
        let first_instances: HashMap<_, _> = jobs.iter().map(|job| (job.id, job.progress.first_instance)).collect();
        outputs.retain(|(instance, _), _| {
            first_instances.get(&instance.job).is_some_and(|&first| instance.number >= first)
        });
        for ((instance, _), output) in outputs.iter().filter(|(_, output)| output.sha256.is_some() && !output.deleted) {
            let is_intact =
                self.is_intact(output).await || self.is_released(instance.job, |job| job.progress.is_decided()).await?;
            self.expect_intact(is_intact, "an output that waits for a verdict", "one", names[&instance.job]);
        }
        Ok(())
    }

    async fn check_inputs(&mut self, record: &JobRecord, inputs: &[Download]) -> Result<()> {
        for input in inputs.iter().filter(|input| input.is_stored()) {
            let is_intact = self.has_download(input).await?
                || self.is_released(record.job, |job| job.retention.inputs_released).await?;
            self.expect_intact(is_intact, "an unfinished task's input", &input.name, &record.name);
        }
        Ok(())
    }

    async fn check_validated_outputs(&mut self, record: &JobRecord, outputs: &[FetchedOutput]) -> Result<()> {
        for FetchedOutput { name, stored, .. } in outputs {
            let is_intact = match stored {
                Some(output) => self.is_intact(output).await,
                None => false,
            };
            let is_intact = is_intact || self.is_released(record.job, |job| job.retention.cleared_at.is_some()).await?;
            self.expect_intact(is_intact, "a validated output", name, &record.name);
        }
        Ok(())
    }

    async fn has_download(&mut self, file: &Download) -> Result<bool> {
        if let Some(is_reported) = self.damaged.get_mut(&file.sha256) {
            *is_reported = true;
            return Ok(false);
        }
        Ok(self.project.files.size(&file.route()).await? == Some(file.size))
    }

    async fn is_intact(&self, output: &StoredOutput) -> bool {
        let files = &self.project.files;
        if self.verify_contents {
            files.check_content(output).await
        } else {
            files.check_chunk_sizes(&output.chunks).await
        }
        .is_ok()
    }

    /// Applies `test` to a fresh copy of the job, because a running server may have deleted a file since the job was
    /// first read.
    async fn is_released(&self, job: JobId, test: fn(&Job) -> bool) -> Result<bool> {
        Ok(self.project.database.snapshot().await?.lock_jobs(&[job]).await?.iter().all(test))
    }

    /// Records a violation unless the file is intact.
    fn expect_intact(&mut self, is_intact: bool, kind: &str, name: &str, owner: &str) {
        if is_intact {
            return;
        }
        let problem = format!("{kind} is missing from the file store, or is damaged");
        let example = format!("{name} of {owner}");
        match self.violations.iter_mut().find(|violation| violation.problem == problem) {
            Some(violation) => violation.count += 1,
            None => self.violations.push(InvariantViolation { problem, count: 1, example }),
        }
    }
}
