//! Validates jobs that have reached their quorum, and grants their credit in the same transaction.

use super::assimilate::Assimilate;
use super::context::WorkerContext;
use super::delete::Delete;
use super::host_records::{lock_records, store_records};
use super::job_handler::{JobAction, JobHandler, JobTransaction};
use muster_db::WorkerKind;
use muster_model::App;
use muster_project::error::Result;
use muster_project::output_checker::OutputChecker;
use muster_project::scripts::worker_error::WorkerError;
use muster_validator::{Findings, Instance, Job, Validator, VerdictContext};
use std::collections::HashSet;
use std::time::Duration;
use tokio::time::timeout;

/// How long a transaction waits for the store to confirm its files. After that, leased runs look for them.
const MAX_STORE_WAIT: Duration = Duration::from_millis(100);

pub(super) struct Validate;

impl JobHandler for Validate {
    type Finding = Findings;

    fn is_slow(&self, app: &App) -> bool {
        app.processing.gzip || matches!(app.processing.validator, Validator::Numeric | Validator::Script)
    }

    /// Jobs that their digests decide are validated at once, provided that the store has their outputs.
    async fn plan(&self, transaction: &mut JobTransaction<'_>, jobs: &mut [Job]) -> Result<Vec<JobAction<Findings>>> {
        let worker = transaction.worker;
        let app = transaction.app;
        if matches!(app.processing.validator, Validator::Substr | Validator::Script) {
            return Ok(jobs.iter().map(|_| JobAction::Lease).collect());
        }
        let outputs = transaction.outputs(jobs).await?;
        let complete =
            Vec::from_iter(outputs.stored.iter().filter(|(_, output)| output.sha256.is_some() && !output.deleted));
        let chunks = Vec::from_iter(complete.iter().flat_map(|(_, output)| &output.chunks));
        let found = timeout(MAX_STORE_WAIT, worker.project.files.find_chunks_in_folder(&chunks)).await;
        let found = found.unwrap_or_default();
        let mut in_doubt = HashSet::new();
        for ((instance, _), output) in complete {
            if output.paths().any(|path| !found.contains(path)) {
                in_doubt.insert(instance.job);
            }
        }
        let checker = OutputChecker::by_digests(&worker.project, app, outputs.stored.clone());
        let mut actions = Vec::new();
        for job in jobs {
            actions.push(match if in_doubt.contains(&job.id) { None } else { Some(checker.check_job(job).await) } {
                Some((findings, None)) => JobAction::Apply(findings),
                _ => JobAction::Lease,
            });
        }
        Ok(actions)
    }

    async fn follow_up(&self, transaction: &mut JobTransaction<'_>, jobs: &mut Vec<Job>) -> Result<()> {
        if !Assimilate.is_slow(transaction.app) {
            transaction.stand_in(&Assimilate, WorkerKind::Assimilate, jobs).await?;
        }
        transaction.stand_in(&Delete, WorkerKind::DeleteFiles, jobs).await
    }

    async fn run_leased(
        &self,
        worker: &WorkerContext,
        app: &App,
        jobs: &[Job],
    ) -> Result<Vec<(Findings, Option<WorkerError>)>> {
        let checker = OutputChecker::load(&worker.project, app, jobs).await?;
        let mut found = Vec::new();
        for job in jobs {
            found.push(checker.check_job(job).await);
        }
        Ok(found)
    }

    async fn apply(
        &self,
        transaction: &mut JobTransaction<'_>,
        jobs: &mut [Job],
        findings: &[&Findings],
    ) -> Result<()> {
        let project_config = transaction.worker.project.project_config();
        let app = transaction.app;
        let judged = jobs.iter().flat_map(|job| &job.instances).filter(|instance| instance.state.awaits_verdict());
        let hosts: Vec<_> = judged.filter_map(|instance| Some(instance.assignment.as_ref()?.host)).collect();
        let mut before = lock_records(&mut transaction.session, hosts.into_iter()).await?;
        (before.pfc_stats, before.divergences) = transaction.session.lock_app_statistics(app.id).await?;

        let kinds = app.version_kinds(&project_config.config);
        let context = VerdictContext {
            config: &project_config.config,
            app_quorum: app.quorum,
            kinds: kinds.as_ref(),
            credit_settings: &app.processing.credit,
            now: transaction.now,
        };
        let mut statistics = before.clone();
        let mut grants = Vec::new();
        let mut done = 0;
        for (job, findings) in jobs.iter_mut().zip(findings) {
            let was_due = job.progress.validate_at.is_some();
            grants.extend(job.validate(findings, context, &mut statistics));
            done += usize::from(was_due && job.progress.validate_at.is_none());
            if transaction.worker.options.dry_run {
                let verdict = |instance: &Instance| {
                    format!("_{} is {} ({:.6} credit)", instance.number, instance.state.name(), instance.credit)
                };
                let verdicts: Vec<_> = job.instances.iter().map(verdict).collect();
                transaction.worker.report_dry_run(format_args!("{}: {}", job.name, verdicts.join(", ")));
            }
        }
        statistics.pfc_stats.rescale(&app.current_versions(&project_config.classes));

        store_records(&mut transaction.session, &before, &statistics).await?;
        if statistics.pfc_stats != before.pfc_stats || statistics.divergences != before.divergences {
            transaction.session.store_app_statistics(app.id, &statistics.pfc_stats, &statistics.divergences).await?;
        }
        // Schedulers otherwise read an app's statistics only every few seconds.
        if !statistics.divergences.restricts_like(&before.divergences) {
            transaction.session.bump_apps_revision().await?;
        }
        transaction.counts.extend([("workunits", done), ("valid_results", grants.len())]);
        Ok(transaction.session.grant_credit(&grants, None, transaction.now).await?)
    }
}
