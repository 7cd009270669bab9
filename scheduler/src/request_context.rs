//! Serves one scheduler request: processes reports, reconciles the instances that the host holds, and chooses new ones.

use crate::budget::WorkBudget;
use crate::dispatch::QueuePosition;
use crate::limits::InProgress;
use crate::queue_order::QueueOrder;
use crate::records::HostAppVersions;
use crate::version_match::{CandidateKey, VersionMatch};
use crate::workload::Workload;
use crate::{Catalog, EffectiveHost, HeldInstance, InstanceOwner, Reason, Refusal, SchedulerCaller, WorkingSet};
use muster_config::Config;
use muster_model::{App, ProjectConfig};
use muster_protocol::reply::SchedulerReply;
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{InstanceKey, QueueId, Resource, SubmissionId, Time};
use muster_validator::{HostAppVersion, HostAppVersionKey};
use rand::rngs::{StdRng, Xoshiro256PlusPlus};
use rand::{Rng, RngExt, SeedableRng};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// Caps the refusals kept, which bounds the memory and time spent on a walk over very many refused queues.
const MAX_REFUSALS: usize = 64;
const MAX_REQUEST_DELAY: Duration = Duration::from_secs(2 * 86_400);

/// The context that all the requests of a round share.
#[derive(Clone, Copy)]
pub struct RoundContext<'a> {
    pub project_config: &'a ProjectConfig,
    pub catalog: &'a Catalog,
    pub code_sign_key: &'a str,
    pub now: Time,
}

/// What the server has on record of a host's work.
#[derive(Clone, Copy, Default)]
pub struct HostHistory<'a> {
    pub held: &'a [HeldInstance],
    pub records: &'a [(HostAppVersionKey, HostAppVersion)],
}

/// The state of one scheduler request while it is being served.
pub struct RequestContext<'a> {
    pub(crate) round: RoundContext<'a>,
    pub(crate) request: &'a SchedulerRequest,
    pub(crate) caller: &'a SchedulerCaller,
    pub(crate) effective_host: EffectiveHost<'a>,
    pub(crate) rng: StdRng,
    seed: u64,

    pub(crate) budget: WorkBudget,
    pub(crate) in_progress: InProgress,
    pub(crate) records: HostAppVersions,
    pub(crate) workload: Option<Workload>,
    pub(crate) sticky_files: HashSet<String>,
    pub(crate) matches: BTreeMap<CandidateKey, Result<Arc<VersionMatch>, Refusal>>,
    pub(crate) granted_matches: BTreeMap<(SubmissionId, CandidateKey), Result<Arc<VersionMatch>, Refusal>>,

    pub(crate) queue_order: QueueOrder,
    pub(crate) position: QueuePosition,
    pub(crate) refusals: Vec<Reason>,
    pub(crate) logged_queues: HashSet<QueueId>,
    pub(crate) outcome: RequestOutcome,
}

/// The outcome of a request: the reply, and the changes to store.
#[derive(Debug, Default)]
pub struct RequestOutcome {
    pub reply: SchedulerReply,
    /// The stderr to store for each accepted report.
    pub stderr: Vec<(InstanceKey, String)>,
    /// The host's per-version records that changed.
    pub records: Vec<(HostAppVersionKey, HostAppVersion)>,
    /// Why requested work was not sent, with the deciding reason first.
    pub reasons: Vec<Reason>,
    /// The queues that gave no work because of what the host or its user holds or has had.
    pub history_refusals: BTreeMap<QueueId, Refusal>,
    /// Whether the host holds a reservation from now on.
    pub reserved: bool,
    /// Whether the host was considered for work, which ends any other reservation that it held.
    pub was_considered: bool,
    /// The log lines that the debug options ask for.
    pub log: Vec<String>,
}

impl RoundContext<'_> {
    /// Returns the user or host that may have only one instance of each ordinary job, if the project has such a rule.
    pub(crate) fn owner(&self, caller: &SchedulerCaller) -> Option<InstanceOwner> {
        let options = &self.project_config.config.dispatch;
        let by_user = options.one_per_user.then_some(InstanceOwner::User(caller.user.id));
        by_user.or(options.one_per_host.then_some(InstanceOwner::Host(caller.host.id)))
    }

    /// Whether the instances of a job are kept to different computers and networks. An admin who lets one host have
    /// several instances of a job has chosen otherwise.
    pub fn separates_replicas(&self) -> bool {
        let config = &self.project_config.config;
        config.is_public() && (config.dispatch.one_per_user || config.dispatch.one_per_host)
    }

    /// Returns the user and host whose cursors a request may read.
    pub fn owners(&self, caller: &SchedulerCaller) -> impl Iterator<Item = InstanceOwner> + use<> {
        let queues = &self.catalog.queues;
        let owner = self.owner(caller);
        let by_host =
            self.separates_replicas() || !queues.by_target.is_empty() || (owner.is_none() && queues.has_shaped);
        owner.into_iter().chain(by_host.then_some(InstanceOwner::Host(caller.host.id)))
    }

    pub fn effective_host<'r>(&self, request: &'r SchedulerRequest, caller: &SchedulerCaller) -> EffectiveHost<'r> {
        let options = &self.project_config.config.dispatch;
        let catalog = self.catalog;
        EffectiveHost::new(request, &caller.user.settings, caller.venue(), options, &catalog.speeds, |platform| {
            catalog.platforms.contains(platform)
        })
    }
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
        let options = &round.project_config.config.dispatch;
        let effective_host = round.effective_host(request, caller);
        let mut in_progress = InProgress::default();
        history.held.iter().for_each(|held| in_progress.add(&held.resource_use));
        let buffer_seconds = effective_host.computing.buffer_days * 86_400.0;
        let workload = request.workload.as_ref().filter(|_| options.simulate_workload);
        RequestContext {
            round,
            request,
            caller,
            seed: rng.random(),
            rng: StdRng::from_rng(rng),
            budget: WorkBudget::new(request, &effective_host, options),
            in_progress,
            records: HostAppVersions::new(history.records),
            workload: workload
                .map(|queued| Workload::new(queued, effective_host.capacity.cores, buffer_seconds, round.now)),
            sticky_files: request.sticky_files.iter().cloned().collect(),
            effective_host,
            matches: BTreeMap::new(),
            granted_matches: BTreeMap::new(),
            queue_order: QueueOrder::default(),
            position: QueuePosition::default(),
            refusals: Vec::new(),
            logged_queues: HashSet::new(),
            outcome: RequestOutcome::default(),
        }
    }

    /// Does everything except choose new instances. `stock` must hold the jobs that [`RequestContext::jobs_needed`] named.
    pub fn begin(&mut self, held: &[HeldInstance], working_set: &mut WorkingSet) {
        let missed_a_reply = self.process_reports(held, working_set);
        self.abort_unwanted(held, working_set);
        self.add_warnings();
        if let Err(refusal) = self.check_gate() {
            let is_lasting = !matches!(refusal, Refusal::Closed | Refusal::Ended);
            if is_lasting || self.budget.is_work_requested() {
                self.refuse(None, None, refusal);
            }
            return;
        }
        self.recover_lost(held, missed_a_reply, working_set);
        let wants_work = self.budget.is_work_requested()
            || (self.has_non_cpu_intensive_apps() && !self.request.demands.refuses_work);
        if wants_work && self.outcome.reply.instances.is_empty() {
            let since = self.caller.previous_contact.map_or(Duration::MAX, |previous| self.round.now.since(previous));
            match self.config().host_filter.min_send_interval {
                _ if self.in_progress.has_exclusive() => self.refuse(None, None, Refusal::HoldsExclusive),
                _ if self.asks_only_for_unreserved(working_set) => self.refuse(None, None, Refusal::Reserved),
                interval if since >= interval => {
                    self.outcome.was_considered = true;
                    self.start_queue_order(self.reserved_for(working_set));
                }
                // This request restarts the interval, so the host must wait for all of it.
                interval => self.refuse(None, None, Refusal::TooSoon { wait_seconds: interval.as_secs_f64() }),
            }
        }
    }

    pub fn finish(mut self) -> RequestOutcome {
        let config = self.config();
        let request = self.request;
        self.outcome.reply.resources_without_apps = self.resources_without_apps();
        let reply = &mut self.outcome.reply;
        reply.account =
            Some(self.caller.describe_for_reply(request, self.effective_host.has_stale_preferences, self.round.now));
        reply.client_version = request.profile.client_version;
        reply.flags = config.client_flags.clone();
        reply.flags.extend(config.dispatch.simulate_workload.then_some("send_full_workload"));
        reply.send_code_sign_key = request.code_sign_key.is_none();
        reply.acknowledge_trickles = !request.trickles.is_empty();
        reply.next_rpc_delay = config.next_rpc_delay;
        let interval = config.host_filter.min_send_interval;
        if !interval.is_zero() {
            // The delay is a little longer than the interval, so that the next request is not refused as just too
            // early.
            reply.request_delay = (interval + (interval / 100).max(Duration::from_secs(1))).min(MAX_REQUEST_DELAY);
        }
        self.explain_refusals();
        RequestOutcome { records: self.records.into_changed(), ..self.outcome }
    }

    /// Returns the host's resources that no version uses. The list is left empty if it would name every resource, which
    /// a client ignores, and on the anonymous platform, which has no use for it.
    fn resources_without_apps(&self) -> Vec<Resource> {
        let catalog = self.round.catalog;
        let classes = &self.round.project_config.classes;
        // A deprecated version may still be needed by a job that is committed to it.
        let is_still_needed = |resource| {
            let committing = catalog.apps.values().filter(|app| app.settings.homogeneous_app_version);
            committing.flat_map(|app| &app.versions).any(|version| classes.uses(&version.plan_class, resource))
        };
        let (supported, unsupported): (Vec<_>, Vec<_>) = self
            .budget
            .resources()
            .partition(|&resource| catalog.has_version_for(resource, classes) || is_still_needed(resource));
        unsupported.into_iter().filter(|_| !supported.is_empty() && !self.effective_host.anonymous).cloned().collect()
    }

    pub(crate) fn config(&self) -> &'a Config {
        &self.round.project_config.config
    }

    /// Returns a random generator for one subject. Every call for that subject within a request gives the same numbers,
    /// so that inspecting a decision does not change it.
    pub(crate) fn rng_for(&self, subject: i64) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seed ^ subject.cast_unsigned())
    }

    pub(crate) fn refuse(&mut self, resource: Option<&Resource>, app: Option<&App>, refusal: Refusal) {
        let reason = Reason::new(resource, app.map(|app| app.name.as_str()), refusal);
        if self.refusals.contains(&reason) {
            return;
        }
        if self.refusals.len() == MAX_REFUSALS {
            self.refusals.sort_by_key(|reason| std::cmp::Reverse(reason.refusal.rank()));
            self.refusals.truncate(MAX_REFUSALS / 2);
        }
        self.refusals.push(reason);
    }
}
