//! Pages through the recently active hosts, and builds for each the request that it would send if it asked for work
//! now.

use crate::Project;
use crate::error::Result;
use crate::scheduling::simulate_idle_requests;
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{HostId, Time};
use muster_scheduler::SchedulerCaller;

pub(super) const HOSTS_PER_PAGE: usize = 500;

#[derive(Clone)]
pub(super) struct ActiveHosts<'a> {
    project: &'a Project,
    after: HostId,
    /// The hosts to visit, in order of id, or `None` for all.
    sample: Option<Vec<HostId>>,
}

impl<'a> ActiveHosts<'a> {
    pub(super) fn new(project: &'a Project) -> ActiveHosts<'a> {
        ActiveHosts { project, after: HostId(0), sample: None }
    }

    /// Visits only the `limit` hosts that called last, which are found without reading any other.
    pub(super) async fn latest(project: &'a Project, limit: usize) -> Result<ActiveHosts<'a>> {
        let mut ids = project.database.poll().await?.recently_active_hosts(active_since(project), limit).await?;
        ids.sort_unstable();
        Ok(ActiveHosts { project, after: HostId(0), sample: Some(ids) })
    }

    /// Returns how many hosts are to be visited, if they are a sample.
    pub(super) fn sample_size(&self) -> Option<usize> {
        self.sample.as_ref().map(Vec::len)
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<(SchedulerRequest, SchedulerCaller)>>> {
        let mut session = self.project.database.snapshot().await?;
        let mut hosts = match &self.sample {
            Some(ids) => {
                let rest = &ids[ids.partition_point(|&id| id <= self.after)..];
                session.known_hosts_among(&rest[..rest.len().min(HOSTS_PER_PAGE)]).await?
            }
            None => session.known_hosts(self.after, active_since(self.project), HOSTS_PER_PAGE).await?,
        };
        hosts.sort_by_key(|known| known.host.id);
        let Some(last) = hosts.last() else { return Ok(None) };
        self.after = last.host.id;
        Ok(Some(simulate_idle_requests(&mut session, hosts).await?))
    }
}

fn active_since(project: &Project) -> Time {
    crate::now() - project.config().resources.active_host_period
}
