//! What a job does next: taking in reports, making and giving up instances, finding a quorum, and credit.
//!
//! Pure: state and the time go in, and no clock, database or file is touched.
//! Internal to muster: nothing here is a stable interface.

pub mod credit;
mod instance;
mod intake;
mod job;
mod quorum;
mod record;
mod traits;
mod transition;

pub use instance::{Assignment, Instance, InstanceState, Returned};
pub use intake::{Intake, Reporter};
pub use job::{Cost, Effects, Failures, Job, Limits, Progress};
pub use quorum::{Evidence, Validator};
pub use record::{Average, Event, EventKind, Memory, Record, RecordKey, Sample};
pub use traits::{Lane, Target, Traits};

#[cfg(test)]
mod tests;
