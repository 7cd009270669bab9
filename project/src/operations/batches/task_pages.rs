//! Pages of a batch's tasks, in order of task number or in the order in which they finished.

use super::differing_outputs::differing_outputs_of;
use super::failures::FailureCause;
use super::fetch::{FetchedOutput, FetchedTask, JOBS_PER_PAGE, with_outputs};
use super::{BatchSummary, no_batch_error};
use crate::Project;
use crate::error::{ProjectError, Result, ensure};
use crate::index::IndexTable;
use crate::task_run::{TaskRun, program_stderr};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::{JobRecord, Session};
use muster_protocol::BatchId;
use muster_validator::Failures;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;
use utoipa::{IntoParams, ToSchema};

/// The size of the largest output whose content a page holds.
const MAX_CONTENT_BYTES: u64 = 64 << 10;
/// A page ends once its contents and stderr reach this size.
const MAX_PAGE_BYTES: u64 = 4 << 20;
const MAX_CONCURRENT_READS: usize = 16;

/// What a page holds beyond the tasks' records.
#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageExtras {
    /// Include the content of outputs of up to 64 KiB.
    #[serde(default)]
    pub contents: bool,
    /// Include each task's stderr.
    #[serde(default)]
    pub stderr: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FetchedPage {
    /// The names of the tasks' cells, in order. Only the page that starts at task 0 has them.
    pub columns: Vec<String>,
    /// The page's tasks. The list is empty after the last task.
    pub tasks: Vec<FetchedTask>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FinishedPage {
    /// The names of the tasks' cells, in order. Only the first page has them.
    pub columns: Vec<String>,
    /// Validated, failed and cancelled tasks, in the order in which they finished. A task that is run again appears
    /// again. The list is empty only if the caller has seen every finished task.
    pub tasks: Vec<FetchedTask>,
    /// The value of `after` for the next page.
    pub next: u64,
    /// The batch at the moment when the page was read.
    pub batch: BatchSummary,
}

/// Returns the tasks from number `from` on.
pub async fn fetch_page(project: &Project, batch: BatchId, from: u64, extras: PageExtras) -> Result<FetchedPage> {
    let mut session = project.database.snapshot().await?;
    let columns = if from == 0 { session.columns_of(batch).await? } else { Vec::new() };
    let records = session.job_records(batch, from, JOBS_PER_PAGE).await?;
    Ok(FetchedPage { columns, tasks: describe_tasks(project, session, records, extras).await? })
}

/// Returns the batch's `index.csv`, a page of tasks at a time.
pub async fn index_lines(project: Arc<Project>, batch: BatchId) -> Result<BoxStream<'static, Result<String>>> {
    let table = IndexTable::new(&project.database.read().await?.columns_of(batch).await?);
    let header = stream::iter([Ok(table.header_line())]);
    let pages = stream::try_unfold((project, table, 0), move |(project, table, from)| async move {
        let tasks = fetch_page(&project, batch, from, PageExtras::default()).await?.tasks;
        let lines = String::from_iter(tasks.iter().map(|task| table.line(&task.into())));
        Ok(tasks.last().map(|last| (lines, (project, table, last.task + 1))))
    });
    Ok(header.chain(pages).boxed())
}

/// Returns the tasks that finished after the place `after` in the batch's feed, which starts at 0.
pub async fn finished_page(project: &Project, id: BatchId, after: u64, extras: PageExtras) -> Result<FinishedPage> {
    let mut session = project.database.snapshot().await?;
    let batch = session.batch(id).await?.ok_or_else(|| no_batch_error(id))?;
    ensure!(
        after <= batch.last_finished,
        Invalid,
        "`after` is past the last finished task of batch {id}, as it can be if the project was restored from a backup; \
         start again from 0"
    );
    let columns = if after == 0 { session.columns_of(id).await? } else { Vec::new() };
    let records = session.finished_after(id, after, JOBS_PER_PAGE).await?;
    let numbers = Vec::from_iter(records.iter().filter_map(|record| record.finish_number));
    let tasks = describe_tasks(project, session, records, extras).await?;
    let next = numbers[..tasks.len()].last().copied().unwrap_or(batch.last_finished);
    Ok(FinishedPage { columns, tasks, next, batch: (&batch).into() })
}

/// Returns one task, with its stderr.
pub async fn find_task(project: &Project, batch: BatchId, task: u64) -> Result<FetchedTask> {
    let mut session = project.database.snapshot().await?;
    let records = published_records(&mut session, batch, &[task]).await?;
    let found = describe_tasks(project, session, records, PageExtras { stderr: true, contents: false }).await?.pop();
    found.ok_or_else(|| ProjectError::NotFound(format!("batch {batch} has no task {task}, or that task is purged")))
}

/// Returns those of the tasks with these numbers that exist, in order.
pub async fn find_tasks(project: &Project, batch: BatchId, tasks: &[u64]) -> Result<Vec<FetchedTask>> {
    let mut session = project.database.snapshot().await?;
    let records = published_records(&mut session, batch, tasks).await?;
    describe_tasks(project, session, records, PageExtras::default()).await
}

async fn published_records(session: &mut Session, batch: BatchId, tasks: &[u64]) -> Result<Vec<JobRecord>> {
    let mut records = Vec::new();
    for &task in tasks {
        records.extend(session.job_records(batch, task, 1).await?.into_iter().filter(|record| record.task == task));
    }
    Ok(records)
}

/// Describes as many of the first jobs as fit in a page. The session ends before any file is read.
async fn describe_tasks(
    project: &Project,
    mut session: Session,
    records: Vec<JobRecord>,
    extras: PageExtras,
) -> Result<Vec<FetchedTask>> {
    let mut runs = session.runs_of(&Vec::from_iter(records.iter().map(|record| record.job))).await?;
    let unanswered = records.iter().filter(|record| record.canonical.is_none() && runs.contains_key(&record.job));
    let unanswered = Vec::from_iter(unanswered.map(|record| record.job));
    let failures = session.last_failures(&unanswered).await?;
    let mut failures: HashMap<_, _> = failures.into_iter().map(|failure| (failure.task, failure)).collect();
    let mut differing = differing_outputs_of(&mut session, &unanswered).await?;
    let instances = Vec::from_iter(runs.values().map(|run| run.instance));
    let logs = if extras.stderr { session.logs_of(&instances).await? } else { HashMap::new() };
    let records = with_outputs(&mut session, records).await?;
    drop(session);

    let mut tasks = Vec::new();
    for (record, outputs) in records {
        let run = runs.remove(&record.job);
        let log = run.as_ref().and_then(|run| logs.get(&run.instance));
        tasks.push(FetchedTask {
            task: record.task,
            absent_outputs: absent_outputs(&record, &outputs),
            state: state(&record).into(),
            input: record.payload.source,
            arguments: record.payload.arguments,
            cells: record.layout.columns.iter().cloned().zip(record.payload.cells).collect(),
            outputs,
            differing_outputs: differing.remove(&record.job).unwrap_or_default(),
            failure: failures.remove(&record.task).map(FailureCause::describe_alone),
            stderr: extras.stderr.then(|| log.map(|log| program_stderr(log)).unwrap_or_default()),
            run: run.map(TaskRun::from).unwrap_or_default(),
        });
    }
    let mut bytes = 0;
    tasks.retain(|task| {
        let fits = bytes < MAX_PAGE_BYTES;
        let contents = task.outputs.iter().filter(|output| extras.contents && is_small(output));
        bytes += contents.map(|output| output.size).sum::<u64>() + task.stderr.as_ref().map_or(0, String::len) as u64;
        fits
    });
    if extras.contents {
        add_contents(project, &mut tasks).await;
    }
    Ok(tasks)
}

fn is_small(output: &FetchedOutput) -> bool {
    output.size <= MAX_CONTENT_BYTES && !output.deleted
}

/// An output that cannot be read gets no content, so that the caller asks for it alone and learns the cause.
async fn add_contents(project: &Project, tasks: &mut [FetchedTask]) {
    let mut reads = Vec::new();
    for output in tasks.iter_mut().flat_map(|task| &mut task.outputs).filter(|output| is_small(output)) {
        let Some(stored) = &output.stored else { continue };
        let read = project.read_output(stored).map_ok(Vec::from).try_concat();
        reads.push(async move { output.content = read.await.ok().map(|bytes| BASE64_STANDARD.encode(bytes)) });
    }
    stream::iter(reads).buffer_unordered(MAX_CONCURRENT_READS).collect::<()>().await;
}

fn absent_outputs(record: &JobRecord, present: &[FetchedOutput]) -> Vec<String> {
    let declared = record.layout.outputs.iter().map(|output| &output.name);
    let is_absent = |name: &&String| record.canonical.is_some() && present.iter().all(|output| output.name != **name);
    declared.filter(is_absent).cloned().collect()
}

fn state(record: &JobRecord) -> &'static str {
    match record.failures {
        _ if record.canonical.is_some() => "validated",
        failures if failures.has(Failures::CANCELLED) => "cancelled",
        failures if failures.any() => "failed",
        _ => "unfinished",
    }
}
