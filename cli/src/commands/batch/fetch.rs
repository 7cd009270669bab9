//! `muster batch fetch`.

use super::index::Index;
use crate::context::Context;
use crate::desk::Desk;
use crate::output::{self, counted};
use crate::progress;
use anyhow::{Context as _, Result, ensure};
use futures::TryStreamExt;
use muster_protocol::BatchId;
use muster_protocol::names::check_open_name;
use muster_server::Hasher;
use muster_server::operations::{BatchSummary, FetchedOutput, FetchedTask};
use serde_json::json;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

const CLAIM: &str = ".muster-batch";
const FAILURES: &str = "failures";

pub(super) async fn run(context: &Context, desk: &Desk, batch: &BatchSummary, to: &Path, keep: bool) -> Result<()> {
    claim(to, batch)?;
    let mut page = desk.tasks(batch.id, 0).await?;
    let (mut index, bar) = (Index::begin(to, &page.columns, batch.purged > 0)?, progress::bar("Fetching", batch.tasks));
    let (mut validated, mut files, mut troubles, mut erred) = (0, 0, 0, 0);
    while let Some(last) = page.tasks.last().map(|last| last.task) {
        let mut collected = Vec::new();
        for task in &page.tasks {
            let (folder, troubles_before) = (to.join(task.task.to_string()), troubles);
            validated += u64::from(task.state == "validated");
            for output in &task.outputs {
                match fetch_file(desk, (batch.id, task.task), output, &folder).await {
                    Ok(()) => files += 1,
                    Err(why) => {
                        bar.suspend(|| {
                            output::warn([format!("{} was not written: {why:#}", folder.join(&output.name).display())])
                        });
                        troubles += 1;
                    }
                }
            }
            erred += u64::from(task.failure.is_some());
            note_failure(&to.join(FAILURES), task)?;
            let is_whole = troubles == troubles_before;
            collected.extend((task.state == "validated" && is_whole && !keep).then_some(task.task));
            index.add(task, if is_whole { &task.state } else { "not fetched" })?;
            bar.inc(1);
        }
        if !collected.is_empty() {
            // These may soon be the only copies.
            rustix::fs::syncfs(File::open(to)?)
                .with_context(|| format!("cannot save the files in {}", to.display()))?;
            desk.collect(batch.id, &collected).await?;
        }
        page = desk.tasks(batch.id, last + 1).await?;
    }
    drop(bar);
    index.finish()?;
    let purged = || {
        format!(
            "the batch has {} purged, whose outputs are gone; archives/ has their records",
            counted(batch.purged, "task")
        )
    };
    output::warn((batch.purged > 0).then(purged));
    let fetched = json!({"batch": batch.id, "tasks": batch.tasks, "validated": validated, "files": files});
    let text = format!(
        "{} of {validated} validated, out of {}, in {}",
        counted(files, "output"),
        counted(batch.tasks, "task"),
        to.display()
    );
    context.output.result(fetched, text)?;
    output::warn((erred > 0).then(|| {
        format!("attempts at {} have failed; {} says why", counted(erred, "task"), to.join(FAILURES).display())
    }));
    output::warn(
        (validated > 0 && files + troubles == 0)
            .then_some("its tasks have no outputs; `submit --output NAME` names a file to keep"),
    );
    ensure!(troubles == 0, "{} could not be written; the warnings say why", counted(troubles, "output"));
    Ok(())
}

/// A task that has its answer by now loses its note.
fn note_failure(folder: &Path, task: &FetchedTask) -> Result<()> {
    let path = folder.join(format!("{}.txt", task.task));
    let noted = match &task.failure {
        Some(failure) => fs::create_dir_all(folder).and_then(|()| fs::write(&path, failure)),
        None if path.exists() => fs::remove_file(&path),
        None => Ok(()),
    };
    noted.with_context(|| format!("cannot write {}", path.display()))
}

/// Two batches would overwrite each other's outputs, of which these may be the only copies.
fn claim(folder: &Path, batch: &BatchSummary) -> Result<()> {
    let (mut draft, path) = (draft_in(folder)?, folder.join(CLAIM));
    let own = format!("batch {} of {}, submitted at {}\n", batch.id, batch.app, batch.create_time);
    draft.write_all(own.as_bytes())?;
    if !path.exists() && draft.persist_noclobber(&path).is_ok() {
        return Ok(());
    }
    let holder = fs::read_to_string(&path).with_context(|| format!("cannot write in {}", folder.display()))?;
    let other = output::harmless(holder.split(',').next().unwrap_or_default());
    ensure!(holder == own, "{} holds the outputs of another batch ({other}); give --to a new folder", folder.display());
    Ok(())
}

/// The file appears under its name only when it is whole and right.
async fn fetch_file(desk: &Desk, (batch, task): (BatchId, u64), output: &FetchedOutput, folder: &Path) -> Result<()> {
    // A server's word is not taken for where on this computer a file goes.
    check_open_name(&output.name).map_err(anyhow::Error::msg)?;
    let (sha256, path) = (
        output.sha256.as_ref().context("the project has no record of it; run `muster audit`")?,
        &folder.join(&output.name),
    );
    let is_right = |hasher: Hasher| hasher.describe("").sha256 == *sha256;
    let mut present = Hasher::default();
    if File::open(path).and_then(|mut file| io::copy(&mut file, &mut present)).is_ok() && is_right(present) {
        return Ok(());
    }
    ensure!(!output.deleted, "the project deleted it after it was fetched, assimilated by a script or retired");
    let (mut draft, mut hasher) = (draft_in(path.parent().unwrap_or(folder))?, Hasher::default());
    let mut pieces = desk.output(batch, task, output).await?;
    while let Some(piece) = pieces.try_next().await.context("cannot read it from the project's file store")? {
        hasher.update(&piece);
        draft.write_all(&piece)?;
    }
    ensure!(is_right(hasher), "the project's copy is damaged");
    draft.persist(path)?;
    Ok(())
}

pub(super) fn draft_in(folder: &Path) -> Result<NamedTempFile> {
    let ordinary = fs::Permissions::from_mode(0o666);
    let made =
        fs::create_dir_all(folder).and_then(|()| tempfile::Builder::new().permissions(ordinary).tempfile_in(folder));
    made.with_context(|| format!("cannot write in {}", folder.display()))
}
