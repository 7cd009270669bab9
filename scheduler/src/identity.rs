//! Identifies the user and the host that a request comes from.

use muster_model::{Host, HostOrigin, HostSettings, Marks, User};
use muster_protocol::reply::{Standing, Visitor};
use muster_protocol::request::Request;
use muster_protocol::{HostId, Time};
use muster_validator::credit::Totals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recognition {
    ById,
    /// Recognised by its fingerprint, although it gave an id. The host was restored from a copy, or the request is old.
    OutOfStep,
    /// Recognised by its fingerprint, having given no id. The host left the project and joined again.
    Rejoined,
    New,
}

/// The user of an identified request, and the host's record as updated by the request.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: User,
    pub host: Host,
    pub recognition: Recognition,
    pub marks_changed: bool,
    pub previous_contact: Option<Time>,
}

impl Caller {
    pub fn known(request: &Request, user: User, known: &Host, now: Time) -> Caller {
        let recognition = match request.host_id {
            _ if known.answers_to(request, &user) => Recognition::ById,
            Some(_) => Recognition::OutOfStep,
            None => Recognition::Rejoined,
        };
        let mut fresh = Caller::new(request, user, known.id, now);
        let computer = fresh.host.marks.origin.computer.or(known.marks.origin.computer);
        fresh.host.marks.origin = HostOrigin { computer, ..known.marks.origin };
        let host = Host { sequence: fresh.host.sequence, marks: fresh.host.marks, contacted_at: now, ..known.clone() };
        let marks_changed = host.marks != known.marks;
        Caller { user: fresh.user, host, recognition, marks_changed, previous_contact: Some(known.contacted_at) }
    }

    pub fn new(request: &Request, user: User, id: HostId, now: Time) -> Caller {
        let host = Host {
            id,
            user: user.id,
            // A client that is given a new id restarts its sequence numbers.
            sequence: if request.host_id == Some(id) { request.sequence } else { 0 },
            marks: Marks::of(request, &user),
            settings: HostSettings::default(),
            created_at: now,
            contacted_at: now,
            credit: Totals::default(),
        };
        Caller { user, host, recognition: Recognition::New, marks_changed: true, previous_contact: None }
    }

    /// Sets the digest of the public network that the request came from.
    pub fn on_network(mut self, network: Option<i64>) -> Caller {
        self.marks_changed |= self.host.marks.origin.network != network;
        self.host.marks.origin.network = network;
        self
    }

    pub(crate) fn venue(&self) -> &str {
        self.host.settings.venue.as_ref().unwrap_or(&self.user.settings.venue)
    }

    pub(crate) fn introduce(&self, request: &Request, lacks_preferences: bool, now: Time) -> Visitor {
        let summary = |created_at, credit: Totals| Standing {
            created_at,
            total_credit: credit.total,
            recent_credit: credit.recent_at(now),
        };
        let user = &self.user;
        Visitor {
            user: user.id,
            user_name: user.name.clone(),
            email: user.email.clone(),
            cross_project_id: user.cross_project_id.clone(),
            team: user.team.clone().map(|team| (team.id, team.name)),
            venue: self.venue().into(),
            project_preferences: user.settings.project_preferences.clone(),
            computing_preferences: user.settings.computing_preferences.clone().filter(|_| lacks_preferences),
            user_standing: summary(user.created_at, user.credit),
            host_standing: summary(self.host.created_at, self.host.credit),
            new_host_id: Some(self.host.id).filter(|&id| request.host_id != Some(id)),
        }
    }
}
