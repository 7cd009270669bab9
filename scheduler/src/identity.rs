//! Identifies the user and the host that a request comes from.

use crate::{Host, HostOrigin, HostSettings, User};
use muster_protocol::reply::{Standing, Visitor};
use muster_protocol::request::{HostProfile, Request};
use muster_protocol::{HostId, Time, md5_hex};
use muster_validator::credit::Totals;

/// A host's fingerprint: digests that identify the host when its id is missing or cannot be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Marks {
    /// The digest of the client's own cross-project id and the owner's email, as statistics sites expect.
    pub cpid: String,
    /// The digest of the host's name, address, system, processor and memory.
    pub hardware: String,
    /// The digest of the host's system, processor and number of cores. It tells apart different machines that run
    /// copies of one data folder.
    pub model: String,
    pub origin: HostOrigin,
}

impl Marks {
    pub fn of(request: &Request, user: &User) -> Marks {
        let Request { host_cpid, profile, .. } = request;
        let mut fingerprint = Marks::with_cpid(md5_hex([&host_cpid[..], &user.email].concat()), profile);
        // Several clients on one machine have ids of their own, and count as different computers.
        let computer = md5_hex(format!("{host_cpid}\n{}\n{}", profile.name, profile.address));
        fingerprint.origin.computer = HostOrigin::digest_from_hex(&computer).filter(|_| !host_cpid.is_empty());
        fingerprint
    }

    pub fn with_cpid(cpid: String, profile: &HostProfile) -> Marks {
        let HostProfile { name, address, os_name, cpu_vendor, cpu_model, memory, cores, .. } = profile;
        Marks {
            cpid,
            hardware: md5_hex(format!("{name}\n{address}\n{os_name}\n{cpu_vendor}\n{cpu_model}\n{memory}")),
            model: md5_hex(format!("{os_name}\n{cpu_model}\n{cores}")),
            origin: HostOrigin::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recognition {
    ById,
    /// Recognised by its fingerprint, although it gave an id. The host was restored from a copy, or the request is old.
    OutOfStep,
    /// Recognised by its fingerprint, having given no id. The host left the project and joined again.
    Rejoined,
    New,
}

impl Host {
    /// Whether the request identifies this host by its id. A sequence number that has gone backwards means that two
    /// clients use the id, so it does not match.
    pub fn answers_to(&self, request: &Request, user: &User) -> bool {
        request.host_id == Some(self.id) && self.user == user.id && request.sequence >= self.sequence
    }

    /// Finds the calling host among `known` by its fingerprint, for a request whose host id does not identify it.
    pub fn recognise<'a>(request: &Request, user: &User, known: &'a [Host]) -> Option<&'a Host> {
        let fingerprint = Marks::of(request, user);
        let newest = |test: &dyn Fn(&Host) -> bool| {
            known.iter().filter(|host| host.user == user.id && test(host)).max_by_key(|host| host.id)
        };
        let has_own_id = !request.host_cpid.is_empty() && !known.iter().any(|host| Some(host.id) == request.host_id);
        let same_client =
            |host: &Host| has_own_id && host.marks.cpid == fingerprint.cpid && host.marks.model == fingerprint.model;
        // A client that withholds its name would otherwise match every identical machine that its owner has.
        let can_match_hardware = !request.shares_computer && !request.profile.name.is_empty();
        newest(&same_client)
            .or_else(|| newest(&|host| can_match_hardware && host.marks.hardware == fingerprint.hardware))
    }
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
