//! Counts instances by state, in the categories that a submitter sees.

use muster_db::InstanceTotals;
use serde::{Deserialize, Serialize};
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
    pub fn of(totals: InstanceTotals) -> InstanceCounts {
        let InstanceTotals { unsent, in_progress, pending, disagreed, valid, invalid, unverified, error, no_reply } =
            totals;
        InstanceCounts { unsent, in_progress, pending, disagreed, valid, invalid, unverified, error, no_reply }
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
