//! Passes each finished job to its app's assimilator. If there is none, the outputs are kept for `batch fetch`.

use super::job_duty::{Course, JobDuty, Step};
use super::shift::Shift;
use crate::scripts::{Dossier, Role};
use crate::setback::Setback;
use anyhow::Result;
use muster_scheduler::App;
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

    async fn plan(&self, step: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<(Handed, Run)>>> {
        let course = |job: &Job| {
            let what = if self.is_slow(step.app) { "run the assimilator" } else { "keep its outputs" };
            step.shift.foresee(format_args!("{}: {what}", job.name));
            if self.is_slow(step.app) && !step.shift.orders.dry_run {
                Course::Errand
            } else {
                Course::Settle((Handed::Kept, Run::of(job)))
            }
        };
        Ok(jobs.iter().map(course).collect())
    }

    async fn look(&self, shift: &Shift, app: &App, jobs: &[Job]) -> Result<Vec<((Handed, Run), Option<Setback>)>> {
        let dossier = Dossier::load(&shift.project, app, jobs, true).await?;
        let mut found = Vec::new();
        for job in jobs {
            let script = app.handling.assimilator.as_deref().unwrap_or_default();
            let ran = dossier.run(Role::Assimilator, script, job, job.progress.canonical.as_slice()).await;
            found.push(match ran.and_then(|ran| ran.succeeded()) {
                Ok(_) => ((Handed::ToScript, Run::of(job)), None),
                Err(setback) => ((Handed::NotYet, Run::of(job)), Some(setback)),
            });
        }
        Ok(found)
    }

    async fn settle(&self, step: &mut Step<'_>, jobs: &mut [Job], findings: &[&(Handed, Run)]) -> Result<()> {
        for (job, (handed, run)) in jobs.iter_mut().zip(findings) {
            if job.progress.assimilated || *handed == Handed::NotYet || *run != Run::of(job) {
                continue;
            }
            if *handed == Handed::ToScript && job.progress.canonical.is_some() && !job.traits.kept_until_retired {
                job.release_outputs(step.now);
            }
            job.mark_assimilated(step.now);
            step.counts.push(("workunits", 1));
        }
        Ok(())
    }
}
