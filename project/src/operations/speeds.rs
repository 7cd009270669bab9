//! Measures how fast the project's hosts are, for the cap on their claims and for size classes.

use super::active_hosts::HOSTS_PER_PAGE;
use crate::Project;
use crate::distinct;
use crate::error::Result;
use muster_db::KnownHost;
use muster_protocol::{AppId, HostId, Time};
use muster_scheduler::HostSpeeds;
use std::collections::BTreeMap;

pub async fn measure_speeds(project: &Project) -> Result<()> {
    let apps = project.database.snapshot().await?.apps().await?;
    let now = crate::now();
    let sized = apps.values().filter(|app| app.settings.size_classes > 1);
    let mut effective: BTreeMap<AppId, Vec<f64>> = sized.map(|app| (app.id, Vec::new())).collect();
    let mut count = 0;
    let mut claims = Vec::new();
    let mut after = HostId(0);
    let mut peaks = BTreeMap::<_, Vec<_>>::new();
    loop {
        let mut session = project.database.snapshot().await?;
        let mut hosts = session.known_hosts(after, Time(0), HOSTS_PER_PAGE).await?;
        let Some(last) = hosts.last() else { break };
        count += hosts.len() as u64;
        after = last.host.id;
        hosts.retain(|known| known.host.credit.recent_at(now) > HostSpeeds::ACTIVE_CREDIT);
        claims.extend(hosts.iter().map(|known| known.profile.flops));
        for device in hosts.iter().flat_map(|known| &known.profile.coprocessors) {
            peaks.entry(device.resource.clone()).or_default().push(device.peak_flops);
        }
        // Run times are needed only for apps with size classes.
        if effective.is_empty() {
            hosts.clear();
        }
        let records = session.lock_host_app_versions(&distinct(hosts.iter().map(|known| known.host.id))).await?;
        for KnownHost { host, state, .. } in &hosts {
            for (key, record) in records.get(&host.id).into_iter().flatten() {
                let share = if key.resource.is_cpu() { state.cpu_availability } else { state.coprocessor_availability };
                if let Some((speeds, seconds)) = effective.get_mut(&key.app).zip(record.run_time.mean_if_more_than(0)) {
                    speeds.push(share / seconds);
                }
            }
        }
    }
    let mut speeds = HostSpeeds::measure(count, claims);
    for (resource, peaks) in peaks {
        speeds.measure_coprocessor(resource, peaks);
    }
    for (app, measured) in effective {
        speeds.measure_size_classes(app, apps[&app].settings.size_classes, measured);
    }
    let mut session = project.database.write().await?;
    session.store_speeds(&speeds).await?;
    Ok(session.commit().await?)
}
