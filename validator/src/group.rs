//! Lets short jobs travel in *groups*: instances of several jobs, which a host runs in one start of the wrapper.
//!
//! A member that its group did not run is *put back*: it ends as not needed, which is no error, and a new instance
//! takes its place.

use crate::InstanceState::{Abandoned, NoReply, NotNeeded};
use crate::{EventKind, Instance, InstanceState, Job};
use muster_config::Config;
use muster_protocol::Time;
use muster_protocol::files::{ArchiveRole, Download};
use muster_protocol::group::{InputKind, MAX_RESULTS_BYTES, Manifest, Task, TaskInput};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

pub const MAX_GROUP_SIZE: u32 = 1000;
/// A job whose group came to nothing next goes into one of at most this size, and after that alone.
const SECOND_GROUP_SIZE: u32 = 64;
/// A job with more input of its own than this goes alone. Its download would take longer than its start.
const MAX_MEMBER_INPUT_BYTES: u64 = 8 << 20;
/// Tasks that take no longer than this on average are short, and `auto` groups them.
pub const SHORT_TASK_SECONDS: f64 = 20.0;
/// A batch has a mean run time once this many of its tasks are timed.
pub const MIN_TIMED_TASKS: u32 = 3;
/// The range to which a time is cut for that mean, so that one slow or lying host cannot end the grouping of a batch.
const MIN_TIMED_SECONDS: f64 = 0.001;
const MAX_TIMED_SECONDS: f64 = 10.0 * SHORT_TASK_SECONDS;
/// The work in a full group that `auto` sizes.
pub const GROUP_SECONDS: f64 = 45.0;
/// The wrapper ends such a group after this long, since its tasks are then far longer than they were taken to be.
const MAX_GROUP_SECONDS: f64 = 4.0 * GROUP_SECONDS;

/// How a submission's jobs are grouped. Its JSON, `"auto"` or a number, is part of the API and the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "GroupingJson", into = "GroupingJson")]
pub enum Grouping {
    #[default]
    Auto,
    Size(u32),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "`group` must be auto, or a whole number of tasks")]
enum GroupingJson {
    Size(i64),
    Word(String),
}

impl Grouping {
    pub fn is_auto(&self) -> bool {
        *self == Grouping::Auto
    }
}

impl FromStr for Grouping {
    type Err = String;

    fn from_str(text: &str) -> Result<Grouping, String> {
        match text.parse() {
            Ok(size @ 1..=MAX_GROUP_SIZE) => Ok(Grouping::Size(size)),
            _ if text.eq_ignore_ascii_case("auto") => Ok(Grouping::Auto),
            _ => {
                Err(format!("this is no size for a group; write auto, or a number of tasks from 1 to {MAX_GROUP_SIZE}"))
            }
        }
    }
}

impl TryFrom<GroupingJson> for Grouping {
    type Error = String;

    fn try_from(json: GroupingJson) -> Result<Grouping, String> {
        let parsed = match json {
            GroupingJson::Size(size) => size.to_string().parse(),
            GroupingJson::Word(word) => word.parse(),
        };
        parsed.map_err(|reason| format!("`group`: {reason}"))
    }
}

impl From<Grouping> for GroupingJson {
    fn from(grouping: Grouping) -> GroupingJson {
        match grouping {
            Grouping::Auto => GroupingJson::Word("auto".into()),
            Grouping::Size(size) => GroupingJson::Size(size.into()),
        }
    }
}

/// An instance's part in a group. The members of a group have the same upload token. The limits are kept here because
/// the job's own can change before the host downloads the group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Membership {
    /// The member at place 0 is the *leader*, which stands for the group wherever a host's results are counted.
    pub place: u32,
    /// How many members the group was sent with.
    pub size: u32,
    /// The bytes that the member may have on the disk.
    pub disk: u64,
    /// The seconds after which the wrapper ends the member.
    pub time_limit: Option<f64>,
}

impl Instance {
    pub fn membership(&self) -> Option<Membership> {
        self.assignment.as_ref()?.group
    }

    /// Whether the instance is in a group that another instance leads.
    pub fn is_follower(&self) -> bool {
        self.membership().is_some_and(|membership| membership.place > 0)
    }

    /// Such an instance counts against no limit of its job, and its host may have the job again.
    pub fn is_put_back(&self) -> bool {
        self.state == NotNeeded && self.assignment.is_some()
    }
}

impl Job {
    /// Returns the size of the largest group that the job may join. It falls with each group that brought no report,
    /// so that a job which ruins its groups soon runs alone, and takes the blame.
    pub fn max_group_size(&self) -> u32 {
        let instances = self.current_instances();
        let has_outgrown = instances.iter().any(|instance| instance.is_put_back() && instance.returned.is_some());
        let is_lost = |instance: &&Instance| {
            instance.membership().is_some() && matches!(instance.state, NotNeeded | NoReply | Abandoned)
        };
        let spares = self.count(InstanceState::is_alive).saturating_sub(self.progress.replicas);
        let fits = self.payload.inputs.iter().all(Download::is_stored) && self.input_bytes() <= MAX_MEMBER_INPUT_BYTES;
        match instances.iter().filter(is_lost).count() as u32 + spares {
            // A retry can make the jobs of a grouped submission exclusive.
            _ if has_outgrown || !fits || self.attributes.is_exclusive() => 1,
            0 => MAX_GROUP_SIZE,
            1 => SECOND_GROUP_SIZE,
            _ => 1,
        }
    }

    /// Returns what a reported instance adds to its batch's mean run time. A failure adds nothing, since it may be early.
    pub fn timed_seconds(&self, instance: &Instance) -> Option<f64> {
        let counts = self.attributes.group.is_some() && instance.state != InstanceState::Failed;
        let measured = instance.returned.filter(|_| counts)?.measured?;
        Some(measured.elapsed_seconds.clamp(MIN_TIMED_SECONDS, MAX_TIMED_SECONDS))
    }

    /// Returns the size of the inputs that the job does not share with its submission.
    pub fn input_bytes(&self) -> u64 {
        self.payload.inputs.iter().map(|input| input.size).sum()
    }

    /// Puts a member back, if it is in progress.
    pub fn put_back(&mut self, number: u32, config: &Config, now: Time) {
        self.give_up_instance(number, NotNeeded, config, now);
        self.offer_again();
    }

    /// Queues the job anew after a member was put back. Its host may have the job again, but its cursor may have passed
    /// the entry of a spare, which takes the member's place.
    pub(crate) fn offer_again(&mut self) {
        if self.has_unsent() {
            self.enter_lane(self.progress.lane);
        }
    }

    /// Whether the instance is a member of a group that was sent with this many. A group that has lost a member, as to
    /// a job that was started afresh, can no longer be downloaded or sent again.
    pub fn is_in_group_of(&self, number: u32, members: usize) -> bool {
        self.instance(number).and_then(Instance::membership).is_some_and(|group| group.size as usize == members)
    }

    /// Counts one error for the host of a member whose group failed as a whole.
    pub fn record_failed_group(&mut self, number: u32) {
        self.record_event(number, EventKind::Failed);
    }

    /// Returns how many of the current instances count towards the job's limit.
    pub(crate) fn attempts(&self) -> u32 {
        self.current_instances().iter().filter(|instance| !instance.is_put_back()).count() as u32
    }
}

/// Builds a group's manifest from its jobs, in order, each with the number of its instance. The result depends on
/// nothing but stored data, so the download has the size that the reply announced.
pub fn group_manifest(members: &[(&Job, u32)]) -> Manifest {
    let input = |file: &Download| {
        let kind = match file.physical.as_ref().is_some_and(|physical| physical.executable) {
            _ if file.archive_role() == Some(ArchiveRole::Folder) => InputKind::Folder,
            true => InputKind::Executable,
            false => InputKind::File,
        };
        TaskInput { name: file.name.clone(), size: file.size, kind }
    };
    // No member is exclusive, so its program may use all the cores that it occupies.
    let cores = |job: &Job, number| {
        let assignment = job.instance(number).and_then(|instance| instance.assignment.as_ref());
        assignment.map_or(1, |assignment| (assignment.cores as u32).max(1))
    };
    let task = |&(job, number): &(&Job, u32)| Task {
        name: job.name.clone(),
        arguments: job.payload.with_cores(cores(job, number)).arguments.clone(),
        time_limit: job.instance(number).and_then(|instance| instance.membership()?.time_limit),
        inputs: job.payload.inputs.iter().map(input).collect(),
    };
    let leader = members.first().map(|&(job, _)| job);
    Manifest {
        max_results_bytes: MAX_RESULTS_BYTES,
        max_seconds: leader.filter(|job| job.attributes.group == Some(Grouping::Auto)).map(|_| MAX_GROUP_SECONDS),
        max_disk_bytes: members.first().and_then(|&(job, number)| Some(job.instance(number)?.membership()?.disk)),
        tasks: members.iter().map(task).collect(),
    }
}
