//! Describes one request: its read-only [`RequestInputs`], its mutable [`RequestState`], and its outcome.

mod budget;
mod effective_host;
mod identity;
mod in_progress;
mod inputs;
mod outcome;
mod records;
pub(crate) mod redundancy;
mod state;
mod workload;

pub(crate) use budget::InstanceLoad;
pub use effective_host::EffectiveHost;
pub(crate) use effective_host::MAX_PLAUSIBLE_CORE_FLOPS;
pub use identity::{Recognition, SchedulerCaller};
pub use in_progress::{HeldInstance, ResourceUse};
pub(crate) use inputs::RequestInputs;
pub use outcome::RequestOutcome;
pub use state::HostHistory;
pub(crate) use state::RequestState;
