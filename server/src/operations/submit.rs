//! Makes a batch, or adds to one, whole or not at all.

use super::{JOBS_PER_COMMIT, NamedFile, Submission};
use crate::Project;
use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::{Draft, Terms};
use muster_protocol::files::{Download, Layout, Output, Particulars};
use muster_protocol::units::size_text;
use muster_protocol::{BatchId, SubmissionId};
use muster_scheduler::App;
use muster_validator::credit::Policy;
use muster_validator::{Cost, Limits};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// BOINC's default.
const SCRATCH_DISK: u64 = 1_000_000_000;
/// A submission that has not been written to for this long was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const FILES_AT_ONCE: usize = 8;

pub struct Submitted {
    pub batch: BatchId,
    pub tasks: u64,
    pub warnings: Vec<String>,
}

/// `progress` is told of each input stored and each task written.
pub async fn submit(
    project: &Project,
    submission: &Submission,
    stop: &CancellationToken,
    progress: impl Fn(u64),
) -> Result<Submitted> {
    let app = project.app(&submission.app).await?;
    submission.check_files(&app)?;
    let (traits, (quorum, replicas)) =
        (submission.traits(&app, &project.config().dispatch)?, submission.replication(&app)?);
    let storing = async {
        let shared = publish_all(project, &submission.inputs, &progress).await?;
        anyhow::Ok((shared, publish_all(project, submission.own_inputs(), &progress).await?))
    };
    let (inputs, own_inputs) =
        stop.run_until_cancelled(storing).await.context("interrupted; nothing was submitted")??;

    let output = |name: &String| Output {
        name: name.clone(),
        max_size: submission.max_output,
        optional: submission.optional.contains(name),
        uncompared: submission.uncompared.contains(name),
    };
    let layout = Layout {
        inputs,
        outputs: submission.output_names().map(output).collect(),
        sticky: submission.sticky,
        stdout: submission.stdout.clone(),
    };
    let for_inputs = starting_size(&app, &layout, &own_inputs);
    let by_default =
        layout.outputs.iter().map(|output| output.max_size).fold(for_inputs + SCRATCH_DISK, u64::saturating_add);
    let disk = submission.disk.unwrap_or(by_default);
    ensure!(
        disk >= for_inputs,
        "--disk is below the {} that a task's program and inputs take; raise it",
        size_text(for_inputs)
    );
    let Submission { fpops_estimate, fpops_bound, memory, deadline: time_allowed, credit, .. } = *submission;
    let cost = Cost { fpops_estimate, fpops_bound, memory, disk, time_allowed, credit };
    let (tasks, limits) =
        (submission.task_count(), Limits::with_retries(replicas.max(traits.quorum_if_untrusted.unwrap_or(0))));
    let terms =
        Terms { app: app.id, app_name: app.name.clone(), tasks, quorum, replicas, limits, cost, layout, traits };
    let mut session = project.database.write().await?;
    let Some(draft) = session.begin_draft(submission.batch, terms, crate::now()).await? else {
        bail!("{} has no such batch, or it is cancelled; see `muster batch list`, or leave out --batch", app.name);
    };
    session.commit().await?;

    if let Err(why) = write_tasks(project, submission, &draft, &own_inputs, stop, progress).await {
        // If this fails too, the draft stays out of sight until a server removes it.
        let _ = discard(project, draft.id).await;
        return Err(why.context("nothing was submitted"));
    }
    let mut session = project.database.write().await?;
    ensure!(
        session.publish_draft(&draft).await?,
        "batch {} was cancelled meanwhile; nothing was submitted",
        draft.batch
    );
    session.commit().await?;

    let no_version =
        || format!("{} has no version yet; the tasks wait until `muster version add` gives it one", app.name);
    let mut warnings = Vec::from_iter(app.live_versions().next().is_none().then(no_version));
    if credit.is_some() && app.handling.credit.policy != Policy::Fixed {
        warnings.push(format!("--credit counts only after `muster app set {} --credit fixed`", app.name));
    }
    Ok(Submitted { batch: draft.batch, tasks, warnings })
}

async fn publish_all(project: &Project, files: &[NamedFile], progress: &impl Fn(u64)) -> Result<Vec<Download>> {
    let publishing = stream::iter(files).map(|file| project.files.publish(&file.name, &file.source));
    publishing.buffered(FILES_AT_ONCE).inspect(|_| progress(1)).try_collect().await
}

/// The most disk that a task takes before it has written anything.
fn starting_size(app: &App, layout: &Layout, own_inputs: &[Download]) -> u64 {
    let package = |version: &muster_scheduler::Version| version.package.files().skip(1).map(|it| it.file.size).sum();
    let largest = [app.live_versions().map(package).max(), own_inputs.iter().map(|input| input.size).max()];
    largest.into_iter().flatten().chain(layout.inputs.iter().map(|input| input.size)).sum()
}

async fn write_tasks(
    project: &Project,
    submission: &Submission,
    draft: &Draft,
    own_inputs: &[Download],
    stop: &CancellationToken,
    progress: impl Fn(u64),
) -> Result<()> {
    let particulars = |index: u64| Particulars {
        inputs: own_inputs.get(index as usize).cloned().into_iter().collect(),
        source: submission.own_inputs().get(index as usize).and_then(|file| match &file.source {
            super::Source::Path(path) => Some(path.display().to_string()),
            super::Source::Embedded(_) => None,
        }),
        ..Particulars::numbered(&submission.arguments, draft.first_task + index)
    };
    let per_commit = (2 * JOBS_PER_COMMIT / draft.terms.replicas.max(2) as usize).max(1);
    for done in (0..draft.terms.tasks).step_by(per_commit) {
        ensure!(!stop.is_cancelled(), "interrupted");
        let tasks: Vec<_> = (done..draft.terms.tasks).take(per_commit).map(particulars).collect();
        let mut session = project.database.write().await?;
        let extended = session.extend_draft(draft, done, &tasks, crate::now()).await?;
        ensure!(extended, "the submission stood still for an hour and was taken for abandoned; submit it again");
        session.commit().await?;
        let own = || own_inputs.iter().zip(submission.own_inputs()).skip(done as usize).take(per_commit);
        ensure_all(project, own()).await?;
        progress(tasks.len() as u64);
    }
    ensure_all(project, draft.terms.layout.inputs.iter().zip(&submission.inputs)).await
}

async fn ensure_all(project: &Project, files: impl Iterator<Item = (&Download, &NamedFile)>) -> Result<()> {
    let ensuring = stream::iter(files).map(|(download, file)| project.files.ensure_published(download, &file.source));
    ensuring.buffer_unordered(FILES_AT_ONCE).try_collect().await
}

async fn discard(project: &Project, draft: SubmissionId) -> Result<()> {
    loop {
        let mut session = project.database.write().await?;
        let more = session.discard_draft(draft, JOBS_PER_COMMIT).await?;
        session.commit().await?;
        if !more {
            return Ok(());
        }
    }
}

pub(crate) async fn discard_abandoned_drafts(project: &Project) -> Result<()> {
    let drafts = project.database.read().await?.drafts_idle_since(crate::now() - ABANDONED_AFTER).await?;
    for draft in drafts {
        discard(project, draft).await?;
        tracing::info!("removed submission {draft}, which was never finished");
    }
    Ok(())
}
