//! Follows the parents that a stage needs as a whole, and packs their outputs into its folders once they are validated.

use super::super::fetch::{JOBS_PER_PAGE, read_job_records};
use super::super::long_operations::read_batch;
use super::passing::{check_room, separate_fault};
use crate::Project;
use crate::error::{Context, Result, bail, ensure};
use crate::files::archive::{FolderWriter, PlacedOutput};
use crate::files::source::FileSource;
use crate::index::{CellStyle, IndexRow, IndexTable, csv_line};
use crate::operations::await_deleters;
use crate::scripts::create_scratch;
use crate::transactions::retry_on_conflict;
use muster_db::{Gate, GatheredFolder, JobRecord, Stage};
use muster_protocol::files::Download;
use muster_wrapper::output_names::archive_root;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

pub(super) fn can_open(stage: &Stage) -> bool {
    matches!(stage.gate, Gate::Waiting | Gate::Held) && stage.due_gate == Gate::Open
}

/// Returns the state that a closed gate must change to, short of opening.
fn closed_state(stage: &Stage) -> Option<Gate> {
    match (stage.gate, stage.due_gate) {
        (Gate::Waiting, Gate::Held) => Some(Gate::Held),
        (Gate::Held, Gate::Waiting | Gate::Open) => Some(Gate::Waiting),
        _ => None,
    }
}

/// Holds or frees the stage's closed gate, as its parents' counts require. Returns false if there was no need.
pub(super) async fn follow_parents(project: &Project, stage: &Stage) -> Result<bool> {
    if closed_state(stage).is_none() {
        return Ok(false);
    }
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        if let Some(stage) = session.lock_stage(stage.id).await?
            && let Some(gate) = closed_state(&stage)
        {
            session.set_gate(&stage, gate).await?;
        }
        session.commit().await.map(|()| true)
    })
    .await
}

/// Packs the stage's folders and opens its gate, unless a parent has changed meanwhile.
pub(super) async fn open(project: &Project, stage: &Stage) -> Result<()> {
    let scratch = create_scratch(project)?;
    let mut folders = Vec::new();
    let mut sources = Vec::new();
    let mut problem = None;
    for folder in &stage.plan.folders {
        match separate_fault(project, gather(project, stage, folder, scratch.path()).await).await? {
            Ok(Some((download, source))) => {
                folders.push(download);
                sources.push(source);
            }
            Ok(None) => return Ok(()),
            Err(reason) => {
                let GatheredFolder { name, batch, .. } = folder;
                problem = Some(format!(
                    "The outputs of batch {batch} cannot be made into the folder {name}: {reason}. To make a task's \
                     outputs again, run `muster batch retry {batch} --task N`."
                ));
                break;
            }
        }
    }
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        let current = session.lock_stage(stage.id).await?;
        if current.is_some_and(|current| current.revision == stage.revision && can_open(&current)) {
            if problem.is_some() {
                session.set_stage_problem(stage.id, problem.as_deref()).await?;
            } else if !folders.is_empty() {
                session.store_gathered_folders(stage, &folders).await?;
            }
            session.set_gate(stage, if problem.is_some() { Gate::Unusable } else { Gate::Open }).await?;
        }
        session.commit().await
    })
    .await?;
    await_deleters(project, &Vec::from_iter(folders.iter().map(|folder| folder.sha256.clone()))).await?;
    for (folder, source) in folders.iter().zip(&sources) {
        project.files.ensure_published(folder, source).await?;
    }
    Ok(())
}

/// Packs and stores one folder. Returns `None` if a task of its batch has no answer after all.
async fn gather(
    project: &Project,
    stage: &Stage,
    folder: &GatheredFolder,
    scratch: &Path,
) -> Result<Option<(Download, FileSource)>> {
    let mut session = project.database.snapshot().await?;
    let parent = read_batch(&mut session, folder.batch).await?;
    let table = IndexTable::new(&session.columns_of(folder.batch).await?);
    drop(session);
    ensure!(parent.purged == 0, Invalid, "some of its tasks are purged");

    let mut writer = FolderWriter::new(scratch)?;
    let mut index = BufWriter::new(tempfile::tempfile_in(scratch)?);
    index.write_all(csv_line(&table.header()[..table.given_columns()], CellStyle::Exact).as_bytes())?;
    let mut from = 0;
    loop {
        let page = read_job_records(project, folder.batch, from, JOBS_PER_PAGE).await?;
        let Some((last, _)) = page.last() else { break };
        from = last.task + 1;
        let mut files = Vec::new();
        for (record, outputs) in page {
            let task = record.task;
            if record.canonical.is_none() {
                return Ok(None);
            }
            for name in &folder.outputs {
                let is_declared = record.layout.outputs.iter().any(|output| output.name == *name);
                ensure!(is_declared, Invalid, "task {task} was submitted without the output {name}");
            }
            ensure!(!record.cleared, Invalid, "the outputs of task {task} are deleted");
            for output in outputs.into_iter().filter(|output| folder.outputs.contains(&output.name)) {
                let stored = output.stored.context("the project has no record of an output")?;
                if let Err(reason) = separate_fault(project, project.files.check_content(&stored).await).await? {
                    bail!(Invalid, "for task {task}, {reason}");
                }
                let path = if output.packed { archive_root(&output.name) } else { &output.name };
                files.push(PlacedOutput { path: format!("{task}/{path}"), packed: output.packed, stored });
            }
            let cells = table.cells(&index_row(record));
            index.write_all(csv_line(&cells[..table.given_columns()], CellStyle::Exact).as_bytes())?;
        }
        let bytes = files.iter().map(|file| file.stored.size()).sum();
        project.files.reserve.check_spooled_input(scratch, bytes)?;
        let store = project.files.clone();
        let adding = move || files.iter().try_for_each(|file| writer.add_output(&store, file)).map(|()| writer);
        writer = tokio::task::spawn_blocking(adding).await??;
    }
    let mut index = index.into_inner().map_err(|error| error.into_error())?;
    let index_bytes = index.stream_position()?;
    index.rewind()?;
    let name = folder.name.clone();
    let finishing = move || writer.add_file("index.csv", index_bytes, index).and_then(|()| writer.finish(&name));
    let source = tokio::task::spawn_blocking(finishing).await??;
    let download = crate::files::hash_file(&folder.name, &source).await?;
    check_room(project, stage, download.size).await?;
    project.files.publish_hashed(&download, &source).await?;
    Ok(Some((download, source)))
}

fn index_row(record: JobRecord) -> IndexRow {
    IndexRow {
        task: record.task,
        state: "validated".into(),
        input: record.payload.source,
        arguments: record.payload.arguments,
        cells: record.layout.columns.iter().cloned().zip(record.payload.cells).collect(),
        ..IndexRow::default()
    }
}
