//! Uses a host's per-version records to decide its daily quota, and whether it may have urgent or unreplicated jobs.

use crate::version_match::VersionMatch;
use crate::{Refusal, RequestContext};
use muster_validator::{Event, HostAppVersion, HostAppVersionKey};
use rand::RngExt;
use std::collections::{BTreeMap, BTreeSet};

const DAY_SECONDS: i64 = 86_400;
const MIN_CONSECUTIVE_VALID: u32 = 10;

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

    fn get_mut(&mut self, key: &HostAppVersionKey) -> &mut HostAppVersion {
        self.changed.insert(key.clone());
        self.all.entry(key.clone()).or_default()
    }

    pub(crate) fn apply_event(&mut self, event: &Event, project_quota: u32) {
        self.get_mut(&event.key).apply(event.kind, project_quota);
    }

    pub(crate) fn into_changed(mut self) -> Vec<(HostAppVersionKey, HostAppVersion)> {
        self.changed.iter().filter_map(|key| self.all.remove_entry(key)).collect()
    }
}

impl RequestContext<'_> {
    /// Returns the number of the host's current day. Each host's day starts at a different hour, so that hosts do not
    /// all come back at midnight.
    fn today(&self) -> i64 {
        let offset = self.caller.host.id.0.wrapping_mul(7919).rem_euclid(DAY_SECONDS);
        (self.round.now.unix_seconds() + offset).div_euclid(DAY_SECONDS)
    }

    /// Returns how many instances were sent today and how many may be, or `None` if the project has no quota.
    pub(crate) fn quota(&self, key: &HostAppVersionKey) -> Option<(u32, u32)> {
        let options = &self.config().dispatch;
        let record = self.records.get(key);
        let weight = if key.resource.is_cpu() { 1 } else { options.gpu_multiplier.max(1) };
        let allowed = match record.quota(options.daily_quota) {
            1 => 1,
            per_device => per_device.saturating_mul(self.budget.devices(&key.resource) * weight),
        };
        (options.daily_quota > 0).then(|| (if record.day == self.today() { record.sent_today } else { 0 }, allowed))
    }

    pub(crate) fn check_quota(&self, key: &HostAppVersionKey) -> Result<(), Refusal> {
        match self.quota(key) {
            Some((sent, allowed)) if sent >= allowed => Err(Refusal::Quota { allowed }),
            _ => Ok(()),
        }
    }

    pub(crate) fn count_against_quota(&mut self, key: &HostAppVersionKey) {
        let today = self.today();
        let record = self.records.get_mut(key);
        record.sent_today = if record.day == today { record.sent_today + 1 } else { 1 };
        record.day = today;
    }

    /// Ends the host's day for this version, by setting its quota to one instance and counting that one as sent.
    pub(crate) fn exhaust_quota(&mut self, key: &HostAppVersionKey) {
        let today = self.today();
        let record = self.records.get_mut(key);
        record.daily_quota = 1;
        record.day = today;
        record.sent_today = 1;
    }

    pub(crate) fn is_reliable(&self, key: &HostAppVersionKey) -> bool {
        let config = self.config();
        let record = self.records.get(key);
        let profile = &self.request.profile;
        let is_common = ["Windows", "Linux"].iter().any(|name| profile.os_name.contains(name))
            || (profile.os_name.contains("Darwin") && !profile.cpu_vendor.contains("Power Macintosh"));
        let slowest =
            config.reliability.max_turnaround.map(|span| span.as_secs_f64() * if is_common { 1.0 } else { 1.8 });
        let quota = config.dispatch.daily_quota;
        record.consecutive_valid >= MIN_CONSECUTIVE_VALID
            && record.quota(quota) >= quota
            && record.turnaround.mean_if_more_than(10).zip(slowest).is_none_or(|(mean, slowest)| mean <= slowest)
    }

    /// Whether the host may run a job without replication. Even the best host has some of its work checked, at random.
    /// The random draw is the same throughout a request.
    pub(crate) fn is_trusted(&self, matched: &VersionMatch) -> bool {
        let valid = self.records.get(&matched.key).consecutive_valid;
        valid >= MIN_CONSECUTIVE_VALID && self.rng_for(i64::MIN).random::<f64>() >= 1.0 / f64::from(valid)
    }
}
