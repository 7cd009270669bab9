//! Evaluates plan classes: which computers can run an app version, and what it uses there. This crate uses no clock,
//! files or globals.
//!
//! Internal to muster: nothing here is a stable interface.

mod builtin;
mod candidate;
mod class;
mod classes;
mod device;
mod filters;
mod quantity;
mod read;
mod unfit;
mod usage;

pub use candidate::CandidateHost;
pub use class::JobBounds;
pub use classes::PlanClasses;
pub use quantity::Quantity;
use unfit::require;
pub use unfit::{HostCapability, Unfit};
pub use usage::HostUsage;

/// The `plan_class_spec.xml` of a new project.
pub const STARTER_SPEC: &str = include_str!("../starter/plan_class_spec.xml");

/// The unit of the elements whose names end in `_mb`.
const MIB: f64 = (1 << 20) as f64;

#[cfg(test)]
mod tests;
