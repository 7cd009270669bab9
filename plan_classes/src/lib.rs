//! Plan classes: which computers can run an app version, and what it uses there. No clock, files or globals.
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

pub use candidate::Candidate;
pub use class::JobBounds;
pub use classes::Classes;
pub use quantity::Quantity;
pub use unfit::{Facility, Unfit};
pub use usage::Usage;

/// The `plan_class_spec.xml` of a new project.
pub const STARTER: &str = include_str!("../starter/plan_class_spec.xml");

/// What `_mb` means in the name of an element.
const MIB: f64 = (1 << 20) as f64;

#[cfg(test)]
mod tests;
