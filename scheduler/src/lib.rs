//! Decides what work to send a host, and explains any refusal.
//!
//! This crate is pure: it is given state, the time and a random source, and touches no clock, database or file.
//!
//! Internal to muster: nothing here is a stable interface.

mod account;
mod admission;
mod agenda;
mod assessment;
mod assign;
mod budget;
mod catalog;
mod choice;
mod dispatch;
mod estimate;
mod facts;
mod fair_share;
mod feasibility;
mod gate;
mod held;
mod holders;
mod identity;
mod limits;
mod messages;
mod offer;
mod pauses;
mod placement;
mod priority;
mod queue;
mod records;
mod redundancy;
mod refusal;
mod reports;
pub mod resources;
mod score;
mod separation;
mod shaping;
mod speeds;
mod stock;
mod suitability;
mod survey;
mod visit;
mod warnings;
mod workload;

pub use account::AccountRecord;
pub use assessment::{Assessment, VersionRanking, VersionVerdict};
pub use catalog::Catalog;
pub use dispatch::Need;
pub use facts::EffectiveHost;
pub use fair_share::{WeightedNode, ShareNode, ShareTree};
pub use held::HeldInstance;
pub use holders::{BatchHolder, spare_delay};
pub use identity::{SchedulerCaller, Recognition};
pub use limits::ResourceUse;
pub use pauses::Pauses;
pub use placement::{Reservation, SpreadCounts};
pub use priority::{BatchPriorityInputs, WeightedFactor, PriorityState, priority};
pub use queue::{Queue, Queues};
pub use refusal::{RefusalRank, Reason, Refusal};
pub use separation::{AlternativeHost, Deferral, Separation};
pub use speeds::HostSpeeds;
pub use stock::{QueueCursor, QueueEntry, InstanceOwner, QueuePage, WorkingSet};
pub use survey::{Constraint, HostFit, Shortfall, HostSurvey};
pub use visit::{HostHistory, RequestOutcome, RoundContext, RequestContext};

#[cfg(test)]
mod tests;
