//! Which user and which host a request comes from.

use muster_protocol::reply::{Standing, Visitor};
use muster_protocol::request::{HostProfile, Request};
use muster_protocol::{HostId, Time, UserId, md5_hex};
use muster_validator::credit::Totals;

#[derive(Clone, Debug)]
pub struct User {
    pub id: UserId,
    pub name: String,
    pub email: String,
    pub cross_project_id: String,
    pub created_at: Time,
    pub credit: Totals,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub id: HostId,
    pub user: UserId,
    pub sequence: i64,
    pub marks: Marks,
    pub profile: HostProfile,
    pub created_at: Time,
    pub contacted_at: Time,
    pub credit: Totals,
}

/// Two digests by which a host is known again when its id does not serve.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Marks {
    /// Of the id that the client gives itself and the owner's email, as statistics sites expect.
    pub cpid: String,
    /// Of its name, address, system, processor and memory.
    pub hardware: String,
}

impl Marks {
    pub fn of(request: &Request, user: &User) -> Marks {
        let HostProfile { name, address, os_name, cpu_vendor, cpu_model, memory, .. } = &request.profile;
        Marks {
            cpid: md5_hex([&request.host_cpid[..], &user.email].concat()),
            hardware: md5_hex(format!("{name}\n{address}\n{os_name}\n{cpu_vendor}\n{cpu_model}\n{memory}")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recognition {
    ById,
    /// By its marks, though it gave an id. It was restored from a copy, or its request is an old one.
    OutOfStep,
    /// By its marks, having forgotten its id: it left the project and joined again.
    Rejoined,
    New,
}

impl Host {
    /// A sequence number that has gone backwards means that two clients use this id.
    pub fn answers_to(&self, request: &Request, user: &User) -> bool {
        request.host_id == Some(self.id) && self.user == user.id && request.sequence >= self.sequence
    }

    /// The host among `known` that is the caller, if its id does not say.
    pub fn recognise<'a>(request: &Request, user: &User, known: &'a [Host]) -> Option<&'a Host> {
        let marks = Marks::of(request, user);
        let newest = |test: &dyn Fn(&Host) -> bool| {
            known.iter().filter(|host| host.user == user.id && test(host)).max_by_key(|host| host.id)
        };
        let id_is_taken = known.iter().any(|host| Some(host.id) == request.host_id);
        let same_client = |host: &Host| {
            let (old, new) = (&host.profile, &request.profile);
            let same_machine = old.cores == new.cores && old.cpu_model == new.cpu_model && old.os_name == new.os_name;
            !id_is_taken && !request.host_cpid.is_empty() && host.marks.cpid == marks.cpid && same_machine
        };
        // A client that withholds its name would otherwise pass for every twin that its owner has.
        let can_tell = !request.shares_computer && !request.profile.name.is_empty();
        newest(&same_client).or_else(|| newest(&|host| can_tell && host.marks.hardware == marks.hardware))
    }
}

/// An identified request's user, and its host as it stands after the request.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: User,
    pub host: Host,
    pub recognition: Recognition,
    /// Whether more than its sequence number and time of contact needs storing.
    pub description_changed: bool,
    pub(crate) previous_contact: Option<Time>,
}

impl Caller {
    pub fn known(request: &Request, user: User, known: &Host, now: Time) -> Caller {
        let recognition = match request.host_id {
            _ if known.answers_to(request, &user) => Recognition::ById,
            Some(_) => Recognition::OutOfStep,
            None => Recognition::Rejoined,
        };
        let fresh = Caller::new(request, user, known.id, now);
        let host = Host { created_at: known.created_at, credit: known.credit, ..fresh.host };
        let description_changed = host.marks != known.marks || host.profile != known.profile;
        Caller { host, recognition, description_changed, previous_contact: Some(known.contacted_at), ..fresh }
    }

    pub fn new(request: &Request, user: User, id: HostId, now: Time) -> Caller {
        let host = Host {
            id,
            user: user.id,
            // A client that is told an id starts counting again.
            sequence: if request.host_id == Some(id) { request.sequence } else { 0 },
            marks: Marks::of(request, &user),
            profile: request.profile.clone(),
            created_at: now,
            contacted_at: now,
            credit: Totals::default(),
        };
        Caller { user, host, recognition: Recognition::New, description_changed: true, previous_contact: None }
    }

    pub(crate) fn introduce(&self, request: &Request, now: Time) -> Visitor {
        let standing = |created_at, credit: Totals| Standing {
            created_at,
            total_credit: credit.total,
            recent_credit: credit.recent_at(now),
        };
        Visitor {
            user: self.user.id,
            user_name: self.user.name.clone(),
            email: self.user.email.clone(),
            cross_project_id: self.user.cross_project_id.clone(),
            user_standing: standing(self.user.created_at, self.user.credit),
            host_standing: standing(self.host.created_at, self.host.credit),
            new_host_id: Some(self.host.id).filter(|&id| request.host_id != Some(id)),
        }
    }
}
