//! Counts instances by state, in the categories that a submitter sees.

use muster_validator::InstanceState;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt;
use utoipa::ToSchema;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct InstanceCounts {
    pub unsent: u64,
    pub in_progress: u64,
    pub pending: u64,
    /// Answers that differ from the other answers to their task, when no answer has a majority.
    disagreed: u64,
    valid: u64,
    invalid: u64,
    /// Answers that differ from their task's, as honest ones from their platform or device might. Absent if 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) unverified: u64,
    error: u64,
    no_reply: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl InstanceCounts {
    pub fn of(by_state: HashMap<InstanceState, u64>) -> InstanceCounts {
        let mut counts = InstanceCounts::default();
        for (state, count) in by_state {
            *match state {
                InstanceState::Unsent => &mut counts.unsent,
                InstanceState::InProgress => &mut counts.in_progress,
                InstanceState::Unchecked | InstanceState::Inconclusive => &mut counts.pending,
                InstanceState::Disagreed => &mut counts.disagreed,
                InstanceState::Valid => &mut counts.valid,
                InstanceState::Invalid | InstanceState::Rejected => &mut counts.invalid,
                InstanceState::Unverified => &mut counts.unverified,
                InstanceState::Failed => &mut counts.error,
                InstanceState::NoReply | InstanceState::Abandoned => &mut counts.no_reply,
                InstanceState::NotNeeded | InstanceState::NeverChecked | InstanceState::TooLate => continue,
            } += count;
        }
        counts
    }
}

impl fmt::Display for InstanceCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let InstanceCounts { unsent, in_progress, pending, disagreed, valid, invalid, unverified, error, no_reply } =
            self;
        write!(f, "{unsent} unsent, {in_progress} in progress, {pending} pending, {disagreed} disagreed, ")?;
        write!(f, "{valid} valid, {invalid} invalid, {error} error, {no_reply} no reply")?;
        if *unverified > 0 { write!(f, ", {unverified} unverified") } else { Ok(()) }
    }
}
