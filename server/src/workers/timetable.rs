//! When `serve` runs each worker, and with what orders.

use super::{ArchiveOrders, Orders, PurgeOrders};
use crate::{Project, export};
use muster_db::Worker;
use std::time::Duration;

pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// How soon a change to the dump's period is noticed.
const DUMP_POLL: Duration = Duration::from_secs(10);

pub(super) enum Plan {
    Wait(Duration),
    /// One pass, and the pause that follows it.
    Pass(Box<Orders>, Duration),
    Always,
}

pub(super) fn plan(project: &Project, worker: Worker) -> Plan {
    let upkeep = project.config().upkeep;
    match worker {
        Worker::Purge => {
            let archive = upkeep.archives.then_some(ArchiveOrders { gzip: true, daily: true, jobs_per_file: None });
            let orders =
                Orders { purge: PurgeOrders { least_age: upkeep.keep_finished, archive }, ..Orders::default() };
            Plan::Pass(orders.into(), (upkeep.keep_finished / 24).clamp(Duration::from_secs(2), HOUR))
        }
        Worker::UpdateStats => Plan::Pass(Box::default(), HOUR),
        Worker::Dump => match export::age(project).and_then(|age| upkeep.dump_period.checked_sub(age)) {
            Some(left) => Plan::Wait(left.min(DUMP_POLL)),
            None => Plan::Pass(Box::default(), Duration::ZERO),
        },
        _ => Plan::Always,
    }
}
