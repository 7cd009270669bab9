//! Works out what a queue's jobs would get on one host, for a [`crate::HostSurvey`] and other what-if questions.

use crate::filters::steadiness::restart_risk;
use crate::filters::version::VersionCheck;
use crate::versions::{CandidateVersion, SendPurpose, VersionMatch, VersionQuery};
use crate::{Constraint, HostFit, Queue, Refusal, RequestContext, Shortfall, SteadyHost, filters};
use muster_model::App;
use muster_protocol::VersionId;
use muster_protocol::reply::AppVersion;
use muster_validator::HostClass;
use std::sync::Arc;

/// The most jobs that a host is believed to run at once before it has been seen to.
const MAX_CLAIMED_SLOTS: u64 = 64;

/// A version as one host would run it for a queue's jobs.
pub struct VersionOffer {
    /// `None` on the anonymous platform.
    pub id: Option<VersionId>,
    pub version: Arc<AppVersion>,
    pub memory: u64,
    pub time_limit: Option<f64>,
}

impl RequestContext<'_> {
    /// Returns the fastest version that suits this host, whatever its quotas, its free space and any pause.
    pub fn best_version(&mut self, app: &App, queue: &Queue) -> Result<VersionOffer, Refusal> {
        let query = VersionQuery::new(app, queue, SendPurpose::Assigned);
        let mut best: Option<Arc<VersionMatch>> = None;
        let mut nearest: Option<Refusal> = None;
        for candidate in query.all_candidates(&self.inputs) {
            let check = VersionCheck { inputs: &self.inputs, state: &self.state, query: &query, candidate };
            match filters::version::check_suitability(&check, &mut self.versions) {
                Ok(matched) => best = best.filter(|best| best.ranking_flops >= matched.ranking_flops).or(Some(matched)),
                Err(refusal) => nearest = nearest.filter(|earlier| earlier.rank() >= refusal.rank()).or(Some(refusal)),
            }
        }
        let no_platform = || Refusal::NoPlatform { platform: self.inputs.effective_host.primary_platform().into() };
        let VersionMatch { key, version, grant, .. } = &*best.ok_or_else(|| nearest.unwrap_or_else(no_platform))?;
        Ok(VersionOffer {
            id: key.version,
            version: version.clone(),
            memory: grant.memory,
            time_limit: grant.time_limit,
        })
    }

    /// Returns what one of the queue's jobs would get on this host, ignoring the host's current work.
    pub fn evaluate_fit(&mut self, app: &App, queue: &Queue) -> Result<HostFit, Shortfall> {
        let query = VersionQuery::new(app, queue, SendPurpose::Assigned);
        let mut nearest = Shortfall { constraint: Constraint::Platform, amounts: None, example: None };
        let mut best: Option<(f64, HostFit)> = None;
        for candidate in query.candidates(&self.inputs) {
            let check = VersionCheck { inputs: &self.inputs, state: &self.state, query: &query, candidate };
            let fit = filters::version::check_suitability(&check, &mut self.versions)
                .and_then(|matched| filters::instance::fits_in_memory(&check, &matched).map(|()| matched));
            match fit {
                Ok(matched) if best.is_none_or(|(best_flops, _)| best_flops < matched.ranking_flops) => {
                    let cores = matched.usage.cores;
                    let gpus = matched.usage.devices;
                    let charged_cores = matched.grant.cores;
                    let charged_gpus = matched.grant.devices;
                    best = Some((matched.ranking_flops, HostFit { cores, gpus, charged_cores, charged_gpus }));
                }
                Err(refusal) if candidate.is_live(app) => {
                    let refusal =
                        if self.is_for_other_device(candidate, queue) { Refusal::UnsuitedToShape } else { refusal };
                    nearest = std::cmp::max_by_key(nearest, Shortfall::of(refusal), Shortfall::rank)
                }
                _ => {}
            }
        }
        best.map(|(_, fit)| fit).ok_or(nearest)
    }

    /// Describes this host as a steady one, if it could be sent the queue's jobs and is known to stay on for long enough.
    pub fn as_steady_host(&mut self, queue: &Queue) -> Option<SteadyHost> {
        self.inputs.request.host_state.session_seconds?;
        let app = self.inputs.round.catalog.apps.get(&queue.app)?;
        filters::host::check(&self.inputs, &self.state).ok()?;
        filters::queue::check(&self.inputs, &self.state, &mut self.versions, app, queue).ok()?;
        let (matched, _) = self.choose_version(&VersionQuery::new(app, queue, SendPurpose::Fill(None))).ok()?;
        let resource = &matched.usage.resource;
        let devices = if resource.is_cpu() {
            self.inputs.effective_host.usable_cores
        } else {
            self.state.budget.devices(resource)
        };
        restart_risk(&self.inputs, queue, &matched).is_none().then(|| SteadyHost {
            owner: self.inputs.owner_in(queue),
            origin: self.inputs.caller.host.fingerprint.origin,
            slots: ((f64::from(devices) / matched.resource_units()) as u64).clamp(1, MAX_CLAIMED_SLOTS),
            running: None,
        })
    }

    /// Whether the version uses a device that the queue's jobs did not ask for. The reason why a host cannot use such a
    /// version says nothing about the request.
    fn is_for_other_device(&self, candidate: CandidateVersion<'_>, queue: &Queue) -> bool {
        let (CandidateVersion::Project(version), Some(shape)) = (candidate, &queue.attributes.shape) else {
            return false;
        };
        self.inputs.round.classes().resource(&version.plan_class).is_some_and(|resource| !shape.runs_on(&resource))
    }

    /// Returns the host's class, or `None` if the app has no version for the host's platforms or the host lacks the GPU
    /// that the queue's jobs need.
    pub fn class_for(&mut self, app: &App, queue: &Queue) -> Option<HostClass> {
        self.versions.host_class(&self.inputs, &self.state, app, queue)
    }
}
