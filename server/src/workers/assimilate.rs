//! Hands each job that has ended to its app's assimilator. Without one, its outputs stay for `batch fetch`.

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

impl JobDuty for Assimilate {
    type Finding = Handed;

    fn is_slow(&self, app: &App) -> bool {
        app.handling.assimilator.is_some()
    }

    async fn plan(&self, step: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<Handed>>> {
        let course = |job: &Job| {
            let what = if self.is_slow(step.app) { "run the assimilator" } else { "keep its outputs" };
            step.shift.foresee(format_args!("{}: {what}", job.name));
            if self.is_slow(step.app) && !step.shift.orders.dry_run {
                Course::Errand
            } else {
                Course::Settle(Handed::Kept)
            }
        };
        Ok(jobs.iter().map(course).collect())
    }

    async fn look(&self, shift: &Shift, app: &App, jobs: &[Job]) -> Result<Vec<(Handed, Option<Setback>)>> {
        let (dossier, mut found) = (Dossier::load(&shift.project, app, jobs, true).await?, Vec::new());
        for job in jobs {
            let script = app.handling.assimilator.as_deref().unwrap_or_default();
            let ran = dossier.run(Role::Assimilator, script, job, job.progress.canonical.as_slice()).await;
            found.push(match ran.and_then(|ran| ran.succeeded()) {
                Ok(_) => (Handed::ToScript, None),
                Err(setback) => (Handed::NotYet, Some(setback)),
            });
        }
        Ok(found)
    }

    async fn settle(&self, step: &mut Step<'_>, jobs: &mut [Job], findings: &[&Handed]) -> Result<()> {
        for (job, handed) in
            jobs.iter_mut().zip(findings).filter(|(job, it)| !job.progress.assimilated && ***it != Handed::NotYet)
        {
            if **handed == Handed::ToScript && job.progress.canonical.is_some() && !job.traits.kept_until_retired {
                job.release_outputs(step.now);
            }
            job.mark_assimilated(step.now);
            step.counts.push(("workunits", 1));
        }
        Ok(())
    }
}
