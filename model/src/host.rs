//! Hosts, and how a request is matched to a host's record.

use crate::User;
use muster_protocol::request::{HostProfile, SchedulerRequest};
use muster_protocol::{HostId, Time, UserId, md5_hex};
use muster_validator::credit::CreditTotals;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub id: HostId,
    pub user: UserId,
    /// The `rpc_seqno` of the host's latest request.
    pub sequence: i64,
    pub fingerprint: HostFingerprint,
    pub settings: HostSettings,
    pub created_at: Time,
    pub contacted_at: Time,
    pub credit: CreditTotals,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSettings {
    pub venue: Option<String>,
    pub banned: bool,
    pub low_turnaround: bool,
    /// The time of the last master URL change that the host has followed, in milliseconds of Unix time.
    pub followed_move: Option<i64>,
}

impl Host {
    /// Whether the host's record was erased because its owner's account was deleted.
    pub fn is_erased(&self) -> bool {
        self.contacted_at == Time(0)
    }

    /// Whether the request identifies this host by its id. A sequence number that has gone backwards means that two
    /// clients use the id, so it does not match.
    pub fn matches_id(&self, request: &SchedulerRequest, user: &User) -> bool {
        request.host_id == Some(self.id) && self.user == user.id && request.sequence >= self.sequence
    }

    /// Finds the calling host among `known` by its fingerprint, for a request whose host id does not identify it.
    pub fn recognise<'a>(request: &SchedulerRequest, user: &User, known: &'a [Host]) -> Option<&'a Host> {
        let fingerprint = HostFingerprint::of(request, user);
        let newest = |test: &dyn Fn(&Host) -> bool| {
            known.iter().filter(|host| host.user == user.id && test(host)).max_by_key(|host| host.id)
        };
        let has_own_id = !request.host_cpid.is_empty() && !known.iter().any(|host| Some(host.id) == request.host_id);
        let same_client = |host: &Host| {
            has_own_id && host.fingerprint.cpid == fingerprint.cpid && host.fingerprint.model == fingerprint.model
        };
        // A client that withholds its name would otherwise match every identical machine that its owner has.
        let can_match_hardware = !request.shares_computer && !request.profile.name.is_empty();
        newest(&same_client)
            .or_else(|| newest(&|host| can_match_hardware && host.fingerprint.hardware == fingerprint.hardware))
    }
}

/// A host's fingerprint: digests that identify the host when its id is missing or cannot be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostFingerprint {
    /// The digest of the client's own cross-project id and the owner's email, as statistics sites expect.
    pub cpid: String,
    /// The digest of the host's name, address, system, processor and memory.
    pub hardware: String,
    /// The digest of the host's system, processor and number of cores. It tells apart different machines that run
    /// copies of one data folder.
    pub model: String,
    pub origin: HostOrigin,
}

impl HostFingerprint {
    pub fn of(request: &SchedulerRequest, user: &User) -> HostFingerprint {
        let SchedulerRequest { host_cpid, profile, .. } = request;
        let mut fingerprint = HostFingerprint::with_cpid(md5_hex([&host_cpid[..], &user.email].concat()), profile);
        // Several clients on one machine have ids of their own, and count as different computers.
        let computer = md5_hex(format!("{host_cpid}\n{}\n{}", profile.name, profile.address));
        fingerprint.origin.computer = HostOrigin::digest_from_hex(&computer).filter(|_| !host_cpid.is_empty());
        fingerprint
    }

    pub fn with_cpid(cpid: String, profile: &HostProfile) -> HostFingerprint {
        let HostProfile { name, address, os_name, cpu_vendor, cpu_model, memory, cores, .. } = profile;
        HostFingerprint {
            cpid,
            hardware: md5_hex(format!("{name}\n{address}\n{os_name}\n{cpu_vendor}\n{cpu_model}\n{memory}")),
            model: md5_hex(format!("{os_name}\n{cpu_model}\n{cores}")),
            origin: HostOrigin::default(),
        }
    }
}

/// Where a host runs, whichever account it uses. Both parts are digests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostOrigin {
    /// The digest of the client's own cross-project id, the computer's name and its local address.
    pub computer: Option<i64>,
    /// The digest of the public address that the host last called from. `None` for a private or loopback address.
    pub network: Option<i64>,
}

impl HostOrigin {
    /// Converts the start of a hexadecimal digest to a positive number.
    pub fn digest_from_hex(hex: &str) -> Option<i64> {
        i64::from_str_radix(hex.get(..15)?, 16).ok().filter(|&digest| digest > 0)
    }
}
