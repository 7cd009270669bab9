//! Checks whether one more instance fits on a host and can be returned by its deadline.

use crate::refusal::require;
use crate::version_match::VersionMatch;
use crate::{Queue, Refusal, RequestContext};
use muster_model::App;
use muster_validator::Cost;
use std::time::Duration;

/// For a hard app, the deadline test multiplies the expected duration by this margin.
const HARD_APP_MARGIN: f64 = 1.3;

impl RequestContext<'_> {
    /// Checks that one of the queue's jobs fits on the host, and returns the time until its deadline.
    pub(crate) fn check_fit(&self, app: &App, queue: &Queue, matched: &VersionMatch) -> Result<Duration, Refusal> {
        let time_allowed = queue.cost.time_allowed;
        if queue.attributes.target.is_some() {
            return Ok(time_allowed);
        }
        self.check_memory(matched)?;
        self.check_free_memory(matched)?;
        self.check_disk_and_bandwidth(queue)?;
        if let Some(shortened) = self.shortened_time(app, queue, matched)
            && self.check_deadline(app, &queue.cost, matched, shortened).is_ok()
        {
            return Ok(shortened);
        }
        self.check_deadline(app, &queue.cost, matched, time_allowed).map(|()| time_allowed)
    }

    pub(crate) fn check_memory(&self, matched: &VersionMatch) -> Result<(), Refusal> {
        let needed = matched.grant.memory;
        let usable = self.effective_host.capacity.memory;
        require(needed <= usable, Refusal::Memory { needed, usable })
    }

    /// Checks that a job that reserves memory fits beside the host's other reservations. The client reserves no memory,
    /// so the server does. An exclusive job is exempt, because it waits for the host to be empty anyway.
    fn check_free_memory(&self, matched: &VersionMatch) -> Result<(), Refusal> {
        let needed = matched.grant.memory;
        let free = self.effective_host.capacity.memory.saturating_sub(self.in_progress.memory());
        let fits = !matched.grant.reserves_memory || matched.grant.exclusive || needed <= free;
        require(fits, Refusal::MemoryTaken { needed, free })
    }

    pub(crate) fn check_disk_and_bandwidth(&self, queue: &Queue) -> Result<(), Refusal> {
        let needed = queue.cost.disk;
        let usable = self.effective_host.capacity.disk;
        require(needed <= usable, Refusal::Disk { needed, usable })?;
        require(needed <= self.budget.disk, Refusal::ReplyFull)?;
        let needed = queue.attributes.bandwidth;
        let has = self.request.host_state.download_speed as u64;
        require(has == 0 || needed <= has, Refusal::Bandwidth { needed, has })
    }

    /// Returns the shorter time allowed for a job that needs a reliable host. Where possible, the time is at least
    /// twice the job's expected duration.
    fn shortened_time(&self, app: &App, queue: &Queue, matched: &VersionMatch) -> Option<Duration> {
        let share = self.config().reliability.deadline_fraction.filter(|_| self.needs_reliable(app, queue))?;
        let time_allowed = queue.cost.time_allowed.as_secs_f64();
        let twice = 2.0 * self.budget.duration(matched, &queue.cost);
        let seconds = if share * time_allowed < twice && twice < (2.0 * share).min(1.0) * time_allowed {
            twice
        } else {
            share * time_allowed
        };
        Some(Duration::from_secs((seconds as u64).max(1)))
    }

    pub(crate) fn check_deadline(
        &self,
        app: &App,
        cost: &Cost,
        matched: &VersionMatch,
        time: Duration,
    ) -> Result<(), Refusal> {
        let hard = app.settings.hard;
        require(!hard || self.caller.host.credit.total > 0.0, Refusal::NoCreditYet)?;
        if self.config().dispatch.ignore_deadlines || self.is_non_cpu_intensive(app) {
            return Ok(());
        }
        let delay = self.budget.delay(&matched.usage.resource);
        let duration = self.budget.duration(matched, cost);
        let delay = if matched.grant.exclusive { 0.0 } else { delay };
        let needed_seconds = delay + duration * if hard { HARD_APP_MARGIN } else { 1.0 };
        // An idle device always gets one instance, or a poor estimate would keep it idle for ever.
        let is_idle = delay == 0.0 && !hard;
        let allowed_seconds = time.as_secs_f64();
        require(is_idle || needed_seconds <= allowed_seconds, Refusal::Deadline { needed_seconds, allowed_seconds })?;
        let delays_others = self.workload.as_ref().is_some_and(|workload| !workload.admits(duration, allowed_seconds));
        require(!delays_others, Refusal::WouldDelayOthers)
    }
}
