//! Decides when `serve` runs each worker, and with which options.

use super::{ArchiveOptions, PurgeOptions, WorkerOptions};
use muster_db::WorkerKind;
use muster_project::{Project, export};
use std::time::Duration;

pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// How often to check whether the export is due.
const DUMP_POLL_INTERVAL: Duration = Duration::from_secs(2);

pub(super) enum NextRun {
    Wait(Duration),
    /// One pass, and the pause that follows it.
    Pass(Box<WorkerOptions>, Duration),
    Continuous,
}

pub(super) async fn next_run(project: &Project, worker: WorkerKind) -> NextRun {
    let upkeep = project.config().maintenance;
    match worker {
        WorkerKind::Purge => {
            let archive = upkeep.archives.then_some(ArchiveOptions { gzip: true, daily: true, jobs_per_file: None });
            let options = WorkerOptions {
                purge: PurgeOptions { min_age: upkeep.keep_finished, archive },
                ..WorkerOptions::default()
            };
            NextRun::Pass(options.into(), (upkeep.keep_finished / 24).clamp(Duration::from_secs(2), HOUR))
        }
        WorkerKind::UpdateStats => NextRun::Pass(Box::default(), HOUR),
        WorkerKind::Dump if export::is_due(project).await => NextRun::Pass(Box::default(), Duration::ZERO),
        WorkerKind::Dump => NextRun::Wait(DUMP_POLL_INTERVAL.min(project.config().maintenance.dump_period)),
        _ => NextRun::Continuous,
    }
}
