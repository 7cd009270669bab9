//! The attributes that decide which hosts may run a job, apart from its cost.

use crate::{Grouping, HostClass, MemoryRequest, SentLimits, Shape, Spread, VersionKind};
use muster_protocol::command_line::ArgumentPassing;
use muster_protocol::{AssociationId, HostId, TeamId, UserId, VersionId, VersionNumber};
use serde::{Deserialize, Serialize};

/// Job attributes that all jobs of a submission share. They are stored as JSON, so their keys are
/// part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct JobAttributes {
    /// The submitter, within one bank of shares, who is charged for the job. `None` stands for the project itself.
    pub association: Option<AssociationId>,
    pub shape: Option<Shape>,
    pub memory: Option<MemoryRequest>,
    /// A template or one of BOINC's tools set the job's memory, which then overrides the project's default.
    #[serde(skip_serializing_if = "std::ops::Not::not", rename = "states_memory")]
    pub has_explicit_memory: bool,
    /// Seconds that one instance may run.
    pub time_limit: Option<u64>,
    /// The limits that the jobs had before each change to them, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_limits: Vec<SentLimits>,
    pub spread: Option<Spread>,
    pub host_class: Option<HostClass>,
    /// Which ways of starting the program can pass the job's arguments on unchanged.
    #[serde(rename = "passing")]
    pub argument_passing: ArgumentPassing,
    /// An input or an output involves a folder or a pattern, which only muster's current wrapper handles.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_folders: bool,
    /// `None` for jobs that always go alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Grouping>,
    /// The jobs belong to a stage, so each gets its instances only once its parents have their answers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_parents: bool,
    pub priority: i32,
    pub keywords: Vec<u32>,
    pub size_class: Option<u32>,
    pub pinned_version: Option<VersionNumber>,
    /// The download speed that the job needs, in bytes a second.
    pub bandwidth: u64,
    pub target: Option<JobTarget>,
    /// A job with these arguments is made for each host of the target, when that host calls.
    pub broadcast: Option<Vec<String>>,
    /// The job runs once on a trusted host. On any other host it needs this quorum.
    pub quorum_if_untrusted: Option<u32>,
    /// The batch number given to BOINC's tools. Scripts and archives get this number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boinc_batch: Option<i64>,
    /// The job and its outputs are kept even after assimilation or a fetch, as remote submitters expect.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kept_until_retired: bool,
}

impl JobAttributes {
    pub fn is_exclusive(&self) -> bool {
        self.shape.as_ref().is_some_and(|shape| shape.exclusive)
    }

    pub fn association(&self) -> AssociationId {
        self.association.unwrap_or(AssociationId::PROJECT)
    }
}

/// The only hosts that may run a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobTarget {
    Everyone,
    Host(HostId),
    User(UserId),
    Team(TeamId),
}

/// The job attributes that change as it is worked on. A submission has one queue for each lane that its jobs are in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    /// The job has left the queue in which it was submitted. A stage's jobs do so when they are released.
    pub requeued: bool,
    /// Added to the job's priority.
    pub boost: i32,
    /// The redundancy class of the hosts that may receive the job's other instances.
    pub class: Option<u32>,
    /// The version that the job's other instances must use.
    pub version: Option<VersionId>,
    /// The kind of version that the job's other instances should use, while a host can. It excludes a `class`.
    pub kind: Option<VersionKind>,
}
