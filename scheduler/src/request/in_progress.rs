//! Counts the instances that a host holds. They are counted from the server's records, so a host that loses replies
//! cannot exceed a limit.

use muster_protocol::group::GroupToken;
use muster_protocol::{AppId, BatchId, InstanceKey, Resource, Time};
use muster_validator::Failures;
use std::collections::BTreeMap;

/// An instance that is in progress on a host, by the server's records.
#[derive(Clone, Debug)]
pub struct HeldInstance {
    pub key: InstanceKey,
    pub job_name: String,
    pub resource_use: ResourceUse,
    pub job_has_canonical: bool,
    /// The reasons why the job was given up, if it was.
    pub job_failures: Failures,
    pub batch: BatchId,
    pub sent_at: Time,
    /// The instance's group, and its place in that.
    pub group: Option<(GroupToken, u32)>,
}

impl HeldInstance {
    /// Whether the instance counts against the limits of its host and account. Of a group, only the leader does.
    pub(crate) fn is_counted(&self) -> bool {
        self.group.is_none_or(|(_, place)| place == 0)
    }
}

/// The resources that one instance uses on its host.
#[derive(Clone, Debug)]
pub struct ResourceUse {
    pub app: AppId,
    pub resource: Resource,
    /// The bytes of memory reserved for the instance.
    pub memory: u64,
    /// Whether the instance must be the project's only one on its host.
    pub exclusive: bool,
}

/// The totals of one host's instances: their number by app and resource, their memory, and how many are exclusive.
#[derive(Clone, Default)]
pub(crate) struct InProgress {
    counts: BTreeMap<(AppId, Resource), u32>,
    memory: u64,
    exclusive: u32,
}

impl InProgress {
    pub(crate) fn add(&mut self, usage: &ResourceUse) {
        *self.counts.entry((usage.app, usage.resource.clone())).or_default() += 1;
        self.memory = self.memory.saturating_add(usage.memory);
        self.exclusive += u32::from(usage.exclusive);
    }

    pub(crate) fn remove(&mut self, usage: &ResourceUse) {
        self.counts.entry((usage.app, usage.resource.clone())).and_modify(|count| *count = count.saturating_sub(1));
        self.memory = self.memory.saturating_sub(usage.memory);
        self.exclusive = self.exclusive.saturating_sub(usage.exclusive.into());
    }

    pub(crate) fn memory(&self) -> u64 {
        self.memory
    }

    pub(crate) fn has_exclusive(&self) -> bool {
        self.exclusive > 0
    }

    pub(crate) fn count(&self, app: Option<AppId>, resource: Option<&Resource>) -> u32 {
        let counts = |(key_app, key_resource): &(AppId, Resource)| {
            app.is_none_or(|app| app == *key_app) && resource.is_none_or(|resource| resource == key_resource)
        };
        self.counts.iter().filter(|(key, _)| counts(key)).map(|(_, count)| count).sum()
    }
}
