//! One attempt at a job by one host. BOINC calls it a result.

use crate::Membership;
use muster_protocol::{HostId, Resource, Time, UserId, VersionId};

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub number: u32,
    pub state: InstanceState,
    pub assignment: Option<Assignment>,
    pub returned: Option<Returned>,
    pub credit: f64,
}

/// Where, when and with what resources an instance was sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub host: HostId,
    pub user: UserId,
    /// `None` if the volunteer supplies the program.
    pub version: Option<VersionId>,
    pub resource: Resource,
    /// The cores that the instance occupies. `devices` counts its coprocessors likewise.
    pub cores: f64,
    pub devices: f64,
    /// The factor by which the job's shape speeds the instance up, compared with its plan class alone.
    pub speedup: f64,
    /// The bytes of RAM reserved for the instance.
    pub memory: u64,
    /// For a member of a group, the estimate is that of the whole group.
    pub expected_seconds: f64,
    pub upload_token: i64,
    pub sent_at: Time,
    /// The deadline that the host was told, plus the grace period.
    pub expires_at: Time,
    /// The capped speed at which the instance's run time is credited.
    pub flops_estimate: f64,
    /// The speed that the host claimed, before the cap.
    pub claimed_flops: f64,
    /// The cap on one core's speed when the instance was sent.
    pub core_cap: f64,
    pub group: Option<Membership>,
}

/// What the host reported when the instance ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Returned {
    pub at: Time,
    pub client_state: i32,
    pub exit_status: i32,
    /// The client's times, on which credit and shares are based.
    pub elapsed_seconds: f64,
    pub cpu_seconds: f64,
    /// The program's own times, if the wrapper measured them. They have no effect on credit.
    pub measured: Option<Times>,
    /// The most RAM that the instance used, in bytes.
    pub peak_memory: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Times {
    pub elapsed_seconds: f64,
    pub cpu_seconds: f64,
}

impl Returned {
    /// Returns the measured times if there are any, since the client's are too coarse for short tasks.
    pub fn best_times(&self) -> Times {
        self.measured.unwrap_or(Times { elapsed_seconds: self.elapsed_seconds, cpu_seconds: self.cpu_seconds })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InstanceState {
    Unsent,
    InProgress,
    /// The job ended before the instance was sent, or the instance was put back by its group.
    NotNeeded,
    /// The deadline has passed. A late report still counts.
    NoReply,
    /// The client left the project and came back without the instance.
    Abandoned,
    Failed,
    /// A success that waits for a quorum.
    Unchecked,
    /// A success that was compared and found no majority yet.
    Inconclusive,
    Valid,
    Invalid,
    /// A success whose outputs did not pass the validator's check.
    Rejected,
    /// A success of a job that failed.
    NeverChecked,
    /// A success that came after the outputs to compare it with were deleted.
    TooLate,
    /// A success that differed from the others of a job that ended, or was restarted, without an answer.
    Disagreed,
    /// A success that differs from the job's answer, as an honest one from its platform or device might.
    Unverified,
}

impl InstanceState {
    /// Each state with its name, which is stored, and BOINC's `server_state`, `outcome` and `validate_state`.
    const TABLE: [(InstanceState, &str, [u8; 3]); 15] = [
        (Self::Unsent, "unsent", [2, 0, 0]),
        (Self::InProgress, "in_progress", [4, 0, 0]),
        (Self::NotNeeded, "not_needed", [5, 5, 0]),
        (Self::NoReply, "no_reply", [5, 4, 0]),
        (Self::Abandoned, "abandoned", [5, 7, 0]),
        (Self::Failed, "failed", [5, 3, 2]),
        (Self::Unchecked, "unchecked", [5, 1, 0]),
        (Self::Inconclusive, "inconclusive", [5, 1, 4]),
        (Self::Valid, "valid", [5, 1, 1]),
        (Self::Invalid, "invalid", [5, 1, 2]),
        (Self::Rejected, "rejected", [5, 6, 2]),
        (Self::NeverChecked, "never_checked", [5, 1, 3]),
        (Self::TooLate, "too_late", [5, 1, 5]),
        (Self::Disagreed, "disagreed", [5, 1, 3]),
        (Self::Unverified, "unverified", [5, 1, 3]),
    ];

    pub fn name(self) -> &'static str {
        let (_, name, _) = Self::TABLE[self as usize];
        name
    }

    pub fn boinc_codes(self) -> [u8; 3] {
        let (_, _, codes) = Self::TABLE[self as usize];
        codes
    }

    pub fn from_name(name: &str) -> Option<InstanceState> {
        Self::TABLE.iter().find(|&&(_, state_name, _)| state_name == name).map(|&(state, _, _)| state)
    }

    /// Whether the instance's host may still upload and report.
    pub fn awaits_report(self) -> bool {
        matches!(self, Self::InProgress | Self::NoReply)
    }

    pub fn awaits_verdict(self) -> bool {
        matches!(self, Self::Unchecked | Self::Inconclusive)
    }

    pub(crate) fn is_unsettled(self) -> bool {
        self.awaits_report() || self.awaits_verdict()
    }

    /// Whether the instance counts towards its job's replicas while the job is undecided.
    pub(crate) fn is_alive(self) -> bool {
        matches!(self, Self::Unsent | Self::InProgress) || self.awaits_verdict()
    }
}

impl Instance {
    pub fn unsent(number: u32) -> Instance {
        Instance { number, state: InstanceState::Unsent, assignment: None, returned: None, credit: 0.0 }
    }

    /// Seconds from sending to report.
    pub(crate) fn turnaround(&self) -> Option<f64> {
        Some(self.returned?.at.since(self.assignment.as_ref()?.sent_at).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_states_is_in_the_order_of_the_enum() {
        for (state, name, _) in InstanceState::TABLE {
            assert_eq!((state.name(), InstanceState::from_name(name)), (name, Some(state)));
        }
    }
}
