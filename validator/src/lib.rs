//! Decides what a job does next: handling reports, creating and giving up instances, finding a quorum, granting credit,
//! and releasing its files.
//!
//! The crate is pure: state and the time go in, and no clock, database or file is touched. It is internal to muster,
//! and nothing here is a stable interface.

#[macro_use]
mod named;

mod average;
mod charge;
pub mod credit;
mod difference;
mod disagreement;
mod findings;
mod handling;
mod instance;
mod intake;
mod job;
mod keeping;
mod numeric;
mod quorum;
mod record;
mod rerun;
mod second_chance;
mod shape;
mod traits;
mod transition;
mod trial;

pub use average::{Average, Smoothing};
pub use charge::{Charge, MIN_TIME_LIMIT_SECONDS};
pub use difference::Difference;
pub use findings::{CheckResult, Findings, ValidationStep};
pub use handling::{ProcessingConfig, ScriptCommand, TrickleHandler, Validator};
pub use instance::{Assignment, Instance, InstanceState, Returned};
pub use intake::{ReportOutcome, Reporter};
pub use job::{Cost, Effects, Failures, Job, InstanceLimits, JobProgress};
pub use keeping::{RetentionState, RetentionPolicy};
pub use numeric::{NumericComparison, Tolerance};
pub use quorum::VerdictContext;
pub use record::{Event, EventKind, HostAppVersion, HostAppVersionKey, Sample};
pub use rerun::InstanceOrigin;
pub use shape::{GpuType, HostClass, MemoryRequest, Shape, Size, Spread};
pub use traits::{Lane, JobTarget, JobAttributes};
pub use trial::{BatchTrial, Observation, Pause, TrialContext, Symptom, VersionTrial};

#[cfg(test)]
mod tests;
