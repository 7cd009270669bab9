//! Passes each finished job to its app's assimilator. If there is none, the outputs are kept for `batch fetch`.

use super::job_duty::{Course, JobDuty, Step};
use super::shift::Shift;
use anyhow::Result;
use muster_model::App;
use muster_project::scripts::setback::Setback;
use muster_project::scripts::{Dossier, Role};
use muster_validator::Job;

pub(super) struct Assimilate;

#[derive(PartialEq)]
pub(super) enum Handed {
    Kept,
    ToScript,
    NotYet,
}

/// Identifies one outcome of a job. A job can be restarted or validated again while its script is running.
#[derive(PartialEq)]
pub(super) struct Run {
    first_instance: u32,
    canonical: Option<u32>,
    is_decided: bool,
}

impl Run {
    fn of(job: &Job) -> Run {
        let progress = job.progress;
        Run {
            first_instance: progress.first_instance,
            canonical: progress.canonical,
            is_decided: progress.is_decided(),
        }
    }
}

impl JobDuty for Assimilate {
    /// What was done with the job, and which of its outcomes that applies to.
    type Finding = (Handed, Run);

    fn is_slow(&self, app: &App) -> bool {
        app.handling.assimilator.is_some()
    }

    async fn plan(&self, transaction: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<(Handed, Run)>>> {
        let action = |job: &Job| {
            let what = if self.is_slow(transaction.app) { "run the assimilator" } else { "keep its outputs" };
            transaction.shift.foresee(format_args!("{}: {what}", job.name));
            if self.is_slow(transaction.app) && !transaction.shift.orders.dry_run {
                Course::Errand
            } else {
                Course::Settle((Handed::Kept, Run::of(job)))
            }
        };
        Ok(jobs.iter().map(action).collect())
    }

    async fn look(&self, worker: &Shift, app: &App, jobs: &[Job]) -> Result<Vec<((Handed, Run), Option<Setback>)>> {
        let script_input = Dossier::load(&worker.project, app, jobs, true).await?;
        let mut found = Vec::new();
        for job in jobs {
            let script = app.handling.assimilator.as_deref().unwrap_or_default();
            let exit = script_input.run(Role::Assimilator, script, job, job.progress.canonical.as_slice()).await;
            found.push(match exit.and_then(|exit| exit.succeeded()) {
                Ok(_) => ((Handed::ToScript, Run::of(job)), None),
                Err(error) => ((Handed::NotYet, Run::of(job)), Some(error)),
            });
        }
        Ok(found)
    }

    async fn settle(&self, transaction: &mut Step<'_>, jobs: &mut [Job], findings: &[&(Handed, Run)]) -> Result<()> {
        for (job, (assimilation, outcome_key)) in jobs.iter_mut().zip(findings) {
            if job.progress.assimilated || *assimilation == Handed::NotYet || *outcome_key != Run::of(job) {
                continue;
            }
            if *assimilation == Handed::ToScript && job.progress.canonical.is_some() && !job.traits.kept_until_retired {
                job.release_outputs(transaction.now);
            }
            job.mark_assimilated(transaction.now);
            transaction.counts.push(("workunits", 1));
        }
        Ok(())
    }
}
