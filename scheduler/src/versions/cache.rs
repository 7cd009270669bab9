//! Caches each version's usage, speed and granted resources on the host, which hold for the whole request.

use super::candidates::versions_for;
use super::matching::{match_anonymous_version, match_project_version};
use super::shaping::grant_resources;
use super::{CandidateVersion, VersionMatch, VersionQuery};
use crate::request::{RequestInputs, RequestState};
use crate::{Queue, Refusal};
use muster_model::App;
use muster_protocol::{Resource, SubmissionId, VersionId};
use muster_validator::{HostClass, Shape};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CandidateKey {
    Project(VersionId),
    Anonymous(usize),
}

impl CandidateKey {
    fn of(candidate: CandidateVersion<'_>) -> CandidateKey {
        match candidate {
            CandidateVersion::Project(version) => CandidateKey::Project(version.id),
            CandidateVersion::Anonymous(index, _) => CandidateKey::Anonymous(index),
        }
    }
}

#[derive(Default)]
pub(crate) struct VersionCache {
    /// Each version at the size that its plan class gives, before it is fitted to what a submission asks for.
    unshaped: BTreeMap<CandidateKey, Result<VersionMatch, Refusal>>,
    /// Each version as it is fitted to `submission`. Only one submission's are kept, because a request may try them all.
    granted: BTreeMap<CandidateKey, Result<Arc<VersionMatch>, Refusal>>,
    submission: Option<SubmissionId>,
}

impl VersionCache {
    /// Returns the version as this host would run it for the jobs of the query's queue.
    pub(crate) fn granted(
        &mut self,
        inputs: &RequestInputs<'_>,
        state: &RequestState,
        query: &VersionQuery<'_>,
        candidate: CandidateVersion<'_>,
    ) -> Result<Arc<VersionMatch>, Refusal> {
        let VersionQuery { app, queue, .. } = *query;
        if self.submission.replace(queue.submission) != Some(queue.submission) {
            self.granted.clear();
        }
        let key = CandidateKey::of(candidate);
        if let Some(known) = self.granted.get(&key) {
            return known.clone();
        }
        let granted = self.unshaped(inputs, state, app, candidate).clone().and_then(|unshaped| {
            let scaling = queue.attributes.shape.as_ref().filter(|shape| shape.scales_with_gpus());
            let main_gpu = scaling.and_then(|shape| self.main_gpu(inputs, state, app, queue, shape));
            grant_resources(inputs, state, main_gpu.as_ref().map(|(resource, _)| resource), queue, unshaped)
                .map(Arc::new)
        });
        self.granted.entry(key).or_insert(granted).clone()
    }

    fn unshaped(
        &mut self,
        inputs: &RequestInputs<'_>,
        state: &RequestState,
        app: &App,
        candidate: CandidateVersion<'_>,
    ) -> &Result<VersionMatch, Refusal> {
        self.unshaped.entry(CandidateKey::of(candidate)).or_insert_with(|| match candidate {
            CandidateVersion::Project(version) => match_project_version(inputs, state, app, version),
            CandidateVersion::Anonymous(_, version) => match_anonymous_version(inputs, state, app, version),
        })
    }

    /// Returns the type and count of the host's most numerous GPU, among those that suit the shape and the app.
    fn main_gpu(
        &mut self,
        inputs: &RequestInputs<'_>,
        state: &RequestState,
        app: &App,
        queue: &Queue,
        shape: &Shape,
    ) -> Option<(Resource, u32)> {
        let host = &inputs.effective_host;
        versions_for(app, queue)
            .filter(|version| app.is_live(version) && host.has_system_for(version))
            .filter_map(|version| {
                let matched = self.unshaped(inputs, state, app, CandidateVersion::Project(version)).as_ref().ok()?;
                let resource = &matched.usage.resource;
                let is_suited = shape.runs_on(resource) && !host.preferences.declines(resource);
                is_suited.then(|| (resource.clone(), state.budget.devices(resource)))
            })
            .max_by_key(|(resource, count)| (*count, Reverse(resource.clone())))
    }

    /// Returns the host's class, or `None` if the app has no version for the host's platforms or the host lacks the GPU
    /// that the queue's jobs need.
    pub(crate) fn host_class(
        &mut self,
        inputs: &RequestInputs<'_>,
        state: &RequestState,
        app: &App,
        queue: &Queue,
    ) -> Option<HostClass> {
        let shape = queue.attributes.shape.as_ref().filter(|shape| shape.gpu_type.is_some());
        let gpus = match shape {
            Some(shape) => Some(self.main_gpu(inputs, state, app, queue, shape)?),
            None => None,
        };
        let host = &inputs.effective_host;
        let platform = host.platforms.first()?;
        let has_version = versions_for(app, queue).any(|version| app.is_live(version) && host.has_system_for(version));
        has_version.then(|| HostClass { platform: platform.to_string(), cores: host.usable_cores, gpus })
    }
}
