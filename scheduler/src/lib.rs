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
pub use assessment::{Assessment, Ranking, VersionVerdict};
pub use catalog::Catalog;
pub use dispatch::Need;
pub use facts::Facts;
pub use fair_share::{Branch, Node, Tree};
pub use held::Held;
pub use holders::{Holder, spare_delay};
pub use identity::{Caller, Recognition};
pub use limits::Tenancy;
pub use pauses::Pauses;
pub use placement::{Reservation, SpreadCounts};
pub use priority::{BatchTerms, Factor, Standing, priority};
pub use queue::{Queue, Queues};
pub use refusal::{Nearness, Reason, Refusal};
pub use separation::{Alternative, Deferral, Separation};
pub use speeds::Speeds;
pub use stock::{Cursor, Entry, Owner, Page, Stock};
pub use survey::{Constraint, Fit, Shortfall, Survey};
pub use visit::{History, Served, Setting, Visit};

#[cfg(test)]
mod tests;
