//! Goes through the hosts that have called lately, each as if it asked for work now.

use crate::Project;
use crate::distinct;
use anyhow::Result;
use muster_db::{KnownHost, Session};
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

pub(super) async fn as_if_asking(session: &mut Session, hosts: Vec<KnownHost>) -> Result<Vec<(Request, Caller)>> {
    let users = session.users_by_id(&distinct(hosts.iter().map(|known| known.host.user))).await?;
    let visitor = |KnownHost { host, profile, situation }| {
        let request = Request { sequence: host.sequence, ..Request::of_idle_host(host.id, profile, situation) };
        let caller = Caller::known(&request, users.get(&host.user)?.clone(), &host, crate::now());
        Some((request, Caller { previous_contact: None, ..caller }))
    };
    Ok(hosts.into_iter().filter_map(visitor).collect())
}
