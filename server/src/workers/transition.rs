//! Times out instances that are past their deadline. Every other transition runs with the event that causes it.

use super::host_records::{lock_records, store_records};
use super::job_duty::{Course, JobDuty, Step};
use super::shift::Shift;
use anyhow::Result;
use muster_config::Config;
use muster_db::Session;
use muster_protocol::Time;
use muster_validator::Job;
use std::time::Duration;

pub(super) struct Transition;

impl JobDuty for Transition {
    type Finding = ();

    fn horizon(&self, worker: &Shift) -> Time {
        worker.due_until() - Duration::from_millis(1)
    }

    async fn plan(&self, transaction: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<()>>> {
        let action =
            |job: &Job| if job.overdue(transaction.now).is_empty() { Course::Skip } else { Course::Settle(()) };
        Ok(jobs.iter().map(action).collect())
    }

    async fn settle(&self, transaction: &mut Step<'_>, jobs: &mut [Job], _: &[&()]) -> Result<()> {
        let config = transaction.shift.project.config();
        for job in jobs.iter_mut() {
            transaction.shift.foresee(format_args!(
                "{}: give up instances {:?}",
                job.name,
                job.overdue(transaction.now)
            ));
            job.expire(&config, transaction.now);
        }
        transaction.counts.push(("workunits", jobs.len()));
        Ok(note_events(&mut transaction.session, jobs, &config).await?)
    }
}

/// Enters what happened to the jobs' instances in their hosts' records.
async fn note_events(session: &mut Session, jobs: &[Job], config: &Config) -> muster_db::Result<()> {
    let events = || jobs.iter().flat_map(|job| &job.effects.events);
    let before = lock_records(session, events().map(|event| event.key.host)).await?;
    let mut after = before.clone();
    events().for_each(|event| after.note(event, config.dispatch.daily_quota));
    store_records(session, &before, &after).await
}
