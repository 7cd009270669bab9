//! `muster batch fetch`.

use super::index::Index;
use crate::context::Context;
use crate::output::{self, counted};
use anyhow::{Context as _, Result, ensure};
use futures::TryStreamExt;
use muster_db::{Batch, StoredOutput, TaskRecord};
use muster_server::operations::{TaskPages, mark_fetched};
use muster_server::{Hasher, Project};
use muster_validator::Failures;
use serde_json::json;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

const CLAIM: &str = ".muster-batch";

pub(super) async fn run(context: &Context, project: &Project, batch: &Batch, to: &Path, keep: bool) -> Result<()> {
    claim(to, batch)?;
    let (mut index, bar) = (Index::begin(to, batch.purged > 0)?, output::progress_bar("Fetching", batch.tasks));
    let (mut validated, mut files, mut troubles) = (0, 0, 0);
    let mut pages = TaskPages::new(project, batch.id);
    while let Some(tasks) = pages.next().await? {
        let mut collected = Vec::new();
        for task in tasks {
            let (record, mut state, troubles_before) = (&task.record, state(&task.record), troubles);
            validated += u64::from(record.canonical.is_some());
            for (name, stored) in &task.outputs {
                let path = to.join(record.task.to_string()).join(name);
                match fetch_file(project, stored.as_ref(), &path).await {
                    Ok(()) => files += 1,
                    Err(why) => {
                        bar.suspend(|| output::warn([format!("{} was not written: {why:#}", path.display())]));
                        (troubles, state) = (troubles + 1, "not fetched");
                    }
                }
            }
            let is_collected =
                record.canonical.is_some() && !record.layout.outputs.is_empty() && troubles == troubles_before;
            collected.extend((is_collected && !keep).then_some(record.job));
            index.add(record, state)?;
            bar.inc(1);
        }
        if !collected.is_empty() {
            // These may soon be the only copies.
            rustix::fs::syncfs(File::open(to)?)
                .with_context(|| format!("cannot save the files in {}", to.display()))?;
            mark_fetched(project, &collected).await?;
        }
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
    ensure!(troubles == 0, "{} could not be written; the warnings say why", counted(troubles, "output"));
    Ok(())
}

/// Two batches would overwrite each other's outputs, of which these may be the only copies.
fn claim(folder: &Path, batch: &Batch) -> Result<()> {
    let (mut draft, path) = (draft_in(folder)?, folder.join(CLAIM));
    let own = format!("batch {} of {}, submitted at {}\n", batch.id, batch.app, batch.created_at.0);
    draft.write_all(own.as_bytes())?;
    if !path.exists() && draft.persist_noclobber(&path).is_ok() {
        return Ok(());
    }
    let holder = fs::read_to_string(&path).with_context(|| format!("cannot write in {}", folder.display()))?;
    let other = output::harmless(holder.split(',').next().unwrap_or_default());
    ensure!(holder == own, "{} holds the outputs of another batch ({other}); give --to a new folder", folder.display());
    Ok(())
}

fn state(task: &TaskRecord) -> &'static str {
    match task.failures {
        _ if task.canonical.is_some() => "validated",
        failures if failures.has(Failures::CANCELLED) => "cancelled",
        failures if failures.any() => "failed",
        _ => "pending",
    }
}

/// The file appears under its name only when it is whole and right.
async fn fetch_file(project: &Project, stored: Option<&StoredOutput>, path: &Path) -> Result<()> {
    let stored = stored.context("the project has no record of it; run `muster audit`")?;
    let is_right = |hasher: Hasher| Some(hasher.describe("").sha256) == stored.sha256;
    let mut present = Hasher::default();
    if File::open(path).and_then(|mut file| io::copy(&mut file, &mut present)).is_ok() && is_right(present) {
        return Ok(());
    }
    ensure!(!stored.deleted, "the project deleted it after it was fetched, assimilated by a script or retired");
    let (mut draft, mut hasher) = (draft_in(path.parent().unwrap_or(path))?, Hasher::default());
    let mut pieces = project.read_output(stored);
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
