//! Checks the database against itself, and the file store against the database.

use super::fetch::{FetchedOutput, TASKS_PER_PAGE, records_from};
use crate::Project;
use anyhow::Result;
use muster_db::{Breach, StoredOutput};
use muster_protocol::files::Download;
use muster_protocol::{BatchId, JobId};
use muster_validator::Job;
use std::collections::HashMap;
use std::sync::Arc;

const BATCHES_PER_PAGE: usize = 100;

/// With `contents`, every output is read and held against its digest.
pub async fn audit(project: &Project, contents: bool) -> Result<Vec<Breach>> {
    let mut session = project.database.snapshot().await?;
    let (breaches, apps) = (session.audit().await?, session.apps().await?);
    drop(session);
    let mut files = FileAudit { project, contents, breaches };
    for (app, version) in apps.values().flat_map(|app| app.versions.iter().map(move |version| (app, version))) {
        for signed in version.package.files().filter(|signed| signed.file.is_stored()) {
            files.download("an app version's file", &signed.file, &format!("{} {}", app.name, version.number)).await?;
        }
    }
    let mut after = BatchId(0);
    loop {
        let batches = project.database.read().await?.batches(None, after, BATCHES_PER_PAGE).await?;
        let Some(last) = batches.last() else { return Ok(files.breaches) };
        after = last.id;
        for batch in batches {
            files.batch(batch.id).await?;
        }
    }
}

struct FileAudit<'a> {
    project: &'a Project,
    contents: bool,
    breaches: Vec<Breach>,
}

impl FileAudit<'_> {
    async fn batch(&mut self, batch: BatchId) -> Result<()> {
        let (mut from, mut checked_layout) = (0, Arc::default());
        loop {
            let tasks = records_from(self.project, batch, from, TASKS_PER_PAGE).await?;
            let Some((last, _)) = tasks.last() else { break };
            from = last.task + 1;
            let undecided = tasks.iter().map(|task| &task.0).filter(|it| it.canonical.is_none() && !it.failures.any());
            let names: HashMap<_, _> = undecided.map(|record| (record.job, &record.name)).collect();
            let pending =
                self.project.database.read().await?.outputs_of(&names.keys().copied().collect::<Vec<_>>()).await?;
            for ((instance, _), output) in pending.iter().filter(|it| it.1.sha256.is_some() && !it.1.deleted) {
                let is_whole = self.is_whole(output).await
                    || self.has_let_go(instance.job, |job| job.progress.is_decided()).await?;
                self.expect(is_whole, "an output that waits for a verdict", "one", names[&instance.job]);
            }
            for (record, outputs) in tasks {
                if record.canonical.is_none() && !record.failures.any() {
                    let is_new =
                        !Arc::ptr_eq(&std::mem::replace(&mut checked_layout, record.layout.clone()), &record.layout);
                    let shared = record.layout.inputs.iter().filter(|_| is_new);
                    for input in shared.chain(&record.particulars.inputs).filter(|input| input.is_stored()) {
                        let is_whole = self.project.files.size(&input.route()).await? == Some(input.size);
                        let is_whole =
                            is_whole || self.has_let_go(record.job, |job| job.keeping.inputs_released).await?;
                        self.expect(is_whole, "an unfinished task's input", &input.name, &record.name);
                    }
                }
                for FetchedOutput { name, stored: output, .. } in outputs.into_iter().filter(|_| !record.cleared) {
                    let is_whole = match output {
                        Some(output) => self.is_whole(&output).await,
                        None => false,
                    };
                    let is_whole =
                        is_whole || self.has_let_go(record.job, |job| job.keeping.cleared_at.is_some()).await?;
                    self.expect(is_whole, "a validated output", &name, &record.name);
                }
            }
        }
        Ok(())
    }

    async fn is_whole(&self, output: &StoredOutput) -> bool {
        let files = &self.project.files;
        if self.contents { files.check_content(output).await } else { files.check_whole(&output.chunks).await }.is_ok()
    }

    /// A running server may have deleted a file since its job was read.
    async fn has_let_go(&self, job: JobId, test: fn(&Job) -> bool) -> Result<bool> {
        Ok(self.project.database.snapshot().await?.lock_jobs(&[job]).await?.iter().all(test))
    }

    async fn download(&mut self, kind: &str, file: &Download, owner: &str) -> Result<()> {
        let size = self.project.files.size(&file.route()).await?;
        self.expect(size == Some(file.size), kind, &file.name, owner);
        Ok(())
    }

    fn expect(&mut self, whole: bool, kind: &str, name: &str, owner: &str) {
        if whole {
            return;
        }
        let problem = format!("{kind} is missing from the file store, or is damaged");
        match self.breaches.iter_mut().find(|breach| breach.problem == problem) {
            Some(breach) => breach.count += 1,
            None => self.breaches.push(Breach { problem, count: 1, example: format!("{name} of {owner}") }),
        }
    }
}
