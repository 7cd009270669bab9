//! Pages through the recently active hosts, and builds for each the request that it would send if it asked for work
//! now.

use crate::Project;
use crate::error::Result;
use crate::scheduling::simulate_idle_requests;
use muster_protocol::HostId;
use muster_protocol::request::SchedulerRequest;
use muster_scheduler::SchedulerCaller;

pub(super) const HOSTS_PER_PAGE: usize = 500;

pub(super) struct ActiveHosts<'a> {
    project: &'a Project,
    after: HostId,
}

impl<'a> ActiveHosts<'a> {
    pub(super) fn new(project: &'a Project) -> ActiveHosts<'a> {
        ActiveHosts { project, after: HostId(0) }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<(SchedulerRequest, SchedulerCaller)>>> {
        let mut session = self.project.database.snapshot().await?;
        let active_since = crate::now() - self.project.config().resources.active_host_period;
        let hosts = session.known_hosts(self.after, active_since, HOSTS_PER_PAGE).await?;
        let Some(last) = hosts.last() else { return Ok(None) };
        self.after = last.host.id;
        Ok(Some(simulate_idle_requests(&mut session, hosts).await?))
    }
}
