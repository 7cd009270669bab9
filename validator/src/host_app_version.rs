//! Tracks one host's statistics for one version: its speed, its quota and its consecutive valid instances.

use crate::{Average, Smoothing};
use muster_protocol::{AppId, HostId, Resource, VersionId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostAppVersionKey {
    pub host: HostId,
    pub app: AppId,
    /// `None` for a program that the volunteer supplies.
    pub version: Option<VersionId>,
    pub resource: Resource,
}

/// BOINC's `host_app_version`. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostAppVersion {
    /// Peak FLOPs spent for each FLOP of the jobs' estimates.
    pub pfc: Average,
    /// Seconds spent for each FLOP of the jobs' estimates.
    pub run_time: Average,
    /// Seconds from sending to report.
    pub turnaround: Average,
    /// Instances a day for each device. Zero stands for the project's quota.
    pub daily_quota: u32,
    pub sent_today: u32,
    pub day: i64,
    pub consecutive_valid: u32,
    /// What `consecutive_valid` was at the latest unverified instance.
    #[serde(skip_serializing_if = "is_zero")]
    pub valid_before_unverified: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// Something that happened to an instance and affects its host's statistics.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub key: HostAppVersionKey,
    pub kind: EventKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventKind {
    Succeeded,
    Failed,
    TimedOut {
        seconds_allowed: f64,
    },
    /// The instance is valid. `sample` is `None` if its host had not been benchmarked.
    Valid {
        sample: Option<Sample>,
        /// A peak FLOP count that is too high, or rests on an assumed speed, and so says nothing about the version.
        outlying_pfc: Option<f64>,
        /// The job was replicated. Only then does the instance add to `consecutive_valid`.
        compared: bool,
    },
    Invalid,
    Unverified,
}

/// What one valid instance adds to the averages of the same names in [`HostAppVersion`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// The peak FLOP count, or `None` if it is too far from 1 to be credible.
    pub pfc: Option<f64>,
    pub run_time: f64,
    pub turnaround: f64,
}

impl HostAppVersion {
    pub fn quota(&self, project_quota: u32) -> u32 {
        if self.daily_quota == 0 { project_quota } else { self.daily_quota }
    }

    /// Returns how many instances in a row were confirmed by others. Only these let the host run a job alone, or a
    /// host whose wrong answers stay unverified would never lose that right.
    pub fn consecutive_confirmed(&self) -> u32 {
        self.consecutive_valid.saturating_sub(self.valid_before_unverified)
    }

    pub fn apply(&mut self, event: EventKind, project_quota: u32) {
        let quota = self.quota(project_quota);
        let lowered = quota.min(project_quota).saturating_sub(1).max(1);
        self.daily_quota = match event {
            EventKind::Succeeded if quota < project_quota => quota.saturating_mul(2).min(project_quota),
            EventKind::Failed | EventKind::TimedOut { .. } => lowered,
            EventKind::Valid { .. } => quota.saturating_add(1),
            EventKind::Invalid if quota > project_quota => quota - 1,
            EventKind::Succeeded | EventKind::Invalid | EventKind::Unverified => self.daily_quota,
        };
        self.consecutive_valid = match event {
            EventKind::Succeeded | EventKind::Unverified => self.consecutive_valid,
            EventKind::Valid { compared, .. } => self.consecutive_valid.saturating_add(compared.into()),
            EventKind::Failed | EventKind::TimedOut { .. } | EventKind::Invalid => 0,
        };
        if event == EventKind::Unverified || self.consecutive_valid == 0 {
            self.valid_before_unverified = self.consecutive_valid;
        }
        match event {
            EventKind::TimedOut { seconds_allowed } => self.turnaround.add(seconds_allowed, Smoothing::HOST),
            EventKind::Valid { sample: Some(sample), .. } => {
                if let Some(pfc) = sample.pfc {
                    self.pfc.add(pfc, Smoothing::HOST);
                }
                self.run_time.add(sample.run_time, Smoothing::HOST);
                self.turnaround.add(sample.turnaround, Smoothing::HOST);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quota_falls_with_errors_and_recovers_with_successes() {
        let valid = |compared| EventKind::Valid { sample: None, outlying_pfc: None, compared };
        let timeout = EventKind::TimedOut { seconds_allowed: 1.0 };
        for (before, event, after) in [
            (0, EventKind::Failed, (9, 0)),
            (50, timeout, (9, 0)),
            (1, EventKind::Failed, (1, 0)),
            (3, EventKind::Succeeded, (6, 5)),
            (6, EventKind::Succeeded, (10, 5)),
            (10, valid(true), (11, 6)),
            (10, valid(false), (11, 5)),
            (11, EventKind::Invalid, (10, 0)),
            (10, EventKind::Invalid, (10, 0)),
        ] {
            let mut record = HostAppVersion { daily_quota: before, consecutive_valid: 5, ..HostAppVersion::default() };
            record.apply(event, 10);
            assert_eq!((record.daily_quota, record.consecutive_valid), after, "{before} {event:?}");
        }
    }
}
