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
    error: u64,
    no_reply: u64,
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
                InstanceState::Failed => &mut counts.error,
                InstanceState::NoReply | InstanceState::Abandoned => &mut counts.no_reply,
                InstanceState::NotNeeded | InstanceState::NeverChecked | InstanceState::TooLate => continue,
            } += count;
        }
        counts
    }

    fn named(&self) -> [(&'static str, u64); 8] {
        [
            ("unsent", self.unsent),
            ("in_progress", self.in_progress),
            ("pending", self.pending),
            ("disagreed", self.disagreed),
            ("valid", self.valid),
            ("invalid", self.invalid),
            ("error", self.error),
            ("no_reply", self.no_reply),
        ]
    }
}

impl fmt::Display for InstanceCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.named().map(|(name, count)| format!("{count} {}", name.replace('_', " "))).join(", "))
    }
}
