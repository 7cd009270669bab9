//! Pages through the recently active hosts, and builds for each the request that it would send if it asked for work
//! now.

use crate::Project;
use crate::error::Result;
use crate::scheduling::simulate_idle_requests;
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{HostId, Time};
use muster_scheduler::SchedulerCaller;

pub(super) const HOSTS_PER_PAGE: usize = 500;
/// How many hosts a sample has at most.
pub(super) const MAX_SAMPLED_HOSTS: usize = 2000;

#[derive(Clone)]
pub(super) struct ActiveHosts<'a> {
    project: &'a Project,
    /// The hosts that called last, in order of id.
    sample: Vec<HostId>,
    /// How many hosts of the sample have been visited.
    visited: usize,
    /// The id after which the walk over the other hosts continues, or `None` if there is no such walk.
    others_after: Option<HostId>,
}

impl<'a> ActiveHosts<'a> {
    /// Visits only the hosts that called last, which are found without reading any other.
    pub(super) async fn sample(project: &'a Project) -> Result<ActiveHosts<'a>> {
        let since = active_since(project);
        let mut sample = project.database.poll().await?.recently_active_hosts(since, MAX_SAMPLED_HOSTS).await?;
        sample.sort_unstable();
        Ok(ActiveHosts { project, sample, visited: 0, others_after: None })
    }

    /// Visits the sample, and then any other active host.
    pub(super) async fn all(project: &'a Project) -> Result<ActiveHosts<'a>> {
        let hosts = ActiveHosts::sample(project).await?;
        Ok(ActiveHosts { others_after: hosts.may_omit_some().then_some(HostId(0)), ..hosts })
    }

    /// Whether there may be active hosts that are not visited.
    pub(super) fn may_omit_some(&self) -> bool {
        self.sample.len() == MAX_SAMPLED_HOSTS && self.others_after.is_none()
    }

    /// Returns the next page, which may be empty.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<(SchedulerRequest, SchedulerCaller)>>> {
        let mut session = self.project.database.snapshot().await?;
        let mut hosts;
        if let Some(ids) = self.sample[self.visited..].chunks(HOSTS_PER_PAGE).next() {
            hosts = session.known_hosts_among(ids).await?;
            hosts.sort_by_key(|known| known.host.id);
            self.visited += ids.len();
        } else {
            let Some(after) = self.others_after else { return Ok(None) };
            hosts = session.known_hosts(after, active_since(self.project), HOSTS_PER_PAGE).await?;
            let Some(last) = hosts.last() else { return Ok(None) };
            self.others_after = Some(last.host.id);
            hosts.retain(|known| self.sample.binary_search(&known.host.id).is_err());
        }
        Ok(Some(simulate_idle_requests(&mut session, hosts).await?))
    }
}

fn active_since(project: &Project) -> Time {
    crate::now() - project.config().resources.active_host_period
}
