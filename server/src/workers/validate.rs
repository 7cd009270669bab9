//! Validates jobs that have reached their quorum, and grants their credit in the same transaction.

use super::examiner::Examiner;
use super::host_records::{lock_records, store_records};
use super::job_duty::{Course, JobDuty, Step, jobs_in_store};
use super::shift::Shift;
use anyhow::Result;
use muster_model::App;
use muster_project::scripts::setback::Setback;
use muster_validator::{Bench, Findings, Instance, Job, Validator};

pub(super) struct Validate;

impl JobDuty for Validate {
    type Finding = Findings;

    fn is_slow(&self, app: &App) -> bool {
        app.handling.gzip || matches!(app.handling.validator, Validator::Numeric | Validator::Script)
    }

    /// Jobs that need neither a script nor the file store are validated at once.
    async fn plan(&self, transaction: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<Findings>>> {
        let needs_only_outputs = !matches!(transaction.app.handling.validator, Validator::Substr | Validator::Script);
        let is_quick = needs_only_outputs && !self.is_slow(transaction.app);
        let outputs = transaction.session.outputs_of_loaded(if is_quick { jobs } else { &[] }).await?;
        let in_store = jobs_in_store(&outputs);
        let checker = Examiner::of_outputs(&transaction.shift.project, transaction.app, outputs);
        let mut actions = Vec::new();
        for job in jobs {
            let is_inline =
                (is_quick && !in_store.contains(&job.id)) || (needs_only_outputs && job.layout.outputs.is_empty());
            actions.push(match if is_inline { Some(checker.examine(job).await) } else { None } {
                Some((findings, None)) => Course::Settle(findings),
                _ => Course::Errand,
            });
        }
        Ok(actions)
    }

    async fn look(&self, worker: &Shift, app: &App, jobs: &[Job]) -> Result<Vec<(Findings, Option<Setback>)>> {
        let checker = Examiner::load(&worker.project, app, jobs).await?;
        let mut found = Vec::new();
        for job in jobs {
            found.push(checker.examine(job).await);
        }
        Ok(found)
    }

    async fn settle(&self, transaction: &mut Step<'_>, jobs: &mut [Job], findings: &[&Findings]) -> Result<()> {
        let project_config = transaction.shift.project.rules();
        let app = transaction.app;
        let judged = jobs.iter().flat_map(|job| &job.instances).filter(|instance| instance.state.awaits_verdict());
        let hosts: Vec<_> = judged.filter_map(|instance| Some(instance.assignment.as_ref()?.host)).collect();
        let mut before = lock_records(&mut transaction.session, hosts.into_iter()).await?;
        before.norms = transaction.session.lock_norms(app.id).await?;

        let context = Bench {
            config: &project_config.config,
            app_quorum: app.quorum,
            terms: &app.handling.credit,
            now: transaction.now,
        };
        let mut statistics = before.clone();
        let mut grants = Vec::new();
        let mut done = 0;
        for (job, findings) in jobs.iter_mut().zip(findings) {
            let was_due = job.progress.validate_at.is_some();
            grants.extend(job.validate(findings, context, &mut statistics));
            done += usize::from(was_due && job.progress.validate_at.is_none());
            if transaction.shift.orders.dry_run {
                let verdict = |instance: &Instance| {
                    format!("_{} is {} ({:.6} credit)", instance.number, instance.state.name(), instance.credit)
                };
                let verdicts: Vec<_> = job.instances.iter().map(verdict).collect();
                transaction.shift.foresee(format_args!("{}: {}", job.name, verdicts.join(", ")));
            }
        }
        statistics.norms.rescale(&app.served_versions(&project_config.classes));

        store_records(&mut transaction.session, &before, &statistics).await?;
        if statistics.norms != before.norms {
            transaction.session.store_norms(app.id, &statistics.norms).await?;
        }
        transaction.counts.extend([("workunits", done), ("valid_results", grants.len())]);
        Ok(transaction.session.pay(&grants, None, transaction.now).await?)
    }
}
