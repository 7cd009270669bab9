//! Defines the outcome of serving a scheduler request.

use crate::{IdleHost, QueueRef, Reason, Refusal, ReservationChange};
use muster_protocol::InstanceKey;
use muster_protocol::reply::SchedulerReply;
use muster_validator::{HostAppVersion, HostAppVersionKey};
use std::collections::BTreeMap;

/// The outcome of a request: the reply, and the changes to store.
#[derive(Debug, Default)]
pub struct RequestOutcome {
    pub reply: SchedulerReply,
    /// The stderr to store for each accepted report.
    pub stderr: Vec<(InstanceKey, String)>,
    /// The members of the groups that were reported. What their uploads said is no longer needed.
    pub reported_members: Vec<InstanceKey>,
    /// The host's per-version records that changed.
    pub records: Vec<(HostAppVersionKey, HostAppVersion)>,
    /// Why requested work was not sent, with the deciding reason first.
    pub reasons: Vec<Reason>,
    /// The queues that gave no work because of the instances that the host or its user holds or has had before.
    pub history_refusals: BTreeMap<QueueRef, Refusal>,
    /// Whether the host starts or stops being reserved. A reserved host is left to empty for an exclusive job.
    pub reservation: ReservationChange,
    /// The host, if it is left with idle devices and will call again for work.
    pub idle_host: Option<IdleHost>,
    /// The log lines that the debug options ask for.
    pub log: Vec<String>,
}
