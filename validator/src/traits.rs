//! What decides who may run a job, apart from its cost.

use crate::{HostClass, MemoryAsk, Shape, Spread};
use muster_protocol::command_line::Passing;
use muster_protocol::{AssociationId, HostId, TeamId, UserId, VersionId, VersionNumber};
use serde::{Deserialize, Serialize};

/// Fixed at submission and shared by its jobs. It is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// Absent for the project's own.
    pub association: Option<AssociationId>,
    pub shape: Option<Shape>,
    pub memory: Option<MemoryAsk>,
    /// A template or one of BOINC's tools gave its cost's memory, which then beats the project's default.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub states_memory: bool,
    /// Seconds that one instance may run.
    pub time_limit: Option<u64>,
    pub spread: Option<Spread>,
    pub host_class: Option<HostClass>,
    /// What must pass its arguments on.
    pub passing: Passing,
    pub priority: i32,
    pub keywords: Vec<u32>,
    pub size_class: Option<u32>,
    pub pinned_version: Option<VersionNumber>,
    /// The download speed that it needs, in bytes a second.
    pub bandwidth: u64,
    pub target: Option<Target>,
    /// A job with these arguments is made for each host of the target, when that host calls.
    pub broadcast: Option<Vec<String>>,
    /// It runs once, unless its host is not trusted; then it needs this quorum.
    pub quorum_if_untrusted: Option<u32>,
    /// What BOINC's tools called its batch. Scripts and archives are told this number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boinc_batch: Option<i64>,
    /// Neither an assimilator nor a fetch lets its answer or its record go, as remote submitters expect.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kept_until_retired: bool,
}

impl Traits {
    pub fn is_exclusive(&self) -> bool {
        self.shape.as_ref().is_some_and(|shape| shape.exclusive)
    }

    pub fn association(&self) -> AssociationId {
        self.association.unwrap_or(AssociationId::PROJECT)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Everyone,
    Host(HostId),
    User(UserId),
    Team(TeamId),
}

/// The part that changes as a job is worked on. A job stands in the queue of its submission and its lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    /// It has left the queue in which it was submitted.
    pub again: bool,
    /// Added to its priority.
    pub boost: i32,
    /// The redundancy class of the hosts that may have its other instances.
    pub class: Option<u32>,
    /// The version that its other instances must use.
    pub version: Option<VersionId>,
}
