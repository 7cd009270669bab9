//! Decides what work to send a host, and explains any refusal.
//!
//! This crate is pure: it is given state, the time and a random source, and touches no clock, database or file.
//!
//! [`RequestContext`] drives a request, in `dispatch`. Each module imports only those after it in this list:
//! `dispatch`, `filters`, `versions`, `request`, `working_set`, `shares`, `round`, `queues`, `resources`, `survey` and
//! `refusal`.
//!
//! Internal to muster: nothing here is a stable interface.

mod dispatch;
mod filters;
mod queues;
mod refusal;
mod request;
pub mod resources;
mod round;
mod shares;
mod survey;
mod versions;
mod working_set;

pub use dispatch::{Assessment, RequestContext, VersionAssessor, VersionOffer, VersionRanking, VersionVerdict};
pub use filters::steadiness::LONG_JOB;
pub use filters::version::check_glibc;
pub use queues::{
    BatchPriorityInputs, Catalog, HostSpeeds, IdleHost, InstanceCounts, Opening, Pauses, Queue, QueueKey, QueueRef,
    Queues, RecentActivity, ServerLoad,
};
pub use refusal::{Reason, Refusal, RefusalRank};
pub use request::{
    EffectiveHost, HeldInstance, HostHistory, Recognition, RequestOutcome, ResourceUse, SchedulerCaller,
};
pub use round::RoundContext;
pub use shares::{
    AccountRecord, BatchHolder, PriorityState, ShareNode, ShareTree, WeightedFactor, WeightedNode, priority,
    spare_delay,
};
pub use survey::{Constraint, HostFit, HostSurvey, Shortfall};
pub use working_set::{
    AlternativeHost, Backlog, Deferral, GroupMember, InstanceOwner, Need, QueueCursor, QueueEntry, QueuePage,
    Reservation, ReservationChange, RunningInstances, Separation, SpreadCounts, SteadyHost, SteadyHosts, WorkingSet,
};

#[cfg(test)]
mod tests;
