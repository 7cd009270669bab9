//! Stores each host's statistics for each app version, like BOINC's `host_app_version` table.

use crate::driver::{Json, RowSet};
use crate::{Result, Session};
use muster_protocol::{HostId, VersionId};
use muster_validator::{HostAppVersion, HostAppVersionKey};
use std::collections::HashMap;

pub(crate) const ANONYMOUS_VERSION: VersionId = VersionId(0);

impl Session {
    pub async fn lock_host_app_versions(
        &self,
        hosts: &[HostId],
    ) -> Result<HashMap<HostId, Vec<(HostAppVersionKey, HostAppVersion)>>> {
        let select = "SELECT host_id, app_id, version_id, resource, record FROM given CROSS JOIN records
            WHERE host_id = given.id";
        let find = self.dialect().lock_in_order(select, "records", "1, 2, 3, 4");
        let mut records = HashMap::<_, Vec<_>>::new();
        for row in self.query_set(&find, RowSet::of_ids(hosts)).await? {
            let version = Some(row.get("version_id")?).filter(|&version| version != ANONYMOUS_VERSION);
            let key = HostAppVersionKey {
                host: row.get("host_id")?,
                app: row.get("app_id")?,
                version,
                resource: row.get("resource")?,
            };
            records.entry(key.host).or_default().push((key, row.json("record")?));
        }
        Ok(records)
    }

    /// Inserts or replaces records. No key may be given twice.
    pub async fn store_host_app_versions(&mut self, records: &[(&HostAppVersionKey, &HostAppVersion)]) -> Result<()> {
        let set = RowSet::of(records)
            .column("host_id", |(key, _)| key.host)
            .column("app_id", |(key, _)| key.app)
            .column("version_id", |(key, _)| key.version.unwrap_or(ANONYMOUS_VERSION))
            .column("resource", |(key, _)| &key.resource)
            .column("record", |&(_, record)| Json(record));
        let replace = "ON CONFLICT (host_id, app_id, version_id, resource) DO UPDATE SET record = excluded.record";
        self.upsert("records", set, replace).await
    }
}
