//! Periodic maintenance that every server does, whichever workers it runs.

use super::census;
use crate::net::rate_limits::RateLimits;
use muster_db::Backlog;
use muster_project::Project;
use muster_project::damage::monitor_damage;
use muster_project::error::Result;
use muster_project::operations::{
    discard_abandoned_drafts, expire_receipts, finish_abandoned_operations, mail_submitters, measure_speeds,
    release_files_of_ended_batches, retire_expired_batches,
};
use muster_project::storage::enforce_storage_quotas;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::sleep;
use tracing::warn;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const OPERATION_POLL_INTERVAL: Duration = Duration::from_secs(2);
const CENSUS_POLL_INTERVAL: Duration = Duration::from_secs(10);
const MIN_MAIL_PAUSE: Duration = Duration::from_secs(2);
/// The pause after looking for mails to send is this many times as long as that took, since it may survey the hosts.
const MAIL_PAUSE_FACTOR: u32 = 20;
/// The interval between queue depth samples, short enough that every minute has one.
const QUEUE_SAMPLE_INTERVAL: Duration = Duration::from_secs(25);

/// Runs all the maintenance loops. Never returns.
pub(crate) async fn run_housekeeping(project: Arc<Project>, rate_limits: Arc<RateLimits>) {
    let project = &*project;
    let report = |action: &str, outcome: Result<()>| {
        outcome.unwrap_or_else(|error| warn!(action, error = %format_args!("{error:#}"), "housekeeping failed"))
    };
    let hourly = async {
        loop {
            report("measure the hosts' speeds", measure_speeds(project).await.map(drop));
            report("remove unfinished submissions", discard_abandoned_drafts(project).await.map(drop));
            report("remove expired receipts", expire_receipts(project).await);
            report("release the files of ended batches", release_files_of_ended_batches(project).await);
            report("remove old counts, log-ins and staged files", remove_expired_records(project).await);
            sleep(HOUR).await;
        }
    };
    let expiring = async {
        loop {
            report("retire expired batches", retire_expired_batches(project).await);
            sleep(MINUTE).await;
        }
    };
    let finishing = async {
        loop {
            let outcome = finish_abandoned_operations(project).await;
            let pause = if outcome.is_ok() { OPERATION_POLL_INTERVAL } else { MINUTE };
            report("finish an interrupted change to a batch", outcome);
            sleep(pause).await;
        }
    };
    let often = async {
        loop {
            rate_limits.remove_idle_entries();
            report("record the queue depth", sample_queue(project).await);
            sleep(QUEUE_SAMPLE_INTERVAL).await;
        }
    };
    let mailing = async {
        loop {
            let started = Instant::now();
            report("mail submitters about their batches", mail_submitters(project).await);
            sleep((MAIL_PAUSE_FACTOR * started.elapsed()).clamp(MIN_MAIL_PAUSE, MINUTE)).await;
        }
    };
    let counting = async {
        loop {
            report("count the status page's figures", census::take_if_due(project).await);
            sleep(CENSUS_POLL_INTERVAL).await;
        }
    };
    tokio::join!(
        monitor_damage(project),
        mailing,
        hourly,
        expiring,
        finishing,
        often,
        counting,
        enforce_storage_quotas(project)
    );
}

async fn remove_expired_records(project: &Project) -> Result<()> {
    let mut session = project.database.write().await?;
    let now = muster_project::now();
    session.delete_finished_operations(now - HOUR).await?;
    session.release_expired_names(now).await?;
    session.release_expired_uploads(now).await?;
    session.delete_expired_account_tokens(now).await?;
    session.delete_old_activity(now).await?;
    Ok(session.commit().await?)
}

async fn sample_queue(project: &Project) -> Result<()> {
    let Backlog { unsent, in_progress } = Backlog::of_all(&project.database.read().await?.backlogs().await?);
    if unsent + in_progress > 0 {
        let mut session = project.database.write().await?;
        session.record_queue_depth(unsent, in_progress, muster_project::now()).await?;
        session.commit().await?;
    }
    Ok(())
}
