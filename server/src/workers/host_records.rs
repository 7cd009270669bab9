//! Loads the statistics records of the hosts that a step involves, and stores the records that changed.

use muster_db::{Result, Session};
use muster_project::distinct;
use muster_protocol::HostId;
use muster_validator::credit::Statistics;

pub(super) async fn lock_records(session: &mut Session, hosts: impl Iterator<Item = HostId>) -> Result<Statistics> {
    let records = session.lock_records_of(&distinct(hosts)).await?.into_values().flatten().collect();
    Ok(Statistics { records, ..Statistics::default() })
}

pub(super) async fn store_records(session: &mut Session, before: &Statistics, after: &Statistics) -> Result<()> {
    let changed = after.records.iter().filter(|&(key, record)| before.records.get(key) != Some(record));
    session.store_records(&changed.collect::<Vec<_>>()).await
}
