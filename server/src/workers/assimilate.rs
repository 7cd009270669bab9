//! Passes each finished job to its app's assimilator. If there is none, the outputs are kept for `batch fetch`.

use super::context::WorkerContext;
use super::job_handler::{JobAction, JobHandler, JobTransaction};
use muster_model::App;
use muster_project::error::Result;
use muster_project::scripts::worker_error::WorkerError;
use muster_project::scripts::{ScriptInput, ScriptRole};
use muster_validator::Job;

pub(super) struct Assimilate;

#[derive(PartialEq)]
pub(super) enum Assimilation {
    Kept,
    PassedToScript,
    Unfinished,
}

/// Identifies one outcome of a job. A job can be restarted or validated again while its script is running.
#[derive(PartialEq)]
pub(super) struct OutcomeKey {
    first_instance: u32,
    canonical: Option<u32>,
    is_decided: bool,
}

impl OutcomeKey {
    fn of(job: &Job) -> OutcomeKey {
        let progress = job.progress;
        OutcomeKey {
            first_instance: progress.first_instance,
            canonical: progress.canonical,
            is_decided: progress.is_decided(),
        }
    }
}

impl JobHandler for Assimilate {
    /// What was done with the job, and which of its outcomes that applies to.
    type Finding = (Assimilation, OutcomeKey);

    fn is_slow(&self, app: &App) -> bool {
        app.processing.assimilator.is_some()
    }

    async fn plan(
        &self,
        transaction: &mut JobTransaction<'_>,
        jobs: &mut [Job],
    ) -> Result<Vec<JobAction<Self::Finding>>> {
        let action = |job: &Job| {
            let what = if self.is_slow(transaction.app) { "run the assimilator" } else { "keep its outputs" };
            transaction.worker.report_dry_run(format_args!("{}: {what}", job.name));
            if self.is_slow(transaction.app) && !transaction.worker.options.dry_run {
                JobAction::Lease
            } else {
                JobAction::Apply((Assimilation::Kept, OutcomeKey::of(job)))
            }
        };
        Ok(jobs.iter().map(action).collect())
    }

    async fn run_leased(
        &self,
        worker: &WorkerContext,
        app: &App,
        jobs: &[Job],
    ) -> Result<Vec<(Self::Finding, Option<WorkerError>)>> {
        let with_details = true;
        let script_input = ScriptInput::load(&worker.project, app, jobs, with_details).await?;
        let mut found = Vec::new();
        for job in jobs {
            let script = app.processing.assimilator.as_deref().unwrap_or_default();
            let exit = script_input.run(ScriptRole::Assimilator, script, job, job.progress.canonical.as_slice()).await;
            found.push(match exit.and_then(|exit| exit.require_success()) {
                Ok(_) => ((Assimilation::PassedToScript, OutcomeKey::of(job)), None),
                Err(error) => ((Assimilation::Unfinished, OutcomeKey::of(job)), Some(error)),
            });
        }
        Ok(found)
    }

    async fn apply(
        &self,
        transaction: &mut JobTransaction<'_>,
        jobs: &mut [Job],
        findings: &[&(Assimilation, OutcomeKey)],
    ) -> Result<()> {
        for (job, (assimilation, outcome_key)) in jobs.iter_mut().zip(findings) {
            let is_stale = job.progress.assimilated || *outcome_key != OutcomeKey::of(job);
            if is_stale || *assimilation == Assimilation::Unfinished {
                continue;
            }
            if *assimilation == Assimilation::PassedToScript
                && job.progress.canonical.is_some()
                && !job.attributes.kept_until_retired
            {
                job.release_outputs(transaction.now);
            }
            job.mark_assimilated(transaction.now);
            transaction.counts.push(("workunits", 1));
        }
        Ok(())
    }
}
