//! Decides when `serve` runs each worker, and with which options.

use super::{ArchiveOrders, Orders, PurgeOrders};
use muster_db::Worker;
use muster_project::{Project, export};
use std::time::Duration;

pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// How often to check whether the export is due.
const DUMP_POLL: Duration = Duration::from_secs(2);

pub(super) enum Plan {
    Wait(Duration),
    /// One pass, and the pause that follows it.
    Pass(Box<Orders>, Duration),
    Always,
}

pub(super) async fn plan(project: &Project, worker: Worker) -> Plan {
    let upkeep = project.config().upkeep;
    match worker {
        Worker::Purge => {
            let archive = upkeep.archives.then_some(ArchiveOrders { gzip: true, daily: true, jobs_per_file: None });
            let options =
                Orders { purge: PurgeOrders { least_age: upkeep.keep_finished, archive }, ..Orders::default() };
            Plan::Pass(options.into(), (upkeep.keep_finished / 24).clamp(Duration::from_secs(2), HOUR))
        }
        Worker::UpdateStats => Plan::Pass(Box::default(), HOUR),
        Worker::Dump if export::is_due(project).await => Plan::Pass(Box::default(), Duration::ZERO),
        Worker::Dump => Plan::Wait(DUMP_POLL.min(project.config().upkeep.dump_period)),
        _ => Plan::Always,
    }
}
