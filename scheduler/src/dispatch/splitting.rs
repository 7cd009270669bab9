//! Splits a small batch over the hosts that were idle when it opened, so that the first to call does not take it all.
//!
//! Idle devices are always filled. Beyond that, a host may hold a share of the batch in proportion to its devices. Another
//! host counts until its call is overdue, and after that only while it holds a part of the batch. So a host that does not
//! come, or cannot run the batch, is waited for only once.

use crate::refusal::require;
use crate::versions::VersionMatch;
use crate::{IdleHost, Need, Queue, Refusal, RequestContext, WorkingSet};
use std::time::Duration;

/// A batch that still has unsent jobs after this long was not small.
const SPLIT_PERIOD: Duration = Duration::from_secs(3600);
/// Bounds the statements of a round. The jobs of any further batch go to any host.
const MAX_BATCHES_SPLIT: usize = 8;

impl RequestContext<'_> {
    /// Refuses another instance from the queue if the host holds its share. `wanted` is how many more the host would take.
    pub(super) fn check_split(
        &self,
        queue: &Queue,
        matched: &VersionMatch,
        wanted: usize,
        working_set: &WorkingSet,
    ) -> Result<Option<Need>, Refusal> {
        let now = self.inputs.round.now;
        let resource = &matched.usage.resource;
        let opening = self.inputs.round.catalog.openings.get(&queue.batch);
        let Some(opening) = opening.filter(|opening| now < opening.at + SPLIT_PERIOD) else { return Ok(None) };
        // An exclusive job must reach a busy host, which it then reserves.
        if self.state.budget.has_idle(resource) || queue.attributes.is_exclusive() {
            return Ok(None);
        }
        let is_other = |host: &&IdleHost| host.id != self.inputs.caller.host.id && host.devices(resource) > 0;
        let others = || opening.idle_hosts.iter().filter(is_other);
        let devices_of = |host: &IdleHost| u64::from(host.devices(resource));
        let own_devices = u64::from(self.usable_devices(resource)).max(1);
        let share_of = |instances: u64, other_devices: u64| instances * own_devices / (own_devices + other_devices);
        let held = self.holdings.instances_of(queue.batch);
        let idle_devices = others().map(devices_of).sum();
        if idle_devices == 0 || share_of(opening.similar_unsent, idle_devices) >= held + wanted as u64 {
            return Ok(None);
        }

        let Some(backlog) = working_set.backlog(queue) else {
            return Ok((working_set.backlogs.len() < MAX_BATCHES_SPLIT).then_some(Need::Backlog(queue.batch)));
        };
        let is_awaited = |host: &IdleHost| now <= host.expected_by;
        let holders = working_set.holders.get(&queue.batch);
        if holders.is_none() && !others().all(is_awaited) {
            let overdue = opening.idle_hosts.iter().filter(|host| !is_awaited(host));
            return Ok(Some(Need::Holders(queue.batch, overdue.map(|host| host.id).collect())));
        }
        let takes_part = |host: &&IdleHost| is_awaited(host) || holders.is_some_and(|ids| ids.contains(&host.id));
        let other_devices = others().filter(takes_part).map(devices_of).sum();
        let unfinished = backlog.unsent + backlog.in_progress.saturating_sub(opening.in_progress);
        // Once every host has had its turn, a share that rounds to nothing must not leave jobs unsent.
        let min_share = u64::from(!others().any(is_awaited));
        let share = share_of(unfinished, other_devices).max(min_share);
        require(other_devices == 0 || held < share, Refusal::LeftForIdleHosts).map(|()| None)
    }
}
