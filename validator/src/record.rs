//! How one host has done with one version: its speed, its quota and its run of valid instances.

use muster_protocol::{AppId, HostId, Resource, VersionId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKey {
    pub host: HostId,
    pub app: AppId,
    /// Absent for a program that the volunteer supplies.
    pub version: Option<VersionId>,
    pub resource: Resource,
}

/// BOINC's `host_app_version`. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Peak FLOPs spent for each FLOP of the jobs' estimates.
    pub pfc: Average,
    /// Seconds spent for each FLOP of the jobs' estimates.
    pub run_time: Average,
    /// Seconds from sending to report.
    pub turnaround: Average,
    /// Tasks a day for each device. Zero stands for the project's quota.
    pub daily_quota: u32,
    pub sent_today: u32,
    pub day: i64,
    pub consecutive_valid: u32,
}

/// Something that happened to an instance and tells of its host.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub key: RecordKey,
    pub kind: EventKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventKind {
    Succeeded,
    Erred,
    TimedOut {
        seconds_allowed: f64,
    },
    /// There is no sample of an instance whose host had not been benchmarked.
    Valid {
        sample: Option<Sample>,
        /// Too high, or too little founded, to tell anything of the version.
        outlying_pfc: Option<f64>,
        compared: bool,
    },
    Invalid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// Absent if it is too far from 1 to be believed.
    pub pfc: Option<f64>,
    pub run_time: f64,
    pub turnaround: f64,
}

impl Record {
    pub fn quota(&self, project_quota: u32) -> u32 {
        if self.daily_quota == 0 { project_quota } else { self.daily_quota }
    }

    pub fn note(&mut self, event: EventKind, project_quota: u32) {
        let quota = self.quota(project_quota);
        let lowered = quota.min(project_quota).saturating_sub(1).max(1);
        self.daily_quota = match event {
            EventKind::Succeeded if quota < project_quota => quota.saturating_mul(2).min(project_quota),
            EventKind::Erred | EventKind::TimedOut { .. } => lowered,
            EventKind::Valid { .. } => quota.saturating_add(1),
            EventKind::Invalid if quota > project_quota => quota - 1,
            EventKind::Succeeded | EventKind::Invalid => self.daily_quota,
        };
        self.consecutive_valid = match event {
            EventKind::Succeeded => self.consecutive_valid,
            EventKind::Valid { compared, .. } => self.consecutive_valid.saturating_add(compared.into()),
            EventKind::Erred | EventKind::TimedOut { .. } | EventKind::Invalid => 0,
        };
        match event {
            EventKind::TimedOut { seconds_allowed } => self.turnaround.add(seconds_allowed, Memory::HOST),
            EventKind::Valid { sample: Some(sample), .. } => {
                sample.pfc.inspect(|&pfc| self.pfc.add(pfc, Memory::HOST));
                self.run_time.add(sample.run_time, Memory::HOST);
                self.turnaround.add(sample.turnaround, Memory::HOST);
            }
            _ => {}
        }
    }
}

/// A plain mean of the first samples, and after those one that slowly forgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Average {
    pub count: u64,
    pub mean: f64,
    pub variance: f64,
}

#[derive(Clone, Copy)]
pub struct Memory {
    plain_samples: u64,
    weight: f64,
}

impl Memory {
    pub const HOST: Memory = Memory { plain_samples: 20, weight: 0.01 };
    pub const VERSION: Memory = Memory { plain_samples: 100, weight: 0.001 };
}

impl Average {
    /// One freak sample counts as at most ten times the mean.
    pub fn add(&mut self, sample: f64, memory: Memory) {
        if !(sample >= 0.0 && sample.is_finite()) {
            return;
        }
        let sample = if self.mean > 0.0 { sample.min(10.0 * self.mean) } else { sample };
        self.count += 1;
        let (count, deviation) = (self.count as f64, sample - self.mean);
        if self.count < memory.plain_samples {
            self.mean += deviation / count;
            self.variance += (deviation * (sample - self.mean) - self.variance) / count;
        } else {
            self.mean += memory.weight * deviation;
            self.variance += memory.weight * (deviation * deviation - self.variance);
        }
    }

    /// The mean, once there are more than `samples`.
    pub fn beyond(&self, samples: u64) -> Option<f64> {
        (self.count > samples && self.mean > 0.0).then_some(self.mean)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(count: u64, mean: f64, variance: f64, samples: &[f64], memory: Memory) -> String {
        let mut average = Average { count, mean, variance };
        samples.iter().for_each(|&sample| average.add(sample, memory));
        format!("{:.8} {:.3}", average.mean, average.variance)
    }

    #[test]
    fn an_average_is_plain_at_first_and_limits_freaks() {
        for (samples, mean) in [(&[2.0][..], "2.0"), (&[2.0, -1.0, 4.0], "3.0"), (&[2.0, 4.0, 100.0], "12.0")] {
            assert!(after(0, 0.0, 0.0, samples, Memory::HOST).starts_with(mean));
        }
        assert!(after(18, 2.0, 0.0, &[4.0], Memory::HOST).starts_with("2.10526316"));
        assert!(after(19, 2.0, 0.0, &[4.0], Memory::HOST).starts_with("2.020"));
        assert!(after(500, 2.0, 0.0, &[3.0], Memory::VERSION).starts_with("2.001"));
        assert_eq!(after(0, 0.0, 0.0, &[1000.0, 2000.0, 3000.0], Memory::HOST), "2000.00000000 666666.667");
        assert_eq!(after(50, 2000.0, 1e6, &[4000.0], Memory::HOST), "2020.00000000 1030000.000");
    }

    #[test]
    fn the_quota_falls_with_errors_and_recovers_with_successes() {
        let valid = |compared| EventKind::Valid { sample: None, outlying_pfc: None, compared };
        let timeout = EventKind::TimedOut { seconds_allowed: 1.0 };
        for (before, event, after) in [
            (0, EventKind::Erred, (9, 0)),
            (50, timeout, (9, 0)),
            (1, EventKind::Erred, (1, 0)),
            (3, EventKind::Succeeded, (6, 5)),
            (6, EventKind::Succeeded, (10, 5)),
            (10, valid(true), (11, 6)),
            (10, valid(false), (11, 5)),
            (11, EventKind::Invalid, (10, 0)),
            (10, EventKind::Invalid, (10, 0)),
        ] {
            let mut record = Record { daily_quota: before, consecutive_valid: 5, ..Record::default() };
            record.note(event, 10);
            assert_eq!((record.daily_quota, record.consecutive_valid), after, "{before} {event:?}");
        }
    }
}
