//! Pays each instance for its own run time, as far as other evidence supports its report.
//!
//! When two claims differ, they do not show which is false. So one claim can only support another. The higher claim is
//! judged by its host's statistics, or else by which of the two is nearer to the usual run time.

use super::claim::MAX_HOST_SCALE;
use super::grant::deviation;
use super::{CREDIT_PER_FLOP, CreditBasis, CreditSettings, CreditStatistics};
use crate::{Instance, InstanceState, Job};

/// What one instance says about the size of its job.
struct SizeEvidence {
    claim: f64,
    /// The usual claim for this job with the instance's version.
    typical: f64,
    /// Whether `typical` comes from validated instances, and not only from the submitter's estimate.
    is_typical_measured: bool,
    host_scale: Option<f64>,
}

impl SizeEvidence {
    /// The job's size as a multiple of the usual, corrected for what the host habitually claims.
    fn size(&self) -> f64 {
        self.claim * self.host_scale.unwrap_or(1.0) / self.typical
    }
}

impl Job {
    /// Returns the credit of instance `number`. `valid` lists the instances that have just been found valid.
    pub(super) fn run_time_credit(
        &self,
        number: u32,
        valid: &[u32],
        settings: &CreditSettings,
        statistics: &CreditStatistics,
    ) -> Option<(CreditBasis, f64)> {
        let evidence = self.evidence(number, settings, statistics)?;
        let is_valid = |instance: &&Instance| instance.state == InstanceState::Valid;
        let already_valid = self.current_instances().iter().filter(is_valid).map(|instance| instance.number);
        let others = valid.iter().copied().chain(already_valid).filter(|&other| other != number);
        let sizes = others.filter_map(|other| self.evidence(other, settings, statistics)).map(|other| other.size());
        let supported_size = match sizes.reduce(f64::max) {
            None => evidence.size(),
            Some(other) if evidence.host_scale.is_some() || deviation(evidence.size(), 1.0) < deviation(other, 1.0) => {
                other.max(evidence.size())
            }
            Some(other) if evidence.is_typical_measured => other.max(1.0),
            Some(other) => other,
        };
        if supported_size >= evidence.claim / evidence.typical {
            return Some((CreditBasis::OwnClaim, evidence.claim));
        }
        Some((CreditBasis::CappedByEvidence, supported_size * evidence.typical))
    }

    fn evidence(&self, number: u32, settings: &CreditSettings, statistics: &CreditStatistics) -> Option<SizeEvidence> {
        let assignment = self.instance(number)?.assignment.as_ref()?;
        let measured_pfc = assignment.version.and_then(|version| statistics.pfc_stats.rough_pfc(version));
        let typical_pfc = measured_pfc.unwrap_or(statistics.pfc_stats.typical_pfc());
        Some(SizeEvidence {
            claim: self.claim(number, settings, statistics)?.credit,
            typical: CREDIT_PER_FLOP * self.cost.fpops_estimate * typical_pfc,
            is_typical_measured: measured_pfc.is_some(),
            host_scale: self.host_scale(assignment, settings, statistics).map(|scale| scale.min(MAX_HOST_SCALE)),
        })
    }
}
