//! `muster batch fetch`.

use crate::context::Context;
use crate::output::{self, counted, shell_word};
use anyhow::{Context as _, Result, ensure};
use futures::TryStreamExt;
use muster_db::{Batch, StoredOutput, TaskRecord};
use muster_server::operations::TaskPages;
use muster_server::{Hasher, Project};
use muster_validator::Failures;
use serde_json::json;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

pub(super) async fn run(context: &Context, project: &Project, batch: &Batch, to: &Path) -> Result<()> {
    let mut index = csv::Writer::from_writer(draft_in(to)?);
    index.write_record(["task", "state", "input", "arguments"])?;
    let bar = output::progress_bar("Fetching", batch.tasks);
    let (mut validated, mut files, mut troubles) = (0, 0, 0);
    let mut pages = TaskPages::new(project, batch.id);
    while let Some(tasks) = pages.next().await? {
        for task in tasks {
            let (record, mut state) = (&task.record, state(&task.record));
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
            let arguments: Vec<_> = record.particulars.arguments.iter().map(|word| shell_word(word)).collect();
            let input = record.particulars.source.as_deref().unwrap_or_default();
            index.write_record([&record.task.to_string(), state, &inert(input), &inert(&arguments.join(" "))])?;
            bar.inc(1);
        }
    }
    drop(bar);
    index.into_inner().map_err(|error| error.into_error())?.persist(to.join("index.csv"))?;
    let fetched = json!({"batch": batch.id, "tasks": batch.tasks, "validated": validated, "files": files});
    let text = format!(
        "{} of {validated} validated, out of {}, in {}",
        counted(files, "output"),
        counted(batch.tasks, "task"),
        to.display()
    );
    context.output.result(fetched, text)?;
    ensure!(troubles == 0, "{} could not be written; see the warnings, then fetch again", counted(troubles, "output"));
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

/// A spreadsheet would run a cell that starts like a formula.
fn inert(cell: &str) -> String {
    let formula = cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    if formula { format!("'{cell}") } else { cell.into() }
}

/// The file appears under its name only when it is whole and right.
async fn fetch_file(project: &Project, stored: Option<&StoredOutput>, path: &Path) -> Result<()> {
    let stored = stored.context("the project has no record of it; run `muster audit`")?;
    let is_right = |hasher: Hasher| Some(hasher.describe("").sha256) == stored.sha256;
    let mut present = Hasher::default();
    if File::open(path).and_then(|mut file| io::copy(&mut file, &mut present)).is_ok() && is_right(present) {
        return Ok(());
    }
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

fn draft_in(folder: &Path) -> Result<NamedTempFile> {
    let ordinary = fs::Permissions::from_mode(0o666);
    let made =
        fs::create_dir_all(folder).and_then(|()| tempfile::Builder::new().permissions(ordinary).tempfile_in(folder));
    made.with_context(|| format!("cannot write in {}", folder.display()))
}
