//! Writes the files of one task into the folder of a fetch.

use super::folder::{FetchFolder, rename_existing, sha256_of};
use super::packed::PackedOutput;
use crate::output;
use crate::project_client::ProjectClient;
use anyhow::{Context as _, Result, ensure};
use futures::TryStreamExt;
use indicatif::ProgressBar;
use muster_project::files::Hasher;
use muster_project::index::IndexRow;
use muster_project::operations::{FetchedOutput, FetchedTask, PageExtras};
use muster_protocol::BatchId;
use muster_protocol::names::check_open_name;
use muster_wrapper::output_names::is_packed;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

pub(super) const FAILURES_DIR: &str = "failures";
pub(super) const DIFFERING_DIR: &str = "differing";
const STDERR_DIR: &str = "stderr";
const TASKS_PER_MARKING: usize = 10_000;

#[derive(Default)]
pub(super) struct Counts {
    pub(super) validated: u64,
    pub(super) files: u64,
    pub(super) unwritten_files: u64,
    /// Jobs that have no validated result and at least one failed attempt.
    pub(super) with_failures: u64,
    /// Jobs that have no validated result because their instances disagree.
    pub(super) disagreeing: u64,
    /// Jobs that are being run again, whose earlier outputs are still in the folder.
    pub(super) withdrawn: u64,
    pub(super) has_empty_output: bool,
    /// Purged jobs whose outputs an earlier fetch wrote to the folder.
    pub(super) fetched_earlier: u64,
}

/// What the project is told of the tasks that have been saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Marking {
    Nothing,
    Fetched,
    Deletable,
}

pub(super) struct TaskSaver<'a> {
    pub(super) client: &'a ProjectClient,
    pub(super) batch: BatchId,
    pub(super) folder: &'a FetchFolder,
    pub(super) saves_stderr: bool,
    pub(super) marking: Marking,
}

impl TaskSaver<'_> {
    /// Returns what a page must hold for its tasks to be saved.
    pub(super) fn extras(&self, contents: bool) -> PageExtras {
        PageExtras { contents, stderr: self.saves_stderr }
    }

    /// Returns whether the task has outputs, and none of them was ever saved.
    pub(super) fn is_new(&self, task: &FetchedTask) -> bool {
        task.outputs.iter().any(|output| !output.deleted) && !self.task_folder(task).exists()
    }

    fn task_folder(&self, task: &FetchedTask) -> PathBuf {
        self.folder.path.join(task.task.to_string())
    }

    /// Writes the task's files, and returns its row of the index. An output that cannot be written is a warning.
    pub(super) async fn save(&self, task: &FetchedTask, counts: &mut Counts, bar: &ProgressBar) -> Result<IndexRow> {
        let mut row = IndexRow::from(task);
        let mut warnings = Vec::new();
        let task_folder = self.task_folder(task);
        for output in &task.outputs {
            if self.save_output(task, output, &task_folder, &mut warnings).await {
                counts.files += 1;
            } else {
                counts.unwritten_files += 1;
                row.state = "not fetched".into();
            }
        }
        // The folder may still hold these outputs from an earlier run of the job.
        for name in &task.absent_outputs {
            warnings.extend(withdraw(self.folder, &task_folder, name)?);
        }
        for output in &task.differing_outputs {
            let below = format!("{DIFFERING_DIR}/{}/{}", task.task, output.instance.unwrap_or_default());
            self.save_output(task, output, &self.folder.path.join(below), &mut warnings).await;
        }
        self.write_text(FAILURES_DIR, task, task.failure.as_deref())?;
        if let Some(stderr) = task.stderr.as_deref() {
            self.write_text(STDERR_DIR, task, Some(stderr).filter(|text| !text.is_empty()))?;
        }
        if !warnings.is_empty() {
            bar.suspend(|| output::warn(warnings));
        }
        let is_validated = task.state == "validated";
        counts.validated += u64::from(is_validated);
        counts.with_failures += u64::from(task.failure.is_some());
        counts.disagreeing += u64::from(!task.differing_outputs.is_empty());
        counts.withdrawn += u64::from(!is_validated && task_folder.is_dir());
        counts.has_empty_output |= task.outputs.iter().any(|output| output.size == 0 && output.sha256.is_some());
        Ok(row)
    }

    /// Writes an output into the folder `into`. Returns whether it is there now.
    async fn save_output(
        &self,
        task: &FetchedTask,
        output: &FetchedOutput,
        into: &Path,
        warnings: &mut Vec<String>,
    ) -> bool {
        let path = into.join(&output.name);
        let written = fetch_file(self.client, (self.batch, task.task), output, self.folder, into).await;
        let is_written = written.is_ok();
        warnings.extend(written.unwrap_or_else(|error| Some(format!("{} was not written: {error:#}", path.display()))));
        is_written
    }

    /// Writes `text` to `TASK.txt` in a subfolder, or removes that file if there is no text any more.
    fn write_text(&self, subfolder: &str, task: &FetchedTask, text: Option<&str>) -> Result<()> {
        let folder = self.folder.path.join(subfolder);
        let path = folder.join(format!("{}.txt", task.task));
        let written = match text {
            Some(text) => fs::create_dir_all(folder).and_then(|()| fs::write(&path, text)),
            None if path.exists() => fs::remove_file(&path),
            None => Ok(()),
        };
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Tells the project which of these tasks are validated and completely saved.
    pub(super) async fn mark_fetched(&self, rows: impl Iterator<Item = &IndexRow>) -> Result<()> {
        let tasks = Vec::from_iter(rows.filter(|row| row.state == "validated").map(|row| row.task));
        if tasks.is_empty() || self.marking == Marking::Nothing {
            return Ok(());
        }
        // Flush the files to disk first, because they may soon be the only copies.
        self.folder.sync()?;
        for tasks in tasks.chunks(TASKS_PER_MARKING) {
            self.client.mark_fetched(self.batch, tasks, self.marking == Marking::Deletable).await?;
        }
        Ok(())
    }
}

/// Renames what an earlier fetch wrote for an output that the task's answer lacks. Returns a warning if there was any.
fn withdraw(folder: &FetchFolder, task_folder: &Path, name: &str) -> Result<Option<String>> {
    match check_open_name(name) {
        _ if is_packed(name) => PackedOutput::open(folder, task_folder, name).withdraw(),
        Ok(()) => rename_existing(&task_folder.join(name)),
        Err(_) => Ok(None),
    }
}

/// Downloads one output, which appears in `task_folder` only once it is complete and its digest matches. Returns a
/// warning if a different file there had to be renamed.
async fn fetch_file(
    client: &ProjectClient,
    (batch, task): (BatchId, u64),
    output: &FetchedOutput,
    folder: &FetchFolder,
    task_folder: &Path,
) -> Result<Option<String>> {
    let sha256 = output.sha256.as_ref().context("the project has no record of it; run `muster audit`")?;
    let download = || async {
        ensure!(!output.deleted, "the project deleted it after it was fetched, assimilated by a script or retired");
        let mut temp_file = folder.create_temp_file()?;
        let mut hasher = Hasher::default();
        let mut chunks = client.output(batch, task, output).await?;
        while let Some(chunk) = chunks.try_next().await.context("cannot read it from the project's file store")? {
            hasher.update(&chunk);
            temp_file.write_all(&chunk)?;
        }
        ensure!(hasher.into_sha256() == *sha256, "the project's copy is damaged");
        Ok(temp_file)
    };
    if output.packed {
        let packed = PackedOutput::open(folder, task_folder, &output.name);
        return if packed.is_intact(sha256) { Ok(None) } else { packed.unpack(download().await?.path(), sha256) };
    }
    // The name comes from the server, which must not be able to choose an arbitrary path on this computer.
    check_open_name(&output.name).map_err(anyhow::Error::msg)?;
    let path = task_folder.join(&output.name);
    if sha256_of(&path).as_ref() == Some(sha256) {
        return Ok(None);
    }
    let temp_file = download().await?;
    fs::create_dir_all(path.parent().unwrap_or(&folder.path))?;
    let warning = rename_existing(&path)?;
    temp_file.persist(&path)?;
    Ok(warning)
}
