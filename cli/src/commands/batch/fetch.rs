//! `muster batch fetch`: writes a batch's outputs to a local folder.

use super::folder::FetchFolder;
use super::follow::Follower;
use super::index::Index;
use super::merge::{Merge, MergeOptions, MergeReport};
use super::saving::{Counts, DIFFERING_DIR, FAILURES_DIR, Marking, TaskSaver};
use crate::batch_ref::BatchRef;
use crate::context::Context;
use crate::output::{self, counted};
use crate::progress;
use crate::project_client::ProjectClient;
use anyhow::{Context as _, Result, ensure};
use muster_project::index::CellStyle;
use muster_project::operations::BatchSummary;
use muster_protocol::BatchId;
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Fetch {
    /// The batch's id or name
    batch: BatchRef,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Keep fetching answers as they come, for as long as `batch wait` would wait
    #[arg(short, long)]
    follow: bool,
    /// Also write each task's stderr, if it has any, as DIR/stderr/TASK.txt
    #[arg(long)]
    stderr: bool,
    /// Put no ' before the cells of CSV files that a spreadsheet would run as formulas. Use such files only in programs
    #[arg(long)]
    exact: bool,
    /// Exit with 0 even if some tasks have no answer, or their outputs cannot be merged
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
    #[command(flatten)]
    merge: MergeOptions,
}

#[derive(Serialize)]
struct FetchReport {
    batch: BatchId,
    tasks: u64,
    validated: u64,
    files: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    merged: Option<MergeReport>,
}

impl Fetch {
    pub(super) async fn run(self, context: &Context, client: &ProjectClient) -> Result<()> {
        let mut batch = client.batch(self.batch.resolve(client).await?).await?;
        if self.delete {
            // An empty call checks the caller's permission to delete before anything is written.
            client.mark_fetched(batch.id, &[], self.delete).await?;
        }
        let folder = &FetchFolder::open(&self.to, &batch)?;
        let saver = TaskSaver { client, batch: batch.id, folder, saves_stderr: self.stderr, marking: self.marking() };
        let (mut counts, mut columns) = self.write_tasks(&saver, &batch).await?;
        if self.follow && batch.state == "running" {
            Follower::new(&saver, columns, self.style()).run(context, batch.last_finished).await?;
            // The feed tells nothing of unfinished tasks, and the report counts every task.
            batch = client.batch(batch.id).await?;
            (counts, columns) = self.write_tasks(&saver, &batch).await?;
        }
        if counts.has_empty_output {
            output::warn(client.details(batch.id).await?.empty_outputs);
        }
        let merge =
            Merge { options: &self.merge, folder, parameters: &columns, style: self.style(), is_partial: self.partial };
        let mut merged = merge.run();
        self.report(context, &batch, &counts, merged.as_mut().ok().and_then(Option::take))?;
        merged.context("the outputs are fetched, but not merged")?;
        self.check_complete(context, &batch, &counts)
    }

    fn marking(&self) -> Marking {
        match self {
            Fetch { keep: true, .. } => Marking::Nothing,
            Fetch { delete: true, .. } => Marking::Deletable,
            _ => Marking::Fetched,
        }
    }

    fn style(&self) -> CellStyle {
        if self.exact { CellStyle::Exact } else { CellStyle::Spreadsheet }
    }

    /// Saves every task and writes the index. Returns the counts, and the names of the tasks' cells.
    async fn write_tasks(&self, saver: &TaskSaver<'_>, batch: &BatchSummary) -> Result<(Counts, Vec<String>)> {
        // Pages bring the small outputs along only while the folder lacks them, so that fetching again costs little.
        let mut has_contents = false;
        let mut read_page = async |from| {
            let page = saver.client.tasks(batch.id, from, saver.extras(has_contents)).await?;
            let had_contents = has_contents;
            has_contents = page.tasks.iter().any(|task| saver.is_new(task));
            if has_contents && !had_contents {
                saver.client.tasks(batch.id, from, saver.extras(true)).await
            } else {
                Ok(page)
            }
        };
        let mut page = read_page(0).await?;
        let columns = std::mem::take(&mut page.columns);
        let mut index = Index::begin(saver.folder, &columns, self.style())?;
        let mut counts = Counts::default();
        let bar = progress::bar("Fetching", batch.tasks);
        while let Some(last) = page.tasks.last().map(|last| last.task) {
            let mut rows = Vec::new();
            for task in &page.tasks {
                rows.push(saver.save(task, &mut counts, &bar).await?);
                bar.inc(1);
            }
            rows.iter().try_for_each(|row| index.add(row))?;
            saver.mark_fetched(rows.iter()).await?;
            page = read_page(last + 1).await?;
        }
        drop(bar);
        counts.fetched_earlier = index.finish()?;
        Ok((counts, columns))
    }

    fn report(
        &self,
        context: &Context,
        batch: &BatchSummary,
        counts: &Counts,
        merged: Option<MergeReport>,
    ) -> Result<()> {
        let Counts { validated, files, unwritten_files, with_failures, disagreeing, withdrawn, .. } = *counts;
        let purged = counted(batch.purged, "task");
        output::warn((batch.purged > 0).then(|| {
            format!("the batch has {purged} purged, whose outputs are deleted; their records are in archives/")
        }));
        let tasks = counted(batch.tasks, "task");
        let text =
            format!("{} of {validated} validated, out of {tasks}, in {}", counted(files, "output"), self.to.display());
        let text = merged.iter().fold(text, |text, merged| format!("{text}\n{merged}"));
        context.output.result(FetchReport { batch: batch.id, tasks: batch.tasks, validated, files, merged }, text)?;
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
        Ok(())
    }

    /// Fails unless every task's answer is in the folder.
    fn check_complete(&self, context: &Context, batch: &BatchSummary, counts: &Counts) -> Result<()> {
        let Counts { validated, unwritten_files, .. } = *counts;
        let tasks = counted(batch.tasks, "task");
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
