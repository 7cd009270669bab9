//! Works out what a queue's jobs would get on one host, for a [`crate::HostSurvey`].

use crate::filters::version::VersionCheck;
use crate::versions::{CandidateVersion, SendPurpose, VersionQuery};
use crate::{Constraint, HostFit, Queue, Refusal, RequestContext, Shortfall, filters};
use muster_model::App;
use muster_validator::HostClass;

impl RequestContext<'_> {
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
