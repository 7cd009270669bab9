//! Tells the volunteer why a request got no work. The deciding reason comes first, and only resources that were asked
//! for are mentioned.

use crate::{Reason, Refusal, RefusalRank, RequestContext};
use muster_model::App;
use muster_protocol::Resource;
use muster_protocol::reply::Message;
use std::cmp::Reverse;
use std::time::Duration;

/// Caps the refusals kept, which bounds the memory and time spent on a walk over very many refused queues.
const MAX_REFUSALS: usize = 64;
const MAX_REASONS: usize = 4;
const DAY: Duration = Duration::from_secs(86_400);

impl Refusal {
    /// Whether the client shows the refusal as a notice. Notices are for problems that only the volunteer can fix.
    fn is_notice(&self) -> bool {
        use Refusal::*;
        match self {
            PlanClass(unfit) => unfit.volunteer_can_fix(),
            NoVersionForResource { needs } => !needs.is_empty(),
            BannedSystem { .. } | BannedProcessor { .. } | OldClient { .. } | ForeignSigningKey => true,
            UnknownPlatform { .. } | UnsupportedPlatform { .. } | NoAnonymousVersion | NoRedundancyClass => true,
            Memory { .. } | Disk { .. } | Bandwidth { .. } | Keyword { .. } | Quota { .. } => true,
            AccountQuota { .. } => true,
            _ => false,
        }
    }

    /// Whether volunteers are told of the refusal. Some refusals concern only the project, and would mislead them.
    fn is_for_volunteers(&self) -> bool {
        self.rank() > RefusalRank::Irrelevant
            && !matches!(self, Refusal::ClientVersion { .. } | Refusal::AssignmentOff { .. })
    }

    fn delay(&self) -> Duration {
        use Refusal::*;
        match self {
            Banned | BannedSystem { .. } | BannedProcessor { .. } | OldClient { .. } | UnknownPlatform { .. } => DAY,
            _ => Duration::ZERO,
        }
    }
}

impl RequestContext<'_> {
    pub(super) fn refuse(&mut self, resource: Option<&Resource>, app: Option<&App>, refusal: Refusal) {
        let reason = Reason::new(resource, app.map(|app| app.name.as_str()), refusal);
        if self.refusals.contains(&reason) {
            return;
        }
        if self.refusals.len() == MAX_REFUSALS {
            self.refusals.sort_by_key(|reason| Reverse(reason.refusal.rank()));
            self.refusals.truncate(MAX_REFUSALS / 2);
        }
        self.refusals.push(reason);
    }

    pub(super) fn explain_refusals(&mut self) {
        if !self.state.budget.has_room() && !self.state.budget.is_closed {
            for resource in self.state.budget.unmet().cloned().collect::<Vec<_>>() {
                self.refuse(Some(&resource), None, Refusal::ReplyFull);
            }
        }
        let reasons = self.deciding_reasons();
        let reply = &mut self.outcome.reply;
        reply.request_delay =
            reasons.iter().map(|reason| reason.refusal.delay()).fold(reply.request_delay, Duration::max);
        let message = |reason: &Reason| Message { notice: reason.refusal.is_notice(), text: reason.to_string() };
        reply.messages.splice(..0, reasons.iter().map(message));
        self.outcome.reasons = reasons;
    }

    fn deciding_reasons(&self) -> Vec<Reason> {
        let instances = &self.outcome.reply.instances;
        let got_work = |resource: &Option<Resource>| {
            let mut used = instances
                .iter()
                .map(|instance| instance.version.coprocessor.as_ref().map_or(&Resource::CPU, |(used, _)| used));
            used.any(|used| resource.as_ref().is_none_or(|resource| resource == used))
        };
        // If the reply has work for one resource, only a specific reason is worth giving for another.
        let min_rank = match (self.state.budget.is_work_requested(), instances.is_empty()) {
            (false, _) => RefusalRank::HostRefused,
            (true, true) => RefusalRank::NoWork,
            (true, false) => RefusalRank::LacksDevice,
        };
        let mut reasons: Vec<_> = (self.refusals.iter())
            .filter(|reason| reason.refusal.is_for_volunteers() && reason.refusal.rank() >= min_rank)
            .filter(|reason| !got_work(&reason.resource))
            .cloned()
            .collect();
        reasons.sort_by_key(|reason| Reverse(reason.refusal.rank()));
        reasons.truncate(MAX_REASONS);
        if reasons.is_empty() && instances.is_empty() && self.state.budget.is_work_requested() {
            let queues = &self.inputs.round.catalog.queues;
            let fallback = match self.refusals.iter().any(|reason| reason.refusal != Refusal::AlreadyHasOne) {
                true if !queues.by_batch.is_empty() => Refusal::NothingThatFits,
                _ => Refusal::NothingQueued,
            };
            reasons.push(Reason::new(None, None, fallback));
        }
        reasons
    }
}
