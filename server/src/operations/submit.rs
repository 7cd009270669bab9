//! Makes batches, or adds to them, all or none.

use super::plan::{Part, Plan, plan};
use super::{Forecast, JOBS_PER_COMMIT, NamedFile, Order, retrying};
use crate::source::Source;
use crate::{Hasher, Project};
use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::{Draft, Receipt, Session, Submitter};
use muster_protocol::files::{Download, Particulars};
use muster_protocol::units::size_text;
use muster_protocol::{AssociationId, SubmissionId};
use muster_scheduler::{App, Association};
use std::ops::Range;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// BOINC's default.
const SCRATCH_DISK: u64 = 1_000_000_000;
/// A submission that has not been written to for this long was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const FILES_AT_ONCE: usize = 8;
/// PostgreSQL gives each a core.
const COMMITS_AT_ONCE: usize = 3;
const LONGEST_KEY: usize = 200;

/// Told how many more inputs are stored or tasks written, and how many there are in all.
type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// One forecast for each submission.
pub async fn submit(
    project: &Project,
    who: &Submitter,
    order: &Order,
    stop: &CancellationToken,
    progress: Progress<'_>,
) -> Result<Vec<Forecast>> {
    ensure!(!order.submissions.is_empty(), "there is nothing to submit; give at least one submission");
    let is_key = |key: &String| (1..=LONGEST_KEY).contains(&key.len()) && !key.contains(char::is_control);
    ensure!(order.key.as_ref().is_none_or(is_key), "--key must be plain text of 1 to {LONGEST_KEY} bytes");
    let digest = digest(order).await?;
    if let Some(earlier) = earlier_answer(project, who, order, &digest).await? {
        return Ok(earlier);
    }
    let mut plans = Vec::new();
    for submission in &order.submissions {
        let planned = async {
            let mut plan = plan(project, who, submission, order.dry_run).await?;
            judge(&mut plan, order)?;
            anyhow::Ok(plan)
        };
        plans.push(planned.await.map_err(|why| match &submission.name {
            Some(name) => why.context(format!("in the action {name}")),
            None => why,
        })?);
    }
    check_room(&mut project.database.snapshot().await?, &plans, true).await??;
    if order.dry_run {
        return Ok(plans.into_iter().map(|plan| plan.forecast).collect());
    }
    let steps =
        |plan: &Plan<'_>| (plan.submission.inputs.len() + plan.submission.each.len()) as u64 + plan.forecast.tasks;
    let total = plans.iter().map(steps).sum();
    let mut writer = Writer { project, stop, progress: &|more| progress(more, total), drafts: Vec::new() };
    let made = async {
        for plan in &mut plans {
            writer.write(plan).await?;
        }
        publish(project, who, (order, &digest), &plans, &writer.drafts).await
    };
    let made = made.await;
    for draft in writer.drafts.iter().filter(|_| !matches!(made, Ok(true))) {
        // If this fails too, the draft stays out of sight until a server removes it.
        let _ = discard(project, draft.id).await;
    }
    match made.context("nothing was submitted")? {
        true => Ok(plans.into_iter().map(|plan| plan.forecast).collect()),
        false => earlier_answer(project, who, order, &digest).await?.context("the receipt for that --key is missing"),
    }
}

/// Refuses what no active host can run, unless that is allowed.
fn judge(plan: &mut Plan<'_>, order: &Order) -> Result<()> {
    let (forecast, is_empty) = (&mut plan.forecast, plan.parts.is_empty());
    let Some(reason) = forecast.feasibility.reason.clone() else { return Ok(()) };
    let is_let_through =
        if is_empty { order.dry_run && forecast.feasibility.status == "unchecked" } else { order.allow_infeasible };
    if is_let_through {
        forecast.warnings.push(if is_empty { reason } else { format!("the tasks wait for hosts that fit; {reason}") });
        return Ok(());
    }
    let refusal = match is_empty {
        true => reason,
        false => {
            format!("the active hosts cannot run this; {reason}. With --allow-infeasible it waits for hosts that can")
        }
    };
    ensure!(order.dry_run, refusal);
    forecast.refusal = Some(refusal);
    Ok(())
}

/// Empty for an order that needs none. A stored input is named by its content, and a local one has to be read.
async fn digest(order: &Order) -> Result<String> {
    if order.key.is_none() || order.dry_run {
        return Ok(String::new());
    }
    let mut hasher = Hasher::default();
    serde_json::to_writer(&mut hasher, &order.submissions)?;
    for submission in &order.submissions {
        for file in [&submission.inputs, &submission.each].into_iter().flatten() {
            if let Source::Path(_) = file.source {
                file.check("input")?;
                hasher.update(Hasher::of(file.source.pieces().await?).await?.describe("").sha256.as_bytes());
            }
        }
    }
    Ok(hasher.describe("").sha256)
}

async fn earlier_answer(
    project: &Project,
    who: &Submitter,
    order: &Order,
    digest: &str,
) -> Result<Option<Vec<Forecast>>> {
    let Some(key) = order.key.as_ref().filter(|_| !order.dry_run) else { return Ok(None) };
    let Some(receipt) = project.database.read().await?.receipt(who.id, key).await? else { return Ok(None) };
    ensure!(receipt.request_digest == digest, "the --key {key:?} was used for another submission; choose a new one");
    Ok(Some(serde_json::from_str(&receipt.reply)?))
}

/// The inner error is a refusal. The plans' own tasks are in the database's count once they are published.
async fn check_room(session: &mut Session, plans: &[Plan<'_>], is_unpublished: bool) -> muster_db::Result<Result<()>> {
    for payer in plans.iter().map(|plan| &plan.association) {
        let new = plans.iter().filter(|plan| plan.association.0 == payer.0).map(|plan| plan.forecast.tasks).sum();
        if let Err(refusal) = check_quota(session, payer, new, is_unpublished).await? {
            return Ok(Err(refusal));
        }
    }
    Ok(Ok(()))
}

/// The same for the `new` tasks of one payer.
pub(super) async fn check_quota(
    session: &mut Session,
    (id, payer): &(AssociationId, Association),
    new: u64,
    is_unpublished: bool,
) -> muster_db::Result<Result<()>> {
    let Some(limit) = payer.limits.queued_jobs else { return Ok(Ok(())) };
    let queued = session.lock_queued_jobs(*id).await? - if is_unpublished { 0 } else { new };
    if queued + new > limit {
        let name = &payer.submitter;
        return Ok(Err(anyhow::anyhow!(
            "{name} has {queued} unfinished tasks, and {new} more would pass the limit max_queued_jobs = {limit}; submit fewer, or wait"
        )));
    }
    Ok(Ok(()))
}

/// False if the same order has been made meanwhile.
async fn publish(
    project: &Project,
    who: &Submitter,
    (order, digest): (&Order, &str),
    plans: &[Plan<'_>],
    drafts: &[Draft],
) -> Result<bool> {
    let reply = serde_json::to_string(&plans.iter().map(|plan| &plan.forecast).collect::<Vec<_>>())?;
    let receipt = Receipt { request_digest: digest.into(), reply };
    retrying(|| async {
        let mut session = project.database.write().await?;
        if let Some(key) = &order.key
            && !session.add_receipt(who.id, key, &receipt).await?
        {
            return Ok(Ok(false));
        }
        for draft in drafts {
            if !session.publish_draft(draft).await? {
                return Ok(Err(anyhow::anyhow!("batch {} was cancelled meanwhile", draft.batch)));
            }
        }
        match check_room(&mut session, plans, false).await? {
            Ok(()) => session.commit().await.map(|()| Ok(true)),
            Err(refusal) => Ok(Err(refusal)),
        }
    })
    .await?
}

/// Writes submissions out of sight.
struct Writer<'a> {
    project: &'a Project,
    stop: &'a CancellationToken,
    progress: &'a (dyn Fn(u64) + Sync),
    drafts: Vec<Draft>,
}

impl Writer<'_> {
    async fn write(&mut self, plan: &mut Plan<'_>) -> Result<()> {
        let (submission, app) = (&*plan.submission, &plan.app);
        let storing =
            async { anyhow::Ok((self.store_all(&submission.inputs).await?, self.store_all(&submission.each).await?)) };
        let (inputs, own_inputs) = self.stop.run_until_cancelled(storing).await.context("interrupted")??;
        let of_template = plan.parts.iter().take(1).flat_map(|part| &part.terms.layout.inputs);
        let shared = Vec::from_iter(of_template.chain(&inputs).cloned());
        let (for_inputs, outputs) =
            (starting_size(app, &shared, &own_inputs), submission.output_names().count() as u64);
        let disk = submission
            .disk
            .unwrap_or((for_inputs + SCRATCH_DISK).saturating_add(outputs.saturating_mul(submission.max_output)));
        ensure!(
            disk >= for_inputs,
            "--disk is below the {} that a task's program and inputs take; raise it",
            size_text(for_inputs)
        );
        let mut batch = submission.batch;
        for Part { terms, cells } in &plan.parts {
            let mut terms = terms.clone();
            (terms.layout.inputs, terms.cost.disk) = (shared.clone(), disk);
            let mut session = self.project.database.write().await?;
            let Some(draft) = session.begin_draft(batch, terms, crate::now()).await? else {
                bail!(
                    "{} has no such batch, or it is cancelled; see `muster batch list`, or leave out --batch",
                    app.name
                );
            };
            session.commit().await?;
            batch = Some(draft.batch);
            self.drafts.push(draft.clone());
            let particulars = |index: usize| {
                let row = submission.table.as_ref().map_or(&[][..], |table| &table.rows[index]);
                Particulars {
                    inputs: own_inputs.get(index).cloned().into_iter().collect(),
                    source: submission.each.get(index).and_then(|file| file.source.origin()),
                    ..Particulars::filled(
                        &submission.arguments,
                        draft.first_task + index as u64,
                        &draft.terms.layout.columns,
                        [row, cells].concat(),
                    )
                }
            };
            self.write_tasks(&draft, particulars, (&own_inputs, &submission.each)).await?;
            self.ensure_all(&inputs, &submission.inputs).await?;
        }
        plan.forecast.batch = batch;
        Ok(())
    }

    async fn write_tasks(
        &self,
        draft: &Draft,
        particulars: impl Fn(usize) -> Particulars,
        own: (&[Download], &[NamedFile]),
    ) -> Result<()> {
        let (count, per_commit) =
            (draft.terms.tasks as usize, (2 * JOBS_PER_COMMIT / draft.terms.replicas.max(2) as usize).max(1));
        let write_from = async |done: usize| {
            ensure!(!self.stop.is_cancelled(), "interrupted");
            let these = done..count.min(done + per_commit);
            let tasks: Vec<_> = these.clone().map(&particulars).collect();
            let mut session = self.project.database.write().await?;
            let extended = match session.extend_draft(draft, done as u64, &tasks, crate::now()).await {
                Ok(extended) => extended,
                Err(why) => {
                    drop(session);
                    return Err(self.name_clash(draft, these).await.unwrap_or(why.into()));
                }
            };
            ensure!(extended, "the submission stood still for an hour and was taken for abandoned; submit it again");
            session.commit().await?;
            self.ensure_all(own.0.get(these.clone()).unwrap_or_default(), own.1.get(these).unwrap_or_default()).await?;
            (self.progress)(tasks.len() as u64);
            Ok(())
        };
        let writing = stream::iter((0..count).step_by(per_commit)).map(&write_from);
        writing.buffer_unordered(COMMITS_AT_ONCE).try_collect().await
    }

    /// BOINC's tools let a job have any name, even one of the form that a submission's have.
    async fn name_clash(&self, draft: &Draft, tasks: Range<usize>) -> Option<anyhow::Error> {
        let names = Vec::from_iter(tasks.map(|index| draft.job_name(index as u64)));
        let (names, mut session) =
            (Vec::from_iter(names.iter().map(String::as_str)), self.project.database.read().await.ok()?);
        let name = session.job_names_among(&names).await.ok()?.pop()?;
        Some(anyhow::anyhow!("a task from BOINC's tools has the name {name}; submit again, as a new batch"))
    }

    async fn store_all(&self, files: &[NamedFile]) -> Result<Vec<Download>> {
        let publishing = stream::iter(0..files.len())
            .map(|place| self.project.files.publish(&files[place].name, &files[place].source));
        publishing.buffered(FILES_AT_ONCE).inspect_ok(|_| (self.progress)(1)).boxed().try_collect().await
    }

    async fn ensure_all(&self, stored: &[Download], files: &[NamedFile]) -> Result<()> {
        super::await_deleters(self.project, &Vec::from_iter(stored.iter().map(|file| file.sha256.clone()))).await?;
        let ensuring = stream::iter(0..files.len())
            .map(|place| self.project.files.ensure_published(&stored[place], &files[place].source));
        ensuring.buffer_unordered(FILES_AT_ONCE).boxed().try_collect().await
    }
}

/// The most disk that a task takes before it has written anything.
fn starting_size(app: &App, inputs: &[Download], own_inputs: &[Download]) -> u64 {
    let package = |version: &muster_scheduler::Version| version.package.files().skip(1).map(|it| it.file.size).sum();
    let largest = [app.live_versions().map(package).max(), own_inputs.iter().map(|input| input.size).max()];
    largest.into_iter().flatten().chain(inputs.iter().map(|input| input.size)).sum()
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
