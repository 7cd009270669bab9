//! Decides what a job does next: handling reports, creating and giving up instances, finding a quorum, granting credit,
//! and releasing its files.
//!
//! The crate is pure: state and the time go in, and no clock, database or file is touched. It is internal to muster,
//! and nothing here is a stable interface.

#[macro_use]
mod named;

mod attributes;
mod average;
mod charge;
pub mod credit;
mod difference;
mod disagreement;
mod divergences;
mod extra_instances;
mod findings;
mod group;
mod host_app_version;
mod instance;
mod job;
mod kinds;
mod numeric;
mod processing;
mod quorum;
mod report;
mod rerun;
mod retention;
mod rounding;
mod sent_limits;
mod shape;
mod transition;
mod trial;
mod unverified;
mod waiting;

pub use attributes::{JobAttributes, JobTarget, Lane};
pub use average::{Average, Smoothing};
pub use charge::{Charge, MIN_TIME_LIMIT_SECONDS};
pub use difference::Difference;
pub use divergences::{Divergences, Standing};
pub use findings::{CheckResult, Findings, ValidationStep};
pub use group::{
    GROUP_SECONDS, Grouping, MAX_GROUP_SIZE, MIN_TIMED_TASKS, Membership, SHORT_TASK_SECONDS, group_manifest,
};
pub use host_app_version::{Event, EventKind, HostAppVersion, HostAppVersionKey, Sample};
pub use instance::{Assignment, Instance, InstanceState, Returned, Times};
pub use job::{Cost, Effects, Failures, InstanceLimits, Job, JobProgress};
pub use kinds::{VersionKind, VersionKinds};
pub use numeric::{NumericComparison, Tolerance};
pub use processing::{ProcessingConfig, ScriptCommand, TrickleHandler, Validator};
pub use quorum::VerdictContext;
pub use report::{ReportOutcome, Reporter};
pub use rerun::InstanceOrigin;
pub use retention::{RetentionPolicy, RetentionState};
pub use rounding::{Likeness, RoundingComparison};
pub use sent_limits::SentLimits;
pub use shape::{GpuType, HostClass, MemoryRequest, Shape, Size, Spread};
pub use trial::{BatchTrial, Observation, Pause, Symptom, TrialContext, VersionTrial};
pub use waiting::Wait;

#[cfg(test)]
mod tests;
