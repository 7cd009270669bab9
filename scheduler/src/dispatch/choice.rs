//! Chooses the app version for a job. Only each version's usage and speed on the host are cached. Whatever can change
//! within a request is tested again for each choice.

use crate::filters::partners::check_partners;
use crate::filters::separation::SeparationBlock;
use crate::filters::version::VersionCheck;
use crate::versions::{CandidateVersion, SendPurpose, VersionMatch, VersionQuery};
use crate::{Refusal, RequestContext, WorkingSet, filters};
use muster_validator::Job;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// A chosen version, and the time until the instance's deadline.
pub(super) type VersionChoice = (Arc<VersionMatch>, Duration);

impl RequestContext<'_> {
    /// Returns the fastest version that passes the filters, preferring versions for a resource that the host asked for.
    /// If there is none, returns the refusal that came nearest to success.
    pub(super) fn choose_version(&mut self, query: &VersionQuery<'_>) -> Result<VersionChoice, Refusal> {
        let RequestContext { inputs, state, versions, .. } = self;
        let classes = inputs.round.classes();
        // A version is ranked by whether its resource is wanted, and then by its speed.
        let mut best: Option<((bool, f64), VersionChoice)> = None;
        let mut nearest: Option<Refusal> = None;
        for candidate in query.candidates(inputs) {
            if let (Some((_, (chosen, _))), CandidateVersion::Project(version)) = (&best, candidate)
                && inputs.config().dispatch.prefer_primary_platform
                && chosen.version.platform != version.platform
            {
                break;
            }
            if matches!(query.purpose, SendPurpose::Fill(Some(resource)) if !candidate.runs_on(resource, classes)) {
                continue;
            }
            let check = VersionCheck { inputs, state, query, candidate };
            let matched = filters::version::check(&check, versions);
            match matched.and_then(|matched| Ok((filters::instance::check(&check, &matched)?, matched))) {
                Ok((time, matched)) => {
                    let rank = (state.budget.wants(Some(&matched.usage.resource)), matched.rank());
                    best = best.filter(|(earlier, _)| *earlier >= rank).or(Some((rank, (matched, time))));
                }
                Err(refusal) => nearest = nearest.filter(|earlier| earlier.rank() >= refusal.rank()).or(Some(refusal)),
            }
        }
        let nearest = nearest.filter(|refusal| *refusal != Refusal::VersionRetired);
        best.map(|(_, choice)| choice).ok_or_else(|| nearest.unwrap_or_else(|| self.no_version_refusal(query)))
    }

    /// Returns `choice` if its answer to the job could be checked, or else the host's next best version whose answer
    /// could.
    pub(super) fn choose_comparable(
        &mut self,
        query: &VersionQuery<'_>,
        job: &Job,
        choice: VersionChoice,
        working_set: &WorkingSet,
    ) -> Result<VersionChoice, SeparationBlock> {
        let check = |context: &Self, (matched, _): &VersionChoice| {
            check_partners(&context.inputs, &context.state, query, job, &matched.key, working_set)
        };
        let block = match check(self, &choice) {
            Ok(()) => return Ok(choice),
            Err(block @ SeparationBlock::Unloaded(_)) => return Err(block),
            Err(block) => block,
        };
        let mut query =
            VersionQuery { jobs: job.id.0..=job.id.0, excluded: vec![choice.0.key.version], ..query.clone() };
        while let Ok(next) = self.choose_version(&query) {
            match check(self, &next) {
                Ok(()) => return Ok(next),
                Err(block @ SeparationBlock::Unloaded(_)) => return Err(block),
                Err(_) => query.excluded.push(next.0.key.version),
            }
        }
        Err(block)
    }

    /// Returns the refusal that explains why there was no version to consider.
    fn no_version_refusal(&self, query: &VersionQuery<'_>) -> Refusal {
        let classes = self.inputs.round.classes();
        let candidates = || query.candidates(&self.inputs);
        let live = || candidates().filter(|candidate| candidate.is_live(query.app));
        let has_device = |candidate: CandidateVersion<'_>| {
            self.state.budget.resources().any(|resource| candidate.runs_on(resource, classes))
        };
        if query.queue.lane.version.is_some() {
            if candidates().any(has_device) { Refusal::NotRequested } else { Refusal::BoundToOtherVersion }
        } else if live().next().is_none() && self.inputs.effective_host.anonymous {
            Refusal::NoAnonymousVersion
        } else if live().next().is_none() {
            Refusal::NoPlatform { platform: self.inputs.effective_host.primary_platform().into() }
        } else if live().any(has_device) {
            Refusal::NoVersionForResource { needs: Vec::new() }
        } else {
            let resource = |candidate| match candidate {
                CandidateVersion::Project(version) => classes.resource(&version.plan_class),
                CandidateVersion::Anonymous(_, version) => version.coprocessor.clone().map(|(resource, _)| resource),
            };
            let needs: BTreeSet<_> = live().filter_map(resource).collect();
            Refusal::NoVersionForResource { needs: Vec::from_iter(needs) }
        }
    }
}
