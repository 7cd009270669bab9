//! The limits that an instance was sent with. A batch's limits can be changed while hosts hold its instances.

use crate::{Cost, JobAttributes};
use muster_protocol::Time;
use muster_protocol::files::Layout;
use serde::{Deserialize, Serialize};

/// The limits that a host was told. They are stored as JSON, so their keys are part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SentLimits {
    /// When other limits replaced these, or [`Time::NEVER`].
    pub until: Time,
    pub time_limit: Option<u64>,
    pub deadline_seconds: u64,
    pub disk: u64,
    /// The size limit of each output, in the layout's order.
    pub max_outputs: Vec<u64>,
}

impl SentLimits {
    /// Returns the limits that an instance would be sent with now.
    pub fn current(cost: &Cost, attributes: &JobAttributes, layout: &Layout) -> SentLimits {
        SentLimits {
            until: Time::NEVER,
            time_limit: attributes.time_limit,
            deadline_seconds: cost.time_allowed.as_secs(),
            disk: cost.disk,
            max_outputs: layout.outputs.iter().map(|output| output.max_size).collect(),
        }
    }
}

impl JobAttributes {
    /// Returns every size limit that an instance may have been sent with for the output at `position`.
    pub fn output_limits(&self, position: usize, current: u64) -> impl Iterator<Item = u64> {
        let earlier = self.earlier_limits.iter().filter_map(move |limits| limits.max_outputs.get(position).copied());
        earlier.chain([current])
    }

    /// Returns the limits of an instance that was sent at that time, if they have been replaced since.
    pub fn replaced_limits(&self, sent_at: Time) -> Option<&SentLimits> {
        self.earlier_limits.iter().find(|limits| sent_at < limits.until)
    }
}
