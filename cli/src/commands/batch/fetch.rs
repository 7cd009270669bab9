//! `muster batch fetch`: writes a batch's outputs to a local folder.

use super::folder::{FetchFolder, rename_existing, sha256_of};
use super::index::Index;
use crate::context::Context;
use crate::output::{self, counted};
use crate::progress;
use crate::project_client::ProjectClient;
use anyhow::{Context as _, Result, ensure};
use futures::TryStreamExt;
use muster_project::files::Hasher;
use muster_project::operations::{BatchSummary, FetchedOutput, FetchedTask};
use muster_protocol::BatchId;
use muster_protocol::names::check_open_name;
use serde::Serialize;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

const FAILURES_DIR: &str = "failures";
const DIFFERING_DIR: &str = "differing";

#[derive(clap::Args)]
pub(crate) struct Fetch {
    /// The batch's id, which `submit` printed
    id: BatchId,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Exit with 0 even if some tasks have no answer
    #[arg(long)]
    partial: bool,
    /// Let the project delete the files of each task whose outputs are safely written
    #[arg(long, conflicts_with = "keep")]
    delete: bool,
    /// Do not mark the outputs as fetched
    #[arg(long)]
    keep: bool,
    /// Fetch as this submitter. Outputs are marked as fetched only when the batch's own submitter fetches them
    /// [default: project]
    #[arg(long = "as", value_name = "SUBMITTER")]
    pub(super) submitter: Option<String>,
}

#[derive(Default)]
struct Counts {
    validated: u64,
    files: u64,
    unwritten_files: u64,
    /// Jobs that have no validated result and at least one failed attempt.
    with_failures: u64,
    /// Jobs that have no validated result because their instances disagree.
    disagreeing: u64,
    /// Jobs that are being run again, whose earlier outputs are still in the folder.
    withdrawn: u64,
    has_empty_output: bool,
    /// Purged jobs whose outputs an earlier fetch wrote to the folder.
    fetched_earlier: u64,
}

#[derive(Serialize)]
struct FetchReport {
    batch: BatchId,
    tasks: u64,
    validated: u64,
    files: u64,
}

impl Fetch {
    pub(super) async fn run(self, context: &Context, client: &ProjectClient) -> Result<()> {
        let batch = client.batch(self.id).await?;
        if self.delete {
            // An empty call checks the caller's permission to delete before anything is written.
            client.mark_fetched(self.id, &[], self.delete).await?;
        }
        let counts = self.write_tasks(client, &batch, &FetchFolder::open(&self.to, &batch)?).await?;
        if counts.has_empty_output {
            output::warn(client.details(self.id).await?.empty_outputs);
        }
        self.report(context, &batch, &counts)
    }

    async fn write_tasks(&self, client: &ProjectClient, batch: &BatchSummary, folder: &FetchFolder) -> Result<Counts> {
        let mut page = client.tasks(batch.id, 0).await?;
        let mut index = Index::begin(folder, &page.columns, batch.purged > 0)?;
        let mut counts = Counts::default();
        let bar = progress::bar("Fetching", batch.tasks);
        while let Some(last) = page.tasks.last().map(|last| last.task) {
            let mut collected = Vec::new();
            for task in &page.tasks {
                let unwritten_before = counts.unwritten_files;
                let task_folder = self.to.join(task.task.to_string());
                let is_validated = task.state == "validated";
                for output in &task.outputs {
                    let path = task_folder.join(&output.name);
                    let written = fetch_file(client, (batch.id, task.task), output, folder, &path).await;
                    counts.files += u64::from(written.is_ok());
                    counts.unwritten_files += u64::from(written.is_err());
                    let unwritten =
                        |error: anyhow::Error| Some(format!("{} was not written: {error:#}", path.display()));
                    if let Some(warning) = written.unwrap_or_else(unwritten) {
                        bar.suspend(|| output::warn([warning]));
                    }
                }
                // The folder may still hold these outputs from an earlier run of the job.
                for name in task.absent_outputs.iter().filter(|name| check_open_name(name).is_ok()) {
                    if let Some(warning) = rename_existing(&task_folder.join(name))? {
                        bar.suspend(|| output::warn([warning]));
                    }
                }
                counts.validated += u64::from(is_validated);
                counts.with_failures += u64::from(task.failure.is_some());
                write_failure_file(&self.to.join(FAILURES_DIR), task)?;
                let is_complete = counts.unwritten_files == unwritten_before;
                if is_validated && is_complete && !self.keep {
                    collected.push(task.task);
                }
                index.add(task, if is_complete { &task.state } else { "not fetched" })?;
                counts.has_empty_output |=
                    task.outputs.iter().any(|output| output.size == 0 && output.sha256.is_some());
                counts.withdrawn += u64::from(!is_validated && task_folder.is_dir());
                counts.disagreeing += u64::from(!task.differing_outputs.is_empty());
                for warning in self.write_differing(client, batch.id, task, folder).await {
                    bar.suspend(|| output::warn([warning]));
                }
                bar.inc(1);
            }
            if !collected.is_empty() {
                // Flush the files to disk first, because they may soon be the only copies.
                folder.sync()?;
                client.mark_fetched(batch.id, &collected, self.delete).await?;
            }
            page = client.tasks(batch.id, last + 1).await?;
        }
        drop(bar);
        counts.fetched_earlier = index.finish()?;
        Ok(counts)
    }

    /// Writes the outputs of a job's disagreeing instances as DIR/differing/TASK/INSTANCE/NAME. Returns any warnings.
    async fn write_differing(
        &self,
        client: &ProjectClient,
        batch: BatchId,
        task: &FetchedTask,
        folder: &FetchFolder,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        for output in &task.differing_outputs {
            let instance = output.instance.unwrap_or_default();
            let path = self.to.join(format!("{DIFFERING_DIR}/{}/{instance}", task.task)).join(&output.name);
            match fetch_file(client, (batch, task.task), output, folder, &path).await {
                Ok(warning) => warnings.extend(warning),
                Err(error) => warnings.push(format!("{} was not written: {error:#}", path.display())),
            }
        }
        warnings
    }

    fn report(&self, context: &Context, batch: &BatchSummary, counts: &Counts) -> Result<()> {
        let Counts { validated, files, unwritten_files, with_failures, disagreeing, withdrawn, .. } = *counts;
        let purged = counted(batch.purged, "task");
        output::warn((batch.purged > 0).then(|| {
            format!("the batch has {purged} purged, whose outputs are deleted; their records are in archives/")
        }));
        let fetched = FetchReport { batch: batch.id, tasks: batch.tasks, validated, files };
        let tasks = counted(batch.tasks, "task");
        let text =
            format!("{} of {validated} validated, out of {tasks}, in {}", counted(files, "output"), self.to.display());
        context.output.result(fetched, text)?;
        output::warn((with_failures > 0).then(|| {
            let tasks = counted(with_failures, "task");
            format!("attempts at {tasks} have failed; see the reasons in {}", self.to.join(FAILURES_DIR).display())
        }));
        output::warn((disagreeing > 0).then(|| {
            let tasks = counted(disagreeing, "task");
            format!("the answers to {tasks} disagree; they are in {}", self.to.join(DIFFERING_DIR).display())
        }));
        output::warn((withdrawn > 0).then(|| {
            let tasks = counted(withdrawn, "task");
            format!("the folder still has the withdrawn answers to {tasks}; index.csv says which are validated")
        }));
        output::warn(
            (validated > 0 && files + unwritten_files == 0)
                .then_some("the batch's tasks have no outputs; `submit --output NAME` names a file to keep"),
        );
        let unwritten = counted(unwritten_files, "output");
        ensure!(unwritten_files == 0, "{unwritten} could not be written; the warnings say why");
        let missing = batch.tasks.saturating_sub(validated + counts.fetched_earlier);
        let awaits_tasks = batch.tasks == 0 && batch.state == "running";
        ensure!(
            self.partial || (missing == 0 && !awaits_tasks),
            "the fetch is incomplete, with no answer for {missing} of {tasks}; see why with `{} batch show {}`, or \
             accept that with --partial",
            context.command_prefix(),
            batch.id
        );
        Ok(())
    }
}

/// Writes the job's failure to `TASK.txt` in `folder`, or removes that file if the job no longer has a failure.
fn write_failure_file(folder: &Path, task: &FetchedTask) -> Result<()> {
    let path = folder.join(format!("{}.txt", task.task));
    let written = match &task.failure {
        Some(failure) => fs::create_dir_all(folder).and_then(|()| fs::write(&path, failure)),
        None if path.exists() => fs::remove_file(&path),
        None => Ok(()),
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Downloads one output, which appears at `path` only once it is complete and its digest matches. Returns a warning if
/// a different file at `path` had to be renamed.
async fn fetch_file(
    client: &ProjectClient,
    (batch, task): (BatchId, u64),
    output: &FetchedOutput,
    folder: &FetchFolder,
    path: &Path,
) -> Result<Option<String>> {
    // The name comes from the server, which must not be able to choose an arbitrary path on this computer.
    check_open_name(&output.name).map_err(anyhow::Error::msg)?;
    let sha256 = output.sha256.as_ref().context("the project has no record of it; run `muster audit`")?;
    if sha256_of(path).as_ref() == Some(sha256) {
        return Ok(None);
    }
    ensure!(!output.deleted, "the project deleted it after it was fetched, assimilated by a script or retired");
    let mut temp_file = folder.create_temp_file()?;
    let mut hasher = Hasher::default();
    let mut chunks = client.output(batch, task, output).await?;
    while let Some(chunk) = chunks.try_next().await.context("cannot read it from the project's file store")? {
        hasher.update(&chunk);
        temp_file.write_all(&chunk)?;
    }
    ensure!(hasher.into_sha256() == *sha256, "the project's copy is damaged");
    fs::create_dir_all(path.parent().unwrap_or(&folder.path))?;
    let warning = rename_existing(path)?;
    temp_file.persist(path)?;
    Ok(warning)
}
