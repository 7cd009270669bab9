//! Pages through the recently active hosts, and builds for each the request that it would send if it asked for work
//! now.

use crate::Project;
use crate::scheduling::as_if_asking;
use anyhow::Result;
use muster_protocol::HostId;
use muster_protocol::request::Request;
use muster_scheduler::Caller;

pub(super) const HOSTS_PER_PAGE: usize = 500;

pub(super) struct ActiveHosts<'a> {
    project: &'a Project,
    after: HostId,
}

impl<'a> ActiveHosts<'a> {
    pub(super) fn new(project: &'a Project) -> ActiveHosts<'a> {
        ActiveHosts { project, after: HostId(0) }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<(Request, Caller)>>> {
        let mut session = self.project.database.snapshot().await?;
        let hosts = session
            .known_hosts(self.after, crate::now() - self.project.config().resources.active_for, HOSTS_PER_PAGE)
            .await?;
        let Some(last) = hosts.last() else { return Ok(None) };
        self.after = last.host.id;
        Ok(Some(as_if_asking(&mut session, hosts).await?))
    }
}
