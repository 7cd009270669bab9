//! Shares the project out: among submitters by fair share and priority, and among volunteers by account limits.

mod account;
mod fair_share;
mod holders;
mod priority;

pub use account::AccountRecord;
pub(crate) use account::staggered_day;
pub use fair_share::{ShareNode, ShareTree, WeightedNode};
pub use holders::{BatchHolder, spare_delay};
pub use priority::{PriorityState, WeightedFactor, priority};
