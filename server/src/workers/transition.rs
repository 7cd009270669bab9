//! Times out instances that are past their deadline. Every other transition runs with the event that causes it.

use super::context::WorkerContext;
use super::host_records::{lock_records, store_records};
use super::job_handler::{JobAction, JobHandler, JobTransaction};
use muster_config::Config;
use muster_db::Session;
use muster_project::error::Result;
use muster_protocol::Time;
use muster_validator::Job;
use std::time::Duration;

pub(super) struct Transition;

impl JobHandler for Transition {
    type Finding = ();

    fn cutoff(&self, worker: &WorkerContext) -> Time {
        // An instance is overdue only after its deadline, not at it.
        worker.due_until() - Duration::from_millis(1)
    }

    async fn plan(&self, transaction: &mut JobTransaction<'_>, jobs: &mut [Job]) -> Result<Vec<JobAction<()>>> {
        let action = |job: &Job| {
            if job.overdue_instances(transaction.now).is_empty() { JobAction::Skip } else { JobAction::Apply(()) }
        };
        Ok(jobs.iter().map(action).collect())
    }

    async fn apply(&self, transaction: &mut JobTransaction<'_>, jobs: &mut [Job], _: &[&()]) -> Result<()> {
        let config = transaction.worker.project.config();
        for job in jobs.iter_mut() {
            let overdue = job.overdue_instances(transaction.now);
            transaction.worker.report_dry_run(format_args!("{}: give up instances {overdue:?}", job.name));
            job.expire(&config, transaction.now);
        }
        transaction.counts.push(("workunits", jobs.len()));
        Ok(record_events(&mut transaction.session, jobs, &config).await?)
    }
}

/// Enters what happened to the jobs' instances in their hosts' records.
async fn record_events(session: &mut Session, jobs: &[Job], config: &Config) -> muster_db::Result<()> {
    let events = || jobs.iter().flat_map(|job| &job.effects.events);
    let before = lock_records(session, events().map(|event| event.key.host)).await?;
    let mut after = before.clone();
    events().for_each(|event| after.apply(event, config.dispatch.daily_quota));
    store_records(session, &before, &after).await
}
