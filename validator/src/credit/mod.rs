//! How much a valid instance earns: its claim, the grants that a quorum's claims make, and the totals.

mod claim;
mod norms;
mod pool;
mod run_time;
mod totals;
mod trickle;

pub use claim::{Claim, Limit};
pub use norms::{Norms, Processor};
pub use totals::Totals;

use crate::{Event, EventKind, Record, RecordKey, Smoothing};
use muster_protocol::{AppId, HostId, InstanceKey, UserId, VersionId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const DAY: f64 = 86_400.0;
/// A day at one GFLOPS earns 200.
pub const CREDIT_PER_FLOP: f64 = 200.0 / (DAY * 1e9);

named! {
    /// What an app's instances are paid for.
    Policy, "credit policy":
    /// Run time and peak speed, normalised over versions and hosts. BOINC calls it CreditNew.
    New = "new",
    /// Run time and peak speed as they are.
    RunTime = "runtime",
    /// What the submitter said.
    Fixed = "fixed",
    None = "none",
}

/// How an app pays. Like [`Reckoning`] it is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub policy: Policy,
    /// The most that one instance earns.
    pub ceiling: Option<f64>,
    /// A host's statistics count only while it has ten valid instances in a row.
    pub host_scale_check: bool,
}

impl Default for Terms {
    fn default() -> Terms {
        Terms { policy: Policy::New, ceiling: Some(73e6), host_scale_check: false }
    }
}

/// One entry of the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub instance: InstanceKey,
    pub app: AppId,
    pub version: Option<VersionId>,
    pub host: HostId,
    pub user: UserId,
    pub amount: f64,
    /// Seconds from sending to report. Absent for a trickle.
    pub turnaround: Option<f64>,
    pub reckoning: Reckoning,
}

/// How a grant came about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reckoning {
    pub basis: Basis,
    /// What the job was expected to earn.
    pub expected: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    /// What it would have been, if the app's ceiling cut it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_ceiling: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The quorum's claims, each weighing less the further it lies from what was expected.
    Claims,
    /// What was expected, since no claim could be used.
    Expected,
    /// The quorum's claims, the lower weighing more. Only older entries have it.
    RunTimes,
    /// The instance's own claim.
    OwnClaim,
    /// As much of its own claim as the other claims and its host's record support.
    Supported,
    Fixed,
    Unpaid,
    /// What the canonical instance was granted before this one came.
    Late,
    /// Run time that a running task reported.
    Trickle,
    /// What BOINC granted, before the project moved.
    Imported,
}

/// What claims for one app are measured against.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub norms: Norms,
    /// At least those of the hosts whose instances are judged.
    pub records: BTreeMap<RecordKey, Record>,
}

impl Statistics {
    pub fn note(&mut self, event: &Event, project_quota: u32) {
        let record = self.records.entry(event.key.clone()).or_default();
        record.note(event.kind, project_quota);
        // Once hosts are scaled, one must not escape that by making only claims that give no sample.
        if let EventKind::Valid { outlying_pfc: Some(pfc), .. } = event.kind
            && event.key.version.is_none_or(|version| self.norms.measured_pfc(version).is_some())
        {
            record.pfc.add(pfc, Smoothing::HOST);
        }
        if let EventKind::Valid { sample: Some(sample), .. } = event.kind
            && let Some((version, pfc)) = event.key.version.zip(sample.pfc)
        {
            self.norms.add_sample(version, pfc);
        }
    }
}
