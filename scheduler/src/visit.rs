//! Serves one scheduler request: processes reports, reconciles the instances that the host holds, and chooses new ones.

use crate::agenda::Agenda;
use crate::budget::Budget;
use crate::dispatch::Spot;
use crate::limits::InProgress;
use crate::offer::{Offer, OfferKey};
use crate::records::Records;
use crate::workload::Workload;
use crate::{Caller, Catalog, Facts, Held, Owner, Reason, Refusal, Stock};
use muster_config::Config;
use muster_model::{App, Rules};
use muster_protocol::reply::Reply;
use muster_protocol::request::Request;
use muster_protocol::{InstanceKey, QueueId, Resource, SubmissionId, Time};
use muster_validator::{Record, RecordKey};
use rand::rngs::{StdRng, Xoshiro256PlusPlus};
use rand::{Rng, RngExt, SeedableRng};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// Caps the refusals kept, which bounds the memory and time spent on a walk over very many refused queues.
const MOST_REFUSALS: usize = 64;
const LONGEST_DELAY: Duration = Duration::from_secs(2 * 86_400);

/// The context that all the requests of a round share.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub rules: &'a Rules,
    pub catalog: &'a Catalog,
    pub code_sign_key: &'a str,
    pub now: Time,
}

/// What the server has on record of a host's work.
#[derive(Clone, Copy, Default)]
pub struct History<'a> {
    pub held: &'a [Held],
    pub records: &'a [(RecordKey, Record)],
}

/// The state of one scheduler request while it is being served.
pub struct Visit<'a> {
    pub(crate) setting: Setting<'a>,
    pub(crate) request: &'a Request,
    pub(crate) caller: &'a Caller,
    pub(crate) facts: Facts<'a>,
    pub(crate) random: StdRng,
    seed: u64,

    pub(crate) budget: Budget,
    pub(crate) in_progress: InProgress,
    pub(crate) records: Records,
    pub(crate) workload: Option<Workload>,
    pub(crate) sticky_files: HashSet<String>,
    pub(crate) offers: BTreeMap<OfferKey, Result<Arc<Offer>, Refusal>>,
    pub(crate) tailored: BTreeMap<(SubmissionId, OfferKey), Result<Arc<Offer>, Refusal>>,

    pub(crate) agenda: Agenda,
    pub(crate) spot: Spot,
    pub(crate) refusals: Vec<Reason>,
    pub(crate) logged_queues: HashSet<QueueId>,
    pub(crate) served: Served,
}

/// The outcome of a request: the reply, and the changes to store.
#[derive(Debug, Default)]
pub struct Served {
    pub reply: Reply,
    /// The stderr to store for each accepted report.
    pub stderr: Vec<(InstanceKey, String)>,
    /// The host's per-version records that changed.
    pub records: Vec<(RecordKey, Record)>,
    /// Why requested work was not sent, with the deciding reason first.
    pub reasons: Vec<Reason>,
    /// The queues that gave no work because of what the host or its user holds or has had.
    pub had_before: BTreeMap<QueueId, Refusal>,
    /// Whether the host holds a reservation from now on.
    pub reserved: bool,
    /// Whether the host was considered for work, which ends any other reservation that it held.
    pub was_considered: bool,
    /// The log lines that the debug options ask for.
    pub log: Vec<String>,
}

impl Setting<'_> {
    /// Returns the user or host that may have only one instance of each ordinary job, if the project has such a rule.
    pub(crate) fn owner(&self, caller: &Caller) -> Option<Owner> {
        let options = &self.rules.config.dispatch;
        let by_user = options.one_per_user.then_some(Owner::User(caller.user.id));
        by_user.or(options.one_per_host.then_some(Owner::Host(caller.host.id)))
    }

    /// Whether the instances of a job are kept to different computers and networks. An admin who lets one host have
    /// several instances of a job has chosen otherwise.
    pub fn separates_replicas(&self) -> bool {
        let config = &self.rules.config;
        config.is_public() && (config.dispatch.one_per_user || config.dispatch.one_per_host)
    }

    /// Returns the user and host whose cursors a request may read.
    pub fn owners(&self, caller: &Caller) -> impl Iterator<Item = Owner> + use<> {
        let queues = &self.catalog.queues;
        let owner = self.owner(caller);
        let by_host =
            self.separates_replicas() || !queues.by_target.is_empty() || (owner.is_none() && queues.has_shaped);
        owner.into_iter().chain(by_host.then_some(Owner::Host(caller.host.id)))
    }

    pub fn facts<'r>(&self, request: &'r Request, caller: &Caller) -> Facts<'r> {
        let options = &self.rules.config.dispatch;
        let catalog = self.catalog;
        Facts::new(request, &caller.user.settings, caller.venue(), options, &catalog.speeds, |platform| {
            catalog.platforms.contains(platform)
        })
    }
}

impl<'a> Visit<'a> {
    /// Prepares to serve a request. This changes nothing, so it can also be used to ask what would happen.
    pub fn new(
        round: Setting<'a>,
        request: &'a Request,
        caller: &'a Caller,
        history: History<'_>,
        rng: &mut impl Rng,
    ) -> Visit<'a> {
        let options = &round.rules.config.dispatch;
        let effective_host = round.facts(request, caller);
        let mut in_progress = InProgress::default();
        history.held.iter().for_each(|held| in_progress.add(&held.tenancy));
        let buffer_seconds = effective_host.computing.buffer_days * 86_400.0;
        let workload = request.workload.as_ref().filter(|_| options.simulate_workload);
        Visit {
            setting: round,
            request,
            caller,
            seed: rng.random(),
            random: StdRng::from_rng(rng),
            budget: Budget::new(request, &effective_host, options),
            in_progress,
            records: Records::new(history.records),
            workload: workload
                .map(|queued| Workload::new(queued, effective_host.capacity.cores, buffer_seconds, round.now)),
            sticky_files: request.sticky_files.iter().cloned().collect(),
            facts: effective_host,
            offers: BTreeMap::new(),
            tailored: BTreeMap::new(),
            agenda: Agenda::default(),
            spot: Spot::default(),
            refusals: Vec::new(),
            logged_queues: HashSet::new(),
            served: Served::default(),
        }
    }

    /// Does everything except choose new instances. `stock` must hold the jobs that [`Visit::jobs_needed`] named.
    pub fn begin(&mut self, held: &[Held], working_set: &mut Stock) {
        let missed_a_reply = self.take_reports(held, working_set);
        self.abort_unwanted(held, working_set);
        self.warn();
        if let Err(refusal) = self.gate() {
            let is_lasting = !matches!(refusal, Refusal::Closed | Refusal::Ended);
            if is_lasting || self.budget.was_asked() {
                self.refuse(None, None, refusal);
            }
            return;
        }
        self.recover_lost(held, missed_a_reply, working_set);
        let wants_work = self.budget.was_asked() || (self.has_light_apps() && !self.request.demands.refuses_work);
        if wants_work && self.served.reply.tasks.is_empty() {
            let since = self.caller.previous_contact.map_or(Duration::MAX, |previous| self.setting.now.since(previous));
            match self.config().gate.min_send_interval {
                _ if self.in_progress.has_exclusive() => self.refuse(None, None, Refusal::HoldsExclusive),
                _ if self.asks_past_reservation(working_set) => self.refuse(None, None, Refusal::Reserved),
                interval if since >= interval => {
                    self.served.was_considered = true;
                    self.draw_up_agenda(self.reserved_for(working_set));
                }
                // This request restarts the interval, so the host must wait for all of it.
                interval => self.refuse(None, None, Refusal::TooSoon { wait_seconds: interval.as_secs_f64() }),
            }
        }
    }

    pub fn finish(mut self) -> Served {
        let config = self.config();
        let request = self.request;
        self.served.reply.resources_without_apps = self.resources_without_apps();
        let reply = &mut self.served.reply;
        reply.visitor = Some(self.caller.introduce(request, self.facts.lacks_preferences, self.setting.now));
        reply.client_version = request.profile.client_version;
        reply.flags = config.client_flags.clone();
        reply.flags.extend(config.dispatch.simulate_workload.then_some("send_full_workload"));
        reply.send_code_sign_key = request.code_sign_key.is_none();
        reply.acknowledge_trickles = !request.trickles.is_empty();
        reply.next_call = config.next_call;
        let interval = config.gate.min_send_interval;
        if !interval.is_zero() {
            // The delay is a little longer than the interval, so that the next request is not refused as just too
            // early.
            reply.request_delay = (interval + (interval / 100).max(Duration::from_secs(1))).min(LONGEST_DELAY);
        }
        self.explain_refusals();
        Served { records: self.records.into_changed(), ..self.served }
    }

    /// Returns the host's resources that no version uses. The list is left empty if it would name every resource, which
    /// a client ignores, and on the anonymous platform, which has no use for it.
    fn resources_without_apps(&self) -> Vec<Resource> {
        let catalog = self.setting.catalog;
        let classes = &self.setting.rules.classes;
        // A deprecated version may still be needed by a job that is committed to it.
        let is_still_needed = |resource| {
            let committing = catalog.apps.values().filter(|app| app.settings.homogeneous_app_version);
            committing.flat_map(|app| &app.versions).any(|version| classes.uses(&version.plan_class, resource))
        };
        let (supported, unsupported): (Vec<_>, Vec<_>) = self
            .budget
            .resources()
            .partition(|&resource| catalog.has_version_for(resource, classes) || is_still_needed(resource));
        unsupported.into_iter().filter(|_| !supported.is_empty() && !self.facts.anonymous).cloned().collect()
    }

    pub(crate) fn config(&self) -> &'a Config {
        &self.setting.rules.config
    }

    /// Returns a random generator for one subject. Every call for that subject within a request gives the same numbers,
    /// so that inspecting a decision does not change it.
    pub(crate) fn dice(&self, subject: i64) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seed ^ subject.cast_unsigned())
    }

    pub(crate) fn refuse(&mut self, resource: Option<&Resource>, app: Option<&App>, refusal: Refusal) {
        let reason = Reason::new(resource, app.map(|app| app.name.as_str()), refusal);
        if self.refusals.contains(&reason) {
            return;
        }
        if self.refusals.len() == MOST_REFUSALS {
            self.refusals.sort_by_key(|reason| std::cmp::Reverse(reason.refusal.nearness()));
            self.refusals.truncate(MOST_REFUSALS / 2);
        }
        self.refusals.push(reason);
    }
}
