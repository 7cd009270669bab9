//! Sends the instances of a job to hosts whose answers can be compared, once an app's kinds of version are seen to
//! differ. A job waits for such a *partner* only for a limited time, and only while one is active.

use super::separation::{SeparationBlock, deferred_until, needs_proven};
use crate::request::{RequestInputs, RequestState};
use crate::versions::VersionQuery;
use crate::{AlternativeHost, Deferral, Need, Queue, Refusal, WorkingSet};
use muster_model::App;
use muster_validator::{Divergences, HostAppVersionKey, Job, Standing, VersionKind, VersionKinds};
use std::collections::BTreeSet;
use std::time::Duration;

/// A job waits for a partner for a quarter of its deadline, and at most this long.
const MAX_WAIT: Duration = Duration::from_secs(86_400);
/// A host whose answers nobody could confirm still gets this many instances a day, to show whether that has changed.
const DAILY_PROBES: u32 = 4;

/// How likely an honest answer of one kind is to agree with a job's other answers, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Prospect {
    SameKind,
    MayAgree,
    Diverges,
}

/// Returns the kind of version that the job's other instances should use, now that the requesting host has one.
pub(crate) fn preferred_kind(inputs: &RequestInputs<'_>, app: &App, job: &Job) -> Option<VersionKind> {
    if app.divergences.is_empty() || !needs_partner(job) {
        return None;
    }
    let kinds = app.version_kinds(inputs.config())?;
    let present = kinds.among(job.contenders());
    let kind = present.first().copied().filter(|_| present.len() == 1)?;
    let is_doubted = app.divergences.standing(inputs.caller.user.id, Some(kind)) >= Standing::Doubted;
    (is_doubted || app.divergences.diverges_from_any(kind)).then_some(kind)
}

/// Targeted jobs are exempt, since their submitter chose the hosts.
fn needs_partner(job: &Job) -> bool {
    job.attributes.target.is_none() && (job.progress.quorum > 1 || job.is_unreplicated())
}

/// Checks whether the host should run the job with the version that `key` names.
pub(crate) fn check_partners(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    query: &VersionQuery<'_>,
    job: &Job,
    key: &HostAppVersionKey,
    working_set: &WorkingSet,
) -> Result<(), SeparationBlock> {
    let VersionQuery { app, queue, .. } = *query;
    let divergences = &app.divergences;
    if (divergences.is_empty() && !job.has_disagreement()) || !needs_partner(job) {
        return Ok(());
    }
    let Some(kinds) = app.version_kinds(inputs.config()) else { return Ok(()) };
    let kind = kinds.of_version(key.version);
    let standing = divergences.standing(inputs.caller.user.id, kind);
    let check = PartnerCheck { inputs, queue, job, working_set, divergences, kinds: &kinds, kind, standing };
    let present = kinds.among(job.contenders());
    if kind.is_some_and(|kind| present.contains(&kind)) {
        return Ok(());
    }
    let record = state.records.get(key);
    let sent_today = if record.day == inputs.today() { record.sent_today } else { 0 };
    let account_sent_today = working_set.account(inputs.caller.user.id).sent_today.max(sent_today.into());
    if standing == Standing::Rationed && account_sent_today >= DAILY_PROBES.into() {
        return Err(SeparationBlock::Refused(Refusal::TooManyUnverified { allowed: DAILY_PROBES }));
    }
    if job.contenders().next().is_some() {
        return check.check_joining(&present);
    }
    let is_being_confirmed = standing == Standing::Clear && record.consecutive_confirmed() > 0;
    if is_being_confirmed || sent_today < DAILY_PROBES { Ok(()) } else { check.check_starting() }
}

struct PartnerCheck<'a> {
    inputs: &'a RequestInputs<'a>,
    queue: &'a Queue,
    job: &'a Job,
    working_set: &'a WorkingSet,
    divergences: &'a Divergences,
    kinds: &'a VersionKinds,
    /// The kind of version that the requesting host would use, and its account's standing with that kind.
    kind: Option<VersionKind>,
    standing: Standing,
}

impl PartnerCheck<'_> {
    /// Leaves a job that has instances of the `present` kinds to a host with a better prospect.
    fn check_joining(&self, present: &BTreeSet<VersionKind>) -> Result<(), SeparationBlock> {
        let PartnerCheck { inputs, queue, job, .. } = *self;
        let own_prospect = match self.kind {
            _ if self.standing >= Standing::Doubted => Prospect::Diverges,
            Some(kind) => self.prospect(kind, present),
            None => Prospect::MayAgree,
        };
        let breaks_tie = job.has_disagreement() && !self.kinds.unpaired_in(job).is_empty();
        let is_choosy = queue.lane.kind.is_some() || breaks_tie || own_prospect == Prospect::Diverges;
        let wait = deferred_until(job, MAX_WAIT).since(inputs.round.now);
        if !is_choosy || wait.is_zero() || present.is_empty() {
            return Ok(());
        }
        for kind in self.kinds_better_than(own_prospect, present) {
            if self.hosts_with(kind)?.iter().any(|host| self.would_take_job(host)) {
                let refusal = Refusal::AwaitsPartner { wait_seconds: wait.as_secs_f64() };
                return Err(SeparationBlock::Deferred(Deferral::LacksKind(kind), refusal));
            }
        }
        Ok(())
    }

    /// Refuses a job's first instance to a host whose answer nobody could confirm, if others can do the job.
    fn check_starting(&self) -> Result<(), SeparationBlock> {
        let is_doubted = self.standing >= Standing::Doubted;
        if !is_doubted && !self.kind.is_some_and(|kind| self.divergences.diverges_from_any(kind)) {
            return Ok(());
        }
        let own_owner = self.inputs.owner_in(self.queue);
        let own_network = self.inputs.caller.host.fingerprint.origin.network;
        let is_outside = |host: &AlternativeHost| {
            own_network.is_none() || host.origin.network != own_network || !self.inputs.separates(self.queue)
        };
        let limit = if is_doubted { Prospect::MayAgree } else { Prospect::Diverges };
        let mut has_neighbour = false;
        for kind in self.kinds_better_than(limit, &self.kind.into_iter().collect()) {
            for partner in self.hosts_with(kind)?.iter().filter(|host| Some(host.owner) != own_owner) {
                if is_outside(partner) {
                    return Ok(());
                }
                has_neighbour = true;
            }
        }
        for &kind in &self.kinds.live {
            let mut others = Vec::<&AlternativeHost>::new();
            for other in self.kinds_better_than(Prospect::Diverges, &[kind].into()) {
                others.extend(self.hosts_with(other)?.iter().filter(|_| Some(other) != self.kind));
            }
            let owners: BTreeSet<_> = others.iter().map(|host| host.owner).collect();
            // A partner on this host's network would leave the job to any host outside it.
            let is_lone = !has_neighbour || others.into_iter().any(is_outside);
            if is_lone && Some(kind) != self.kind && owners.len() >= self.job.progress.quorum.max(2) as usize {
                return Err(SeparationBlock::Refused(Refusal::NoPartner { allowed: DAILY_PROBES }));
            }
        }
        Ok(())
    }

    fn prospect(&self, kind: VersionKind, present: &BTreeSet<VersionKind>) -> Prospect {
        if present.contains(&kind) {
            Prospect::SameKind
        } else if present.iter().all(|&other| self.divergences.diverge(kind, other)) {
            Prospect::Diverges
        } else {
            Prospect::MayAgree
        }
    }

    /// Returns the kinds in use whose prospect is better than `limit`, best first.
    fn kinds_better_than(&self, limit: Prospect, present: &BTreeSet<VersionKind>) -> Vec<VersionKind> {
        let mut kinds = Vec::from_iter(self.kinds.live.iter().copied());
        kinds.retain(|&kind| self.prospect(kind, present) < limit);
        kinds.sort_by_key(|&kind| self.prospect(kind, present));
        kinds
    }

    fn hosts_with(&self, kind: VersionKind) -> Result<&[AlternativeHost], SeparationBlock> {
        let group = Deferral::LacksKind(kind);
        let hosts = self.working_set.separation.alternatives.get(&(self.queue.id, group));
        hosts
            .map(Vec::as_slice)
            .ok_or_else(|| SeparationBlock::Unloaded(Need::Alternatives(self.queue.clone().into(), group)))
    }

    /// Whether the host may have the job, and would not leave it to the requesting host under the separation rules.
    fn would_take_job(&self, host: &AlternativeHost) -> bool {
        let PartnerCheck { inputs, queue, job, working_set, .. } = *self;
        let known = &working_set.separation;
        let own_origin = inputs.caller.host.fingerprint.origin;
        let is_separated = || {
            known.computer_has_had(host.origin, job)
                || (known.network_has_had(host.origin, job) && !known.network_has_had(own_origin, job))
                || (!host.is_proven
                    && needs_proven(inputs, job)
                    && working_set.account(inputs.caller.user.id).is_proven())
        };
        !(host.owner.has_had(job) || (inputs.separates(queue) && is_separated()))
    }
}
