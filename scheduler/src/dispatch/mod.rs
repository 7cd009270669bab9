//! Serves one scheduler request: processes reports, reconciles the instances that the host holds, and chooses new ones.

mod assessment;
mod assign;
mod choice;
mod fit;
mod groups;
mod held;
mod messages;
mod next_call;
mod queue_order;
mod reports;
mod score;
mod splitting;
mod walk;
mod warnings;

pub use assessment::{Assessment, VersionAssessor, VersionRanking, VersionVerdict};
pub use fit::VersionOffer;

use crate::request::{RequestInputs, RequestState};
use crate::versions::VersionCache;
use crate::{
    HeldInstance, HostHistory, QueueRef, Reason, Refusal, RequestOutcome, ReservationChange, RoundContext,
    SchedulerCaller, WorkingSet, filters,
};
use groups::{Holdings, OpenGroup};
use muster_protocol::Resource;
use muster_protocol::request::SchedulerRequest;
use queue_order::{DispatchStage, QueueOrder};
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};
use std::collections::HashSet;
use std::time::Duration;
use walk::QueuePosition;

const MAX_REQUEST_DELAY: Duration = Duration::from_secs(2 * 86_400);

/// Serves one request: call [`Self::begin`], then [`Self::fill`] until it needs nothing, then [`Self::finish`].
pub struct RequestContext<'a> {
    inputs: RequestInputs<'a>,
    state: RequestState,
    versions: VersionCache,
    /// The source of upload tokens.
    rng: StdRng,
    queue_order: QueueOrder,
    position: QueuePosition,
    /// The last stage that filled a resource and found any work.
    last_filled: Option<DispatchStage>,
    group: Option<OpenGroup>,
    holdings: Holdings,
    refusals: Vec<Reason>,
    logged_queues: HashSet<QueueRef>,
    outcome: RequestOutcome,
}

impl<'a> RequestContext<'a> {
    /// Prepares to serve a request. This changes nothing, so it can also be used to ask what would happen.
    pub fn new(
        round: RoundContext<'a>,
        request: &'a SchedulerRequest,
        caller: &'a SchedulerCaller,
        history: HostHistory<'_>,
        rng: &mut impl Rng,
    ) -> RequestContext<'a> {
        let inputs = RequestInputs::new(round, request, caller, rng.random());
        RequestContext {
            state: RequestState::new(&inputs, history),
            inputs,
            versions: VersionCache::default(),
            rng: StdRng::from_rng(rng),
            queue_order: QueueOrder::default(),
            position: QueuePosition::default(),
            last_filled: None,
            group: None,
            holdings: Holdings::default(),
            refusals: Vec::new(),
            logged_queues: HashSet::new(),
            outcome: RequestOutcome::default(),
        }
    }

    /// Does everything except choose new instances. The jobs that [`Self::jobs_needed`] named must be loaded, and so must
    /// the groups that [`Self::groups_needed`] named, with their jobs.
    pub fn begin(&mut self, held: &[HeldInstance], working_set: &mut WorkingSet) {
        let missed_a_reply = self.process_reports(held, working_set);
        self.learn_task_seconds(held, working_set);
        self.abort_unwanted(held, working_set);
        self.outcome.reply.messages.extend(warnings::warnings(&self.inputs));
        if let Err(refusal) = filters::host::check(&self.inputs, &self.state) {
            let is_lasting = !matches!(refusal, Refusal::Closed | Refusal::Ended);
            if is_lasting || self.state.budget.is_work_requested() {
                self.refuse(None, None, refusal);
            }
            return;
        }
        self.recover_lost(held, missed_a_reply, working_set);
        let wants_work = self.state.budget.is_work_requested()
            || (self.inputs.has_non_cpu_intensive_apps() && !self.inputs.request.demands.refuses_work);
        if !wants_work || !self.outcome.reply.instances.is_empty() {
            return;
        }
        if let Err(refusal) = filters::host::check_new_work(&self.inputs, &self.state, working_set) {
            return self.refuse(None, None, refusal);
        }
        let host = self.inputs.caller.host.id;
        let now = self.inputs.round.now;
        self.outcome.reservation = ReservationChange::release(working_set.reservations.get(&host).copied(), now);
        self.holdings = Holdings::new(held, working_set);
        self.start_queue_order(working_set.reserved_for(host, now));
    }

    pub fn finish(mut self) -> RequestOutcome {
        let config = self.inputs.config();
        let request = self.inputs.request;
        self.outcome.reply.resources_without_apps = self.resources_without_apps();
        let reply = &mut self.outcome.reply;
        let lacks_preferences = self.inputs.effective_host.has_stale_preferences;
        reply.account = Some(self.inputs.caller.describe_for_reply(request, lacks_preferences, self.inputs.round.now));
        reply.client_version = request.profile.client_version;
        reply.flags = config.client_flags.clone();
        reply.flags.extend(config.dispatch.simulate_workload.then_some("send_full_workload"));
        reply.send_code_sign_key = request.code_sign_key.is_none();
        reply.acknowledge_trickles = !request.trickles.is_empty();
        let interval = config.host_filter.min_send_interval;
        if !interval.is_zero() {
            // The delay is a little longer than the interval, so that the next request is not refused as just too
            // early.
            reply.request_delay = (interval + (interval / 100).max(Duration::from_secs(1))).min(MAX_REQUEST_DELAY);
        }
        self.explain_refusals();
        self.plan_next_call();
        RequestOutcome { records: self.state.records.into_changed(), ..self.outcome }
    }

    /// Returns how many devices of the resource the host's owner lets the client use.
    fn usable_devices(&self, resource: &Resource) -> u32 {
        if resource.is_cpu() { self.inputs.effective_host.usable_cores } else { self.state.budget.devices(resource) }
    }

    /// Returns the host's resources that no version uses. The list is left empty if it would name every resource, which
    /// a client ignores, and on the anonymous platform, which has no use for it.
    fn resources_without_apps(&self) -> Vec<Resource> {
        let catalog = self.inputs.round.catalog;
        let classes = self.inputs.round.classes();
        // A deprecated version may still be needed by a job that is committed to it.
        let is_still_needed = |resource| {
            let committing = catalog.apps.values().filter(|app| app.settings.homogeneous_app_version);
            committing.flat_map(|app| app.versions.plan_classes()).any(|class| classes.uses(class, resource))
        };
        let (supported, unsupported): (Vec<_>, Vec<_>) = self
            .state
            .budget
            .resources()
            .partition(|&resource| catalog.has_version_for(resource, classes) || is_still_needed(resource));
        if supported.is_empty() || self.inputs.effective_host.anonymous {
            return Vec::new();
        }
        unsupported.into_iter().cloned().collect()
    }
}
