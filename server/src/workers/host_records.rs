//! Loads the statistics records of the hosts that a step involves, and stores the records that changed.

use muster_db::{Result, Session};
use muster_project::distinct;
use muster_protocol::HostId;
use muster_validator::credit::CreditStatistics;

pub(super) async fn lock_records(
    session: &mut Session,
    hosts: impl Iterator<Item = HostId>,
) -> Result<CreditStatistics> {
    let records = session.lock_host_app_versions(&distinct(hosts)).await?.into_values().flatten().collect();
    Ok(CreditStatistics { host_app_versions: records, ..CreditStatistics::default() })
}

pub(super) async fn store_records(
    session: &mut Session,
    before: &CreditStatistics,
    after: &CreditStatistics,
) -> Result<()> {
    let changed =
        after.host_app_versions.iter().filter(|&(key, record)| before.host_app_versions.get(key) != Some(record));
    session.store_host_app_versions(&changed.collect::<Vec<_>>()).await
}
