//! Decides what work to send a host, and explains any refusal.
//!
//! This crate is pure: it is given state, the time and a random source, and touches no clock, database or file.
//!
//! Internal to muster: nothing here is a stable interface.

mod account;
mod admission;
mod assessment;
mod assign;
mod budget;
mod catalog;
mod choice;
mod dispatch;
mod effective_host;
mod estimate;
mod fair_share;
mod feasibility;
mod gate;
mod held;
mod holders;
mod identity;
mod limits;
mod messages;
mod pauses;
mod placement;
mod priority;
mod queue;
mod queue_order;
mod records;
mod redundancy;
mod refusal;
mod reports;
mod request_context;
pub mod resources;
mod score;
mod separation;
mod shaping;
mod speeds;
mod suitability;
mod survey;
mod version_match;
mod warnings;
mod working_set;
mod workload;

pub use account::AccountRecord;
pub use assessment::{Assessment, VersionRanking, VersionVerdict};
pub use catalog::Catalog;
pub use dispatch::Need;
pub use effective_host::EffectiveHost;
pub use fair_share::{ShareNode, ShareTree, WeightedNode};
pub use held::HeldInstance;
pub use holders::{BatchHolder, spare_delay};
pub use identity::{Recognition, SchedulerCaller};
pub use limits::ResourceUse;
pub use pauses::Pauses;
pub use placement::{Reservation, SpreadCounts};
pub use priority::{BatchPriorityInputs, PriorityState, WeightedFactor, priority};
pub use queue::{Queue, Queues};
pub use refusal::{Reason, Refusal, RefusalRank};
pub use request_context::{HostHistory, RequestContext, RequestOutcome, RoundContext};
pub use separation::{AlternativeHost, Deferral, Separation};
pub use speeds::HostSpeeds;
pub use survey::{Constraint, HostFit, HostSurvey, Shortfall};
pub use working_set::{InstanceOwner, QueueCursor, QueueEntry, QueuePage, WorkingSet};

#[cfg(test)]
mod tests;
