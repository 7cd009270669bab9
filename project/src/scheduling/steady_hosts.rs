//! Finds active hosts that stay on for long enough to run a queue's long jobs.

use super::simulate_idle_requests;
use muster_db::{Result, Session};
use muster_protocol::HostId;
use muster_protocol::request::SchedulerRequest;
use muster_scheduler::{HostHistory, Queue, RequestContext, RoundContext, SchedulerCaller, SteadyHost, SteadyHosts};
use rand::rngs::StdRng;
use std::time::Duration;

/// A host that is busy with long jobs may call only once a day.
const ACTIVE_PERIOD: Duration = Duration::from_secs(86_400);
/// These two limits bound a round's search. The jobs of any further queue go to any host.
const MAX_HOSTS_EXAMINED: usize = 128;
const MAX_QUEUES_EXAMINED: usize = 8;

/// One round's search, which reads the hosts once, when it first needs them.
#[derive(Default)]
pub(super) struct SteadyHostSearch {
    candidates: Vec<(SchedulerRequest, SchedulerCaller)>,
    queues_examined: usize,
}

impl SteadyHostSearch {
    pub(super) async fn find(
        &mut self,
        session: &mut Session,
        round: RoundContext<'_>,
        queue: &Queue,
        rng: &mut StdRng,
    ) -> Result<SteadyHosts> {
        if self.queues_examined == 0 {
            let since = round.now - ACTIVE_PERIOD.min(round.project_config.config.resources.active_host_period);
            let ids = session.recently_active_hosts(since, MAX_HOSTS_EXAMINED).await?;
            let hosts = session.known_hosts_among(&ids).await?;
            self.candidates = simulate_idle_requests(session, hosts).await?;
        }
        self.queues_examined += 1;
        if self.queues_examined > MAX_QUEUES_EXAMINED {
            return Ok(SteadyHosts::default());
        }
        let as_steady = |(request, caller): &(SchedulerRequest, SchedulerCaller)| {
            let mut context = RequestContext::new(round, request, caller, HostHistory::default(), rng);
            Some((caller.host.id, context.as_steady_host(queue)?))
        };
        let steady: Vec<(HostId, SteadyHost)> = self.candidates.iter().filter_map(as_steady).collect();
        if steady.is_empty() {
            return Ok(SteadyHosts::default());
        }
        let running = session.running_instances(&Vec::from_iter(steady.iter().map(|&(id, _)| id))).await?;
        let with_running = |(id, host)| SteadyHost { running: running.get(&(id, queue.batch)).copied(), ..host };
        let hosts = steady.into_iter().map(with_running).collect();
        Ok(SteadyHosts { hosts, unsent: session.unsent_in(queue.batch).await? })
    }
}
