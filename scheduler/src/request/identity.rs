//! Identifies the user and the host that a request comes from.

use muster_model::{Host, HostFingerprint, HostOrigin, HostSettings, User};
use muster_protocol::reply::{CreditSummary, ReplyAccount};
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{HostId, Time};
use muster_validator::credit::CreditTotals;

/// How a request was matched to a host's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recognition {
    ById,
    /// Recognised by its fingerprint, although it gave an id. The host was restored from a copy, or the request is old.
    ByFingerprint,
    /// Recognised by its fingerprint, having given no id. The host left the project and joined again.
    Rejoined,
    New,
}

/// The user of an identified request, and the host's record as updated by the request.
#[derive(Clone, Debug)]
pub struct SchedulerCaller {
    pub user: User,
    pub host: Host,
    pub recognition: Recognition,
    pub fingerprint_changed: bool,
    pub previous_contact: Option<Time>,
}

impl SchedulerCaller {
    pub fn known(request: &SchedulerRequest, user: User, known: &Host, now: Time) -> SchedulerCaller {
        let recognition = match request.host_id {
            _ if known.matches_id(request, &user) => Recognition::ById,
            Some(_) => Recognition::ByFingerprint,
            None => Recognition::Rejoined,
        };
        let mut fresh = SchedulerCaller::new(request, user, known.id, now);
        let computer = fresh.host.fingerprint.origin.computer.or(known.fingerprint.origin.computer);
        fresh.host.fingerprint.origin = HostOrigin { computer, ..known.fingerprint.origin };
        let host = Host {
            sequence: fresh.host.sequence,
            fingerprint: fresh.host.fingerprint,
            contacted_at: now,
            ..known.clone()
        };
        let fingerprint_changed = host.fingerprint != known.fingerprint;
        SchedulerCaller {
            user: fresh.user,
            host,
            recognition,
            fingerprint_changed,
            previous_contact: Some(known.contacted_at),
        }
    }

    pub fn new(request: &SchedulerRequest, user: User, id: HostId, now: Time) -> SchedulerCaller {
        let host = Host {
            id,
            user: user.id,
            // A client that is given a new id restarts its sequence numbers.
            sequence: if request.host_id == Some(id) { request.sequence } else { 0 },
            fingerprint: HostFingerprint::of(request, &user),
            settings: HostSettings::default(),
            created_at: now,
            contacted_at: now,
            credit: CreditTotals::default(),
        };
        SchedulerCaller { user, host, recognition: Recognition::New, fingerprint_changed: true, previous_contact: None }
    }

    /// Sets the digest of the public network that the request came from.
    pub fn on_network(mut self, network: Option<i64>) -> SchedulerCaller {
        self.fingerprint_changed |= self.host.fingerprint.origin.network != network;
        self.host.fingerprint.origin.network = network;
        self
    }

    pub(crate) fn venue(&self) -> &str {
        self.host.settings.venue.as_ref().unwrap_or(&self.user.settings.venue)
    }

    pub(crate) fn describe_for_reply(
        &self,
        request: &SchedulerRequest,
        lacks_preferences: bool,
        now: Time,
    ) -> ReplyAccount {
        let summary = |created_at, credit: CreditTotals| CreditSummary {
            created_at,
            total_credit: credit.total,
            recent_credit: credit.recent_at(now),
        };
        let user = &self.user;
        ReplyAccount {
            user: user.id,
            user_name: user.name.clone(),
            email: user.email.clone(),
            cross_project_id: user.cross_project_id.clone(),
            team: user.team.clone().map(|team| (team.id, team.name)),
            venue: self.venue().into(),
            project_preferences: user.settings.project_preferences.clone(),
            computing_preferences: user.settings.computing_preferences.clone().filter(|_| lacks_preferences),
            user_credit: summary(user.created_at, user.credit),
            host_credit: summary(self.host.created_at, self.host.credit),
            new_host_id: Some(self.host.id).filter(|&id| request.host_id != Some(id)),
        }
    }
}
