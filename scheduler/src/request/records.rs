//! Holds a host's per-version records, and tracks which of them a request has changed.

use muster_protocol::VersionId;
use muster_validator::{Event, HostAppVersion, HostAppVersionKey};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone)]
pub(crate) struct HostAppVersions {
    all: BTreeMap<HostAppVersionKey, HostAppVersion>,
    changed: BTreeSet<HostAppVersionKey>,
}

impl HostAppVersions {
    pub(crate) fn new(records: &[(HostAppVersionKey, HostAppVersion)]) -> HostAppVersions {
        HostAppVersions { all: records.iter().cloned().collect(), changed: BTreeSet::new() }
    }

    pub(crate) fn get(&self, key: &HostAppVersionKey) -> HostAppVersion {
        self.all.get(key).copied().unwrap_or_default()
    }

    /// Whether the host has ever been sent an instance with this version.
    pub(crate) fn was_sent(&self, version: VersionId) -> bool {
        self.all.iter().any(|(key, record)| key.version == Some(version) && record.sent_today > 0)
    }

    fn get_mut(&mut self, key: &HostAppVersionKey) -> &mut HostAppVersion {
        self.changed.insert(key.clone());
        self.all.entry(key.clone()).or_default()
    }

    pub(crate) fn apply_event(&mut self, event: &Event, project_quota: u32) {
        self.get_mut(&event.key).apply(event.kind, project_quota);
    }

    pub(crate) fn count_against_quota(&mut self, key: &HostAppVersionKey, today: i64) {
        let record = self.get_mut(key);
        record.sent_today = if record.day == today { record.sent_today + 1 } else { 1 };
        record.day = today;
    }

    /// Ends the host's day for this version, by setting its quota to one instance and counting that one as sent.
    pub(crate) fn exhaust_quota(&mut self, key: &HostAppVersionKey, today: i64) {
        let record = self.get_mut(key);
        record.daily_quota = 1;
        record.day = today;
        record.sent_today = 1;
    }

    pub(crate) fn into_changed(mut self) -> Vec<(HostAppVersionKey, HostAppVersion)> {
        self.changed.iter().filter_map(|key| self.all.remove_entry(key)).collect()
    }
}
