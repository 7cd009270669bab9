//! Computes credit: each valid instance's claim, the grants that follow from a quorum's claims, and the totals.

mod claim;
mod grant;
mod pfc_stats;
mod run_time;
mod totals;
mod trickle;

pub use claim::{ClaimLimit, CreditClaim};
pub use pfc_stats::{PfcStats, Processor};
pub use totals::CreditTotals;

use crate::{Divergences, Event, EventKind, HostAppVersion, HostAppVersionKey, Smoothing};
use muster_protocol::{AppId, HostId, InstanceKey, UserId, VersionId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const SECONDS_PER_DAY: f64 = 86_400.0;
/// A day at one GFLOPS earns 200 credits.
pub const CREDIT_PER_FLOP: f64 = 200.0 / (SECONDS_PER_DAY * 1e9);

named! {
    /// What an app's instances are paid for.
    Policy, "credit policy":
    /// Run time and peak speed, normalised over versions and hosts. BOINC calls it CreditNew.
    New = "new",
    /// Run time and peak speed as they are.
    RunTime = "runtime",
    /// The amount that the submitter specified.
    Fixed = "fixed",
    None = "none",
}

/// An app's credit settings. Like [`CreditBreakdown`] they are stored as JSON, so their keys are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CreditSettings {
    pub policy: Policy,
    /// The most credit that one instance can earn.
    pub ceiling: Option<f64>,
    /// A host's statistics count only while it has ten valid instances in a row.
    pub host_scale_check: bool,
}

impl Default for CreditSettings {
    fn default() -> CreditSettings {
        CreditSettings { policy: Policy::New, ceiling: Some(73e6), host_scale_check: false }
    }
}

/// One entry of the credit ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct CreditGrant {
    pub instance: InstanceKey,
    pub app: AppId,
    pub version: Option<VersionId>,
    pub host: HostId,
    pub user: UserId,
    pub amount: f64,
    /// Seconds from sending to report. Absent for a trickle.
    pub turnaround: Option<f64>,
    pub breakdown: CreditBreakdown,
}

/// How a grant was computed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CreditBreakdown {
    pub basis: CreditBasis,
    /// What the job was expected to earn.
    pub expected: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<CreditClaim>,
    /// The amount before the app's ceiling, if the ceiling reduced it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_ceiling: Option<f64>,
}

/// Where the amount of a grant comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CreditBasis {
    /// A mean of the quorum's claims, in which claims further from the expected credit weigh less.
    Claims,
    /// The expected credit, because no claim could be used.
    Expected,
    /// A mean of the quorum's claims, in which lower claims weigh more. Only older entries have this basis.
    RunTimes,
    /// The instance's own claim.
    OwnClaim,
    /// As much of the instance's claim as the other claims and its host's statistics support.
    #[serde(rename = "supported")]
    CappedByEvidence,
    Fixed,
    Unpaid,
    /// The credit of the canonical instance, which was chosen before this instance was reported.
    Late,
    /// Run time that a running instance reported in a trickle message.
    Trickle,
    /// Credit that BOINC granted before the project was imported.
    Imported,
}

/// The statistics against which one app's claims are measured, and the others that its verdicts update.
#[derive(Clone, Debug, Default)]
pub struct CreditStatistics {
    pub pfc_stats: PfcStats,
    pub divergences: Divergences,
    /// Per-host statistics. They must include the hosts whose instances are being validated.
    pub host_app_versions: BTreeMap<HostAppVersionKey, HostAppVersion>,
}

impl CreditStatistics {
    pub fn apply(&mut self, event: &Event, project_quota: u32) {
        let host_stats = self.host_app_versions.entry(event.key.clone()).or_default();
        host_stats.apply(event.kind, project_quota);
        // Once hosts are scaled, a host must not escape scaling by making only claims that give no sample.
        if let EventKind::Valid { outlying_pfc: Some(pfc), .. } = event.kind
            && event.key.version.is_none_or(|version| self.pfc_stats.measured_pfc(version).is_some())
        {
            host_stats.pfc.add(pfc, Smoothing::HOST);
        }
        if let EventKind::Valid { sample: Some(sample), .. } = event.kind
            && let Some((version, pfc)) = event.key.version.zip(sample.pfc)
        {
            self.pfc_stats.add_sample(version, pfc);
        }
    }
}
