//! Makes a batch, or adds to one, whole or not at all.

use super::{JOBS_PER_COMMIT, NamedFile, check_distinct};
use crate::Project;
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::{Draft, Terms};
use muster_protocol::files::{Download, Layout, Output, Particulars};
use muster_protocol::names::check_file_name;
use muster_protocol::{BatchId, SubmissionId, command_line};
use muster_scheduler::App;
use muster_validator::{Cost, Limits};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// BOINC's defaults.
const MEMORY: u64 = 500_000_000;
const SCRATCH_DISK: u64 = 1_000_000_000;
/// A submission that has not been written to for this long was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const FILES_AT_ONCE: usize = 8;

pub struct Submission {
    pub app: String,
    pub batch: Option<BatchId>,
    pub tasks: Tasks,
    /// `{}` stands for the task's number.
    pub arguments: Vec<String>,
    pub inputs: Vec<NamedFile>,
    pub outputs: Vec<String>,
    pub stdout: Option<String>,
    pub max_output: u64,
    pub fpops_estimate: f64,
    pub deadline: Duration,
    /// By default enough for the task's files and a gigabyte more.
    pub disk: Option<u64>,
    pub quorum: Option<u32>,
    pub replicas: Option<u32>,
}

pub enum Tasks {
    Count(u64),
    /// One task for each of these inputs.
    Each(Vec<NamedFile>),
}

pub struct Submitted {
    pub batch: BatchId,
    pub tasks: u64,
    pub warnings: Vec<String>,
}

impl Submission {
    pub fn task_count(&self) -> u64 {
        match &self.tasks {
            Tasks::Count(count) => *count,
            Tasks::Each(files) => files.len() as u64,
        }
    }

    fn own_inputs(&self) -> &[NamedFile] {
        match &self.tasks {
            Tasks::Count(_) => &[],
            Tasks::Each(files) => files,
        }
    }

    /// `--stdout` makes an output, whether or not it is named as one too.
    fn output_names(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().chain(self.stdout.iter().filter(|name| !self.outputs.contains(name)))
    }

    fn arguments_of(&self, task: u64) -> Vec<String> {
        self.arguments.iter().map(|argument| argument.replace("{}", &task.to_string())).collect()
    }

    fn check_files(&self, app: &App) -> Result<()> {
        self.inputs.iter().chain(self.own_inputs()).try_for_each(|input| input.check("input"))?;
        self.output_names().try_for_each(|name| check_file_name(name).map_err(|why| anyhow!(why)))?;
        let packages = app.live_versions().map(|version| &version.build.package);
        // The file that the client starts does not lie in the task's folder.
        let of_app = packages.flat_map(|package| package.files().skip(1)).map(|signed| signed.file.name.as_str());
        let of_app: std::collections::BTreeSet<_> = of_app.collect();
        let shared = || {
            let inputs = self.inputs.iter().map(|input| &input.name);
            inputs.chain(self.output_names()).map(String::as_str).chain(of_app.iter().copied())
        };
        check_distinct(shared())?;
        self.own_inputs().iter().try_for_each(|own| check_distinct(shared().chain([own.name.as_str()])))
    }

    /// Whether only a wrapped version can run these tasks. Fails if the app has versions and none is.
    fn needs_wrapper(&self, app: &App) -> Result<bool> {
        // A task number has at most ten digits.
        let longest = self.arguments_of(u32::MAX.into());
        command_line::check_length(&longest).map_err(|why| anyhow!("{why}; pass them in a file with --input"))?;
        let for_stdout = self.stdout.as_ref().map(|_| "only the wrapper can keep standard output".to_owned());
        let Some(why) = for_stdout.or(command_line::check_unwrapped(&longest).err()) else { return Ok(false) };
        let wrapped: Vec<_> = app.live_versions().map(|version| version.build.package.wrapper.is_some()).collect();
        ensure!(
            wrapped.is_empty() || wrapped.contains(&true),
            "{why}, and {} has no wrapped version; add one with `muster version add --wrap`",
            app.name
        );
        Ok(true)
    }

    fn replication(&self, app: &App) -> Result<(u32, u32)> {
        let quorum = self.quorum.unwrap_or(app.quorum.min(self.replicas.unwrap_or(u32::MAX)));
        let replicas = self.replicas.unwrap_or(quorum);
        ensure!(
            quorum <= replicas,
            "--quorum {quorum} is above --replicas {replicas}; raise --replicas or leave it out"
        );
        Ok((quorum, replicas))
    }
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
    let (needs_wrapper, (quorum, replicas)) = (submission.needs_wrapper(&app)?, submission.replication(&app)?);
    let storing = async {
        let shared = publish_all(project, &submission.inputs, &progress).await?;
        anyhow::Ok((shared, publish_all(project, submission.own_inputs(), &progress).await?))
    };
    let (inputs, own_inputs) =
        stop.run_until_cancelled(storing).await.context("interrupted; nothing was submitted")??;

    let output = |name: &String| Output { name: name.clone(), max_size: submission.max_output };
    let layout =
        Layout { inputs, outputs: submission.output_names().map(output).collect(), stdout: submission.stdout.clone() };
    let cost = Cost {
        fpops_estimate: submission.fpops_estimate,
        memory: MEMORY,
        disk: submission.disk.unwrap_or_else(|| default_disk(&app, &layout, &own_inputs)),
        time_allowed: submission.deadline,
    };
    let (tasks, limits) = (submission.task_count(), Limits::with_retries(quorum, replicas));
    let terms = Terms { app: app.id, app_name: app.name.clone(), tasks, replicas, limits, cost, layout, needs_wrapper };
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
    let warnings = app.live_versions().next().is_none().then(no_version).into_iter().collect();
    Ok(Submitted { batch: draft.batch, tasks, warnings })
}

async fn publish_all(project: &Project, files: &[NamedFile], progress: &impl Fn(u64)) -> Result<Vec<Download>> {
    let publishing = stream::iter(files).map(|file| project.files.publish(&file.name, &file.source));
    publishing.buffered(FILES_AT_ONCE).inspect(|_| progress(1)).try_collect().await
}

fn default_disk(app: &App, layout: &Layout, own_inputs: &[Download]) -> u64 {
    let package = |version: &muster_scheduler::Version| version.build.package.files().map(|it| it.file.size).sum();
    let largest = [app.live_versions().map(package).max(), own_inputs.iter().map(|input| input.size).max()];
    let shared =
        layout.inputs.iter().map(|input| input.size).chain(layout.outputs.iter().map(|output| output.max_size));
    largest.into_iter().flatten().chain(shared).fold(SCRATCH_DISK, u64::saturating_add)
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
        arguments: submission.arguments_of(draft.first_task + index),
        inputs: own_inputs.get(index as usize).cloned().into_iter().collect(),
        source: submission.own_inputs().get(index as usize).and_then(|file| match &file.source {
            super::Source::Path(path) => Some(path.display().to_string()),
            super::Source::Embedded(_) => None,
        }),
    };
    let per_commit = (2 * JOBS_PER_COMMIT / draft.terms.replicas.max(2) as usize).max(1);
    for done in (0..draft.terms.tasks).step_by(per_commit) {
        ensure!(!stop.is_cancelled(), "interrupted");
        let tasks: Vec<_> = (done..draft.terms.tasks).take(per_commit).map(particulars).collect();
        let mut session = project.database.write().await?;
        let extended = session.extend_draft(draft, done, &tasks, crate::now()).await?;
        ensure!(extended, "the submission stood still for an hour and was taken for abandoned; submit it again");
        session.commit().await?;
        progress(tasks.len() as u64);
    }
    Ok(())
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
