//! Goes through the project's hosts: those that are active, and how fast they all are.

use crate::Project;
use crate::scheduling::distinct;
use anyhow::Result;
use muster_db::{KnownHost, Session};
use muster_protocol::request::Request;
use muster_protocol::{AppId, HostId, Time};
use muster_scheduler::{Caller, Speeds};
use std::collections::BTreeMap;

const HOSTS_PER_PAGE: usize = 500;

/// The hosts that have called lately, each as if it asked for work now.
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

pub(crate) async fn measure_speeds(project: &Project) -> Result<()> {
    let (apps, now) = (project.database.snapshot().await?.apps().await?, crate::now());
    let sized = apps.values().filter(|app| app.settings.size_classes > 1);
    let mut effective: BTreeMap<AppId, Vec<f64>> = sized.map(|app| (app.id, Vec::new())).collect();
    let (mut count, mut claims, mut after) = (0, Vec::new(), HostId(0));
    let mut peaks = BTreeMap::<_, Vec<_>>::new();
    loop {
        let mut session = project.database.snapshot().await?;
        let mut hosts = session.known_hosts(after, Time(0), HOSTS_PER_PAGE).await?;
        let Some(last) = hosts.last() else { break };
        (count, after) = (count + hosts.len() as u64, last.host.id);
        hosts.retain(|known| known.host.credit.recent_at(now) > Speeds::ACTIVE_CREDIT);
        claims.extend(hosts.iter().map(|known| known.profile.flops));
        for device in hosts.iter().flat_map(|known| &known.profile.coprocessors) {
            peaks.entry(device.resource.clone()).or_default().push(device.peak_flops);
        }
        hosts.retain(|_| !effective.is_empty());
        let records = session.lock_records_of(&distinct(hosts.iter().map(|known| known.host.id))).await?;
        for KnownHost { host, situation, .. } in &hosts {
            for (key, record) in records.get(&host.id).into_iter().flatten() {
                let share =
                    if key.resource.is_cpu() { situation.cpu_availability } else { situation.coprocessor_availability };
                if let Some((speeds, seconds)) = effective.get_mut(&key.app).zip(record.run_time.beyond(0)) {
                    speeds.push(share / seconds);
                }
            }
        }
    }
    let mut speeds = Speeds::measure(count, claims);
    peaks.into_iter().for_each(|(resource, peaks)| speeds.measure_coprocessor(resource, peaks));
    effective.into_iter().for_each(|(app, measured)| speeds.divide(app, apps[&app].settings.size_classes, measured));
    let mut session = project.database.write().await?;
    session.store_speeds(&speeds).await?;
    Ok(session.commit().await?)
}
