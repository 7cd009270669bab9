//! Explains the scheduler's reasoning about one queue, for `muster explain` and the log. It decides nothing.

use crate::filters::version::VersionCheck;
use crate::request::{RequestInputs, RequestState};
use crate::versions::{SendPurpose, VersionCache, VersionQuery};
use crate::{InstanceOwner, Queue, Refusal, RequestContext, RoundContext, SchedulerCaller, filters};
use muster_model::App;
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{Resource, VersionId, VersionNumber};
use muster_validator::VersionKind;
use std::fmt;

/// How a host fares with one queue.
#[derive(Debug)]
pub struct Assessment {
    /// The version that the next instance would be sent with, ignoring who has had other instances of its job.
    pub verdict: Result<String, Refusal>,
    /// The user or host that may have only one instance of each of the queue's jobs.
    pub owner: Option<InstanceOwner>,
    /// The digest of the host's computer, if the computer is also limited to one instance of each job.
    pub computer: Option<i64>,
}

#[derive(Debug)]
pub struct VersionVerdict {
    /// The version's number, plan class and platform.
    pub version: String,
    pub verdict: Result<VersionRanking, Refusal>,
}

#[derive(Debug)]
pub struct VersionRanking {
    pub resource: Resource,
    pub ranking_flops: f64,
    pub samples: u64,
    pub random_factor: f64,
    pub runtime_flops: f64,
}

/// A copy of a request's state, which gives the verdicts on versions after the request has ended. A project has too
/// many pairs of a queue and a version to keep a verdict for each.
pub struct VersionAssessor {
    state: RequestState,
    seed: u64,
}

impl VersionAssessor {
    /// Returns how each version fares for the queue. The other arguments are those of the request that was copied.
    pub fn assess(
        &self,
        round: RoundContext<'_>,
        request: &SchedulerRequest,
        caller: &SchedulerCaller,
        queue: &Queue,
    ) -> Vec<VersionVerdict> {
        assess_versions(&RequestInputs::new(round, request, caller, self.seed), &self.state, queue)
    }
}

impl RequestContext<'_> {
    pub fn version_assessor(&self) -> VersionAssessor {
        VersionAssessor { state: self.state.clone(), seed: self.inputs.seed }
    }

    pub fn assess(&mut self, queue: &Queue) -> Assessment {
        self.assess_without(queue, Vec::new())
    }

    /// Assesses the queue as if its app had only versions of one kind.
    pub fn assess_kind(&mut self, queue: &Queue, kind: VersionKind) -> Assessment {
        let app = self.inputs.round.catalog.apps.get(&queue.app);
        let kinds = app.and_then(|app| app.version_kinds(self.inputs.config())).unwrap_or_default();
        let others = kinds.by_version.into_iter().filter(|&(_, other)| other != kind).map(|(id, _)| Some(id));
        self.assess_without(queue, others.chain([None]).collect())
    }

    fn assess_without(&mut self, queue: &Queue, excluded: Vec<Option<VersionId>>) -> Assessment {
        let owner = self.inputs.owner_in(queue);
        let computer = self.inputs.caller.host.fingerprint.origin.computer.filter(|_| self.inputs.separates(queue));
        let Some(app) = self.inputs.round.catalog.apps.get(&queue.app) else {
            return Assessment { verdict: Err(Refusal::AppDeprecated), owner, computer };
        };
        let query = VersionQuery { excluded, ..query_for(&self.inputs, app, queue) };
        let verdict = filters::host::check(&self.inputs, &self.state)
            .and_then(|()| filters::queue::check(&self.inputs, &self.state, &mut self.versions, app, queue))
            .and_then(|()| self.first_fit(&query));
        Assessment { verdict, owner, computer }
    }

    /// Returns the label of the first version that fits, trying the resources in the order in which they are filled.
    fn first_fit(&mut self, query: &VersionQuery<'_>) -> Result<String, Refusal> {
        let budget = &self.state.budget;
        let is_split = query.purpose == SendPurpose::Fill(None) && !budget.is_pooled();
        let resources = if is_split { budget.wanted_resources() } else { Vec::new() };
        let purposes = resources.iter().map(|resource| SendPurpose::Fill(Some(resource)));
        let mut nearest = None::<Refusal>;
        for purpose in purposes.chain(resources.is_empty().then_some(query.purpose)) {
            match self.choose_version(&VersionQuery { purpose, ..query.clone() }) {
                Ok((matched, _)) => {
                    return Ok(label(matched.version.number, &matched.version.plan_class, &matched.version.platform));
                }
                Err(refusal) => nearest = nearest.filter(|earlier| earlier.rank() > refusal.rank()).or(Some(refusal)),
            }
        }
        Err(nearest.unwrap_or(Refusal::NotRequested))
    }

    pub(super) fn log_versions(&mut self, queue: &Queue) {
        if self.inputs.config().logging.versions && self.logged_queues.insert(queue.id) {
            let versions = assess_versions(&self.inputs, &self.state, queue);
            let Assessment { verdict, .. } = self.assess(queue);
            let verdict =
                verdict.map_or_else(|refusal| format!("no version: {refusal}"), |winner| format!("{winner} wins"));
            let lines = versions.iter().map(ToString::to_string).chain([verdict]);
            self.outcome.log.extend(lines.map(|line| format!("batch {}: {line}", queue.batch)));
        }
    }
}

fn query_for<'a>(inputs: &RequestInputs<'_>, app: &'a App, queue: &'a Queue) -> VersionQuery<'a> {
    let is_assigned = queue.attributes.target.is_some() || inputs.is_non_cpu_intensive(app);
    VersionQuery::new(app, queue, if is_assigned { SendPurpose::Assigned } else { SendPurpose::Fill(None) })
}

fn assess_versions(inputs: &RequestInputs<'_>, state: &RequestState, queue: &Queue) -> Vec<VersionVerdict> {
    let Some(app) = inputs.round.catalog.apps.get(&queue.app) else { return Vec::new() };
    let query = query_for(inputs, app, queue);
    let mut cache = VersionCache::default();
    let mut verdicts = Vec::new();
    for candidate in query.all_candidates(inputs) {
        let version = label(candidate.number(), candidate.plan_class(), candidate.platform());
        let check = VersionCheck { inputs, state, query: &query, candidate };
        let verdict = filters::version::check(&check, &mut cache).map(|matched| VersionRanking {
            resource: matched.usage.resource.clone(),
            ranking_flops: matched.ranking_flops,
            samples: matched.samples,
            random_factor: matched.random_factor,
            runtime_flops: matched.flops,
        });
        verdicts.push(VersionVerdict { version, verdict });
    }
    verdicts
}

fn label(number: VersionNumber, plan_class: &str, platform: &str) -> String {
    format!("{number} {plan_class}{}({platform})", if plan_class.is_empty() { "" } else { " " })
}

impl fmt::Display for VersionVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.verdict {
            Err(refusal) => write!(f, "{}: {refusal}", self.version),
            Ok(VersionRanking { resource, ranking_flops, samples, random_factor, runtime_flops }) => write!(
                f,
                "{}: on the {resource}, ranks at {:.2} GFLOPS from {samples} samples, with a random factor of \
                 {random_factor:.2}; run times are estimated at {:.2} GFLOPS",
                self.version,
                ranking_flops / 1e9,
                runtime_flops / 1e9
            ),
        }
    }
}
