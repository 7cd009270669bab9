//! Validates jobs that have reached their quorum, and grants their credit in the same transaction.

use super::examiner::Examiner;
use super::host_records::{lock_records, store_records};
use super::job_duty::{Course, JobDuty, Step, jobs_in_store};
use super::shift::Shift;
use crate::setback::Setback;
use anyhow::Result;
use muster_scheduler::App;
use muster_validator::{Bench, Findings, Instance, Job, Validator};

pub(super) struct Validate;

impl JobDuty for Validate {
    type Finding = Findings;

    fn is_slow(&self, app: &App) -> bool {
        app.handling.gzip || matches!(app.handling.validator, Validator::Numeric | Validator::Script)
    }

    /// Jobs that need neither a script nor the file store are validated at once.
    async fn plan(&self, step: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<Findings>>> {
        let goes_by_outputs = !matches!(step.app.handling.validator, Validator::Substr | Validator::Script);
        let is_quick = goes_by_outputs && !self.is_slow(step.app);
        let outputs = step.session.outputs_of_loaded(if is_quick { jobs } else { &[] }).await?;
        let in_store = jobs_in_store(&outputs);
        let examiner = Examiner::of_outputs(&step.shift.project, step.app, outputs);
        let mut courses = Vec::new();
        for job in jobs {
            let is_at_hand =
                (is_quick && !in_store.contains(&job.id)) || (goes_by_outputs && job.layout.outputs.is_empty());
            courses.push(match if is_at_hand { Some(examiner.examine(job).await) } else { None } {
                Some((findings, None)) => Course::Settle(findings),
                _ => Course::Errand,
            });
        }
        Ok(courses)
    }

    async fn look(&self, shift: &Shift, app: &App, jobs: &[Job]) -> Result<Vec<(Findings, Option<Setback>)>> {
        let examiner = Examiner::load(&shift.project, app, jobs).await?;
        let mut found = Vec::new();
        for job in jobs {
            found.push(examiner.examine(job).await);
        }
        Ok(found)
    }

    async fn settle(&self, step: &mut Step<'_>, jobs: &mut [Job], findings: &[&Findings]) -> Result<()> {
        let rules = step.shift.project.rules();
        let app = step.app;
        let judged = jobs.iter().flat_map(|job| &job.instances).filter(|instance| instance.state.awaits_verdict());
        let hosts: Vec<_> = judged.filter_map(|instance| Some(instance.assignment.as_ref()?.host)).collect();
        let mut before = lock_records(&mut step.session, hosts.into_iter()).await?;
        before.norms = step.session.lock_norms(app.id).await?;

        let bench = Bench { config: &rules.config, app_quorum: app.quorum, terms: &app.handling.credit, now: step.now };
        let mut statistics = before.clone();
        let mut grants = Vec::new();
        let mut done = 0;
        for (job, findings) in jobs.iter_mut().zip(findings) {
            let was_due = job.progress.validate_at.is_some();
            grants.extend(job.validate(findings, bench, &mut statistics));
            done += usize::from(was_due && job.progress.validate_at.is_none());
            if step.shift.orders.dry_run {
                let verdict =
                    |it: &Instance| format!("_{} is {} ({:.6} credit)", it.number, it.state.name(), it.credit);
                let verdicts: Vec<_> = job.instances.iter().map(verdict).collect();
                step.shift.foresee(format_args!("{}: {}", job.name, verdicts.join(", ")));
            }
        }
        statistics.norms.rescale(&app.served_versions(&rules.classes));

        store_records(&mut step.session, &before, &statistics).await?;
        if statistics.norms != before.norms {
            step.session.store_norms(app.id, &statistics.norms).await?;
        }
        step.counts.extend([("workunits", done), ("valid_results", grants.len())]);
        Ok(step.session.pay(&grants, None, step.now).await?)
    }
}
